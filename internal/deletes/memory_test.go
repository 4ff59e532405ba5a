package deletes_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/users"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

const (
	person    = "alice"
	gitOps    = "system:serviceaccount:flux-system:kustomize-controller"
	manager   = "system:serviceaccount:capi-system:capi-manager"
	collector = users.GarbageCollector
	sweeper   = users.NamespaceController
	provider  = "system:serviceaccount:provider-system:manager"
	// almighty is a provider that runs as a cluster administrator, and rancher is a product that does. The config names both.
	almighty = "system:serviceaccount:provider-system:admin"
	rancher  = "system:serviceaccount:cattle-system:rancher"
	// janitor may delete some kinds, and nothing else.
	janitor   = "system:serviceaccount:ops:janitor"
	finalizer = "cleanup.infrastructure.cluster.x-k8s.io"

	protectLabel = "topology-guard.io/protect"
)

var (
	directory  = users.Directory{Managers: must(users.Compile([]string{manager})), Controllers: must(users.Compile([]string{almighty, rancher}))}
	protection = labels.SelectorFromSet(labels.Set{protectLabel: "true"})
)

// memory is a cluster in memory. Its objects are known as KIND/NAME, or NAMESPACE/KIND/NAME outside the namespace team.
type memory struct {
	objects []*capi.Object
	// cached is what memory has, unless it is nil.
	cached []*capi.Object
	// broken are the names of the methods that fail. Naming and NamedIn still return what memory has.
	broken []string
	user   string
	// listed counts the objects that lists have yielded.
	listed int
}

// everyRead is each method that can fail.
var everyRead = []string{"Find", "Machines", "Naming", "Homes", "List", "IsGoing", "IsTool", "May"}

func referenceTo(name string) capi.Reference {
	parts := strings.Split(name, "/")
	if len(parts) == 2 {
		parts = append([]string{"team"}, parts...)
	}
	return capi.Reference{Namespace: parts[0], Kind: parts[1], Name: parts[2]}
}

func typeOf(reference capi.Reference) capi.Type {
	t := capi.Type{Group: "infrastructure." + capi.Group, Kind: reference.Kind, Role: capi.Own}
	t.Resource, t.Namespaced = strings.ToLower(reference.Kind)+"s", reference.Namespace != ""
	switch reference.Kind {
	case "Secret":
		return capi.SecretType
	case "Namespace":
		return capi.NamespaceType
	case "Cluster", "Machine", "MachinePool", "MachineDeployment", "MachineSet", "MachineHealthCheck":
		t.Group = capi.Group
	case "KubeadmConfig":
		t.Group = "bootstrap." + capi.Group
	}
	return t
}

// add stores an object of the Cluster prod, with a finalizer if a controller has work to do for it. Its content is YAML.
func (w *memory) add(name, content string) *capi.Object {
	reference := referenceTo(name)
	t := typeOf(reference)
	meta := metav1.ObjectMeta{Namespace: reference.Namespace, Name: reference.Name, UID: types.UID(name), Labels: map[string]string{"a": "b"}}
	if t.Namespaced && (!capi.IsNeeded(t.Kind) || strings.HasPrefix(reference.Name, "prod-")) {
		meta.Labels[capi.ClusterNameLabel] = "prod"
	}
	switch {
	case !t.Namespaced, capi.IsNeeded(t.Kind), capi.IsTemplate(t.Kind), t.Kind == "KubeadmConfig", t.Kind == "MachineHealthCheck":
	case t.IsCore():
		meta.Finalizers = []string{"machine.cluster.x-k8s.io"}
	default:
		meta.Finalizers = []string{finalizer}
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

func protect(cluster *capi.Object) { cluster.Meta.Labels[protectLabel] = "true" }

// own makes the owner the object's controller, and returns the object.
func own(o, owner *capi.Object) *capi.Object {
	o.Meta.OwnerReferences = append(o.Meta.OwnerReferences, metav1.OwnerReference{
		APIVersion: owner.Group + "/v1", Kind: owner.Kind, Name: owner.Meta.Name, UID: owner.Meta.UID, Controller: new(true),
	})
	return o
}

func (w *memory) get(name string) *capi.Object { return w.lookUp(referenceTo(name)) }

func (w *memory) lookUp(reference capi.Reference) *capi.Object {
	for _, o := range w.objects {
		if o.Kind == reference.Kind && o.Meta.Name == reference.Name && (!o.Namespaced || o.Meta.Namespace == reference.Namespace) {
			return o
		}
	}
	return nil
}

func (w *memory) remove(o *capi.Object) {
	w.objects = slices.DeleteFunc(w.objects, func(other *capi.Object) bool { return other == o })
}

// freeze has memory lag behind from now on.
func (w *memory) freeze() {
	w.cached = []*capi.Object{}
	for _, o := range w.objects {
		w.cached = append(w.cached, new(capi.NewObject(o.Type, new(*o.Record))))
	}
}

func (w *memory) request(user string, o *capi.Object) deletes.Request {
	w.user = user
	for _, edited := range slices.Concat(w.objects, w.cached, []*capi.Object{o}) { // A test changes records after they were classified.
		*edited = capi.NewObject(edited.Type, edited.Record)
	}
	reason := o.Meta.Annotations[capi.AnywayAnnotation]
	return deletes.Request{Object: o, User: user, Role: directory.RoleOf(user), Reason: reason, Protection: protection}
}

func (w *memory) ask(user string, o *capi.Object) deletes.Verdict {
	return deletes.Judge(w.request(user, o), w)
}

// crdOf returns the CRD of an object's kind.
func crdOf(o *capi.Object) *capi.Object {
	record := &capi.Record{Meta: metav1.ObjectMeta{Name: o.GroupResource().String()}, Defines: o.Type}
	return new(capi.NewObject(&capi.CRDType, record))
}

func (w *memory) failure(method string) error {
	if slices.Contains(w.broken, method) {
		return errors.New(method + " is broken")
	}
	return nil
}

func (w *memory) Briefly() capi.Lookups { return w }

func (w *memory) Serves(group string) bool { return capi.IsInDomain(group) }

func (w *memory) Find(reference capi.Reference) (*capi.Object, error) {
	if err := w.failure("Find"); err != nil {
		return nil, err
	}
	return w.lookUp(reference), nil
}

func (w *memory) Machines(cluster capi.Reference) (machines []*capi.Object, _ error) {
	if err := w.failure("Machines"); err != nil {
		return nil, err
	}
	for _, o := range w.objects {
		if o.IsCore() && capi.IsMachine(o.Kind) && o.ClusterReference() == cluster {
			machines = append(machines, o)
		}
	}
	return machines, nil
}

func (w *memory) Naming(*capi.Object) ([]*capi.Object, error) {
	if w.cached != nil {
		return w.cached, w.failure("Naming")
	}
	return w.objects, w.failure("Naming")
}

func (w *memory) NamedIn(namespace string) (named []capi.Reference, _ error) {
	holders, err := w.Naming(nil)
	for _, holder := range holders {
		named = append(named, holder.NeedsIn(namespace)...)
	}
	return named, err
}

func (w *memory) List(resource schema.GroupResource, namespace string, selector labels.Selector) deletes.Objects {
	return func(yield func(*capi.Object, error) bool) {
		if err := w.failure("List"); err != nil {
			yield(nil, err)
			return
		}
		for _, o := range w.objects {
			isInScope := o.GroupResource() == resource && (namespace == "" || o.Meta.Namespace == namespace)
			if !isInScope || !selector.Matches(labels.Set(o.Meta.Labels)) {
				continue
			}
			w.listed++
			if !yield(o, nil) {
				return
			}
		}
	}
}

func (w *memory) All(t capi.Type) deletes.Objects {
	return w.List(t.GroupResource(), "", labels.Everything())
}

func (w *memory) IsGoing(namespace string) (bool, error) {
	found := w.get("/Namespace/" + namespace)
	return found != nil && found.Terminating(), w.failure("IsGoing")
}

func (w *memory) Homes(*capi.Type) ([]string, error) {
	if err := w.failure("Homes"); err != nil {
		return nil, err
	}
	return []string{"provider-system"}, nil
}

func (w *memory) isAdmin() bool { return slices.Contains([]string{gitOps, almighty, rancher}, w.user) }

func (w *memory) IsTool(string) (bool, error) {
	if err := w.failure("IsTool"); err != nil {
		return false, err
	}
	return w.isAdmin(), nil
}

func (w *memory) May(policy.Permission, string) (bool, error) {
	if err := w.failure("May"); err != nil {
		return false, err
	}
	return w.user == provider || w.isAdmin(), nil
}
