package expectations

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// state is what is known of one child, beyond what the cache shows.
//
//	State         In a View    Starts with
//	creating      Unlisted     Create
//	createUnsure  Unlisted
//	vacant        nowhere
//	pending       Unlisted     Expect
//	inherited     Unlisted     a takeover that finds a child which the cache lacks
//	deleting      Terminating  Delete
//	deleteUnsure  Terminating
//	doubted       as cached    a receipt or a takeover that says a cached child may have gone
//	terminating   Terminating  Expect of a child that is terminating
//	left          nowhere
//	gone          nowhere      a read that finds a cached child's name free or taken
//	ended         as cached
type state int

const (
	creating state = iota
	createUnsure
	vacant
	pending
	inherited
	deleting
	deleteUnsure
	doubted
	terminating
	left
	gone
	ended
)

// event is something that has been learnt of a child.
type event int

const (
	nothingNew event = iota

	// How a create or a delete came out. It missed if the child was not found.
	callSucceeded
	callUnsure
	callRefused
	callMissed

	// The cache shows the child, at least as new as the entry knows it. Or it has seen the child come, and does not hold it.
	cachedLive
	cachedAfterReceipt
	cachedTerminating
	cacheDropped

	// What a live read has found under the name. It is readNothing if no UID is known, and readGone if that UID is not there.
	// A live child is readCached if the cache has shown it, and readUnselected if it has left the cache's selector.
	readNothing
	readGone
	readOtherOwner
	readTerminating
	readCached
	readUnselected
	readLive

	// expired is the end of the longest that an entry is kept.
	expired
	// discarded says that a later entry has taken its place, that its owner has gone, or that the caller has forgotten it.
	discarded
)

// next has all the transitions. Any other event leaves the state as it is.
func next(from state, on event) state {
	switch {
	case on == callSucceeded && from == creating:
		return pending
	case on == callSucceeded && from == deleting:
		return terminating
	case on == callUnsure && from == creating:
		return createUnsure
	case on == callUnsure && from == deleting:
		return deleteUnsure
	case on == callRefused && from.is(creating, deleting):
		return ended
	case on == callMissed && from == deleting:
		return gone

	case on == cachedLive && from.is(pending, inherited, left):
		return ended
	case on == cachedAfterReceipt && from.is(pending, inherited):
		return doubted
	case on == cachedAfterReceipt && from == left:
		return ended
	case on == cachedTerminating && from.is(pending, inherited, left, doubted, terminating):
		return ended
	case on == cacheDropped && from.is(inherited, left, gone, doubted, terminating):
		return ended

	case on == readNothing && from == createUnsure:
		return vacant
	case on == readGone && from.open():
		return gone
	case on == readOtherOwner && from.open():
		return left
	case on == readTerminating && from.open():
		return terminating
	case on == readCached && from.open():
		return ended
	case on == readUnselected && from.open():
		return ended
	case on == readLive && from.open() && from != inherited:
		return pending

	case on == expired && from.is(vacant, left, gone):
		return ended
	case on == discarded:
		return ended
	}
	return from
}

func (s state) is(among ...state) bool { return slices.Contains(among, s) }

// open reports whether a read can tell more.
func (s state) open() bool { return !s.is(creating, deleting, left, gone, ended) }

// expected reports whether the child is in View.Unlisted.
func (s state) expected() bool { return s.is(creating, createUnsure, pending, inherited) }

// stored reports whether it is expected, and known to exist.
func (s state) stored() bool { return s.is(pending, inherited) }

// leaving reports whether the child is in View.Terminating.
func (s state) leaving() bool { return s.is(deleting, deleteUnsure, terminating) }

// hidden reports whether the child is in no View. Such an entry is not rechecked, and so costs no request.
func (s state) hidden() bool { return s.is(vacant, left, gone) }

// cue is why an entry is to be checked by a read.
type cue string

const (
	cueReceipt cue = "receipt"
	cueCache   cue = "cache"
	cueTimer   cue = "timer"
	cueError   cue = "error"
)

// longest is how long a hidden entry is kept when nothing can show that it is spent. The API server gives a request up
// after one minute, and ends a watch within ten.
const longest = 10 * time.Minute

type entry struct {
	state state
	cue   cue
	since time.Time

	key    client.ObjectKey
	prefix string // the generateName
	uid    types.UID
	// born is the first version that is known of the child, and version the latest.
	born, version string
	// object is the child as the API server last returned it whole, or until then as it was sent. It is never changed.
	object client.Object
	// labels are those that it was stored with.
	labels map[string]string

	unseen  bool // object is not from the API server, so the next read must be of the whole child
	outside bool // alive, though a cache that had passed it did not list it
	listed  bool // the cache has shown it
}

// identify takes the child as the API server has returned it.
func (e *entry) identify(child client.Object) {
	e.uid = uidOf(child)
	e.born = child.GetResourceVersion()
	e.version = child.GetResourceVersion()
	e.labels = maps.Clone(child.GetLabels())
	e.object = clone(child)
}

// uidOf stands in for the UID that a fake client does not give.
func uidOf(obj client.Object) types.UID {
	if uid := obj.GetUID(); uid != "" {
		return uid
	}
	return types.UID(client.ObjectKeyFromObject(obj).String())
}

func clone(obj client.Object) client.Object { return obj.DeepCopyObject().(client.Object) }
