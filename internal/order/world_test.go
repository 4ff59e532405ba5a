package order_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/order"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

const (
	person   = "alice"
	gitOps   = "system:serviceaccount:flux-system:kustomize-controller"
	provider = "system:serviceaccount:provider-system:manager"
	// almighty is a provider that runs as a cluster administrator.
	almighty = "system:serviceaccount:provider-system:admin"
	// janitor may delete Secrets, and nothing else.
	janitor   = "system:serviceaccount:ops:janitor"
	finalizer = "cleanup.infrastructure.cluster.x-k8s.io"
)

// world is a cluster in memory. Its objects are known as KIND/NAME, or NAMESPACE/KIND/NAME outside the namespace team.
type world struct {
	objects []*capi.Object
	// cached is what Naming returns, unless it is nil.
	cached []*capi.Object
	// broken is the name of a method that fails.
	broken string
	// isRestarting fails every read but that of the cache.
	isRestarting bool
	user         string
}

func referenceTo(name string) capi.Reference {
	parts := strings.Split(name, "/")
	if len(parts) == 2 {
		parts = append([]string{"team"}, parts...)
	}
	return capi.Reference{Namespace: parts[0], Kind: parts[1], Name: parts[2]}
}

// add stores an object of the Cluster prod, with a finalizer unless it is there for others. Its content is YAML.
func (w *world) add(name, content string) *capi.Object {
	reference := referenceTo(name)
	t := capi.InfrastructureType(reference.Kind)
	t.Resource, t.Namespaced = strings.ToLower(reference.Kind)+"s", reference.Namespace != ""
	switch reference.Kind {
	case "Secret":
		t = capi.SecretType
	case "Namespace":
		t = capi.NamespaceType
	case "Cluster", "Machine", "MachinePool", "MachineDeployment":
		t.Group = capi.Group
	}
	meta := metav1.ObjectMeta{Namespace: reference.Namespace, Name: reference.Name, UID: types.UID(name)}
	if !capi.IsNeeded(reference.Kind) {
		meta.Labels = map[string]string{capi.ClusterNameLabel: "prod"}
		meta.Finalizers = []string{finalizer}
	}
	if t.IsCore() {
		meta.Finalizers = []string{"machine.cluster.x-k8s.io"}
	}
	record := must(capi.Decode(t, must(yaml.YAMLToJSON(fmt.Appendf(nil, "metadata: %s\n%s", must(json.Marshal(meta)), content)))))
	o := new(capi.NewObject(&t, &record))
	w.objects = append(w.objects, o)
	return o
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func terminate(o *capi.Object) { o.Meta.DeletionTimestamp = &metav1.Time{} }

func own(o *capi.Object, owner string) {
	o.Meta.OwnerReferences = append(o.Meta.OwnerReferences, metav1.OwnerReference{UID: types.UID(owner)})
}

func (w *world) get(name string) *capi.Object { return w.lookUp(referenceTo(name)) }

func (w *world) lookUp(reference capi.Reference) *capi.Object {
	if i := slices.IndexFunc(w.objects, func(o *capi.Object) bool {
		return o.Reference() == reference || !o.Namespaced && o.Kind == reference.Kind && o.Meta.Name == reference.Name
	}); i >= 0 {
		return w.objects[i]
	}
	return nil
}

func (w *world) remove(o *capi.Object) {
	w.objects = slices.DeleteFunc(w.objects, func(other *capi.Object) bool { return other == o })
}

// freeze has Naming lag behind from now on.
func (w *world) freeze() {
	w.cached = []*capi.Object{}
	for _, o := range w.objects {
		w.cached = append(w.cached, new(capi.NewObject(o.Type, new(*o.Record))))
	}
}

func (w *world) ask(user string, o *capi.Object) order.Facts {
	w.user = user
	return order.Gather(order.Request{Object: o, User: user, Reason: o.Meta.Annotations[order.ReasonAnnotation], Protection: protection}, w)
}

func (w *world) failure(method string) error {
	if w.broken == method {
		return errors.New(method + " is broken")
	}
	if w.isRestarting && method != "Naming" {
		return order.ErrRestarting
	}
	return nil
}

func (w *world) Find(reference capi.Reference) (*capi.Object, error) {
	if err := w.failure("Find"); err != nil {
		return nil, err
	}
	return w.lookUp(reference), nil
}

func (w *world) Machines(cluster capi.Reference) (machines []*capi.Object, _ error) {
	for _, o := range w.objects {
		if o.IsCore() && capi.IsMachine(o.Kind) && o.ClusterReference() == cluster {
			machines = append(machines, o)
		}
	}
	return machines, w.failure("Machines")
}

func (w *world) Naming(*capi.Object) ([]*capi.Object, error) {
	if w.cached != nil {
		return w.cached, w.failure("Naming")
	}
	return w.objects, w.failure("Naming")
}

func (w *world) Objects(t capi.Type) ([]*capi.Object, error) {
	return w.where(func(o *capi.Object) bool { return o.Kind == t.Kind }, "Objects")
}

func (w *world) Clusters(namespace string) ([]*capi.Object, error) {
	return w.where(func(o *capi.Object) bool { return o.IsCluster() && o.Meta.Namespace == namespace }, "Clusters")
}

func (w *world) where(test func(*capi.Object) bool, method string) ([]*capi.Object, error) {
	if err := w.failure(method); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(w.objects), func(o *capi.Object) bool { return !test(o) }), nil
}

func (w *world) IsGoing(namespace string) (bool, error) {
	found := w.get("/Namespace/" + namespace)
	return found != nil && found.Terminating(), w.failure("IsGoing")
}

const protectLabel = "topology-guard.io/protect"

var protection = labels.SelectorFromSet(labels.Set{protectLabel: "true"})

func protect(cluster *capi.Object) { cluster.Meta.Labels[protectLabel] = "true" }

// crd returns that of an object's kind.
func (w *world) crd(of string) *capi.Object {
	record := &capi.Record{Meta: metav1.ObjectMeta{Name: w.get(of).GroupResource().String()}, Defines: w.get(of).Type}
	return new(capi.NewObject(&capi.CRDType, record))
}

func (w *world) Homes(*capi.Type) ([]string, error) {
	if err := w.failure("Homes"); err != nil {
		return nil, err
	}
	return []string{"provider-system"}, nil
}

func (w *world) May(right policy.Permission, _ string) (bool, error) {
	isProviders := w.user == provider && right.Verb != "delete"
	return isProviders || w.user == gitOps || w.user == almighty, w.failure("May")
}
