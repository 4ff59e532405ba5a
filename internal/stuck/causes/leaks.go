package causes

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
func (d *Diagnosis) Unreferenced() []*graph.Object {
	used := sets.New[capi.Reference]()
	for _, o := range d.Objects {
		if !capi.IsTemplate(o.Kind) {
			used.Insert(o.References...)
		}
	}
	return graph.Where(d.Objects, func(o *graph.Object) bool {
		_, owned := o.Meta.Labels[capi.OwnedLabel]
		return owned && o.BelongsToClusterAPI() && capi.IsTemplate(o.Kind) && o.Namespaced && !o.Terminating() && !used.Has(o.Reference())
	})
}

// Leaks is the verdict on the templates.
type Leaks struct {
	Leaked []*graph.Object
	// Withheld are sentences that say why other unused ones have no verdict.
	Withheld []string
	// Unsearched says where the user may not look for what uses them. It is empty if there is no such place.
	Unsearched string
}

// Leaks finds the templates of that age to which nothing refers.
func (d *Diagnosis) Leaks(olderThan time.Duration) (leaks Leaks) {
	unreferenced := d.Unreferenced()
	blind, forbidden := d.blindSpots()
	unsettled := sets.New[string]()
	for _, o := range d.Objects {
		if o.Has(capi.MoveAnnotation) {
			unsettled.Insert(o.Meta.Namespace)
		}
	}
	withheld := map[*graph.Object]string{}
	doomed := sets.New[capi.Reference]()
	for _, o := range unreferenced {
		switch {
		case blind != "":
			withheld[o] = blind + " could not be read, and may hide a reference"
		case unsettled.Has(o.Meta.Namespace):
			withheld[o] = "a clusterctl move from namespace " + o.Meta.Namespace + " has not finished"
		case d.clusterPaused(o) != nil || d.paused(o) != nil:
			withheld[o] = "they or their Cluster are paused, as in a move or a restore, so what uses them may be yet to come"
		case d.Now.Sub(o.Since()) <= olderThan:
			withheld[o] = fmt.Sprintf("they are younger than %s, and Cluster API creates a template before what uses it", olderThan)
		default:
			doomed.Insert(o.Reference())
		}
	}
	used := d.usedDespite(doomed)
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
func (d *Diagnosis) blindSpots() (blind string, forbidden []string) {
	searches, searched := d.Searches.Get()
	for _, search := range searches {
		if failure := search.Uses.Failure(); failure != nil && failure.Forbidden {
			forbidden = append(forbidden, search.Where)
		} else if failure != nil && blind == "" {
			blind = search.Where
		}
	}
	switch {
	case len(d.hidden) > 0:
		return d.hidden[0].What, forbidden
	case !searched:
		return "other namespaces and kinds", forbidden
	}
	return blind, forbidden
}

// usedDespite returns the templates that are mentioned by anything but the doomed ones, and those that these mention.
func (d *Diagnosis) usedDespite(doomed sets.Set[capi.Reference]) sets.Set[capi.Reference] {
	var queue []capi.Reference
	mentioned := map[capi.Reference][]capi.Reference{}
	for _, search := range d.Searches.OrEmpty() {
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
