package causes

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

// Explain is Cause, with giving up as the last remedy where that is open. The root is what the user asked about.
func (d *Diagnosis) Explain(root, o *graph.Object) Cause { return d.WithGiveUp(d.Cause(o), root, o, o) }

// WithGiveUp adds that remedy to the cause of a blocker, and names what it costs for all of the lost objects.
func (d *Diagnosis) WithGiveUp(c Cause, root, o *graph.Object, lost ...*graph.Object) Cause {
	if c.Verdict == Never || c.Obstructed {
		return c
	}
	risk, cost := Orphans, "skips its cleanup, and may orphan whatever it stands for"
	if atRisk := graph.AtRisk(lost...); len(atRisk) > 0 {
		cost = "orphans " + text.List(capi.DescribeAll(atRisk), few)
	} else if !slices.ContainsFunc(c.Finalizers(o), func(f string) bool { return !capi.NeedsTopology(f) }) {
		risk, cost = Skips, "leaves its templates, which cleanup deletes"
	}
	c.Remedies = slices.Clone(c.Remedies)
	if c.Releasable == nil {
		const early = "Nothing proves that it cannot finish, so release --blockers leaves it for %s more. If you know better, give up. That %s"
		c.remedy(risk, fmt.Sprintf(early, duration.HumanDuration(c.Due.Sub(d.Now)), cost), d.releaseByName(o, c.Finalizers(o)...))
		return c
	}
	args := slices.Concat([]string{"release"}, root.Args(), []string{"--blockers", "--reason=REASON"})
	if d.Patience != DefaultPatience {
		args = append(args, "--stuck-after="+d.Patience.GiveUp.String())
	}
	c.remedy(risk, "Give up. That "+cost, d.Shell.Own(args...))
	return c
}

// Lost returns what one run gives up on along with some blockers: what is proven for them holds for the rest of their
// provider's objects in a Cluster that is going.
func (d *Diagnosis) Lost(t *graph.Tree, c Cause, blockers []*graph.Object) []*graph.Object {
	if c.Verdict != AfterSettle || !t.Root.Terminating() {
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
