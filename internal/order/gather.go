package order

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/users"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// Few is how many of the objects that need another are named.
const Few = 3

// World is the cluster, as one request finds it. Its Naming may be a moment behind, and the rest is as it is now.
type World interface {
	capi.Lookups
	// Objects returns the metadata of all that are of a type.
	Objects(t capi.Type) ([]*capi.Object, error)
	// Clusters returns the Clusters in a namespace.
	Clusters(namespace string) ([]*capi.Object, error)
	// IsGoing reports whether a namespace is being deleted.
	IsGoing(namespace string) (bool, error)
	// May reports whether the user has a right.
	May(right policy.Permission, namespace string) (bool, error)
}

// Request is a delete.
type Request struct {
	Object *capi.Object
	// Reason is what the object's ReasonAnnotation states.
	Reason string
	User   string
	// ByManager says that the user is Cluster API's manager.
	ByManager bool
	// Protection selects the protected Clusters.
	Protection labels.Selector
}

// Gather reads no more than the decision needs.
func Gather(req Request, w World) Facts {
	f := Facts{Request: req}
	if req.Object.IsCluster() && req.protects(req.Object) {
		f.Protector = req.Object
	}
	if f.isExempt() || f.isOverridden() || req.Object.IsCluster() {
		return f
	}
	if f.Protector, f.Doubt = protectorOf(req, w); f.Protector == nil && f.Doubt == nil {
		f.Needs, f.Doubt = needsOf(req.Object, w)
	}
	if f.Doubt != nil || !Decide(f).Refuses() || req.Object.IsContainer() {
		return f
	}
	if req.Object.IsReplacedByDelete() && !IsNamespaceController(req.User) {
		var isGoing bool
		isGoing, f.Doubt = w.IsGoing(req.Object.Meta.Namespace)
		f.IsReplaced = !isGoing && f.Doubt == nil
	}
	if !f.IsReplaced && f.Doubt == nil {
		f.ByProvider, f.Doubt = isProvider(req, f.Needs, w)
	}
	return f
}

func (req Request) protects(cluster *capi.Object) bool {
	return !cluster.Terminating() && req.Protection.Matches(labels.Set(cluster.Meta.Labels))
}

// protectorOf also keeps the rest of a protected Cluster from the namespace controller, in case its namespace was deleted unchecked.
func protectorOf(req Request, w World) (*capi.Object, error) {
	o := req.Object
	var clusters []*capi.Object
	var err error
	switch {
	case o.Is(capi.NamespaceType):
		clusters, err = w.Clusters(o.Meta.Name)
	case o.BelongsToClusterAPI() && o.Cluster != "" && (o.TakesMachinesForGood() || IsNamespaceController(req.User)):
		var cluster *capi.Object
		if cluster, err = w.Find(o.ClusterReference()); cluster != nil {
			clusters = append(clusters, cluster)
		}
	}
	if i := slices.IndexFunc(clusters, req.protects); i >= 0 {
		return clusters[i], nil
	}
	return nil, err
}

func needsOf(o *capi.Object, w World) ([]*capi.Object, error) {
	switch {
	case o.Is(capi.CRDType):
		return lostWithCRD(*o.Defines, w)
	case capi.IsNeeded(o.Kind):
		return usersOf(o, w)
	case o.IsCore() && !o.IsControlPlaneMachine():
		return nil, nil
	}
	return capi.Dependants(w, o)
}

// lostWithCRD returns the objects that have a cleanup ahead, or else those that need one. The API server deletes a CRD's
// objects with no admission.
func lostWithCRD(t capi.Type, w World) ([]*capi.Object, error) {
	objects, err := w.Objects(t)
	held := slices.DeleteFunc(slices.Clone(objects), func(o *capi.Object) bool { return len(o.Finalizers()) == 0 })
	if len(held) > 0 || err != nil || !capi.IsNeeded(t.Kind) {
		return held, err
	}
	for _, o := range objects {
		if users, err := usersOf(o, w); len(users) > 0 || err != nil {
			return users, err
		}
	}
	return nil, nil
}

// usersOf reads again the first few, which are named, as they may be out of date. One that cannot be read again counts as it
// was last known. A user outweighs what could not be read.
func usersOf(target *capi.Object, w World) (users []*capi.Object, _ error) {
	uses, unread := capi.Uses(w, target)
	for _, use := range uses {
		user := use.User()
		if len(users) < Few {
			if fresh, err := confirm(use, w); err == nil {
				user = fresh
			}
		}
		if user != nil {
			users = append(users, user)
		}
	}
	if len(users) == 0 {
		return nil, unread
	}
	return users, nil
}

// confirm returns the user as it is now, or nil if the use has ended.
func confirm(use capi.Use, w World) (*capi.Object, error) {
	target := use[0]
	for _, link := range use[1:] {
		if link.IsCore() { // Those are not watched, and so were read a moment ago.
			return link, nil
		}
		fresh, err := w.Find(link.Reference())
		if fresh == nil || err != nil {
			return nil, err
		}
		if names, err := capi.Names(w, fresh, target); !names || err != nil {
			return nil, err
		}
		target = fresh
	}
	if hasWork, err := capi.HasCleanupAhead(w, target); !hasWork || err != nil {
		return nil, err
	}
	return target, nil
}

// deleteClusters is a right that a GitOps tool, the garbage collector and an administrator have, and a provider has not.
var deleteClusters = policy.Permission{Verb: "delete", Group: capi.Group, Resource: capi.Clusters.Resource}

// The users as which Kubernetes deletes in no order.
const (
	NamespaceController = "system:serviceaccount:kube-system:namespace-controller"
	GarbageCollector    = "system:serviceaccount:kube-system:generic-garbage-collector"
)

// controllerManager stands for both, where kube-controller-manager has no ServiceAccounts.
const controllerManager = "system:kube-controller-manager"

// IsNamespaceController reports whether the user may be that.
func IsNamespaceController(user string) bool {
	return user == NamespaceController || user == controllerManager
}

// IsGarbageCollector reports whether the user may be that.
func IsGarbageCollector(user string) bool {
	return user == GarbageCollector || user == controllerManager
}

// isProvider reports whether the user is the controller of the object, or of something that needs it.
// vSphere's, for one, deletes its Secret just before it removes its own finalizer, and would wait for ever.
func isProvider(req Request, needs []*capi.Object, w World) (bool, error) {
	account, isAccount := strings.CutPrefix(req.User, users.ServiceAccount)
	if !isAccount || req.User == NamespaceController || req.User == GarbageCollector {
		return false, nil
	}
	if !capi.IsNeeded(req.Object.Kind) {
		needs = append([]*capi.Object{req.Object}, needs...)
	}
	home, _, _ := strings.Cut(account, ":")
	deletesClusters, err := w.May(deleteClusters, needs[0].Meta.Namespace)
	if err != nil {
		return false, err
	}
	for _, need := range oneOfEachResource(needs) {
		controls := false
		if !deletesClusters {
			writeStatus := policy.Permission{Verb: "patch", Group: need.Group, Resource: need.Resource + "/status"}
			controls, err = w.May(writeStatus, need.Meta.Namespace)
		} else if req.Object.IsSecret() { // A provider that runs with every right is known by its namespace.
			var homes []string
			homes, err = w.Homes(need.Type)
			controls = slices.Contains(homes, home)
		}
		if controls || err != nil {
			return controls, err
		}
	}
	return false, nil
}

func oneOfEachResource(objects []*capi.Object) (some []*capi.Object) {
	seen := sets.New[schema.GroupResource]()
	for _, o := range objects {
		if !seen.Has(o.GroupResource()) {
			seen.Insert(o.GroupResource())
			some = append(some, o)
		}
	}
	return some
}
