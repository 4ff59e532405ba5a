//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/policy"
	"github.com/topology-guard/topology-guard/test/plane"
)

var (
	workerFinalizers = map[string]string{"MachineSet": plane.MachineSetFinalizer, "MachineDeployment": plane.MachineDeploymentFinalizer}
	strip            = merge(`{"metadata":{"finalizers":null}}`)
)

func merge(patch string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(patch)) }

// site is one namespace of a management cluster, which holds the Cluster "prod".
type site struct {
	*plane.Management
	t         *testing.T
	namespace string
	release   *plane.Release
	pods      []*plane.Pod
}

func newSite(t *testing.T, m *plane.Management) *site {
	f := &site{Management: m, t: t, namespace: "fleet-" + rand.String(5)}
	t.Cleanup(func() {
		if log := m.Core.Stderr(); t.Failed() {
			t.Logf("the end of Cluster API's log:\n%s", log[max(0, len(log)-4000):])
			left, _ := m.Kubectl("get", "-n", f.namespace, strings.Join(layers, ","), "-o",
				`jsonpath={range .items[*]}{.kind} {.metadata.name} {.metadata.deletionTimestamp} {.metadata.finalizers} {.status.conditions[?(@.type=="Deleting")].message}{"\n"}{end}`)
			t.Logf("what is left:\n%s", left.Stdout)
			t.Logf("calls that failed open:\n%s", m.FailedOpen(f.namespace))
			for _, pod := range f.pods {
				t.Logf("the service's logs:\n%s\n%s", pod.Stdout(), pod.Stderr())
			}
		}
	})
	return f
}

// guard installs the chart, for this namespace alone, and starts one replica unless the service is to be dead.
func (f *site) guard(alive bool, values string) *site {
	f.t.Helper()
	var err error
	f.release, err = f.Install("guard-"+f.namespace, f.confine(), values)
	require.NoError(f.t, err)
	f.t.Cleanup(func() {
		for _, pod := range f.pods {
			pod.Crash()
		}
		if f.release != nil {
			_, err := f.release.Helm("uninstall")
			require.NoError(f.t, err)
		}
	})
	if alive {
		f.startPod()
	}
	return f
}

func (f *site) confine() string {
	return "webhook: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: " + f.namespace + "}}}"
}

func (f *site) startPod() {
	f.t.Helper()
	pod, err := f.release.StartPod()
	require.NoError(f.t, err)
	f.pods = append(f.pods, pod)
}

func (f *site) kubectl(args ...string) string {
	f.t.Helper()
	out, err := f.Kubectl(append(args, "--namespace", f.namespace)...)
	require.NoError(f.t, err)
	return out.Stdout
}

func (f *site) await(check func() error) {
	f.t.Helper()
	require.NoError(f.t, plane.Await(check))
}

func newList(kind string) *unstructured.UnstructuredList {
	group := map[string]string{
		"TestCluster": "infrastructure.", "TestMachine": "infrastructure.", "TestControlPlane": "controlplane.", "TestConfig": "bootstrap.",
		"IPAddressClaim": "ipam.",
	}[strings.TrimSuffix(kind, "Template")]
	list := &unstructured.UnstructuredList{}
	list.SetAPIVersion(group + "cluster.x-k8s.io/v1beta2")
	list.SetKind(kind + "List")
	return list
}

// list returns the objects of these kinds, the ClusterClass and its templates aside.
func (f *site) list(kinds ...string) (all []*unstructured.Unstructured) {
	f.t.Helper()
	for _, kind := range kinds {
		list := newList(kind)
		require.NoError(f.t, f.List(ctx, list, client.InNamespace(f.namespace)))
		for _, item := range list.Items {
			if item.GetName() != "class" {
				all = append(all, &item)
			}
		}
	}
	return all
}

func (f *site) workers() []*unstructured.Unstructured {
	return f.list("MachineDeployment", "MachineSet")
}

func (f *site) templates() []*unstructured.Unstructured {
	return f.list("TestMachineTemplate", "TestConfigTemplate")
}

func (f *site) awaitCount(want int, kinds ...string) {
	f.t.Helper()
	f.await(func() error {
		if got := len(f.list(kinds...)); got != want {
			return fmt.Errorf("there are %d of %v, and want %d", got, kinds, want)
		}
		return nil
	})
}

// setGroups applies the Cluster with that many worker groups. The first has that many machines, and the rest none.
func (f *site) setGroups(groups, machines int) {
	f.t.Helper()
	var list []string
	for i := range groups {
		list = append(list, fmt.Sprintf("{class: worker, name: md-%d, replicas: %d}", i, machines))
		machines = 0
	}
	f.await(func() error { // Its webhook waits for the ClusterClass to be reconciled.
		return f.Apply(ctx, client.ApplyConfigurationFromUnstructured(plane.Object(fmt.Sprintf(
			`{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {namespace: %s, name: prod},
			spec: {topology: {classRef: {name: class}, version: v1.33.0, workers: {machineDeployments: [%s]}}}}`,
			f.namespace, strings.Join(list, ",")))), client.FieldOwner("test"))
	})
}

// bringUp creates the Cluster, and waits for its workers.
func (f *site) bringUp(groups int) {
	f.t.Helper()
	f.kubectl("create", "namespace", f.namespace)
	f.kubectl("create", "-f", "testdata/class.yaml")
	f.setGroups(groups, 0)
	f.awaitGroups(groups)
}

// awaitGroups waits until exactly that many groups are left, each with both of its finalizers and its two templates.
func (f *site) awaitGroups(groups int) {
	f.t.Helper()
	f.await(func() error {
		workers := f.workers()
		for _, worker := range workers {
			if len(worker.GetFinalizers()) != 2 || worker.GetDeletionTimestamp() != nil {
				return fmt.Errorf("%s %s has the finalizers %v", worker.GetKind(), worker.GetName(), worker.GetFinalizers())
			}
		}
		// One more template is the control plane's.
		if templates := len(f.templates()); len(workers) != 2*groups || templates != 2*groups+1 {
			return fmt.Errorf("there are %d workers and %d templates for %d groups", len(workers), templates, groups)
		}
		return nil
	})
}

func (f *site) deleteCluster() {
	f.t.Helper()
	f.kubectl("delete", "cluster", "prod", "--wait=false")
	f.awaitEmpty()
}

func (f *site) awaitEmpty() {
	f.t.Helper()
	f.awaitCount(0, append(layers, "TestMachineTemplate", "TestConfigTemplate")...)
}

// layers are the kinds that carry finalizers.
var layers = []string{"Cluster", "TestCluster", "TestControlPlane", "MachineDeployment", "MachineSet", "Machine", "TestMachine", "IPAddressClaim"}

// scale leaves one group, and waits until it has that many machines, all with a node.
func (f *site) scale(machines int) {
	f.t.Helper()
	f.setGroups(1, machines)
	f.awaitMachines(machines)
}

func (f *site) awaitMachines(want int) {
	f.t.Helper()
	f.await(func() error {
		if phases := f.kubectl("get", "machines", "-o", "jsonpath={range .items[*]}{.status.phase}{.metadata.deletionTimestamp} {end}"); phases != strings.Repeat("Running ", want) {
			return fmt.Errorf("want %d machines, and have: %s", want, phases)
		}
		return nil
	})
	f.awaitCount(2*want, "TestMachine", "IPAddressClaim")
}

func (f *site) pause(paused bool) {
	f.t.Helper()
	f.kubectl("patch", "cluster", "prod", "--type=merge", "-p", fmt.Sprintf(`{"spec":{"paused":%t}}`, paused))
	f.await(func() error { // Then the controllers' caches have it too.
		out := f.kubectl("get", "machinesets,machinedeployments", "-o", `jsonpath={.items[*].status.conditions[?(@.type=="Paused")].status}`)
		if paused && strings.Contains(out, "False") {
			return fmt.Errorf("paused: %s", out)
		}
		return nil
	})
}

func (f *site) audit(decision policy.Decision) (records []audit.Record) {
	f.t.Helper()
	for _, pod := range f.pods {
		all, err := pod.Audit()
		require.NoError(f.t, err)
		records = append(records, slices.DeleteFunc(all, func(r audit.Record) bool { return r.Decision != decision })...)
	}
	return records
}

// versions counts the stored versions of live MachineSets and MachineDeployments.
type versions struct {
	all int
	// bare have no topology finalizer. lost have dropped a finalizer that the version before had, and lostTopology that one.
	bare, lost, lostTopology int
	// repeated has the versions that dropped one and added none, which lost leaves out. A controller whose cache has yet
	// to show its own overwrite sends that again, and it then looks just like Cluster API 1.15's removal.
	repeated []repeat
	// unmended counts the objects whose last live version lacks a finalizer that they once had.
	unmended int
}

type repeat struct {
	uid        types.UID
	isTopology bool
}

func (v *versions) count(obj *unstructured.Unstructured, before []string, topology string) {
	had, has := sets.New(before...), sets.New(obj.GetFinalizers()...)
	if !has.Has(topology) {
		v.bare++
	}
	switch {
	case has.IsSuperset(had):
	case had.IsSuperset(has):
		v.repeated = append(v.repeated, repeat{obj.GetUID(), had.Difference(has).Has(topology)})
	default:
		v.lost++
		if had.Difference(has).Has(topology) {
			v.lostTopology++
		}
	}
}

// watchWorkers counts until it is stopped.
func (f *site) watchWorkers() (stop func() versions) {
	f.t.Helper()
	var (
		group        sync.WaitGroup
		mu           sync.Mutex
		watches      []watch.Interface
		seen         versions
		before       = map[types.UID][]string{}
		ever         = map[types.UID][]string{}
		stopped, cut bool
	)
	for kind, finalizer := range workerFinalizers {
		list := newList(kind)
		w, err := f.Watch(ctx, list, client.InNamespace(f.namespace), &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})
		require.NoError(f.t, err)
		watches = append(watches, w)
		group.Go(func() {
			for event := range w.ResultChan() {
				if obj, ok := event.Object.(*unstructured.Unstructured); ok && obj.GetDeletionTimestamp() == nil {
					mu.Lock()
					seen.all++
					seen.count(obj, before[obj.GetUID()], finalizer)
					before[obj.GetUID()] = obj.GetFinalizers()
					ever[obj.GetUID()] = append(ever[obj.GetUID()], obj.GetFinalizers()...)
					mu.Unlock()
				}
			}
			mu.Lock()
			defer mu.Unlock()
			cut = cut || !stopped
		})
	}
	return func() versions {
		mu.Lock()
		stopped = true
		mu.Unlock()
		for _, w := range watches {
			w.Stop()
		}
		group.Wait()
		require.False(f.t, cut, "a watch ended early")
		for uid, last := range before {
			if !sets.New(last...).HasAll(ever[uid]...) {
				seen.unmended++
			}
		}
		return seen
	}
}

// scan returns "problem cause" for each object that the real scan lists.
func (f *site) scan() map[string]string {
	f.t.Helper()
	out, err := f.run("scan", "--stuck-after=0s", "-o", "json")
	require.NoError(f.t, err)
	var report struct {
		Items []struct {
			Problem, Resource, Name string
			Causes                  []struct{ Reason string }
		}
	}
	require.NoError(f.t, json.Unmarshal([]byte(out.Stdout), &report))
	findings := map[string]string{}
	for _, item := range report.Items {
		findings[item.Resource+"/"+item.Name] = item.Problem + " " + item.Causes[0].Reason
	}
	return findings
}
