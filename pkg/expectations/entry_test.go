package expectations

import (
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	reads       = []event{readNothing, readGone, readOtherOwner, readTerminating, readCached, readUnselected, readLive}
	cacheEvents = []event{cachedLive, cachedAfterReceipt, cachedTerminating, cacheDropped}
)

// A View shows a child in one of these ways.
const (
	asUnlisted    = "unlisted"
	asTerminating = "terminating"
	asCached      = "as the cache has it"
	nowhere       = "nowhere"
)

func shown(s state) string {
	switch {
	case s.expected():
		return asUnlisted
	case s.leaving():
		return asTerminating
	case s.hidden():
		return nowhere
	}
	return asCached
}

func TestHowAChildIsShownAfterItsHistory(t *testing.T) {
	for name, tc := range map[string]struct {
		from    state
		history []event
		want    string
	}{
		"a create counts until the cache shows it":   {creating, []event{callSucceeded, readLive, expired}, asUnlisted},
		"the cache then takes over":                  {creating, []event{callSucceeded, cachedLive}, asCached},
		"a refused create leaves nothing":            {creating, []event{callRefused}, asCached},
		"a create whose reply was lost counts":       {creating, []event{callUnsure}, asUnlisted},
		"it stops counting if a read finds nothing":  {creating, []event{callUnsure, readNothing}, nowhere},
		"and counts again if it lands late":          {creating, []event{callUnsure, readNothing, readLive}, asUnlisted},
		"a child that went unseen stays hidden":      {pending, []event{readGone, cachedLive}, nowhere},
		"until the cache has dropped it too":         {pending, []event{readGone, cacheDropped}, asCached},
		"a child that another owner took is hidden":  {pending, []event{readOtherOwner}, nowhere},
		"a receipt has a cached child read":          {pending, []event{cachedAfterReceipt, readGone}, nowhere},
		"a forged receipt changes nothing":           {pending, []event{cachedAfterReceipt, readCached}, asCached},
		"a delete outlasts a stale cache":            {deleting, []event{callSucceeded, cachedLive}, asTerminating},
		"the cache takes over when it knows":         {deleting, []event{callSucceeded, cachedTerminating}, asCached},
		"a delete of what is gone hides it":          {deleting, []event{callMissed}, nowhere},
		"a delete whose reply was lost is in force":  {deleting, []event{callUnsure}, asTerminating},
		"until a read finds the child alive":         {deleting, []event{callUnsure, readLive}, asUnlisted},
		"an earlier leader's child counts":           {inherited, []event{readLive}, asUnlisted},
		"a child that left the selector is replaced": {pending, []event{readUnselected}, asCached},
	} {
		now := tc.from
		for _, on := range tc.history {
			now = next(now, on)
		}
		require.Equal(t, tc.want, shown(now), name)
	}
}

func TestWhatHoldsInEveryState(t *testing.T) {
	for from := range ended + 1 {
		require.Equal(t, ended, next(from, discarded), "state %d can be forgotten", from)
		if !from.hidden() {
			require.Equal(t, from, next(from, expired), "time alone ends state %d", from)
		}
	}
	for on := range discarded + 1 {
		require.Equal(t, ended, next(ended, on), "event %d revives an entry", on)
	}
	for _, on := range append(reads, cacheEvents...) {
		require.Equal(t, creating, next(creating, on), "event %d settles a create that is under way", on)
		require.Equal(t, deleting, next(deleting, on), "event %d settles a delete that is under way", on)
	}
	require.Equal(t, pending, next(pending, cacheDropped), "only a read clears a create")
}
