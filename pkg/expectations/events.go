package expectations

import (
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// This file turns what the cache, a read, the timer and a receipt say into events and cues.

// settle applies what the cache's list says. It reports whether that has changed a View.
func (l *ledger) settle(seen *snapshot) (changed bool) {
	for _, e := range l.open() {
		wasHidden := e.state.hidden()
		l.apply(e, inCache(e, seen))
		changed = changed || e.state == ended && !wasHidden
	}
	return changed
}

func inCache(e *entry, seen *snapshot) event {
	child := seen.find(e)
	switch {
	case child == nil && (e.listed || seen.passed(e.key, e.version)):
		return cacheDropped
	case child == nil, newer(e.version, child.GetResourceVersion()):
		return nothingNew
	}
	e.listed = true
	switch {
	case child.GetDeletionTimestamp() != nil:
		return cachedTerminating
	case e.cue == cueReceipt:
		return cachedAfterReceipt
	}
	return cachedLive
}

// due returns the entries that have a cue.
func (l *ledger) due(seen *snapshot) (due []*entry) {
	for _, e := range l.open() {
		if !e.state.open() {
			continue
		}
		if e.cue == "" && l.cacheCues(e, seen) {
			e.cue = cueCache
		}
		if e.cue != "" {
			due = append(due, e)
		}
	}
	return due
}

func (l *ledger) cacheCues(e *entry, seen *snapshot) bool {
	if e.uid != "" {
		return e.state.stored() && !e.outside && seen.passed(e.key, e.version)
	}
	// Only a read can tell whether that is the child, or one that had its name before.
	namesake := seen.children[e.key]
	return namesake != nil && !l.isGone(namesake)
}

func (l *ledger) isGone(child client.Object) bool {
	e := l.find(client.ObjectKeyFromObject(child), uidOf(child))
	return e != nil && e.state == gone
}

// finding is what a read has found under one name. Its child is nil if there is none.
type finding struct {
	child client.Object
	// whole says that the child was read in full, and not only its metadata.
	whole bool
}

// verified applies a read, and reports whether that cleared an expected create.
func (l *ledger) verified(e *entry, found finding, seen *snapshot, now time.Time) (cleared bool) {
	live, wasExpected := found.child, e.state.expected()
	l.hideNamesake(e, live, seen, now)
	if live != nil && e.uid == "" {
		l.discard(l.find(e.key, uidOf(live)))
		e.identify(live)
	}
	if live != nil && found.whole && e.uid == uidOf(live) {
		e.object = clone(live)
		e.unseen = false
	}

	on := l.inRead(e, live, seen)
	l.apply(e, on)
	switch on {
	case readNothing:
		l.vacancies = append(l.vacancies, e)
	case readGone:
		e.since = now
	case readOtherOwner:
		e.since = now
		e.version = live.GetResourceVersion()
		e.listed = false
	case readLive:
		e.version = live.GetResourceVersion()
		e.outside = seen.find(e) == nil && seen.passed(e.key, e.version)
	}
	return wasExpected && on != readLive && on != readCached
}

func (l *ledger) inRead(e *entry, live client.Object, seen *snapshot) event {
	switch {
	case e.uid == "":
		return readNothing
	case live == nil || uidOf(live) != e.uid:
		return readGone
	case !l.controls(live):
		return readOtherOwner
	case live.GetDeletionTimestamp() != nil:
		return readTerminating
	case e.listed:
		return readCached
	}
	// A cache that hides its version may never show that it has passed a child which is older than this process.
	isOverdue := seen.passed(e.key, e.born) || e.state == inherited && !seen.exact
	if isOverdue && seen.find(e) == nil && hasLeftSelector(e, live) {
		return readUnselected
	}
	return readLive
}

// hideNamesake hides another child that the cache has under the entry's name, and that the read has shown to be gone.
func (l *ledger) hideNamesake(e *entry, live client.Object, seen *snapshot, now time.Time) {
	namesake := seen.children[e.key]
	if namesake == nil || uidOf(namesake) == e.uid || live != nil && uidOf(live) == uidOf(namesake) {
		return
	}
	l.replace(&entry{state: gone, since: now, key: e.key, uid: uidOf(namesake), version: namesake.GetResourceVersion(), listed: true})
}

// doubt has a cached child checked, unless the ledger knows better already.
func (l *ledger) doubt(child client.Object, why cue, now time.Time) (added bool) {
	key := client.ObjectKeyFromObject(child)
	if l.find(key, uidOf(child)) != nil {
		return false
	}
	l.add(&entry{state: doubted, cue: why, since: now, key: key, uid: uidOf(child), version: child.GetResourceVersion()})
	return true
}

// expire ends the hidden entries that nothing else will. A cache that hides its version may never show that it has
// skipped a child. The snapshot may be nil.
func (l *ledger) expire(seen *snapshot, now time.Time) {
	for _, e := range l.open() {
		isUnprovable := e.state == vacant || seen != nil && !seen.exact && seen.find(e) == nil
		if isUnprovable && now.Sub(e.since) > longest {
			l.apply(e, expired)
		}
	}
}

// waiting returns the entries that are in a View, and date from before that time.
func (l *ledger) waiting(since time.Time) (waiting []*entry) {
	for _, e := range l.open() {
		if !e.state.hidden() && !e.since.After(since) {
			waiting = append(waiting, e)
		}
	}
	return waiting
}

// recheck cues the entry, unless its call is still under way.
func (e *entry) recheck() {
	if e.cue == "" && e.state.open() {
		e.cue = cueTimer
	}
}

// receipted cues the create that a receipt names. It reports whether it did, and whether the ledger knows the child.
func (l *ledger) receipted(child client.ObjectKey, uid types.UID) (cued, known bool) {
	for _, e := range l.byName[child] {
		known = known || e.uid == uid
		mayBeIt := e.uid == uid || e.uid == ""
		if mayBeIt && (e.state.expected() || e.state == doubted) {
			e.cue = cueReceipt
			cued = true
		}
	}
	return cued, known
}

// hasLeftSelector tells a child that has dropped out of the cache from one that was never in it, which would be made
// again and again. The cache's selector cannot be read, so it goes by what such selectors test: the phase and the labels.
func hasLeftSelector(e *entry, live client.Object) bool {
	for key, value := range e.labels {
		if now, ok := live.GetLabels()[key]; !ok || now != value {
			return true
		}
	}
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(live) // What does not convert has no phase.
	phase, _, _ := unstructured.NestedString(fields, "status", "phase")
	return phase == "Failed" || phase == "Succeeded"
}
