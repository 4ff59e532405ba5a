package causes

import (
	"slices"
	"time"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// RetryAnnotation makes a controller try again at once, whatever its back-off, as any change to an object's annotations does.
const RetryAnnotation = "topology-guard.io/retry"

// Retry is one request that a blocker's controller try again.
type Retry struct {
	At time.Time
	// Failed says that the annotation could not be set, so that nothing follows from what comes after.
	Failed bool
	// Before is the diagnosis that led to it. What that has already seen is no answer.
	Before *Diagnosis
}

// clockSkew is how far a controller's clock may be behind ours without its answer looking older than the retry.
const clockSkew = 5 * time.Second

// isAnswer reports whether something was said after the retry.
func (retry Retry) isAnswer(r Report) bool {
	before := retry.Before.ByUID(r.about.Meta.UID)
	if before == nil || retry.Failed || !r.isFromController() {
		return false
	}
	if slices.ContainsFunc(retry.Before.reportsOn(before), r.isSame) {
		return false
	}
	// A condition may keep its time when its words change.
	return r.medium == inCondition || r.last.After(retry.At.Add(-clockSkew))
}

func (r Report) isSame(other Report) bool {
	return r.medium == other.medium && r.label == other.label && r.text == other.text && r.last.Equal(other.last)
}

// answer is what a controller has said of a blocker since the retry.
type answer struct {
	// failure is its newest. others are the reports that tell of no failure, and came later.
	failure *Report
	others  []Report
}

func (d *Diagnosis) answerOn(o *graph.Object, retry Retry) (a answer) {
	fresh := slices.DeleteFunc(slices.Clone(d.reportsOn(o)), func(r Report) bool { return !retry.isAnswer(r) })
	for _, r := range fresh {
		if r.fails && (a.failure == nil || r.last.After(a.failure.last)) {
			a.failure = &r
		}
	}
	for _, r := range fresh {
		if !r.fails && (a.failure == nil || r.last.After(a.failure.last)) {
			a.others = append(a.others, r)
		}
	}
	return a
}

// signOfWork returns what shows that a blocker's controller has been at work since the retry, or nil. A try that fails is no
// work. To the user who has given a time, nor is a controller's repeating that it waits.
func (d *Diagnosis) signOfWork(o *graph.Object, ground Ground) *Report {
	retry, asked := d.Retries[o.Meta.UID]
	if !asked {
		return nil
	}
	answer := d.answerOn(o, retry)
	if ground == NoGround && answer.failure != nil { // Some providers start the next try as soon as one has failed.
		return nil
	}
	for _, r := range answer.others {
		saysSame := func(before Report) bool { return gist(o, before.text) == gist(o, r.text) }
		isNew := !slices.ContainsFunc(retry.Before.reportsOn(retry.Before.ByUID(o.Meta.UID)), saysSame)
		goesOn := ground != NoGround && capi.TellsOfProgress(r.text)
		if ground == ControllerIsDown || !capi.TellsOfAbsence(r.text) && (isNew || goesOn) {
			return &r
		}
	}
	return nil
}

// HasFailedAgain reports whether the blocker's controller has reported a failure since the retry, and whether it has gone on since that.
func (d *Diagnosis) HasFailedAgain(o *graph.Object) (failed, wentOn bool) {
	retry, asked := d.Retries[o.Meta.UID]
	if !asked {
		return false, false
	}
	answer := d.answerOn(o, retry)
	return answer.failure != nil, answer.failure != nil && len(answer.others) > 0
}

// LoginChanged reports whether a blocker's credentials have been changed since the retry, whose answer then no longer holds.
func (d *Diagnosis) LoginChanged(o *graph.Object) bool {
	retry, asked := d.Retries[o.Meta.UID]
	if !asked {
		return false
	}
	for _, chain := range d.Chains(d.Holder(o)) {
		now, _ := d.Find(chain.Last())
		before, presence := retry.Before.Find(chain.Last())
		isChanged := presence == graph.Absent || before != nil && now != nil && before.Meta.ResourceVersion != now.Meta.ResourceVersion
		if now != nil && now.IsSecret() && isChanged {
			return true
		}
	}
	return false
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
