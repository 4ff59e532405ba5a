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
