package order

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/users"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// World is the cluster, as one request finds it.
type World interface {
	// Find returns a Cluster or a provider's object as it is now, or nil.
	Find(clusterapi.Reference) (*Object, error)
	// Members returns a Cluster's objects of one resource as they are now.
	Members(resource schema.GroupResource, cluster clusterapi.Reference) ([]Object, error)
	// Holders returns the providers' objects that name credentials, as they were a moment ago. With an error it returns
	// those that it has.
	Holders() ([]*Object, error)
	// HasManager reports whether the manager of a provider's resource runs in the namespace.
	HasManager(namespace string, of schema.GroupResource) (bool, error)
	// May reports whether the user has a right.
	May(right policy.Permission, namespace string) (bool, error)
}

// Request is a delete.
type Request struct {
	Object    Object
	User      string
	ByManager bool
}

// Gather reads no more than the decision needs.
func Gather(req Request, w World) Facts {
	f := Facts{Object: req.Object, ByManager: req.ByManager}
	if f.isExempt() || f.Object.isOverridden() {
		return f
	}
	if clusterapi.IsCredential(f.Object.Kind) {
		f.Needs, f.Doubt = usersOf(f.Object, w)
	} else {
		f.Needs, f.Doubt = dependants(f.Object, w)
	}
	if Decide(f) == Refused {
		f.ByProvider, f.Doubt = isProvider(req, f.Needs, w)
	}
	return f
}

// dependants returns what needs a provider's cluster or a managed control plane. It is the Cluster that says which those are.
func dependants(o Object, w World) ([]Object, error) {
	if o.Cluster == "" {
		return nil, nil
	}
	cluster, err := w.Find(o.ClusterReference())
	if cluster == nil || err != nil {
		return nil, err
	}
	switch {
	case cluster.Infrastructure == o.Reference:
		return onInfrastructure(cluster, w)
	case cluster.ControlPlane == o.Reference && o.Managed:
		return w.Members(clusterapi.MachinePools, cluster.Reference)
	}
	return nil, nil
}

func onInfrastructure(cluster *Object, w World) ([]Object, error) {
	machines, err := w.Members(clusterapi.Machines, cluster.Reference)
	if err != nil {
		return nil, err
	}
	pools, err := w.Members(clusterapi.MachinePools, cluster.Reference)
	if err != nil {
		return nil, err
	}
	needs := slices.Concat(machines, pools)
	// One object may be both, and must not wait for itself.
	if cluster.ControlPlane.Name == "" || cluster.ControlPlane == cluster.Infrastructure {
		return needs, nil
	}
	controlPlane, err := w.Find(cluster.ControlPlane)
	if controlPlane != nil {
		needs = append(needs, *controlPlane)
	}
	return needs, err
}

// deleteClusters is a right that a GitOps tool, the garbage collector and an administrator have, and a provider has not.
var deleteClusters = policy.Permission{Verb: "delete", Group: clusterapi.Group, Resource: clusterapi.Clusters.Resource}

// The users as which Kubernetes deletes in no order.
const (
	NamespaceController = "system:serviceaccount:kube-system:namespace-controller"
	GarbageCollector    = "system:serviceaccount:kube-system:generic-garbage-collector"
)

// isProvider reports whether the user is the controller of something that needs the object. vSphere's, for one, deletes
// its Secret just before it removes its own finalizer, and would wait for ever.
func isProvider(req Request, needs []Object, w World) (bool, error) {
	account, isAccount := strings.CutPrefix(req.User, users.ServiceAccount)
	if !isAccount || req.User == NamespaceController || req.User == GarbageCollector {
		return false, nil
	}
	home, _, _ := strings.Cut(account, ":")
	deletesClusters, err := w.May(deleteClusters, needs[0].Namespace)
	if err != nil {
		return false, err
	}
	for _, need := range oneOfEachResource(needs) {
		controls := false
		if !deletesClusters {
			writeStatus := policy.Permission{Verb: "patch", Group: need.Resource.Group, Resource: need.Resource.Resource + "/status"}
			controls, err = w.May(writeStatus, need.Namespace)
		} else if req.Object.IsSecret() { // A provider that runs with every right is known by its namespace.
			controls, err = w.HasManager(home, need.Resource)
		}
		if controls || err != nil {
			return controls, err
		}
	}
	return false, nil
}

func oneOfEachResource(objects []Object) (some []Object) {
	seen := sets.New[schema.GroupResource]()
	for _, o := range objects {
		if !seen.Has(o.Resource) {
			seen.Insert(o.Resource)
			some = append(some, o)
		}
	}
	return some
}
