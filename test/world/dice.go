package world

import (
	"flag"
	"math/rand/v2"
	"time"
)

// Effort multiplies the seeds of each property.
var Effort = flag.Uint64("effort", 1, "try the properties on this many times as many seeds")

// Dice makes the choices of one seed.
type Dice struct{ *rand.Rand }

// Pick returns one of the choices.
func Pick[T any](d Dice, from ...T) T { return from[d.IntN(len(from))] }

// Age returns a time on either side of each limit that the product has.
func (d Dice) Age() time.Duration {
	return Pick(d, time.Second, time.Minute, 9*time.Minute, 11*time.Minute, time.Hour, 3*time.Hour, Day)
}

// Message returns something that a provider might report.
func (d Dice) Message() string {
	return Pick(d, KeysMissing, KeysRefused, "DependencyViolation", "failed to delete", "under way", `AcmeClusterIdentity "prod" not found`)
}
