// Package audit answers who stripped what, and how often, from audit records.
package audit

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// Filter picks records. A zero field other than Decisions and DryRuns picks all.
type Filter struct {
	Since           time.Time
	Decisions       []policy.Decision
	User, Namespace string
	DryRuns         bool
}

// Read visits the records in a log that the filter picks. It returns how many records and unreadable lines it met.
func (f Filter) Read(log io.Reader, visit func(audit.Record) error) (records, unreadable int, err error) {
	reader := audit.NewReader(log)
	for err == nil {
		var r audit.Record
		if r, err = reader.Read(); err != nil {
			break
		}
		records++
		if !r.Time.Before(f.Since) && slices.Contains(f.Decisions, r.Decision) && (f.DryRuns || !r.DryRun) &&
			(f.User == "" || f.User == r.User) && (f.Namespace == "" || f.Namespace == r.Namespace) {
			err = visit(r)
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return records, reader.Unreadable(), err
}

// Key is what records are grouped by. It leaves the object out, so that memory does not grow with the log.
type Key struct {
	User         string          `json:"user"`
	FieldManager string          `json:"fieldManager"`
	Decision     policy.Decision `json:"decision"`
	Enforced     bool            `json:"enforced"`
	Rule         string          `json:"rule"`
	Resource     string          `json:"resource"`
}

// Offender is a group of records.
type Offender struct {
	Key
	Count int       `json:"count"`
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
	// These are from the latest record.
	LastObject     string   `json:"lastObject"`
	LastFinalizers []string `json:"lastFinalizers"`
}

// Columns are the headings of Offender.Cells.
var Columns = []string{"count", "user", "field manager", "decision", "resource", "last object", "finalizers", "last seen"}

// Cells implements output.Row.
func (o *Offender) Cells() []string {
	decision := string(o.Decision)
	if !o.Enforced {
		decision += " (audit)"
	}
	return []string{
		strconv.Itoa(o.Count), cmp.Or(o.User, "<none>"), cmp.Or(o.FieldManager, "<none>"), decision, o.Resource, o.LastObject,
		cmp.Or(strings.Join(o.LastFinalizers, ","), "<none>"), o.Last.UTC().Format(time.RFC3339),
	}
}

// Tally groups records.
type Tally map[Key]*Offender

// Add counts a record. Records may come in any order, as from several replicas.
func (t Tally) Add(r audit.Record) {
	key := Key{r.User, r.FieldManager, r.Decision, r.Enforced, r.Rule, r.Resource}
	o := t[key]
	if o == nil {
		o = &Offender{Key: key, First: r.Time}
		t[key] = o
	}
	o.Count++
	if r.Time.Before(o.First) {
		o.First = r.Time
	}
	if !r.Time.Before(o.Last) {
		o.Last, o.LastObject, o.LastFinalizers = r.Time, path.Join(r.Namespace, r.Name), r.Finalizers
	}
}

// Sorted returns the offenders, the most frequent first.
func (t Tally) Sorted() []*Offender {
	return slices.SortedFunc(maps.Values(t), func(a, b *Offender) int {
		if a.Count != b.Count {
			return b.Count - a.Count
		}
		return cmp.Or(slices.Compare(a.Cells(), b.Cells()), strings.Compare(a.Rule, b.Rule))
	})
}
