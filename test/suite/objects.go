package suite

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/test/cases"
	"github.com/topology-guard/topology-guard/test/plane"
)

// MachineSet creates a topology-owned MachineSet.
func (g *Guard) MachineSet(finalizers ...string) *unstructured.Unstructured {
	g.t.Helper()
	set := plane.Object(plane.WorkerYAML("MachineSet", g.Name, Unique("set")))
	set.SetFinalizers(finalizers)
	require.NoError(g.t, g.Plane.Create(ctx, set))
	return set
}

// Terminating creates a protected MachineSet, and deletes it.
func (g *Guard) Terminating(others ...string) *unstructured.Unstructured {
	g.t.Helper()
	set := g.MachineSet(append(others, Finalizer)...)
	require.NoError(g.t, g.Plane.Terminate(set))
	return set
}

// RequireRestores requires that a replica undoes a strip.
func (g *Guard) RequireRestores() {
	g.t.Helper()
	set := g.MachineSet(Finalizer)
	require.NoError(g.t, g.Plane.Patch(ctx, set, Strip))
	require.Equal(g.t, []string{Finalizer}, set.GetFinalizers())
}

// Stored returns the finalizers that the API server holds.
func (g *Guard) Stored(obj client.Object) []string {
	g.t.Helper()
	require.NoError(g.t, g.Plane.Get(ctx, client.ObjectKeyFromObject(obj), obj))
	return obj.GetFinalizers()
}

// Events returns those on the object.
func (g *Guard) Events(obj client.Object) []corev1.Event {
	g.t.Helper()
	events := &corev1.EventList{}
	require.NoError(g.t, g.Plane.List(ctx, events, client.InNamespace(g.Name), client.MatchingFields{"involvedObject.uid": string(obj.GetUID())}))
	return events.Items
}

// Objects is backfill's gauge.
const Objects = "topology_guard_objects"

// AwaitFinalizer waits until the object is stored with the topology finalizer.
func (g *Guard) AwaitFinalizer(obj client.Object) {
	g.t.Helper()
	AwaitEqual(g.t, true, func() bool { return slices.Contains(g.Stored(obj), Finalizer) })
}

// Variant is a kind in one API version.
type Variant struct{ Kind, Version, Finalizer string }

// Variants are both guarded kinds, in both versions.
var Variants = []Variant{
	{"MachineSet", "v1beta2", Finalizer}, {"MachineDeployment", "v1beta2", plane.MachineDeploymentFinalizer},
	{"MachineSet", "v1beta1", Finalizer}, {"MachineDeployment", "v1beta1", plane.MachineDeploymentFinalizer},
}

// Object builds an object from the words of cases.Metadata.
func (v Variant) Object(namespace, name, words string, replicas int64) *unstructured.Unstructured {
	obj := plane.Object(plane.WorkerYAML(v.Kind, namespace, name))
	obj.SetAPIVersion("cluster.x-k8s.io/" + v.Version)
	obj.Object["spec"].(map[string]any)["replicas"] = replicas
	if v.Version == "v1beta1" {
		unstructured.RemoveNestedField(obj.Object, "spec", "template", "spec", "infrastructureRef", "apiGroup")
	}
	m := cases.Metadata(words, v.Finalizer)
	obj.SetLabels(m.Labels)
	obj.SetAnnotations(m.Annotations)
	obj.SetFinalizers(m.Finalizers)
	return obj
}

// NewNamespace creates a namespace that no release guards.
func NewNamespace(t testing.TB) string {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Unique("work")}}
	require.NoError(t, Shared.Create(ctx, namespace))
	return namespace.Name
}

// InstallKind installs a provider's CRD on the shared plane, until the test ends.
func InstallKind(t testing.TB, provider, group, kind string) {
	t.Helper()
	crd := plane.Object(plane.ProviderCRD(provider, group, kind))
	require.NoError(t, Shared.Create(ctx, crd))
	t.Cleanup(func() { require.NoError(t, client.IgnoreNotFound(Shared.Terminate(crd))) })
	Await(t, func() error {
		_, err := Shared.Kubectl("get", crd.GetName())
		return err
	})
}

// Add is plane.AddPart in the guard's namespace.
func (g *Guard) Add(kind, name, words string, status ...string) *unstructured.Unstructured {
	g.t.Helper()
	obj, err := g.Plane.AddPart(g.Name, kind, name, words, status...)
	require.NoError(g.t, err)
	return obj
}
