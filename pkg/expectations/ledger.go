package expectations

import (
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// state is what is known about one child.
type state int

const (
	creating     state = iota // The call is under way, so there is no UID yet.
	createUnsure              // The call failed, but may have been stored.
	pending                   // Stored, and not listed yet.
	vacant                    // It was createUnsure, and a GET found nothing. The next create takes its name.
	deleting                  // The call is under way.
	deleteUnsure              // The call failed, but may have been stored.
	gone                      // Proven gone, and hidden until the cache agrees.
)

// expected reports whether the state counts in View.Pending.
func (s state) expected() bool { return s == creating || s == createUnsure || s == pending }

// cue is why an entry is to be checked by GET.
type cue string

const (
	cueReceipt cue = "receipt"
	cueCache   cue = "cache"
	cueTimer   cue = "timer"
	cueError   cue = "error"
)

// vacancy is how long a vacant name is kept. The API server gives a request up after one minute.
const vacancy = 10 * time.Minute

type entry struct {
	state   state
	key     client.ObjectKey
	prefix  string // the generateName
	uid     types.UID
	version string
	since   time.Time
	cue     cue
	outside bool // alive, though a cache that had passed it did not list it
	listed  bool // the cache has shown it since it was gone
}

// ledger is one owner's entries. Tracker.mu guards all that changes in it.
type ledger struct {
	owner      client.ObjectKey
	uid        types.UID
	kind       schema.GroupVersionKind
	controller *controller
	observing  sync.Mutex

	users   int
	timer   *time.Timer
	entries []*entry
}

func (l *ledger) removeIf(done func(*entry) bool) { l.entries = slices.DeleteFunc(l.entries, done) }

func (l *ledger) remove(e *entry) { l.removeIf(func(other *entry) bool { return other == e }) }

// takeAttempt removes and returns the earlier create of unknown outcome that next repeats, if there is one.
func (l *ledger) takeAttempt(next *entry) *entry {
	for _, e := range l.entries {
		sameName := e.key == next.key && (e.state == vacant || e.state == createUnsure)
		samePrefix := e.state == vacant && next.key.Name == "" && e.prefix == next.prefix && e.key.Namespace == next.key.Namespace
		if sameName || samePrefix {
			l.remove(e)
			return e
		}
	}
	return nil
}

// settle removes the entries with which the list has caught up.
func (l *ledger) settle(seen *snapshot) {
	l.removeIf(func(e *entry) bool {
		child := seen.find(e)
		switch {
		case e.state == pending:
			return child != nil
		case e.state != gone:
			return false
		case child != nil:
			e.listed = true
			return child.GetDeletionTimestamp() != nil
		}
		// A cache that has seen the child come, and does not hold it, has seen it go.
		return e.listed || seen.passed(e)
	})
}

// due returns the entries that have a cue.
func (l *ledger) due(seen *snapshot) []*entry {
	var due []*entry
	for _, e := range l.entries {
		namesake := seen.children[e.key]
		switch {
		case e.state == creating || e.state == deleting || e.state == gone:
			continue
		case e.cue != "":
		case e.state == pending && !e.outside && seen.passed(e):
			e.cue = cueCache
		case e.uid == "" && namesake != nil && !l.isGone(namesake.GetUID()):
			e.cue = cueCache // Only a GET can tell whether that is the child, or one that had its name before.
		default:
			continue
		}
		due = append(due, e)
	}
	return due
}

func (l *ledger) isGone(uid types.UID) bool {
	return slices.ContainsFunc(l.entries, func(e *entry) bool { return e.state == gone && e.uid == uid })
}

// verified applies the answer to a GET of the entry's name, and reports whether that cleared an expected create.
func (l *ledger) verified(e *entry, live *metav1.PartialObjectMetadata, seen *snapshot) (cleared bool) {
	before := e.state
	if e.uid == "" {
		if live == nil {
			if namesake := seen.children[e.key]; namesake != nil {
				l.entries = append(l.entries, &entry{state: gone, key: e.key, uid: namesake.GetUID(), version: namesake.GetResourceVersion()})
			}
			e.state = vacant
			return before.expected()
		}
		e.uid, e.version = live.UID, live.ResourceVersion
	}

	alive := live != nil && live.UID == e.uid && live.DeletionTimestamp == nil
	if alive {
		owner := metav1.GetControllerOfNoCopy(live)
		if alive = owner != nil && owner.UID == l.uid; !alive {
			e.version = live.ResourceVersion // It left the owner, and is hidden until the cache shows that.
		}
	}
	switch {
	case !alive:
		e.state = gone
		return before.expected()
	case before == deleteUnsure:
		l.remove(e)
	default:
		e.state, e.outside = pending, seen.passed(e)
	}
	return false
}

// hidden returns the listed children that must not count as active.
func (l *ledger) hidden(seen *snapshot) sets.Set[types.UID] {
	hidden := sets.New[types.UID]()
	for _, e := range l.entries {
		child := seen.children[e.key]
		if child == nil || e.state == vacant {
			continue
		}
		// A name holds one object at a time, so an older namesake is gone. One of unknown age is left to Pending.
		older := atLeast(e.version, child.GetResourceVersion())
		newer := atLeast(child.GetResourceVersion(), e.version)
		if child.GetUID() == e.uid || older || (!newer && e.state.expected()) {
			hidden.Insert(child.GetUID())
		}
	}
	return hidden
}

// pending counts names, as two creates of one name can make only one child.
func (l *ledger) pending() int {
	names := sets.New[client.ObjectKey]()
	for _, e := range l.entries {
		if e.state.expected() {
			names.Insert(e.key)
		}
	}
	return names.Len()
}

// ticked cues the entries that have waited, and reports whether any has. Those just made are spared, so that a busy
// but healthy owner costs no request.
func (l *ledger) ticked(now time.Time, interval time.Duration) (waiting bool) {
	l.removeIf(func(e *entry) bool { return e.state == vacant && now.Sub(e.since) > vacancy })
	for _, e := range l.entries {
		if now.Sub(e.since) < interval/2 {
			continue
		}
		waiting = true
		if (e.state == pending || e.state == createUnsure) && e.cue == "" {
			e.cue = cueTimer
		}
	}
	return waiting
}

// receipted cues the create that a receipt names, and reports whether there is one.
func (l *ledger) receipted(child client.ObjectKey, uid types.UID) (found bool) {
	for _, e := range l.entries {
		if e.state.expected() && e.key == child && (e.uid == uid || e.uid == "") {
			e.cue, found = cueReceipt, true
		}
	}
	return found
}
