package audit

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/review"
	"github.com/topology-guard/topology-guard/internal/text"
	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// maxHeld is about how many bytes of records a summary or a history keeps.
const maxHeld = 8 << 20

// weight is about how many bytes it takes to keep a record.
func weight(r audit.Record) int {
	size := 400
	for _, field := range slices.Concat([]string{
		string(r.Reason), r.Rule, r.Operation, r.Group, r.Version, r.Kind, r.Resource, r.Namespace, r.Name, string(r.UID), r.User,
		r.FieldManager, string(r.RequestUID), r.Note,
	}, r.Finalizers, r.ProviderIDs, r.MayRemain, r.NeededBy) {
		size += len(field)
	}
	return size + headerSize*(len(r.Finalizers)+len(r.ProviderIDs)+len(r.MayRemain)+len(r.NeededBy))
}

// headerSize is what a string in a list takes beside its bytes.
const headerSize = 16

// leftBehind returns the provider IDs of a removal that went through, unless it was the end of a controller's cleanup.
func leftBehind(r audit.Record) []string {
	wentThrough := !r.DryRun && (r.Decision == policy.Released || !r.Enforced)
	if !wentThrough || isCleanup(r) {
		return nil
	}
	return slices.Concat(r.ProviderIDs, r.MayRemain)
}

// isCleanup reports whether a record is of a controller that removed its finalizer.
func isCleanup(r audit.Record) bool { return r.Reason == policy.ReasonReleaser && !r.Tool }

// Key is what records are grouped by. It leaves the object out, so that memory does not grow with the log.
type Key struct {
	User         string          `json:"user"`         // Who asked.
	FieldManager string          `json:"fieldManager"` // The one that the client named.
	Decision     policy.Decision `json:"decision"`     // As in the record.
	Enforced     bool            `json:"enforced"`     // False in mode audit, and for the refusal of a delete that came too late.
	Rule         string          `json:"rule"`         // The rule's name.
	Resource     string          `json:"resource"`     // The plural, with no group.

	// These fields are for the table, and are not in the JSON.
	rank rank
	note string
	// cluster keeps the delete of each Cluster apart, and the end of its protection.
	cluster string
	refusal policy.Reason
}

// rank orders the table.
type rank int

const (
	person rank = iota
	controller
	// The rank releaser holds the permitted removals of one user. The rank managers holds the removals of all known managers.
	releaser
	managers
	overflow
)

// Offender is a group of records.
type Offender struct {
	Key
	Count          int       `json:"count"`          // How many records.
	First          time.Time `json:"first"`          // The time of the earliest.
	Last           time.Time `json:"last"`           // The time of the latest.
	LastObject     string    `json:"lastObject"`     // NAMESPACE/NAME in the latest.
	LastFinalizers []string  `json:"lastFinalizers"` // Those of the latest.
	LastNote       string    `json:"lastNote"`       // The reason stated in the latest.
	// LeftBehind has the provider IDs of all its removals that skipped a cleanup.
	LeftBehind []string `json:"leftBehind,omitempty"`

	// latest has the columns that a group of rank releaser is not keyed by.
	latest struct{ fieldManager, resource, refusal string }
	weight int
}

// Columns are the headings of Offender.Cells.
var Columns = []string{"count", "user", "field manager", "decision", "resource", "last object", "finalizers", "last seen", "reason"}

func decision(d policy.Decision, rule string, enforced bool) string {
	words := string(d)
	if d == audit.Deleted || d == audit.Unprotected { // These go through in every mode.
		return words
	}
	if rule == deletes.Rule {
		words += " delete"
	}
	if !enforced {
		words += " (not enforced)"
	}
	return words
}

func orNone(cells ...string) []string {
	for i, cell := range cells {
		cells[i] = cmp.Or(cell, "<none>")
	}
	return cells
}

// Cells implements output.Row.
func (o *Offender) Cells() []string {
	count, last := strconv.Itoa(o.Count), o.Last.UTC().Format(time.RFC3339)
	if o.rank >= managers {
		return []string{count, o.User, "", string(o.Decision), "", "", "", last, ""}
	}
	finalizers := strings.ReplaceAll(text.List(o.LastFinalizers, 3), ", ", ",")
	what := decision(o.Decision, o.Rule, o.Enforced)
	cells := orNone(count, o.User, o.latest.fieldManager, what, o.latest.resource, o.LastObject, finalizers, last)
	return append(cells, text.Cut(cmp.Or(o.note, o.latest.refusal), 200))
}

// Tally groups records.
type Tally struct {
	// ForPeople keeps each stated reason apart, and ranks the groups.
	ForPeople bool
	// Fold puts each releaser's removals in one group, and those of all the Managers in one.
	Fold     bool
	Managers sets.Set[string]
	// Overflowed says that some records are only counted, as there were too many groups to hold.
	Overflowed bool

	// Unlisted counts the provider IDs for which there was no room.
	Unlisted int

	groups map[Key]*Offender
	held   int
	// orphans are the provider IDs that some group lists, and orphanBytes is their size.
	orphans     sets.Set[string]
	orphanBytes int
}

func (t *Tally) key(r audit.Record) Key {
	key := Key{User: r.User, FieldManager: r.FieldManager, Decision: r.Decision, Enforced: r.Enforced, Rule: r.Rule, Resource: r.Resource}
	if t.ForPeople && deletes.ChangeIn(r) != "" {
		key.cluster = path.Join(r.Namespace, r.Name)
	}
	if t.ForPeople && deletes.IsRefusal(r) {
		key.refusal = r.Reason
	}
	switch {
	case !t.ForPeople:
	case t.Fold && isCleanup(r) && t.Managers.Has(r.User):
		return Key{User: "<controllers>", Decision: r.Decision, rank: managers}
	case t.Fold && isCleanup(r): // Under the rule cluster-api, a job with an ordinary role is a releaser too.
		return Key{User: r.User, Decision: r.Decision, Enforced: true, rank: releaser}
	case review.ByHand(r) || r.Note != "":
		key.note = r.Note
	default:
		key.rank = controller
	}
	return key
}

// Add counts a record. Records may come in any order, as from several replicas.
func (t *Tally) Add(r audit.Record) {
	size := weight(r)
	o := t.groupOf(r, size)
	o.Count++
	t.addOrphans(o, leftBehind(r))
	if r.Time.Before(o.First) {
		o.First = r.Time
	}
	if r.Time.Before(o.Last) {
		return
	}
	o.Last = r.Time
	growth := size - o.weight
	if t.held+growth > 2*maxHeld || o.rank == overflow {
		return
	}
	o.LastObject, o.LastFinalizers, o.LastNote = path.Join(r.Namespace, r.Name), r.Finalizers, r.Note
	o.latest.fieldManager, o.latest.resource, o.latest.refusal = r.FieldManager, r.Resource, deletes.RefusalIn(r)
	o.weight = size
	t.held += growth
}

func (t *Tally) groupOf(r audit.Record, size int) *Offender {
	if t.groups == nil {
		t.groups = map[Key]*Offender{}
		t.orphans = sets.New[string]()
	}
	key := t.key(r)
	if t.groups[key] == nil && t.held+size > maxHeld {
		key = Key{User: "<others>", rank: overflow}
		t.Overflowed = true
	}
	if t.groups[key] == nil {
		t.groups[key] = &Offender{Key: key, First: r.Time}
	}
	return t.groups[key]
}

// addOrphans lists each provider ID once, though one write gives a record for each rule and each try.
func (t *Tally) addOrphans(o *Offender, ids []string) {
	for _, id := range ids {
		switch {
		case t.orphans.Has(id):
		case t.orphanBytes > maxHeld:
			t.Unlisted++
		default:
			t.orphans.Insert(id)
			t.orphanBytes += len(id) + 2*headerSize
			o.LeftBehind = append(o.LeftBehind, id)
		}
	}
}

// Orphans returns what all the groups have left behind.
func (t *Tally) Orphans() []string { return sets.List(t.orphans) }

// Sorted returns the groups by rank, and then the most frequent first.
func (t *Tally) Sorted() []*Offender {
	return slices.SortedFunc(maps.Values(t.groups), func(a, b *Offender) int {
		if byRank := cmp.Or(int(a.rank-b.rank), b.Count-a.Count); byRank != 0 {
			return byRank
		}
		return cmp.Or(slices.Compare(a.Cells(), b.Cells()), strings.Compare(a.Rule, b.Rule))
	})
}
