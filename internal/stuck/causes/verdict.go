package causes

import (
	"cmp"
	"slices"

	"github.com/topology-guard/topology-guard/internal/stuck/evidence"
)

// Verdict says what release --blockers may do with a blocker, if its watch bears that out.
type Verdict int

// The verdicts. Only Proven and TimeIsUp let it go.
const (
	Never Verdict = iota
	Proven
	TimeIsUp
	Unproven
)

// Left is why a run has dropped a blocker.
type Left struct {
	Reason string
	// MayFinish says that it is likely to go by itself, so that giving up is no remedy.
	MayFinish bool
}

// hold keeps a blocker that may still wait for something from being given up on, whether by release --blockers or by hand.
func (d *Diagnosis) hold(b evidence.Blocker, c *Cause) {
	c.Held = cmp.Or(waitsFor(b), b.Unread.Doubt, d.hiddenWayOut(b, c))
	if c.Ground != evidence.OwnerIsGone { // Otherwise no controller would finish it, even if our rules let that through.
		c.Held = cmp.Or(c.Held, b.Guard.Doubt)
	}
	if c.Held != "" {
		c.Remedies = slices.DeleteFunc(c.Remedies, func(r Remedy) bool { return r.givesUp })
	}
}

// judge applies "What --blockers may release" in docs/stuck-deletions.md.
func (d *Diagnosis) judge(b evidence.Blocker, c *Cause) {
	left, isLeft := d.Left[b.Meta.UID]
	if len(b.Owned) == 0 || isLeft { // A ground frees only the finalizers of the controller that it is about.
		c.Ground = evidence.NoGround
	}
	if d.Patience.GivesUp {
		c.Due = d.BlockerSince(b.Object).Add(d.Patience.Slow)
	}
	var releasable []string
	switch {
	case c.definition.is(hasWayOut), c.Held != "":
		return
	case c.Ground != evidence.NoGround:
		c.Verdict, releasable = Proven, b.Owned
	case d.Patience.GivesUp && !d.Now.Before(c.Due):
		c.Verdict, releasable = TimeIsUp, b.Pending()
	default:
		c.Verdict = Unproven
	}
	switch {
	case c.Obstructed:
		c.Held = "a webhook or a policy would refuse the release"
	case left.MayFinish:
		c.Held = left.Reason
	case isLeft:
		c.detail("This run has left it, as " + left.Reason)
	default:
		c.Releasable = releasable
	}
}

// waitsFor says which other objects a blocker waits for, though none of them is terminating. It is empty if there are none.
func waitsFor(b evidence.Blocker) string {
	switch {
	case len(b.Family.Machines) > 0:
		return "its Cluster still has machines"
	case len(b.Use.Users) > 0 || len(b.Use.Keepers) > 0:
		return "it is in use"
	case b.LosesTemplate():
		return "a template that it owns is being deleted"
	case b.IsCircular():
		return "it waits for an object that waits for it"
	}
	return ""
}

// hiddenWayOut names a later cause that has a way out, such as a drain behind a manager that is down. It is empty if there is none,
// or if a ground shows that the deletion could not finish even then.
func (d *Diagnosis) hiddenWayOut(b evidence.Blocker, lead *Cause) string {
	if lead.Ground != evidence.NoGround || lead.definition.is(hasWayOut) {
		return ""
	}
	for later := range d.applying(b) {
		if later.definition.is(hasWayOut) {
			return "it also has the cause " + string(later.Reason) + ", whose way out orphans nothing"
		}
	}
	return ""
}
