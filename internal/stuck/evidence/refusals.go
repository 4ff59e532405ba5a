package evidence

import (
	"slices"
	"strings"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
	"github.com/topology-guard/topology-guard/internal/users"
	"github.com/topology-guard/topology-guard/internal/webhooks"
)

// Refusal is a delete that topology-guard refuses.
type Refusal struct {
	capi.Reference
	Sentence    string
	IsProtected bool
}

// refusalsFor returns our refusals of the deletes that a blocker waits for.
func (c *Case) refusalsFor(o *graph.Object, said Said) []Refusal {
	refusals := c.neededElsewhere(o)
	for _, e := range c.refusedDeletes {
		isCurrent := !e.Last.Before(o.Since()) && c.Now.Sub(e.Last) <= deletes.RetriesWithin
		if e.User == "" || !isCurrent {
			continue
		}
		// A controller that is refused mostly repeats the refusal in its own error.
		if sentence := deletes.Sentence(e.Ground, e.About.Qualified(), e.NeededBy); said.OwnFailures.Mention(sentence) || c.deletesFor(o, e) {
			refusals = append(refusals, Refusal{e.About, sentence, e.Ground == deletes.IsProtected})
		}
	}
	slices.SortStableFunc(refusals, func(a, b Refusal) int { return a.Compare(b.Reference) })
	refusals = slices.CompactFunc(refusals, func(a, b Refusal) bool { return a.Reference == b.Reference })
	return slices.DeleteFunc(refusals, func(r Refusal) bool { // That delete has gone through since.
		refused, presence := c.Find(r.Reference)
		return presence == graph.Absent || refused != nil && refused.Terminating()
	})
}

// neededElsewhere returns the credentials that we keep in a terminating namespace. No Event can be created there, so it goes by who
// uses them.
func (c *Case) neededElsewhere(namespace *graph.Object) (refusals []Refusal) {
	complaints := strings.Join(namespace.Complaints(), " ")
	if !strings.Contains(complaints, webhooks.Open) && !strings.Contains(complaints, webhooks.Closed) {
		return nil
	}
	for _, reference := range c.NamedIn(namespace.Meta.Name) {
		needed, _ := c.Find(reference)
		if needed == nil {
			continue
		}
		var names []string
		users, _ := c.Users(needed) // Those that were found are enough for a refusal.
		for _, user := range users {
			names = append(names, user.Reference().Qualified())
		}
		if names != nil {
			refusals = append(refusals, Refusal{Reference: reference, Sentence: deletes.Sentence(deletes.InUse, reference.Qualified(), names)})
		}
	}
	return refusals
}

// deletesFor reports whether the user who was refused is the one that must finish with the blocker.
func (c *Case) deletesFor(o *graph.Object, refusal snapshot.Event) bool {
	role := c.Rules.Users.RoleOf(refusal.User)
	refused, presence := c.Find(refusal.About)
	isChild := refused != nil && refused.IsOwnedBy(&o.Object)
	isBeside := refusal.About.Namespace == o.Meta.Namespace
	// Whose child a Secret is may not have been read, and then its namespace has to do.
	mayBeChild := isChild || presence == graph.Unknown && capi.IsCredential(refusal.About.Kind) && isBeside
	if len(o.Finalizers()) == 0 {
		return len(o.Meta.Finalizers) > 0 && role.Overlaps(users.Collector) && mayBeChild
	}
	if m, found := c.Manager(o); found {
		return m.User() == refusal.User && isBeside
	}
	isKubernetes := role.Overlaps(users.Collector | users.Sweeper)
	return len(o.Claimed) == 0 && users.IsServiceAccount(refusal.User) && !isKubernetes && mayBeChild
}

// ProtectedCluster is a Cluster with what it would take to end its protection.
type ProtectedCluster struct {
	*graph.Object
	// AtStake are its members that stand for something at a provider.
	AtStake []*graph.Object
	// Unprotect is the command. It is empty if the selector takes in every Cluster.
	Unprotect string
}

// ProtectedClusterOf returns the object's Cluster if that is protected, and otherwise nil.
func (c *Case) ProtectedClusterOf(o *graph.Object) *ProtectedCluster {
	cluster, _ := c.ClusterOf(o)
	if cluster == nil || c.StandingOf(cluster) != config.Protected {
		return nil
	}
	protected := &ProtectedCluster{Object: cluster, AtStake: graph.Where(c.Members(cluster), graph.StandsForSomething)}
	if args, found := deletes.Unprotect(c.Rules.Protection, &cluster.Object); found {
		protected.Unprotect = c.Shell.Kubectl(args...)
	}
	return protected
}

// StandingOf says what the installation does with the delete of a Cluster.
func (c *Case) StandingOf(cluster *graph.Object) config.Standing {
	guard, wasRead := c.Guard.Get()
	isFromFile := guard.Installed == nil && guard.Config.File != ""
	if !wasRead || c.Dump || isFromFile && !c.Rules.HasProtection {
		return config.NotRead
	}
	return c.Rules.StandingOf(&cluster.Object, c.ScopeOf(cluster))
}

// StrandedIn returns a protected Cluster in a terminating namespace, or nil. It goes by the objects and not by any refusal, as
// such a namespace was usually deleted in an outage, when no refusal is worded.
func (c *Case) StrandedIn(namespace *graph.Object) *ProtectedCluster {
	if namespace.Class != capi.Namespace || !namespace.Terminating() {
		return nil
	}
	for _, o := range c.Objects {
		if o.IsLiveCluster() && o.Meta.Namespace == namespace.Meta.Name && c.StandingOf(o) == config.Protected {
			return c.ProtectedClusterOf(o)
		}
	}
	return nil
}
