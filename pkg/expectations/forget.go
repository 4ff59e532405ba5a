package expectations

import "sigs.k8s.io/controller-runtime/pkg/client"

// ForgetChildren drops what is known of these children, so that the cache alone counts. It is for a child that will never
// be listed. With none it does nothing.
func (t *Tracker[T]) ForgetChildren(owner client.Object, children ...T) {
	t.forget(owner, func(l *ledger) (entries []*entry) {
		for _, child := range children {
			entries = append(entries, l.byName[client.ObjectKeyFromObject(child)]...)
		}
		return entries
	})
}

// ForgetAll drops what is known of all the owner's children. An owner that is gone needs no call.
func (t *Tracker[T]) ForgetAll(owner client.Object) { t.forget(owner, (*ledger).open) }

// Forget is ForgetChildren, or with no children ForgetAll. Prefer those two: here a slice that happens to be empty forgets
// every child.
func (t *Tracker[T]) Forget(owner client.Object, children ...T) {
	if len(children) == 0 {
		t.ForgetAll(owner)
	} else {
		t.ForgetChildren(owner, children...)
	}
}

func (t *Tracker[T]) forget(owner client.Object, pick func(*ledger) []*entry) {
	var l *ledger
	t.locked(func() {
		l = t.ledgers[uidOf(owner)]
		if l != nil {
			l.users++
			l.discard(pick(l)...)
		}
	})
	if l != nil {
		t.close(l)
	}
}
