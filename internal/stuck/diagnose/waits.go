package diagnose

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
	"github.com/topology-guard/topology-guard/internal/text"
)

// waitsFor says which other objects a blocker waits for, though none of them is terminating. It is empty if there are none.
func (d *Diagnosis) waitsFor(o *graph.Object) string {
	switch {
	case len(d.Machines(o)) > 0:
		return "its Cluster still has machines"
	case len(d.Users(o)) > 0:
		return "it is in use"
	case o.LosesTemplate():
		return "a template that it owns is being deleted"
	case o.IsCircular():
		return "it waits for an object that waits for it"
	}
	return ""
}

func (d *Diagnosis) inUse(o *graph.Object) *Cause {
	users := d.Users(o)
	if len(users) == 0 {
		return nil
	}
	var names []string
	for _, user := range users {
		if name := user.String(); user.Meta.Namespace == o.Meta.Namespace {
			names = append(names, name)
		} else {
			names = append(names, name+" in namespace "+user.Meta.Namespace)
		}
	}
	c := &Cause{Reason: InUse, Message: "It is kept for as long as these need it for their cleanup", Gist: text.List(names, few)}
	return c.detail(c.Gist).remedy(None, "Leave it: it works until then, and goes by itself once they have gone", "")
}

// waitsForMachines explains a blocker whose Cluster has machines, none of which is being deleted.
func (d *Diagnosis) waitsForMachines(o *graph.Object) *Cause {
	tops := liveTops(d.Machines(o))
	if len(tops) == 0 {
		return nil
	}
	cluster, presence := d.ClusterOf(o)
	isStray := func(top *graph.Object) bool { return len(top.Meta.OwnerReferences) == 0 }
	isOwn := func(top *graph.Object) bool { return slices.Contains(top.Owners(), o) && !isStray(top) }
	if presence != graph.Absent && len(graph.Where(tops, isOwn)) == len(tops) || o.IsCluster() && slices.ContainsFunc(tops, isOwn) {
		return nil // It is for its own controller to delete them.
	}
	machines := graph.Where(d.Machines(o), func(m *graph.Object) bool { return m.IsCore() || isStray(m) && !hasCoreMachine(m) })
	c := &Cause{Reason: WaitsForMachines, Message: "It waits for machines that nobody has deleted"}
	c.detail(text.List(graph.Names(machines), 5))
	deleteTops := d.Shell.Kubectl(slices.Concat([]string{"delete"}, namesInNamespace(tops), []string{"--wait=false"})...)
	switch {
	case presence == graph.Unknown:
		return c.detail("Cluster " + o.Cluster + " could not be read")
	case presence == graph.Absent:
		c.detail("Cluster " + o.Cluster + " is gone, so nothing will delete them")
		return c.remedy(Destroys, "If they are meant to go, delete them, and then ask again", deleteTops)
	case !cluster.Terminating():
		c.detail(cluster.String() + " is live, so this object may have been deleted by mistake, as by a prune")
		c.remedy(None, "If the cluster is to stay, leave this object as it is, and do not release it. A delete cannot be taken back, "+
			"so plan to move the workloads to a new Cluster", "")
		return c.remedy(Destroys, "If the whole cluster is meant to go, delete the Cluster", d.kubectl("delete", cluster, "--wait=false"))
	case len(graph.Where(tops, isStray)) == len(tops):
		c.detail("They have the Cluster's label but no owner, so Cluster API does not delete them")
		return c.remedy(Destroys, "If they are meant to go with the Cluster, delete them", deleteTops)
	}
	behind := d.explain(cluster)
	c.detail(cluster.String() + " should delete them. " + behind.Message).detail(behind.Details...)
	c.Remedies = behind.Remedies
	return c
}

func hasCoreMachine(o *graph.Object) bool {
	return slices.ContainsFunc(o.Owners(), func(owner *graph.Object) bool { return clusterapi.IsMachine(owner.Kind) })
}

// liveTops returns the highest live object above each machine, short of its Cluster. To delete those deletes all.
func liveTops(machines []*graph.Object) (tops []*graph.Object) {
	seen := map[*graph.Object]bool{}
	for _, top := range machines {
		for _, owner := range graph.Ancestors(top) {
			if owner.Terminating() || owner.IsCluster() {
				break
			}
			top = owner
		}
		if !seen[top] && !top.Terminating() {
			seen[top] = true
			tops = append(tops, top)
		}
	}
	return tops
}

// notKnown keeps an object from being blamed when it is likely to wait for one that was not read.
func (d *Diagnosis) notKnown(o *graph.Object) *Cause {
	if !o.IsOwn() || len(d.hidden) == 0 {
		return nil
	}
	for _, kind := range d.UnreadKinds(snapshot.Own) {
		isNear := refersTo(o, kind.Type) || kind.Type.Provider == o.Provider || kind.Type.GroupResource() == clusterapi.Clusters
		if isNear && !strings.HasSuffix(kind.Type.Resource, "templates") {
			c := &Cause{Reason: NotKnown, Message: "It may wait for " + kind.Type.GroupResource().String() + ", which could not be read"}
			c.detail(kind.Objects.Failure().Error)
			if d.Dump {
				return c.remedy(None, "Add them to the files, or their CRD if there are none", "")
			}
			return c.remedy(None, "Put that right first. If it is a conversion webhook, Cluster API is held up by it too", "")
		}
	}
	return d.unknownKind(o)
}

// unknownKind covers a provider with an API group of its own, which only the list of CRDs would have shown.
func (d *Diagnosis) unknownKind(o *graph.Object) *Cause {
	failure := d.CRDs.Failure()
	if failure == nil || !o.IsCore() {
		return nil
	}
	for _, reference := range o.References {
		if _, known := d.OwnType(reference.Kind); !known && !clusterapi.IsTemplate(reference.Kind) && !clusterapi.IsCredential(reference.Kind) {
			c := &Cause{Reason: NotKnown, Message: "It may wait for " + graph.Describe(reference) + ", whose kind could not be found"}
			return c.detail(failure.Error).remedy(None, "Ask again as a user who may list CRDs", "")
		}
	}
	return nil
}

// refersTo goes by the resource, as the kind of one that is not served is not known.
func refersTo(o *graph.Object, t snapshot.Type) bool {
	return slices.ContainsFunc(o.References, func(to clusterapi.Reference) bool {
		return to.Kind != snapshot.SecretType.Kind && strings.HasPrefix(t.Resource, strings.ToLower(to.Kind))
	})
}

// involves reports whether the object is of that provider, or refers to a kind that is. A provider may bring along
// another operator, as Azure's does, whose objects then hang beneath its own and Cluster API's.
func (d *Diagnosis) involves(o *graph.Object, provider string) bool {
	return provider != "" && (o.Provider == provider || slices.ContainsFunc(o.References, func(to clusterapi.Reference) bool {
		t, _ := d.OwnType(to.Kind)
		return t.Provider == provider
	}))
}

// doubt says what was not read that could show a way out, or another object to wait for. It is empty if there is nothing.
func (d *Diagnosis) doubt(o *graph.Object, c *Cause) string {
	const unread = " could not be read"
	if len(d.hidden) > 0 {
		return d.hidden[0].What + unread
	}
	for _, kind := range d.unreadOthers {
		if d.involves(o, kind.Type.Provider) || refersTo(o, kind.Type) {
			return kind.Type.GroupResource().String() + ", which it may wait for," + unread
		}
		isOwner := func(owner metav1.OwnerReference) bool { return owner.Kind == kind.Type.Kind }
		if !o.IsOwn() && slices.ContainsFunc(o.Meta.OwnerReferences, isOwner) {
			return "its owner, which may have no part in this deletion," + unread
		}
	}
	switch {
	case clusterapi.IsCredential(o.Kind) && !d.Elsewhere.WasRead():
		return "what may use it in other namespaces" + unread
	case c.Reason == ClusterGone:
		return ""
	case d.Guard.Failure() != nil:
		return "the installed rules, which may refuse its controller," + unread
	case d.mayBeRefused(o):
		return "topology-guard may be refusing its controller, and who that is" + unread
	}
	return ""
}
