package why

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/cli/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

// few is how many things are named where there may be hundreds.
const few = 3

// group is the blockers that wait for the same thing, by paths through the same kinds.
type group struct {
	paths []graph.Path
	cause graph.Cause // of the first
}

func groups(t *graph.Tree) (all []*group) {
	byKey := map[string]*group{}
	for _, path := range t.Paths {
		cause := t.Cause(path.Blocker())
		key := fmt.Sprintf("%s %q %q %t", cause.Reason, cause.Message, path.Blocker().Meta.Finalizers, cause.Releasable != nil)
		for _, o := range path {
			key += " " + o.Kind
		}
		if byKey[key] == nil {
			byKey[key] = &group{cause: cause}
			all = append(all, byKey[key])
		}
		byKey[key].paths = append(byKey[key].paths, path)
	}
	return all
}

// level names the objects at one depth of the paths.
func (g *group) level(depth int) string {
	objects := sets.New[*graph.Object]()
	for _, path := range g.paths {
		objects.Insert(path[depth])
	}
	if first := g.paths[0][depth]; len(objects) > 1 {
		return text.Count(len(objects), first.Kind)
	}
	return g.paths[0][depth].String()
}

// page is text for a terminal.
type page struct{ strings.Builder }

func (p *page) line(format string, args ...any) {
	p.WriteString(text.Safe(fmt.Sprintf(format, args...)) + "\n")
}

// Text is the answer for people.
func Text(t *graph.Tree) string {
	p := &page{}
	p.line("%s", headline(t))
	for _, g := range groups(t) {
		p.line("")
		p.tree(g)
		p.line("")
		p.cause(t, g)
	}
	if t.Gone && len(t.Paths) == 0 && len(t.Beneath) > 0 {
		p.line("")
		for _, o := range t.Beneath[:min(len(t.Beneath), 20)] {
			p.line("  %s", strings.TrimSpace(o.String()+"  "+text.List(o.ProviderIDs, few)))
		}
		p.line("")
		p.line("None is being deleted. The garbage collector deletes those that it owned; delete any that stay with kubectl.")
	}
	return p.String()
}

func headline(t *graph.Tree) string {
	waits := text.Count(len(t.Paths), "object")
	switch age := duration.HumanDuration(time.Since(t.Root.Since())); {
	case t.Gone && len(t.Beneath) == 0 && len(t.Unread) > 0:
		return fmt.Sprintf("%s is gone. It may have left objects that could not be read.", t.Root)
	case t.Gone:
		return fmt.Sprintf("%s is gone, and has left %s behind.", t.Root, text.Count(len(t.Beneath), "object"))
	case t.IsBlocker(t.Root):
		return fmt.Sprintf("%s has been deleting for %s.", t.Root, age)
	case t.Root.Terminating():
		return fmt.Sprintf("%s has been deleting for %s. It waits for %s.", t.Root, age, waits)
	case len(t.Paths) > 0:
		return fmt.Sprintf("%s is not being deleted, but deletions beneath it wait for %s.", t.Root, waits)
	case len(t.Unread) > 0:
		return fmt.Sprintf("%s is not being deleted. Not all that is beneath it could be read.", t.Root)
	}
	return fmt.Sprintf("%s is not being deleted, and neither is any object of Cluster API beneath it.", t.Root)
}

func (p *page) tree(g *group) {
	path, lead := g.paths[0], ""
	last := len(path) - 1
	if last > 0 {
		p.line("%s", path[0])
		lead = "└─ "
	}
	if last > 1 {
		var between []string
		for depth := 1; depth < last; depth++ {
			between = append(between, g.level(depth))
		}
		p.line("└─ %s", strings.Join(between, " → "))
		lead = "   └─ "
	}
	blocker := g.level(last)
	if len(g.paths) > 1 {
		blocker += ", such as " + path.Blocker().Meta.Name
	}
	if finalizers := path.Blocker().Meta.Finalizers; len(finalizers) > 0 {
		blocker += "   finalizer " + text.List(finalizers, few)
	}
	p.line("%s%s", lead, blocker)
}

func (p *page) cause(t *graph.Tree, g *group) {
	end := map[bool]string{true: ":", false: "."}
	c := g.cause
	p.line("  %s%s", c.Message, end[len(c.Details) > 0])
	for _, detail := range c.Details {
		p.line("    %s", detail)
	}
	if c.Fix != "" {
		p.line("  %s%s", c.Fix, end[c.Command != ""])
	}
	if c.Command != "" {
		p.line("    %s", c.Command)
		if len(g.paths) > 1 && t.Cause(g.paths[1].Blocker()).Command != c.Command {
			p.line("    (and likewise for %d more; -o json has each command)", len(g.paths)-1)
		}
	}
	if c.Releasable == nil {
		return
	}
	var blockers []*graph.Object
	for _, path := range g.paths {
		blockers = append(blockers, path.Blocker())
	}
	if ids := t.ProviderIDs(blockers...); len(ids) > 0 {
		p.line("  To give up, and delete %s by hand:", text.List(ids, few))
	} else {
		p.line("  To give up, and skip its cleanup:")
	}
	args := slices.Concat([]string{"release"}, t.Root.Args(), []string{"--blockers", "--reason=REASON"})
	if t.StuckAfter != graph.DefaultStuckAfter {
		args = append(args, "--stuck-after="+t.StuckAfter.String())
	}
	p.line("    %s", t.Own(args...))
}
