package release

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// Step is the release of some finalizers of one object. It holds for the object as it was judged.
type Step struct {
	*graph.Object
	Finalizers []string
	// Orphans are what nothing will delete afterwards. AtRisk adds the machines of the objects beneath it.
	Orphans, AtRisk []capi.Holding
	Caveat          Caveat
	// Listings are the commands that show what its cluster has left.
	Listings []string
	// Cause is set for a blocker.
	Cause *causes.Cause
	// KeepsFailing says that the blocker's controller has answered a retry with a failure, and IsTimed that --stuck-after is the ground.
	KeepsFailing, IsTimed bool
	// ClusterType is set for a blocker that names a Cluster, which must be as it was judged too.
	ClusterType *capi.Type
}

// Caveat is why an orphan must be checked before it is deleted.
type Caveat int

// The caveats.
const (
	NoCaveat Caveat = iota
	// MayBeGone is for a machine whose provider's object has gone, and has most likely deleted it.
	MayBeGone
	// MayHaveMoved is for what belongs to a Cluster that is gone. Another management cluster may have that now.
	MayHaveMoved
	// ReplyLost is for the orphan of a write that may not have been stored.
	ReplyLost
)

// NewStep works out what a release leaves behind. The parts are the objects of the same Cluster, which know its region or server.
func NewStep(o *graph.Object, finalizers []string, parts []*capi.Object) Step {
	return Step{
		Object: o, Finalizers: finalizers, Orphans: capi.Located(o.Orphans(), parts), AtRisk: graph.AtRisk(o), Listings: o.Listings(parts...),
	}
}

// stepIn is NewStep for an object whose surroundings have been read.
func stepIn(g *graph.Graph, o *graph.Object, finalizers []string) Step {
	s := NewStep(o, finalizers, g.Relatives(o))
	isInfrastructure := func(child *graph.Object) bool { return child.IsInfrastructure() }
	if _, presence := g.ClusterOf(o); presence == graph.Absent {
		s.Caveat = MayHaveMoved
	} else if o.IsCore() && !slices.ContainsFunc(o.Children(), isInfrastructure) {
		s.Caveat = MayBeGone
	}
	return s
}

// shown is all that the user has agreed to.
type shown struct {
	finalizers map[types.UID][]string
	losses     sets.Set[string]
}

// add takes a row of the plan. What the garbage collector takes is shown only for a blocker.
func (a shown) add(s Step) {
	a.finalizers[s.Meta.UID] = slices.Concat(a.finalizers[s.Meta.UID], s.Finalizers)
	a.losses.Insert(capi.DescribeAll(s.AtRisk)...)
	if s.Cause != nil {
		a.losses.Insert(graph.Names(s.Taken())...)
	}
}

func (a shown) covers(s Step) bool {
	return len(without(s.Finalizers, a.finalizers[s.Meta.UID])) == 0 &&
		a.losses.HasAll(capi.DescribeAll(s.Orphans)...) && a.losses.HasAll(graph.Names(s.Taken())...)
}
