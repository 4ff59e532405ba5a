// Package expectations lets a controller count its children correctly while its cache lags.
//
// A controller that creates a child must not create another just because its cache does not show the first yet. The
// usual remedy, a set of expected UIDs, hangs if the child is deleted before the cache shows it. A [Tracker] holds
// each create until the list being counted shows the child, or until a live GET proves it gone. Three cues lead to
// that GET:
//
//   - a receipt, which topology-guard's companion writes when it sees the child deleted;
//   - the cache's resourceVersion passing the child's;
//   - a recheck timer.
//
// Time alone clears nothing, and an error holds the expectation. The companion is optional: it only makes the
// replacement prompt when the watch is stalled.
//
// Besides what any controller needs, the tracker needs get on the owner and the child, and list and watch on events.
// Its state is in memory, so run one active controller at a time.
package expectations
