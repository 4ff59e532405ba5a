package order_test

import (
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/topology-guard/topology-guard/internal/clusterapi"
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
	objects []*order.Object
	// cached is what Holders returns, unless it is nil.
	cached []*order.Object
	// broken is the name of a method that fails.
	broken string
	user   string
}

func referenceTo(name string) clusterapi.Reference {
	parts := strings.Split(name, "/")
	if len(parts) == 2 {
		parts = append([]string{"team"}, parts...)
	}
	return clusterapi.Reference{Namespace: parts[0], Kind: parts[1], Name: parts[2]}
}

// add stores an object of the Cluster prod, with a finalizer unless it holds credentials. Its content is YAML.
func (w *world) add(name, content string) *order.Object {
	reference := referenceTo(name)
	resource := schema.GroupResource{Group: "infrastructure." + clusterapi.Group, Resource: strings.ToLower(reference.Kind) + "s"}
	switch reference.Kind {
	case "Secret":
		resource.Group = ""
	case "Cluster", "Machine", "MachinePool":
		resource.Group = clusterapi.Group
	}
	meta := &metav1.ObjectMeta{Namespace: reference.Namespace, Name: reference.Name, UID: types.UID(name)}
	if !clusterapi.IsCredential(reference.Kind) {
		meta.Labels = map[string]string{clusterapi.ClusterNameLabel: "prod"}
		meta.Finalizers = []string{finalizer}
	}
	var whole clusterapi.Fields
	if err := yaml.Unmarshal([]byte(content), &whole); err != nil {
		panic(err)
	}
	o := order.FromMetadata(resource, reference.Kind, meta).WithContent(whole)
	w.objects = append(w.objects, &o)
	return &o
}

func (w *world) get(name string) *order.Object { return w.lookUp(referenceTo(name)) }

func (w *world) lookUp(reference clusterapi.Reference) *order.Object {
	if i := slices.IndexFunc(w.objects, func(o *order.Object) bool { return o.Reference == reference }); i >= 0 {
		return w.objects[i]
	}
	return nil
}

func (w *world) remove(o *order.Object) {
	w.objects = slices.DeleteFunc(w.objects, func(other *order.Object) bool { return other == o })
}

// freeze has Holders lag behind from now on.
func (w *world) freeze() {
	w.cached = []*order.Object{}
	for _, o := range w.objects {
		w.cached = append(w.cached, new(*o))
	}
}

func (w *world) ask(user string, o *order.Object) order.Facts {
	w.user = user
	return order.Gather(order.Request{Object: *o, User: user}, w)
}

func (w *world) failure(method string) error {
	if w.broken == method {
		return errors.New(method + " is broken")
	}
	return nil
}

func (w *world) Find(reference clusterapi.Reference) (*order.Object, error) {
	if err := w.failure("Find"); err != nil {
		return nil, err
	}
	return w.lookUp(reference), nil
}

func (w *world) Members(resource schema.GroupResource, cluster clusterapi.Reference) (members []order.Object, _ error) {
	for _, o := range w.objects {
		if o.Resource == resource && o.ClusterReference() == cluster {
			members = append(members, *o)
		}
	}
	return members, w.failure("Members")
}

func (w *world) Holders() ([]*order.Object, error) {
	if w.cached != nil {
		return w.cached, w.failure("Holders")
	}
	return w.objects, w.failure("Holders")
}

func (w *world) HasManager(namespace string, _ schema.GroupResource) (bool, error) {
	return namespace == "provider-system", w.failure("HasManager")
}

func (w *world) May(right policy.Permission, _ string) (bool, error) {
	isProviders := w.user == provider && right.Group != clusterapi.Group
	return isProviders || w.user == gitOps || w.user == almighty, w.failure("May")
}
