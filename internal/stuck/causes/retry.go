package causes

import (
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
func (d *Diagnosis) ReplyTo(before *Diagnosis, o *graph.Object, ground Ground) Reply {
	isOld := func(r Report) bool { return !before.lacks(r) }
	failure, later := lastFailure(slices.DeleteFunc(slices.Clone(d.reportsOn(o)), isOld))
	if failure != nil && ground == NoGround { // Some providers start the next try as soon as one has failed.
		return Reply{Fails: true}
	}
	for _, r := range later {
		// To the user who has given a time, a controller's repeating that it waits is no work.
		goesOn := ground != NoGround && capi.TellsOfProgress(r.text)
		if !capi.TellsOfAbsence(r.text) && (goesOn || !before.hasHeard(r)) {
			return Reply{Answer: Works, Quote: d.line(o, r), Fails: failure != nil}
		}
	}
	for _, r := range slices.DeleteFunc(d.testimony(o, ground), isOld) {
		if failure == nil || r.medium == inCondition || !failure.isAfter(r) {
			return Reply{Answer: BearsOut, Fails: true}
		}
	}
	if failure != nil && !before.hasHeard(*failure) {
		return Reply{Answer: FailsOtherwise, Quote: d.line(o, *failure), Fails: true}
	}
	return Reply{Fails: failure != nil}
}

// lastFailure returns the newest report of a failure, and those of no failure that came after it.
func lastFailure(reports []Report) (failure *Report, later []Report) {
	for _, r := range reports {
		if r.fails && (failure == nil || r.last.After(failure.last)) {
			failure = &r
		}
	}
	return failure, slices.DeleteFunc(reports, func(r Report) bool { return r.fails || failure != nil && !r.last.After(failure.last) })
}

// lacks reports whether this reading would have had a controller's report, if that had been made by then.
func (d *Diagnosis) lacks(r Report) bool {
	o := d.ByUID(r.about.Meta.UID)
	isRead := func(log snapshot.Log) bool { return managerName(log) == r.label && log.Lines.WasRead() }
	switch {
	case o == nil, !r.isFromController():
		return false
	case r.medium == inEvent && !d.Events.WasRead(), r.medium == inLog && !slices.ContainsFunc(d.Logs, isRead):
		return false
	}
	return !slices.ContainsFunc(d.reportsOn(o), r.isSame)
}

// hasHeard reports whether this reading has the same words on the same object, from whatever time.
func (d *Diagnosis) hasHeard(r Report) bool {
	saysSame := func(other Report) bool { return gist(r.about, other.text) == gist(r.about, r.text) }
	return slices.ContainsFunc(d.reportsOn(d.ByUID(r.about.Meta.UID)), saysSame)
}

func (r Report) isSame(other Report) bool {
	return r.medium == other.medium && r.label == other.label && r.text == other.text && r.last.Equal(other.last)
}

const thenRetry = "Then have its controller try again at once"

// retryCommand takes in the objects of the same kind and Cluster, as a provider's mostly have the same trouble.
func (d *Diagnosis) retryCommand(o *graph.Object) string {
	target := o.Args()
	if cluster := o.Meta.Labels[capi.ClusterNameLabel]; cluster != "" && o.DoesMachinesWork() {
		target = []string{o.GroupResource().String(), "-l", capi.ClusterNameLabel + "=" + cluster, "-n", o.Meta.Namespace}
	}
	return d.Shell.Kubectl(slices.Concat([]string{"annotate", "--overwrite"}, target)...) + " " + RetryAnnotation + `="$(date +%s)"`
}
