package causes

import "time"

// Verdict says when release --blockers may give up on a blocker.
type Verdict int

// The verdicts.
const (
	Never Verdict = iota
	AtOnce
	AfterSettle
	AfterPatience
)

// facts are all that the rule goes by.
type facts struct {
	// hasWayOut says that it can be freed without orphaning anything.
	hasWayOut      bool
	waitsForOthers bool
	// inDoubt says that either might hold, as something was not read.
	inDoubt           bool
	clusterGone       bool
	credentialsProven bool
	controllerDown    bool
}

// judge is the table "What --blockers may release" in docs/stuck-deletions.md, row by row.
func judge(f facts) Verdict {
	switch {
	case f.hasWayOut:
		return Never
	case f.waitsForOthers:
		return Never
	case f.inDoubt:
		return Never
	case f.clusterGone:
		return AtOnce
	case f.credentialsProven:
		return AfterSettle
	case f.controllerDown:
		return AfterSettle
	}
	return AfterPatience
}

// provenAfter is how long credentials must have been refused, or a controller down, for that to be proof.
const provenAfter = 10 * time.Minute

// Patience is how long a deletion is given.
type Patience struct {
	// Stuck is when it is called stuck, and GiveUp when it may be released with no proof.
	Stuck, GiveUp time.Duration
}

// DefaultPatience outlasts the healthy deletion of a managed cluster or a bare-metal host, which can take 50 minutes.
var DefaultPatience = Patience{Stuck: 10 * time.Minute, GiveUp: 2 * time.Hour}
