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

	// since is when the ledger was opened, and users counts the calls that hold it.
	since time.Time
	users int
	timer *time.Timer
	// lists counts the rechecks in a row that took a list. Each doubles the wait for the next.
	lists int
	// entries are in order, and may include entries that have ended. byName holds only the open ones.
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
	l.entries = append(l.entries, e)
	l.byName[e.key] = append(l.byName[e.key], e)
}

// apply is the only way in which an entry changes its state.
func (l *ledger) apply(e *entry, on event) {
	e.state = next(e.state, on)
	if e.state != ended {
		return
	}
	l.byName[e.key] = slices.DeleteFunc(l.byName[e.key], hasEnded)
	if len(l.byName[e.key]) == 0 {
		delete(l.byName, e.key)
	}
}

// discard ends the entries. It skips any that is nil.
func (l *ledger) discard(entries ...*entry) {
	for _, e := range entries {
		if e != nil {
			l.apply(e, discarded)
		}
	}
}

func hasEnded(e *entry) bool { return e.state == ended }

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

// attemptBefore returns the earlier create of unknown outcome that another repeats, or nil.
func (l *ledger) attemptBefore(again *entry) (earlier *entry) {
	if again.key.Name != "" {
		for _, e := range l.byName[again.key] {
			if e.state.is(vacant, createUnsure) {
				earlier = e
			}
		}
		return earlier
	}
	l.vacancies = slices.DeleteFunc(l.vacancies, func(e *entry) bool { return e.state != vacant })
	for _, e := range l.vacancies {
		if e.prefix != again.prefix || e.key.Namespace != again.key.Namespace {
			continue
		}
		// Any name will do, but the name of a child with the same labels, and so the same index or group, does best.
		if earlier == nil || maps.Equal(e.object.GetLabels(), again.object.GetLabels()) {
			earlier = e
		}
	}
	return earlier
}

// replace adds an entry in place of any for the same child, which it returns as it was.
func (l *ledger) replace(e *entry) (earlier *entry) {
	earlier = l.takeOut(l.find(e.key, e.uid))
	l.add(e)
	return earlier
}

// takeOut discards an entry, and returns a copy that putBack can restore. Both accept nil.
func (l *ledger) takeOut(e *entry) *entry {
	if e == nil {
		return nil
	}
	saved := *e
	l.discard(e)
	return &saved
}

func (l *ledger) putBack(saved *entry) {
	if saved == nil {
		return
	}
	l.add(saved)
	if saved.state == vacant {
		l.vacancies = append(l.vacancies, saved)
	}
}
