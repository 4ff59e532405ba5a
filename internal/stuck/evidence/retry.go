package evidence

import (
	"path"
	"slices"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

// RetryAnnotation makes a controller try again at once, whatever its back-off, as any change to an object's annotations does.
const RetryAnnotation = "topology-guard.io/retry"

// Answer is what a controller has made of a retry.
type Answer int

// The answers. A controller that says nothing new is Silent.
const (
	Silent Answer = iota
	BearsOut
	FailsOtherwise
	Works
)

// Reply is all that a reading has of a blocker, and that the reading before a retry did not have.
type Reply struct {
	Answer Answer
	// Quote has the words of FailsOtherwise and Works.
	Quote string
	// Fails says that the controller has reported a failure, of whatever kind.
	Fails bool
}

// ReplyTo says how a blocker's controller has answered the retry that followed an earlier reading.
func (c *Case) ReplyTo(before *Case, o *graph.Object, ground Ground) Reply {
	isOld := func(r Report) bool { return !before.lacks(r) }
	failure, later := lastFailure(slices.DeleteFunc(slices.Clone(c.reportsOn(o)), isOld))
	if failure != nil && ground == NoGround { // Some providers start the next try as soon as one has failed.
		return Reply{Fails: true}
	}
	for _, r := range later {
		// To the user who has given a time, a controller's repeating that it waits is no work.
		goesOn := ground != NoGround && capi.TellsOfProgress(r.Text)
		if !capi.TellsOfAbsence(r.Text) && (goesOn || !before.hasHeard(r)) {
			return Reply{Answer: Works, Quote: r.Line(o, c.Now), Fails: failure != nil}
		}
	}
	for _, r := range slices.DeleteFunc(c.testimony(o, ground), isOld) {
		if failure == nil || r.Medium == InCondition || !failure.isFromLaterTry(r) {
			return Reply{Answer: BearsOut, Fails: true}
		}
	}
	if failure != nil && !before.hasHeard(*failure) {
		return Reply{Answer: FailsOtherwise, Quote: failure.Line(o, c.Now), Fails: true}
	}
	return Reply{Fails: failure != nil}
}

// lastFailure returns the newest report of a failure, and those of no failure that came after it.
func lastFailure(reports []Report) (failure *Report, later []Report) {
	for _, r := range reports {
		if r.Fails && (failure == nil || r.Last.After(failure.Last)) {
			failure = &r
		}
	}
	return failure, slices.DeleteFunc(reports, func(r Report) bool { return r.Fails || failure != nil && !r.Last.After(failure.Last) })
}

// lacks reports whether this reading would have had a controller's report, if that had been made by then.
func (c *Case) lacks(r Report) bool {
	o := c.ByUID(r.About.Meta.UID)
	isRead := func(log snapshot.Log) bool { return path.Base(log.Manager) == r.Label && log.Lines.WasRead() }
	switch {
	case o == nil, !r.IsFromController():
		return false
	case r.Medium == InEvent && !c.Events.WasRead(), r.Medium == InLog && !slices.ContainsFunc(c.Logs, isRead):
		return false
	}
	return !slices.ContainsFunc(c.reportsOn(o), r.isSame)
}

// hasHeard reports whether this reading has the same words on the same object, from whatever time.
func (c *Case) hasHeard(r Report) bool {
	saysSame := func(other Report) bool { return Gist(r.About, other.Text) == Gist(r.About, r.Text) }
	return slices.ContainsFunc(c.reportsOn(c.ByUID(r.About.Meta.UID)), saysSame)
}

func (r Report) isSame(other Report) bool {
	return r.Medium == other.Medium && r.Label == other.Label && r.Text == other.Text && r.Last.Equal(other.Last)
}
