package why

import (
	"fmt"
	"slices"
	"strings"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

const (
	// few is how many things are named where there may be hundreds, and many how many lines they may take.
	few  = 3
	many = 20
)

// page is text for a terminal.
type page struct {
	strings.Builder
	d *causes.Diagnosis
	t *graph.Tree
}

func (p *page) line(format string, args ...any) {
	p.WriteString(text.Safe(fmt.Sprintf(format, args...)) + "\n")
}

// Text is the answer for people.
func Text(d *causes.Diagnosis, t *graph.Tree) string {
	p := &page{d: d, t: t}
	p.line("%s", p.headline())
	p.WriteString(TextOf(d.Troubles(t.Root)))
	for _, g := range groups(d, t) {
		p.line("")
		p.trees(g)
		p.line("")
		p.group(g)
	}
	if len(t.Paths) > 0 {
		return p.String()
	}
	if move := d.Move(t.Root); move != nil {
		p.WriteString(TextOf([]causes.Cause{*move}))
	} else if t.Gone && len(t.Beneath) > 0 {
		p.leftBehind()
	} else if t.Root.IsLiveCluster() {
		p.outlook(d.Outlook(t.Root))
	}
	return p.String()
}

// TextOf gives each cause a paragraph.
func TextOf(all []causes.Cause) string {
	p := &page{}
	for _, c := range all {
		p.line("")
		p.evidence(c)
		p.remedies(c)
	}
	return p.String()
}

func (p *page) outlook(outlook causes.Outlook) {
	p.line("")
	p.line("%s.", outlook.Protection)
	takes := text.Count(outlook.Machines, "machine")
	if len(outlook.Takes) > 0 {
		takes += ": at the provider, " + text.List(capi.DescribeAll(outlook.Takes), few)
	}
	p.line("A delete would take, with no drain, %s.", takes)
	switch {
	case len(outlook.Risks) > 0:
		p.line("Its deletion would stick:")
	case len(p.t.Unread())+len(p.t.Unseen()) == 0:
		p.line("Nothing was found that would make it stick.")
	default:
		p.line("Nothing that could be read would make it stick.")
	}
	for _, risk := range outlook.Risks {
		p.evidence(risk)
		p.remedies(risk)
	}
}

func (p *page) headline() string {
	t := p.t
	waits, age, isComplete := text.Count(len(t.Paths), "object"), p.d.AgeOf(t.Root), len(t.Unread()) == 0
	switch {
	case t.Gone && len(t.Beneath) == 0 && !isComplete:
		return fmt.Sprintf("%s is gone. It may have left objects that could not be read.", t.Root)
	case t.Gone:
		return fmt.Sprintf("%s is gone, and has left %s behind.", t.Root, text.Count(len(t.Beneath), "object"))
	case t.Root.IsBlocker():
		return fmt.Sprintf("%s has been deleting for %s.", t.Root, age)
	case t.Root.Terminating():
		return fmt.Sprintf("%s has been deleting for %s. It waits for %s.", t.Root, age, waits)
	case len(t.Paths) > 0:
		return fmt.Sprintf("%s is not being deleted, but deletions beneath it wait for %s.", t.Root, waits)
	case !isComplete:
		return fmt.Sprintf("%s is not being deleted. Not all that is beneath it could be read.", t.Root)
	}
	return fmt.Sprintf("%s is not being deleted, and neither is any object of Cluster API beneath it.", t.Root)
}

func (p *page) leftBehind() {
	p.line("")
	for _, o := range p.t.Beneath[:min(len(p.t.Beneath), many)] {
		p.line("  %s", strings.TrimSpace(o.String()+"  "+text.List(o.ProviderIDs, few)))
	}
	p.line("")
	if p.t.Root.IsCluster() {
		p.line("%s.", causes.MayHaveMoved)
	}
	p.line("None is being deleted. The garbage collector deletes those that it owned; delete any that stay with kubectl.")
}

func (p *page) trees(g *group) {
	var top *graph.Object
	branches := g.branches()
	for _, b := range branches[:min(len(branches), many)] {
		if start := b[0].Objects[0]; start != top && len(b[0].Objects) > 1 {
			p.line("%s", start)
		}
		top = b[0].Objects[0]
		p.branch(b)
	}
	if len(branches) > many {
		p.line("(and %d more paths; -o json has each)", len(branches)-many)
	}
}

func (p *page) branch(b branch) {
	path := b[0]
	last, lead := len(path.Objects)-1, ""
	if last > 0 {
		lead = "└─ "
	}
	if last > 1 {
		var between []string
		for depth := 1; depth < last; depth++ {
			if depth == graph.PathEnds && path.Omitted > 0 {
				between = append(between, fmt.Sprintf("(%d more)", path.Omitted))
			}
			between = append(between, b.level(depth))
		}
		p.line("└─ %s", strings.Join(between, " → "))
		lead = "   └─ "
	}
	blocker := b.level(last)
	if len(b) > 1 {
		blocker += ", such as " + path.Blocker().Meta.Name
	}
	if finalizers := path.Blocker().Meta.Finalizers; len(finalizers) > 0 {
		blocker += "   finalizer " + text.List(finalizers, few)
	}
	p.line("%s%s", lead, blocker)
}

func (p *page) group(g *group) {
	c, blockers := g.causes[0], g.blockers()
	c.Details = g.details()
	p.evidence(c)
	p.remedies(p.d.WithGiveUp(c, p.t.Root, blockers[0], append(p.t.Following(blockers), blockers...)...))
	if len(blockers) > 1 && !slices.Equal(c.Remedies, g.causes[1].Remedies) {
		p.line("  (Likewise for %d more; -o json has each command.)", len(blockers)-1)
	}
}

// ending leads on to what follows, if anything does.
func ending(isFollowed bool) string {
	if isFollowed {
		return ":"
	}
	return "."
}

func (p *page) evidence(c causes.Cause) {
	p.line("  %s%s", c.Message, ending(len(c.Details) > 0))
	for _, detail := range c.Details {
		p.line("    %s", detail)
	}
}

func (p *page) remedies(c causes.Cause) {
	for _, remedy := range c.Remedies {
		label := "Safe"
		if remedy.Risk != causes.None {
			label = "Risk (" + string(remedy.Risk) + ")"
		}
		p.line("  %s: %s%s", label, remedy.Text, ending(remedy.Command != ""))
		for line := range strings.Lines(remedy.Command) {
			p.line("    %s", strings.TrimSuffix(line, "\n"))
		}
	}
	if c.Held != "" {
		p.line("  release --blockers leaves it, as %s.", c.Held)
	}
}
