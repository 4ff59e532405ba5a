package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/examples/podset"
	"github.com/topology-guard/topology-guard/pkg/expectations"
	"github.com/topology-guard/topology-guard/test/plane"
)

func (d *demo) play() error {
	if err := errors.Join(
		d.plane.InstallClusterAPI("clusters", "machinedeployments", "machinesets"),
		d.plane.InstallAcme(),
		d.plane.InstallCRDs(filepath.Join(plane.Root(), "examples/podset/crd.yaml")),
	); err != nil {
		return err
	}
	d.scene("helm install with the whole stack enforced, then the binary with the chart's own arguments and ServiceAccount")
	release, err := d.plane.Install("topology-guard", "{rules: {cluster-api: {mode: restore}}, deletionOrder: {mode: deny}}")
	if err != nil {
		return err
	}
	fmt.Print(release.Notes)
	if d.pod, err = release.StartPod(); err != nil {
		return err
	}
	if d.finalizers(); d.err != nil {
		return d.err
	}
	if err := d.earlyDelete(); err != nil {
		return err
	}
	if err := d.stuckCluster(); err != nil {
		return err
	}
	if err := d.expectations(); err != nil {
		return err
	}
	// Something to play with under KEEP=1.
	return d.plane.ApplyYAML(plane.WorkerYAML("MachineSet", "default", "playground"))
}

func (d *demo) finalizers() {
	show := []string{"get", "machineset", "workers", "-o", "jsonpath={.metadata.finalizers}"}
	strip := []string{"patch", "machineset", "workers", "--type=merge", "-p", `{"metadata":{"finalizers":null}}`}

	d.scene("A topology-owned MachineSet is created with no finalizer. It gets one.")
	d.kubectlWith(plane.WorkerYAML("MachineSet", "default", "workers"), "created", "create", "-f", "-")
	d.kubectl(plane.MachineSetFinalizer, show...)
	d.audit("injected")

	d.scene("Someone strips it. It is never stored without.")
	d.kubectl("restored finalizer", strip...)
	d.kubectl(plane.MachineSetFinalizer, show...)
	d.audit("restored")

	d.scene("Someone forces a delete. Even an administrator is refused.")
	d.kubectl("deleted", "delete", "machineset", "workers", "--wait=false")
	d.kubectl("denied the request", strip...)
	d.audit("denied")

	d.scene("With a stated reason, it is released.")
	d.kubectl("patched", "patch", "machineset", "workers", "--type=merge", "-p",
		`{"metadata":{"annotations":{"topology-guard.io/release":"the provider is gone"},"finalizers":[]}}`)
	d.kubectl("NotFound", "get", "machineset", "workers")
	d.audit("released")
}

func (d *demo) expectations() (err error) {
	d.scene("A controller's pod watch is stalled, and its pod is deleted unseen. A receipt brings it back.")
	proxy, err := d.plane.NewProxy()
	if err != nil {
		return err
	}
	// With so slow a timer, only the receipt can do it.
	stop, err := plane.StartManager(proxy.Config, ctrl.Options{}, func(mgr ctrl.Manager) error {
		return podset.Setup(mgr, expectations.WithRecheck(time.Hour))
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stop()) }()
	defer proxy.Hold("pods")()

	d.kubectlWith("apiVersion: example.topology-guard.io/v1\nkind: PodSet\nmetadata: {name: web}\nspec: {replicas: 1, image: web}",
		"created", "create", "-f", "-")
	first, err := d.awaitPod("")
	if err != nil {
		return err
	}
	d.kubectl(first, "get", "pods")
	d.kubectl("deleted", "delete", "pod", first)
	d.audit("cleared")
	second, err := d.awaitPod(first)
	if err != nil {
		return err
	}
	d.kubectl("CreateExpectationCleared", "get", "events", "-l", "topology-guard.io/receipt=true")
	d.kubectl(second, "get", "pods")
	return d.err
}

func (d *demo) awaitPod(otherThan string) (name string, err error) {
	err = plane.Await(func() error {
		pods := &corev1.PodList{}
		if err := d.plane.List(context.Background(), pods, client.InNamespace("default")); err != nil {
			return err
		}
		if len(pods.Items) != 1 || pods.Items[0].Name == otherThan {
			return errors.New("the controller made no new pod")
		}
		name = pods.Items[0].Name
		return nil
	})
	return name, err
}
