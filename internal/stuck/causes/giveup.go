package causes

import (
	"cmp"
	"slices"
	"time"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
	"github.com/topology-guard/topology-guard/internal/text"
)

// Explain is Cause, with giving up as the last remedy where that is open. The root is what the user asked about.
func (d *Diagnosis) Explain(root, o *graph.Object) Cause { return d.WithGiveUp(d.Cause(o), root, o, o) }

// WithGiveUp adds that remedy to the cause of a blocker, and names what it costs for all of the lost objects.
func (d *Diagnosis) WithGiveUp(c Cause, root, o *graph.Object, lost ...*graph.Object) Cause {
	if c.Verdict == Never || c.Held != "" {
		return c
	}
	lead, flags := "Give up, if a retry bears this out", []string{"--blockers", "--reason=REASON"}
	switch c.Verdict {
	case TimeIsUp:
		lead = "Give up, unless a retry shows it at work"
		flags = append(flags, "--stuck-after="+d.Patience.Slow.String())
	case Unproven:
		lead = "Nothing proves that it cannot finish. If you know better, give up"
		flags = append(flags, "--stuck-after="+d.shortestWait(append(lost, o)).String())
		if len(lost) < 2 {
			root = o
		}
	default:
	}
	risk, cost := costOfGivingUp(o, lost)
	c.Remedies = slices.Clone(c.Remedies)
	c.remedy(risk, lead+". That "+cost, d.Shell.Own(slices.Concat([]string{"release"}, root.Args(), flags)...))
	return c
}

// shortestWait is a time that all the blockers have had, so that a command with it spares any that are younger.
func (d *Diagnosis) shortestWait(blockers []*graph.Object) time.Duration {
	var latest time.Time
	for _, o := range blockers {
		latest = snapshot.Latest(latest, d.BlockerSince(o))
	}
	wait := max(0, d.Now.Sub(latest))
	return cmp.Or(wait.Truncate(time.Minute), wait.Truncate(time.Second))
}

func costOfGivingUp(o *graph.Object, lost []*graph.Object) (Risk, string) {
	collected := graph.Where(o.Collected(), standsForSomething)
	atRisk := graph.AtRisk(lost...)
	switch {
	case slices.ContainsFunc(collected, func(o *graph.Object) bool { return o.IsCore() }):
		return Destroys, "has the garbage collector delete what it owns, and so destroys or orphans " + takes(collected)
	case len(atRisk) > 0:
		return Orphans, "orphans " + text.List(capi.DescribeAll(atRisk), few)
	case !slices.ContainsFunc(o.Pending(), func(f string) bool { return !capi.NeedsTopology(f) }):
		return Skips, "leaves its templates, which cleanup deletes"
	}
	return Orphans, "skips its cleanup, and may orphan whatever it stands for"
}

// Lost returns what one run gives up on along with some blockers: what is proven for them holds for the rest of their
// provider's objects in a Cluster that is going.
func (d *Diagnosis) Lost(t *graph.Tree, c Cause, blockers []*graph.Object) []*graph.Object {
	if c.Verdict != Proven || !t.Root.Terminating() {
		return blockers
	}
	clusters := map[capi.Reference]bool{}
	for _, o := range blockers {
		if cluster, _ := d.ClusterOf(o); cluster != nil && cluster.Terminating() {
			clusters[o.ClusterReference()] = true
		}
	}
	return append(graph.Where(t.Beneath, func(o *graph.Object) bool {
		return clusters[o.ClusterReference()] && blockers[0].SharesProvider(o) && !o.IsBlocker() && len(o.Finalizers()) > 0
	}), blockers...)
}
