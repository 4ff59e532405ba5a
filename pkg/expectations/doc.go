// Package expectations lets a controller count its children correctly while its cache lags.
//
// A controller that creates a child must not create another just because its cache does not show the first yet. The
// usual remedy, a set of expected UIDs, hangs if the child is deleted before the cache shows it. A [Tracker] holds
// each create until the list being counted shows the child, or until a live read proves it gone. Four cues lead to
// that read:
//
//   - a receipt, which topology-guard's companion writes when it sees the child deleted;
//   - the cache's resourceVersion passing the child's;
//   - a call whose outcome is unknown;
//   - a recheck timer.
//
// Time alone clears nothing, and an error holds the expectation. The companion is optional: it only makes the
// replacement prompt when the watch is stalled.
//
// Besides what any controller needs, the tracker needs get on the owner and the child, and list and watch on events
// unless it is made [WithoutReceipts].
// Its state is in memory, so run one active controller at a time.
//
// # Beyond Observe and Create
//
//   - To keep several groups for one owner, pass Observe a label selector. A child that matches no group's is counted in none.
//   - To update a child in [View.Unlisted], use the client, and then pass its answer to [Tracker.Expect].
//   - Keep the owner's finalizer until the view has no active, unlisted or terminating child.
//   - To go by the cache alone again, call [Tracker.ForgetChildren] or [Tracker.ForgetAll].
//
// # What it reads
//
// A read is a GET, or for more than ten children of one owner a list, and then that owner's timer backs off. While more
// than five owners have something open, their timers share one list of the children's metadata and one of the owners'.
// Only a child that has changed is then read. Those lists back off to one in 80 seconds.
//
// A controller's first Observe lists the metadata of all children of the kind, and of their owners, to find what an
// earlier leader did while this cache was behind. It then reads each child that differs.
//
// A healthy controller makes few other reads: one for a child that came and went between two reconciles, one for a
// receipt that arrives before the watch does, and the timer's for a child that the cache takes over five seconds to show.
//
// # Children that the cache gets wrong
//
// A child that is proven gone stays hidden until the cache has caught up, so its late ADDED event causes no scale-down.
// A child that the cache's selector leaves out is replaced if its phase is Failed or Succeeded, or if it has lost a label.
// Otherwise its replacement would be left out too, so it stays pending, and Observe returns [ErrNotListed].
package expectations

import "github.com/topology-guard/topology-guard/internal/receipt"

// For those who read receipts themselves, or make children without Create.
const (
	// ExpectedLabel is "true" on a child whose delete gets a receipt.
	ExpectedLabel = receipt.ExpectedLabel
	// ReceiptLabel is "true" on every receipt.
	ReceiptLabel = receipt.Label
	// ReceiptReason is the reason of every receipt.
	ReceiptReason = receipt.Reason
)
