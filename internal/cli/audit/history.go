package audit

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/text"
	"github.com/topology-guard/topology-guard/pkg/audit"
)

// entry is a record in a history.
type entry struct{ audit.Record }

var historyColumns = []string{"time", "object", "user", "decision", "why", "finalizers", "stated reason", "left behind"}

// Cells implements output.Row.
func (e entry) Cells() []string {
	what := decision(e.Decision, e.Rule, e.Enforced)
	if e.DryRun {
		what += " (dry run)"
	}
	return append(orNone(e.Time.UTC().Format(time.RFC3339), e.Kind+" "+path.Join(e.Namespace, e.Name), e.User, what,
		cmp.Or(deletes.RefusalIn(e.Record), string(e.Reason)), text.List(e.Finalizers, 3)), e.Note, strings.Join(leftBehind(e.Record), " "))
}

// history keeps the latest records that fit.
type history struct {
	entries       []entry
	held, dropped int
}

func (h *history) add(r audit.Record) {
	h.entries = append(h.entries, entry{r})
	h.held += weight(r)
	if h.held <= maxHeld {
		return
	}
	oldest := 0
	for sorted := h.sorted(); h.held > maxHeld*3/4; oldest++ {
		h.held -= weight(sorted[oldest].Record)
	}
	h.entries = slices.Delete(h.entries, 0, oldest)
	h.dropped += oldest
}

func (h *history) sorted() []entry {
	slices.SortStableFunc(h.entries, func(a, b entry) int { return a.Time.Compare(b.Time) })
	return h.entries
}
