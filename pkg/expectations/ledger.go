package expectations

import (
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ledger is one owner's entries. Tracker.mu guards all that changes in it.
type ledger struct {
	// owner has only its names and its UID.
	owner      *metav1.PartialObjectMetadata
	controller *controller
	observing  sync.Mutex

	users int
	timer *time.Timer
	// lists counts the rechecks in a row that took a list. Each doubles the wait for the next.
	lists int
	// entries are in order, and may hold some that have ended. byName holds only the others.
	entries   []*entry
	byName    map[client.ObjectKey][]*entry
	vacancies []*entry
}

func (l *ledger) wake() { l.controller.wake(client.ObjectKeyFromObject(l.owner)) }

func (l *ledger) controls(child client.Object) bool {
	ref := metav1.GetControllerOfNoCopy(child)
	return ref != nil && ref.UID == l.owner.UID && (ref.UID != "" || ref.Name == l.owner.Name)
}

func (l *ledger) add(e *entry) {
	l.entries, l.byName[e.key] = append(l.entries, e), append(l.byName[e.key], e)
}

func (l *ledger) end(e *entry) {
	e.ended = true
	if l.byName[e.key] = slices.DeleteFunc(l.byName[e.key], hasEnded); len(l.byName[e.key]) == 0 {
		delete(l.byName, e.key)
	}
}

func hasEnded(e *entry) bool { return e.ended }

// open returns the entries that have not ended.
func (l *ledger) open() []*entry {
	l.entries = slices.DeleteFunc(l.entries, hasEnded)
	return l.entries
}

func (l *ledger) find(key client.ObjectKey, uid types.UID) *entry {
	for _, e := range l.byName[key] {
		if e.uid == uid {
			return e
		}
	}
	return nil
}

// freeKey expands a generateName as the API server does, to a name that no entry has.
func (l *ledger) freeKey(namespace, prefix string) client.ObjectKey {
	const maxPrefix, suffixLength = 58, 5
	for {
		key := client.ObjectKey{Namespace: namespace, Name: prefix[:min(len(prefix), maxPrefix)] + rand.String(suffixLength)}
		if len(l.byName[key]) == 0 {
			return key
		}
	}
}

// takeAttempt ends and returns the earlier create of unknown outcome that next repeats, if there is one.
func (l *ledger) takeAttempt(next *entry) (earlier *entry) {
	for _, e := range l.byName[next.key] {
		if e.state == vacant || e.state == createUnsure {
			earlier = e
		}
	}
	if next.key.Name == "" {
		l.vacancies = slices.DeleteFunc(l.vacancies, func(e *entry) bool { return e.ended || e.state != vacant })
		for _, e := range l.vacancies {
			// Any name will do, but that of the same index or group does best.
			if e.prefix == next.prefix && e.key.Namespace == next.key.Namespace && (earlier == nil || maps.Equal(e.object.GetLabels(), next.object.GetLabels())) {
				earlier = e
			}
		}
	}
	if earlier != nil {
		l.end(earlier)
	}
	return earlier
}

// settle ends the entries with which the list has caught up. It reports whether that has changed a View.
func (l *ledger) settle(seen *snapshot) (changed bool) {
	for _, e := range l.open() {
		child := seen.find(e)
		current := child != nil && !newer(e.version, child.GetResourceVersion())
		e.listed = e.listed || current
		// A cache that has seen the child come, and does not hold it, has seen it go.
		dropped := child == nil && (e.listed || seen.passed(e.key, e.version))
		spent := false
		switch e.state {
		case pending:
			if spent = current || dropped && e.inherited; current && e.cue == cueReceipt {
				e.state, spent = doubted, false
			}
		case doubted, terminating:
			spent = dropped || child != nil && child.GetDeletionTimestamp() != nil
		case left, gone:
			spent = dropped || e.state == left && current
		default:
		}
		if spent {
			changed = changed || !e.state.closed()
			l.end(e)
		}
	}
	return changed
}

// due returns the entries that have a cue.
func (l *ledger) due(seen *snapshot) (due []*entry) {
	for _, e := range l.open() {
		namesake := seen.children[e.key]
		switch {
		case e.state == creating || e.state == deleting || e.state == left || e.state == gone:
			continue
		case e.cue != "":
		case e.state == pending && !e.outside && seen.passed(e.key, e.version):
			e.cue = cueCache
		case e.uid == "" && namesake != nil && !l.isGone(namesake):
			e.cue = cueCache // Only a read can tell whether that is the child, or one that had its name before.
		default:
			continue
		}
		due = append(due, e)
	}
	return due
}

func (l *ledger) isGone(child client.Object) bool {
	e := l.find(client.ObjectKeyFromObject(child), uidOf(child))
	return e != nil && e.state == gone
}

// verified applies what a read has found under the entry's name, and reports whether that cleared an expected create.
func (l *ledger) verified(e *entry, live client.Object, seen *snapshot, now time.Time) (cleared bool) {
	expected := e.state.expected()
	if live != nil && e.stale && (e.uid == "" || e.uid == uidOf(live)) {
		e.object, e.stale = clone(live), false
	}
	if namesake := seen.children[e.key]; namesake != nil && (live == nil || uidOf(live) != uidOf(namesake)) && uidOf(namesake) != e.uid {
		l.replace(&entry{state: gone, since: now, key: e.key, uid: uidOf(namesake), version: namesake.GetResourceVersion(), listed: true})
	}
	switch {
	case e.uid == "" && live == nil:
		e.state, l.vacancies = vacant, append(l.vacancies, e)
		return expected
	case e.uid == "":
		if twin := l.find(e.key, uidOf(live)); twin != nil {
			l.end(twin)
		}
		e.stored(live)
	}

	switch {
	case live == nil || uidOf(live) != e.uid:
		e.state, e.since = gone, now
	case !l.controls(live):
		e.state, e.since, e.version, e.listed = left, now, live.GetResourceVersion(), false
	case live.GetDeletionTimestamp() != nil:
		e.state = terminating
	case e.listed:
		l.end(e)
		return false
	case seen.find(e) == nil && hasLeftSelector(e, live) && (seen.passed(e.key, e.born) || e.inherited && !seen.exact):
		l.end(e)
	default:
		e.state, e.version = pending, live.GetResourceVersion()
		e.outside = seen.find(e) == nil && seen.passed(e.key, e.version)
		return false
	}
	return expected
}

// doubt has a cached child checked, unless the ledger knows better already.
func (l *ledger) doubt(child client.Object, why cue, now time.Time) (added bool) {
	key := client.ObjectKeyFromObject(child)
	if added = l.find(key, uidOf(child)) == nil; added {
		l.add(&entry{state: doubted, cue: why, since: now, key: key, uid: uidOf(child), version: child.GetResourceVersion()})
	}
	return added
}

// replace adds an entry in place of any for the same child.
func (l *ledger) replace(e *entry) (earlier *entry) {
	if earlier = l.find(e.key, e.uid); earlier != nil {
		l.end(earlier)
	}
	l.add(e)
	return earlier
}

// ticked cues the entries that have waited, and reports whether any has. Those just made are spared, so that a busy
// but healthy owner costs no request.
func (l *ledger) ticked(seen *snapshot, now time.Time, interval time.Duration) (waiting bool) {
	for _, e := range l.open() {
		switch age := now.Sub(e.since); {
		case e.state.closed():
			// A cache that hides its version may never show that it has skipped the child.
			if age > longest && (e.state == vacant || seen != nil && !seen.exact && seen.find(e) == nil) {
				l.end(e)
			}
		case age >= interval/2:
			if waiting = true; e.cue == "" && e.state != creating && e.state != deleting {
				e.cue = cueTimer
			}
		}
	}
	return waiting
}

// receipted cues the create that a receipt names. It reports whether it did, and whether the ledger knows the child.
func (l *ledger) receipted(child client.ObjectKey, uid types.UID) (cued, known bool) {
	for _, e := range l.byName[child] {
		if known = known || e.uid == uid; (e.state.expected() || e.state == doubted) && (e.uid == uid || e.uid == "") {
			e.cue, cued = cueReceipt, true
		}
	}
	return cued, known
}
