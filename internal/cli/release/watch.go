package release

import (
	"cmp"
	"time"

	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/internal/stuck/evidence"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

const (
	// retryInterval is no shorter, as failed logins can lock an account.
	retryInterval = time.Minute
	// shortestAnswer is the time that a controller gets to answer, whatever --settle says.
	shortestAnswer = 3 * time.Second
	// longestQuiet is time enough for a controller to show that it has begun to work.
	longestQuiet = 15 * time.Second
	// glance is how soon the next reading comes while an answer is awaited.
	glance = time.Second
)

// Options are the flags.
type Options struct {
	evidence.Options
	// Settle is how long a blocker is watched.
	Settle time.Duration
}

// answerTime is how long a controller may take to answer a retry.
func (o Options) answerTime() time.Duration { return min(max(o.Settle, shortestAnswer), retryInterval) }

// quietTime is how long a run looks for signs of work where it needs no answer.
func (o Options) quietTime() time.Duration { return min(o.Settle, longestQuiet) }

// graceTime is how long a doubt must last. A try that fails looks like work until its error is out.
func (o Options) graceTime() time.Duration { return max(o.quietTime(), shortestAnswer) }

// hasHadItsTime reports whether --stuck-after will have run out by the end of a watch that begins now.
func (o Options) hasHadItsTime(s sight) bool {
	return o.Patience.GivesUp && s.cause.Due.Sub(s.Now) <= max(o.Settle, retryInterval)
}

// sight is a blocker in one reading.
type sight struct {
	*causes.Diagnosis
	blocker *graph.Object
	cause   causes.Cause
}

// watch is what a run has seen of one blocker.
type watch struct {
	// These are from the first sight.
	reason  causes.Reason
	ground  evidence.Ground
	trouble evidence.Trouble
	// isTimed says that the ground is --stuck-after. With mayFollow, it is enough that the blocker fails as an earlier one did.
	isTimed, mayFollow bool

	// length is zero if the run has seen the same trouble through on an earlier blocker. It counts from the first retry to ends.
	length time.Duration
	ends   time.Time

	retry     *try
	doubted   time.Time
	hasFailed bool
}

// try is one request that a blocker's controller try again.
type try struct {
	at time.Time
	// before is the reading that led to it.
	before          *causes.Diagnosis
	isFirst, isLast bool
	// err is why the annotation could not be set.
	err        error
	isBorneOut bool
}

// action is what a watch calls for.
type action int

const (
	wait action = iota
	askAgain
	giveUp
	leave
)

type decision struct {
	action action
	// until goes with wait, and why with leave.
	until time.Time
	why   causes.Left
}

func leaveAs(reason string) decision {
	return decision{action: leave, why: causes.Left{Reason: reason}}
}

// leaveToFinish is for a blocker that is likely to go by itself.
func leaveToFinish(reason string) decision {
	return decision{action: leave, why: causes.Left{Reason: reason, MayFinish: true}}
}

// newWatch returns false if the blocker has no ground.
func newWatch(s sight, o Options, isSettled func(evidence.Trouble) bool) (watch, bool) {
	ground := s.cause.Ground
	hasGround := ground != evidence.NoGround
	w := watch{reason: s.cause.Reason, ground: ground, trouble: s.TroubleOf(s.blocker, ground), length: o.Settle}
	isKnown := hasGround && isSettled(w.trouble)
	if isKnown && (!ground.NeedsAnswers() || !o.hasHadItsTime(s)) {
		w.length = 0
		return w, true
	}
	w.mayFollow = isKnown || isSettled(s.TroubleOf(s.blocker, evidence.NoGround))
	w.isTimed = o.hasHadItsTime(s) || w.mayFollow && !hasGround
	return w, hasGround || w.isTimed
}

// finalizers are those that a release would take. A ground frees only those of the controller that it is about.
func (w *watch) finalizers(o *graph.Object) []string {
	if w.ground == evidence.NoGround {
		return o.Pending()
	}
	return o.Owned
}

func (w *watch) needsAnswers() bool { return !w.isTimed && w.ground.NeedsAnswers() }

// asked records a retry. The time that the user has given is up at due.
func (w *watch) asked(at, due time.Time, before *causes.Diagnosis, err error) {
	isFirst := w.retry == nil
	if isFirst {
		w.ends = at.Add(w.length)
	}
	if isFirst && w.isTimed && due.After(w.ends) && due.Sub(at) <= retryInterval {
		w.ends = due
	}
	w.retry = &try{at: at, before: before, isFirst: isFirst, isLast: !at.Before(w.ends), err: err}
}

// decide takes in a reading.
func (w *watch) decide(s sight, o Options) decision {
	if lost := w.lostGround(s); lost != "" {
		return leaveToFinish(lost)
	}
	if w.retry == nil {
		return decision{action: askAgain}
	}
	if w.retry.err != nil && !w.isTimed {
		return leaveAs("the retry was not made, and so proves nothing: " + w.retry.err.Error())
	}
	reply := s.ReplyTo(w.retry.before.Case, s.blocker, w.ground)
	if doubt, isDoubted := w.doubt(s, reply); isDoubted {
		w.doubted = cmp.Or(w.doubted, s.Now)
		if s.Now.Sub(w.doubted) >= o.graceTime() {
			return doubt
		}
		return decision{until: s.Now.Add(glance)}
	}
	w.doubted = time.Time{}
	failsAgain := reply.Fails || s.cause.Reason.IsControllerDown()
	w.hasFailed = w.hasFailed || failsAgain
	if w.isTimed && w.mayFollow && failsAgain {
		return decision{action: giveUp}
	}
	return w.proceed(s, reply, o)
}

// lostGround says what our own reading shows to have changed, or is empty.
func (w *watch) lostGround(s sight) string {
	switch {
	case w.reason.RestsOnAbsence() && s.cause.Reason != w.reason:
		return "what it lacked has come back"
	case !w.isTimed && s.TroubleOf(s.blocker, w.ground) != w.trouble:
		return "its credentials have been changed"
	}
	return ""
}

// doubt returns the decision that follows if the controller's words stay as they are.
func (w *watch) doubt(s sight, reply evidence.Reply) (decision, bool) {
	switch {
	case reply.Answer == evidence.Works:
		return leaveToFinish("its controller is at work (" + reply.Quote + ")"), true
	case w.isTimed:
	case w.needsAnswers() && reply.Answer == evidence.FailsOtherwise:
		return leaveAs("its controller now fails in another way (" + reply.Quote + ")"), true
	case !w.needsAnswers() && s.cause.Ground != w.ground:
		return leaveAs("its controller no longer says what it lacks"), true
	}
	return decision{}, false
}

// proceed goes from one retry to the next, and to the end.
func (w *watch) proceed(s sight, reply evidence.Reply, o Options) decision {
	current := w.retry
	current.isBorneOut = current.isBorneOut || reply.Answer == evidence.BearsOut

	lacksAnswer := w.needsAnswers() && (current.isFirst || current.isLast) && !current.isBorneOut
	lacksTime := w.isTimed && s.cause.Due.After(w.ends) && s.cause.Due.After(s.Now)
	switch {
	case (lacksAnswer || lacksTime && w.mayFollow) && s.Now.Sub(current.at) < o.answerTime():
		return decision{until: s.Now.Add(glance)}
	case lacksAnswer:
		return leaveAs("its controller did not answer a retry with that")
	case lacksTime:
		return leaveAs("it has not had the time of --stuck-after")
	case current.isLast && w.needsAnswers():
		return decision{action: giveUp}
	case current.isLast:
		return at(current.at.Add(o.quietTime()), s.Now, giveUp)
	}
	next := current.at.Add(retryInterval)
	if w.ends.Sub(next) < retryInterval {
		next = w.ends
	}
	return at(next, s.Now, askAgain)
}

// at waits for a time, and then calls for an action.
func at(when, now time.Time, then action) decision {
	if now.Before(when) {
		return decision{until: when}
	}
	return decision{action: then}
}
