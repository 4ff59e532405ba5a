package causes

import (
	"slices"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

// Protected says that the object waits for the delete of a protected Cluster, or of a part of one.
const Protected Reason = "protected"

var protected = definition{word: Protected, rank: 25, check: (*Diagnosis).protected, weighsItself: true}

func (d *Diagnosis) protected(o *graph.Object) *Cause {
	if c := d.strandedIn(o); c != nil {
		return c
	}
	refusals := slices.DeleteFunc(d.refusalsFor(o), func(r deletes.Quote) bool { return !r.IsProtected })
	if len(refusals) == 0 {
		return nil
	}
	c := &Cause{Reason: Protected, Message: "topology-guard refuses to delete what it holds, as that is protected"}
	for _, refusal := range refusals[:min(len(refusals), few)] {
		c.detail(refusal.Sentence)
	}
	c.advise("If the Cluster is to stay, leave this as it is. Its machines keep running", "")
	for _, refusal := range refusals {
		refused, _ := d.Find(refusal.Reference)
		if refused == nil {
			continue
		}
		if cluster, _ := d.ClusterOf(refused); cluster != nil {
			return d.offerToUnprotect(c, cluster)
		}
	}
	return c
}

func (d *Diagnosis) offerToUnprotect(c *Cause, cluster *graph.Object) *Cause {
	args, found := deletes.Unprotect(d.Rules.Protection, &cluster.Object)
	if !found {
		return c
	}
	step := "If it is meant to go, end its protection. That destroys " + takes(d.atStake(cluster))
	return c.remedy(Destroys, step, d.Shell.Kubectl(args...))
}

// strandedIn returns the cause of a terminating namespace that holds a protected Cluster, or nil. It goes by the objects and not by
// any refusal, as such a namespace was usually deleted in an outage, when no refusal is worded.
func (d *Diagnosis) strandedIn(namespace *graph.Object) *Cause {
	if !namespace.Is(capi.NamespaceType) {
		return nil
	}
	for _, o := range d.Objects {
		if o.IsLiveCluster() && o.Meta.Namespace == namespace.Meta.Name {
			if c := d.stranded(o); c != nil {
				return c
			}
		}
	}
	return nil
}

// stranded returns the trouble of a live, protected Cluster whose namespace is being deleted, or nil.
func (d *Diagnosis) stranded(cluster *graph.Object) *Cause {
	name := cluster.Meta.Namespace
	namespace, _ := d.NamespaceNamed(name)
	if namespace == nil || !namespace.Terminating() {
		return nil
	}
	if isProtected, _ := d.protectionOf(cluster); !isProtected {
		return nil
	}
	c := &Cause{Reason: Protected, Message: "Namespace " + name + " is being deleted, and holds the protected " + cluster.String()}
	c.detail("Its machines and keys stay. But nothing can be created in that namespace, so it can never scale, upgrade or heal again",
		"The namespace's other Secrets and its ConfigMaps are not protected, and may have gone")
	c.advise("To keep the Cluster, move it to another management cluster. Create there any credentials that have gone here",
		text.Command("clusterctl", "move", "-n", name, "--to-kubeconfig=TARGET"))
	return d.offerToUnprotect(c, cluster)
}
