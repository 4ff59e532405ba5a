package order

import (
	"slices"
	"strings"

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
}

// Gather reads no more than the decision needs.
func Gather(req Request, w World) Facts {
	f := Facts{Request: req}
	if f.isExempt() || f.isOverridden() {
		return f
	}
	if capi.IsNeeded(req.Object.Kind) {
		f.Needs, f.Doubt = usersOf(req.Object, w)
	} else {
		f.Needs, f.Doubt = capi.Dependants(w, req.Object)
	}
	if Decide(f) == Refused {
		f.ByProvider, f.Doubt = isProvider(req, f.Needs, w)
	}
	return f
}

// usersOf reads again the first few, which are named, as they may be out of date. A proven user outweighs what could not be read.
func usersOf(target *capi.Object, w World) (users []*capi.Object, err error) {
	uses, unread := capi.Uses(w, target)
	for _, use := range uses {
		user := use.User()
		if len(users) < Few {
			if user, err = confirm(use, w); err != nil {
				return nil, err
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

// isProvider reports whether the user is the controller of something that needs the object. vSphere's, for one, deletes
// its Secret just before it removes its own finalizer, and would wait for ever.
func isProvider(req Request, needs []*capi.Object, w World) (bool, error) {
	account, isAccount := strings.CutPrefix(req.User, users.ServiceAccount)
	if !isAccount || req.User == NamespaceController || req.User == GarbageCollector {
		return false, nil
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
