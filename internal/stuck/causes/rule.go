package causes

import "time"

// Verdict says what release --blockers may do with a blocker, if its watch bears that out.
type Verdict int

// The verdicts. Only Proven and TimeIsUp let it go.
const (
	Never Verdict = iota
	Proven
	TimeIsUp
	Unproven
)

// facts are all that the rule goes by.
type facts struct {
	// hasWayOut says that it can be freed without orphaning anything.
	hasWayOut      bool
	waitsForOthers bool
	// inDoubt says that either might hold, as something was not read.
	inDoubt  bool
	ground   Ground
	timeIsUp bool
}

// Ground is why a deletion cannot finish.
type Ground int

// The grounds.
const (
	NoGround Ground = iota
	// LoginIsGone is seen by our own read. LoginIsMissed is the same where only the controller can look.
	LoginIsGone
	LoginIsMissed
	LoginIsRefused
	OwnerIsGone
)

// NeedsAnswers reports whether only the controller's answers to a retry can bear it out.
func (g Ground) NeedsAnswers() bool { return g == LoginIsMissed || g == LoginIsRefused }

// IsControllerDown reports whether the cause is that no controller runs.
func (r Reason) IsControllerDown() bool { return r == ControllerNotReady || r == ControllerAbsent }

// RestsOnAbsence reports whether the cause ends once something is there again.
func (r Reason) RestsOnAbsence() bool {
	return r == CredentialsGone || r == ClusterGone || r == OwnerGone || r.IsControllerDown()
}

// Left is why a run has dropped a blocker.
type Left struct {
	Reason string
	// MayFinish says that it is likely to go by itself, so that giving up is no remedy.
	MayFinish bool
}

// judge is the table "What --blockers may release" in docs/stuck-deletions.md, row by row.
func judge(f facts) Verdict {
	switch {
	case f.hasWayOut, f.waitsForOthers, f.inDoubt:
		return Never
	case f.ground != NoGround:
		return Proven
	case f.timeIsUp:
		return TimeIsUp
	}
	return Unproven
}

// Patience is how long a deletion is given.
type Patience struct {
	// Stuck is when it is called stuck, and Slow when it is called so though its controller says that it is under way.
	Stuck, Slow time.Duration
	// GivesUp says that the user has set the time, and so made it a ground.
	GivesUp bool
}

// DefaultPatience outlasts the healthy deletion of a managed cluster or a bare-metal host, which can take 50 minutes.
var DefaultPatience = Patience{Stuck: 10 * time.Minute, Slow: 2 * time.Hour}

// StuckAfter is the patience of a user who has passed that flag.
func StuckAfter(limit time.Duration) Patience {
	return Patience{Stuck: limit, Slow: limit, GivesUp: true}
}
