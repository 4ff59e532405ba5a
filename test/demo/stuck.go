package main

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/test/plane"
)

func (d *demo) stuckCluster() error {
	d.scene("A Cluster will not delete. (No controller runs here: the demo plays Cluster API's part.)")
	err := errors.Join(d.plane.SetManager("capi", "cluster-api", 1), d.plane.SetManager("acme", "infrastructure-acme", 1), d.plane.AnswerRetries())
	var owners []*unstructured.Unstructured
	for _, part := range [][3]string{
		{"Cluster", "prod", "finalizer=cluster.cluster.x-k8s.io"},
		{"MachineDeployment", "prod-md-0", "finalizer=cluster.x-k8s.io/machinedeployment owner=Cluster/prod"},
		{"MachineSet", "prod-md-0-x7k2p", "finalizer=cluster.x-k8s.io/machineset owner=MachineDeployment/prod-md-0"},
		{"Machine", "prod-md-0-9fq4z", "finalizer=machine.cluster.x-k8s.io owner=MachineSet/prod-md-0-x7k2p"},
	} {
		owner, failure := d.plane.AddPart("default", part[0], part[1], "terminating "+part[2])
		owners, err = append(owners, owner), errors.Join(err, failure)
	}
	vm, failure := d.plane.AddPart("default", "AcmeMachine", "prod-md-0-9fq4z", "terminating finalizer=acme.test/vm owner=Machine/prod-md-0-9fq4z", plane.NoCredentials)
	network, also := d.plane.AddPart("default", "AcmeCluster", "prod", "owner=Cluster/prod")
	if err = errors.Join(err, failure, also); err != nil {
		return err
	}
	d.kubectl("prod", "get", "cluster", "prod", "-o", "custom-columns=NAME:.metadata.name,DELETED:.metadata.deletionTimestamp")

	d.scene("The usual shortcut would orphan a VM. It is refused.")
	d.kubectl("would orphan acme://", "patch", "acmemachine", vm.GetName(), "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)

	d.scene("One command finds the cause.")
	d.show(d.plane.Command(d.binary, "why", "cluster/prod"), "prod-credentials, which does not exist")
	if d.err != nil {
		return d.err
	}

	d.scene("The account is closed for good, so one more gives up. It has the controller try again first, and lists what it orphans.")
	finished := make(chan error, 1)
	go func() {
		finished <- errors.Join(d.finishAfter(vm, owners), d.plane.Delete(context.Background(), network))
	}()
	d.show(d.plane.Command(d.binary, "release", "cluster/prod", "--blockers", "--yes", "--settle=3s", "--reason=the account is closed"), "Cluster/prod is gone")
	d.shown = len(d.pod.Stdout())
	return errors.Join(d.err, <-finished)
}

// finishAfter removes the owners' finalizers as Cluster API would, once the object is gone.
func (d *demo) finishAfter(obj client.Object, owners []*unstructured.Unstructured) error {
	ctx := context.Background()
	manager, err := plane.NewClient(d.plane.As(plane.Manager, "system:masters"))
	if err != nil {
		return err
	}
	err = plane.Await(func() error {
		if err := d.plane.Get(ctx, client.ObjectKeyFromObject(obj), obj); err != nil {
			return client.IgnoreNotFound(err)
		}
		return errors.New("the provider's machine is still there")
	})
	for _, owner := range slices.Backward(owners) {
		err = errors.Join(err, manager.Patch(ctx, owner, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))))
	}
	return err
}
