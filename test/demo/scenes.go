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
	"github.com/topology-guard/topology-guard/test/cases"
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
	d.scene("helm install with the default values, then the binary with the chart's own arguments and ServiceAccount")
	release, err := d.plane.Install("topology-guard")
	if err != nil {
		return err
	}
	fmt.Print(release.Notes)
	if d.pod, err = release.StartPod(); err != nil {
		return err
	}
	for _, scenes := range []func() error{d.finalizers, d.earlyDelete, d.stuckCluster, d.undelete, d.expectations, d.outage} {
		if err := scenes(); err != nil {
			return err
		}
	}
	// A replica, and something to play with, for KEEP=1.
	if d.pod, err = release.StartPod(); err != nil {
		return err
	}
	d.shown = 0
	_, err = d.plane.AddPart("default", "MachineSet", "playground", "finalizer="+plane.MachineSetFinalizer)
	return err
}

func (d *demo) finalizers() error {
	_, err := d.plane.AddPart("default", "AcmeMachine", "worker", "finalizer="+cases.ProvidersVM)
	if err = errors.Join(err, d.plane.Grant(cases.Flux, `{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}`)); err != nil {
		return err
	}
	show := []string{"get", "acmemachine", "worker", "-o", "jsonpath={.metadata.finalizers}"}
	strip := []string{"patch", "acmemachine", "worker", "--type=merge", "-p", `{"metadata":{"finalizers":null}}`}

	d.scene("Someone strips the finalizer that holds a provider's VM. It is put back in the same request.")
	d.kubectl(cases.ProvidersVM, show...)
	d.kubectl("restored finalizer", strip...)
	d.kubectl(cases.ProvidersVM, show...)
	d.audit("restored")

	d.scene("A tool with every permission forces a delete. It is refused, as an administrator would be.")
	d.kubectl("deleted", "delete", "acmemachine", "worker", "--wait=false")
	d.kubectl("may delete anything of Cluster API", append(strip, "--as="+cases.Flux)...)
	d.audit("denied")

	d.scene("With a stated reason, it is released.")
	d.kubectl("patched", "patch", "acmemachine", "worker", "--type=merge", "-p",
		`{"metadata":{"annotations":{"topology-guard.io/release":"the provider is gone"},"finalizers":[]}}`)
	d.kubectl("NotFound", "get", "acmemachine", "worker")
	d.audit("released")
	return d.err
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
