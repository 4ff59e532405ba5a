package graph

import (
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/clusterapi"
)

// Leaks returns the topology-owned templates of that age to which nothing refers. The sentences say why other unused ones
// have no verdict.
func (g *Graph) Leaks(olderThan time.Duration) (leaked []*Object, withheld []string) {
	used, unsettled := sets.New[clusterapi.Reference](), map[string]string{}
	for _, o := range g.Objects {
		if !clusterapi.IsTemplate(o.Kind) {
			used.Insert(o.references...)
		}
		if metav1.HasAnnotation(o.Meta, clusterapi.MoveAnnotation) {
			unsettled[o.Meta.Namespace] = "a clusterctl move from namespace " + o.Meta.Namespace + " has not finished"
		}
	}
	blind := slices.IndexFunc(g.Unread, func(u Unread) bool { return u.hides })
	counts := map[string]int{}
	for _, o := range g.Objects {
		_, owned := o.Meta.Labels[clusterapi.OwnedLabel]
		switch {
		case !owned || o.CRD == nil || !clusterapi.IsTemplate(o.Kind) || !o.Namespaced || o.Terminating() || used.Has(o.reference()):
		case blind >= 0:
			counts[g.Unread[blind].What+" could not be read, and may hide a reference"]++
		case unsettled[o.Meta.Namespace] != "":
			counts[unsettled[o.Meta.Namespace]]++
		case g.ClusterPaused(o) != nil || g.Paused(o) != nil:
			counts["they or their Cluster are paused, as in a move or a restore, so what uses them may be yet to come"]++
		case time.Since(o.Since()) <= olderThan:
			counts[fmt.Sprintf("they are younger than %s, and Cluster API creates a template before what uses it", olderThan)]++
		default:
			leaked = append(leaked, o)
		}
	}
	for _, why := range slices.Sorted(maps.Keys(counts)) {
		withheld = append(withheld, fmt.Sprintf("no verdict on %d unused templates: %s", counts[why], why))
	}
	return leaked, withheld
}
