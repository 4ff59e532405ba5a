// Package leaks finds the templates that a ClusterClass has generated, and that nothing uses any more.
package leaks

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

// Unreferenced returns the topology-owned templates that nothing in the snapshot plainly uses. They have leaked only if a
// wider search finds no mention of them either.
func Unreferenced(g *graph.Graph) []*graph.Object {
	used := sets.New[capi.Reference]()
	for _, o := range g.Objects {
		if !capi.IsTemplate(o.Kind) {
			used.Insert(o.References...)
		}
	}
	return graph.Where(g.Objects, func(o *graph.Object) bool {
		_, owned := o.Meta.Labels[capi.OwnedLabel]
		return owned && o.BelongsToClusterAPI() && capi.IsTemplate(o.Kind) && o.Namespaced && !o.Terminating() && !used.Has(o.Reference())
	})
}

// Verdict says which templates have leaked.
type Verdict struct {
	Leaked []*graph.Object
	// Withheld are sentences that say why other unused ones have no verdict.
	Withheld []string
	// Unsearched says where the user may not look for what uses them. It is empty if there is no such place.
	Unsearched string
}

// Find finds the templates of that age to which nothing refers.
func Find(g *graph.Graph, olderThan time.Duration) (leaks Verdict) {
	unreferenced := Unreferenced(g)
	blind, forbidden := blindSpots(g)
	unsettled := sets.New[string]()
	for _, o := range g.Objects {
		if o.Has(capi.MoveAnnotation) {
			unsettled.Insert(o.Meta.Namespace)
		}
	}
	withheld := map[*graph.Object]string{}
	doomed := sets.New[capi.Reference]()
	for _, o := range unreferenced {
		switch cluster, _ := g.ClusterOf(o); {
		case blind != "":
			withheld[o] = blind + " could not be read, and may hide a reference"
		case unsettled.Has(o.Meta.Namespace):
			withheld[o] = "a clusterctl move from namespace " + o.Meta.Namespace + " has not finished"
		case cluster != nil && cluster.Paused, o.Has(capi.PausedAnnotation):
			withheld[o] = "they or their Cluster are paused, as in a move or a restore, so what uses them may be yet to come"
		case g.Now.Sub(o.Since()) <= olderThan:
			withheld[o] = fmt.Sprintf("they are younger than %s, and Cluster API creates a template before what uses it", olderThan)
		default:
			doomed.Insert(o.Reference())
		}
	}
	used := usedDespite(g, doomed)
	counts := map[string]int{}
	for _, o := range unreferenced {
		switch {
		case used.Has(o.Reference()):
		case withheld[o] != "":
			counts[withheld[o]]++
		default:
			leaks.Leaked = append(leaks.Leaked, o)
		}
	}
	for _, why := range slices.Sorted(maps.Keys(counts)) {
		leaks.Withheld = append(leaks.Withheld, fmt.Sprintf("no verdict on %d unused templates: %s", counts[why], why))
	}
	if len(leaks.Leaked) > 0 && len(forbidden) > 0 {
		leaks.Unsearched = "you may not read " + text.List(forbidden, 10) + ", so a use of these templates there would not be seen"
	}
	return leaks
}

// blindSpots returns something that failed to be read, and all that the user's role leaves out of the wider search.
func blindSpots(g *graph.Graph) (blind string, forbidden []string) {
	searches, searched := g.Searches.Get()
	for _, search := range searches {
		if failure := search.Uses.Failure(); failure != nil && failure.Forbidden {
			forbidden = append(forbidden, search.Where)
		} else if failure != nil && blind == "" {
			blind = search.Where
		}
	}
	switch hidden := g.Hidden(); {
	case len(hidden) > 0:
		return hidden[0].What, forbidden
	case !searched:
		return "other namespaces and kinds", forbidden
	}
	return blind, forbidden
}

// usedDespite returns the templates that are mentioned by anything but the doomed ones, and those that these mention.
func usedDespite(g *graph.Graph, doomed sets.Set[capi.Reference]) sets.Set[capi.Reference] {
	var queue []capi.Reference
	mentioned := map[capi.Reference][]capi.Reference{}
	for _, search := range g.Searches.OrEmpty() {
		for _, use := range search.Uses.OrEmpty() {
			if doomed.Has(use.By) || use.By == use.Template {
				mentioned[use.By] = append(mentioned[use.By], use.Template)
			} else {
				queue = append(queue, use.Template)
			}
		}
	}
	used := sets.New[capi.Reference]()
	for ; len(queue) > 0; queue = queue[1:] {
		if !used.Has(queue[0]) {
			used.Insert(queue[0])
			queue = append(queue, mentioned[queue[0]]...)
		}
	}
	return used
}
