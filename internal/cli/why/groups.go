package why

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

// group is the blockers that have one cause.
type group struct {
	paths  []graph.Path
	causes []causes.Cause
}

// groups leads with the cause that the others may follow from.
func groups(d *causes.Diagnosis, t *graph.Tree) (all []*group) {
	type key struct {
		reason        causes.Reason
		message, held string
		verdict       causes.Verdict
		releasable    bool
		firstRemedy   string
	}
	byKey := map[key]*group{}
	for _, path := range t.Paths {
		c := d.Cause(path.Blocker())
		k := key{reason: c.Reason, message: c.Message, held: c.Held, verdict: c.Verdict, releasable: c.Releasable != nil}
		if len(c.Remedies) > 0 {
			k.firstRemedy, _, _ = strings.Cut(c.Remedies[0].Text, ": ") // What follows is each blocker's own.
		}
		if byKey[k] == nil {
			byKey[k] = &group{}
			all = append(all, byKey[k])
		}
		byKey[k].paths = append(byKey[k].paths, path)
		byKey[k].causes = append(byKey[k].causes, c)
	}
	slices.SortStableFunc(all, func(a, b *group) int { return a.causes[0].Reason.Compare(b.causes[0].Reason) })
	return all
}

func (g *group) blockers() (blockers []*graph.Object) {
	for _, path := range g.paths {
		blockers = append(blockers, path.Blocker())
	}
	return blockers
}

// details returns the first blocker's evidence. If others have different evidence, what all share comes once, and then each kind of
// evidence under the name of a blocker that has it.
func (g *group) details() []string {
	distinct := g.distinctEvidence()
	if len(distinct) < 2 {
		return g.causes[0].Details
	}
	isNotShared := func(line string) bool {
		return slices.ContainsFunc(distinct, func(i int) bool { return !slices.Contains(g.causes[i].Details, line) })
	}
	lines := slices.DeleteFunc(slices.Clone(g.causes[distinct[0]].Details), isNotShared)
	for _, i := range distinct[:min(len(distinct), many)] {
		details := g.causes[i].Details
		if own := slices.IndexFunc(details, isNotShared); own >= 0 {
			lines = append(lines, g.paths[i].Blocker().String()+": "+details[own])
		}
	}
	if len(distinct) > many {
		lines = append(lines, fmt.Sprintf("(and %d more; -o json has each)", len(distinct)-many))
	}
	return lines
}

// distinctEvidence returns the index of the first cause with each gist.
func (g *group) distinctEvidence() (indexes []int) {
	seen := sets.New[string]()
	for i, c := range g.causes {
		if !seen.Has(c.Gist) && len(c.Details) > 0 {
			seen.Insert(c.Gist)
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// branch is the paths that lead through the same kinds to the same finalizers.
type branch []graph.Path

func (g *group) branches() (all []branch) {
	index := map[string]int{}
	for _, path := range g.paths {
		key := fmt.Sprintf("%q", path.Blocker().Meta.Finalizers)
		for _, o := range path.Objects {
			key += " " + o.Kind
		}
		if _, known := index[key]; !known {
			index[key] = len(all)
			all = append(all, nil)
		}
		all[index[key]] = append(all[index[key]], path)
	}
	return all
}

// level names the objects at one depth of the paths.
func (b branch) level(depth int) string {
	objects := sets.New[*graph.Object]()
	for _, path := range b {
		objects.Insert(path.Objects[depth])
	}
	first := b[0].Objects[depth]
	if len(objects) > 1 {
		return text.Count(len(objects), first.Kind)
	}
	return first.String()
}
