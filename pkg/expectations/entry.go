package expectations

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// state is what is known of one child, beyond what the cache shows. An entry ends when the cache has caught up with it.
//
//	State         In a View    Comes from                    Goes to
//	creating      Unlisted     Create                        pending, createUnsure; ends if refused
//	createUnsure  Unlisted     a create of unknown outcome   what a read finds; vacant if nothing
//	vacant        nowhere      that read                     creating, as the next create takes its name; ends in time
//	pending       Unlisted     a create, Expect, a takeover  what a read finds
//	deleting      Terminating  Delete                        terminating, deleteUnsure; back if refused
//	deleteUnsure  Terminating  a delete of unknown outcome   what a read finds
//	doubted       as cached    a receipt, a takeover         what a read finds
//	terminating   Terminating  a delete, a read              what a read finds
//	left          nowhere      a read finds another owner
//	gone          nowhere      a read finds no such UID
type state int

const (
	creating state = iota
	createUnsure
	vacant
	pending
	deleting
	deleteUnsure
	doubted
	terminating
	left
	gone
)

// expected reports whether the child is in View.Unlisted.
func (s state) expected() bool { return s == creating || s == createUnsure || s == pending }

// leaving reports whether the child is in View.Terminating.
func (s state) leaving() bool { return s == deleting || s == deleteUnsure || s == terminating }

// closed reports whether no read can tell any more. Such an entry costs no request.
func (s state) closed() bool { return s == vacant || s == left || s == gone }

// cue is why an entry is to be checked by a read.
type cue string

const (
	cueReceipt cue = "receipt"
	cueCache   cue = "cache"
	cueTimer   cue = "timer"
	cueError   cue = "error"
)

// longest is how long a closed entry is kept when nothing can show that it is spent. The API server gives a request up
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
	// object is the child as it was sent, and labels are those that it was stored with.
	object client.Object
	labels map[string]string

	stale     bool // object may not be what is stored, so the next read replaces it
	inherited bool // an earlier leader made it
	outside   bool // alive, though a cache that had passed it did not list it
	listed    bool // the cache has shown it
	ended     bool
}

// stored notes the child's identity.
func (e *entry) stored(child client.Object) {
	e.uid, e.born, e.version, e.labels = uidOf(child), child.GetResourceVersion(), child.GetResourceVersion(), maps.Clone(child.GetLabels())
	e.object = clone(e.object) // A view may be copying the old one.
	e.object.SetUID(child.GetUID())
	e.object.SetResourceVersion(child.GetResourceVersion())
}

// uidOf stands in for the UID that a fake client does not give.
func uidOf(obj client.Object) types.UID {
	if uid := obj.GetUID(); uid != "" {
		return uid
	}
	return types.UID(client.ObjectKeyFromObject(obj).String())
}

func clone(obj client.Object) client.Object { return obj.DeepCopyObject().(client.Object) }
