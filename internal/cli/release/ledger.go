package release

import (
	"fmt"
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/cli/output"
	"github.com/topology-guard/topology-guard/internal/stuck/plan"
	"github.com/topology-guard/topology-guard/internal/text"
)

// ledger is standard output. Each orphan is there before its write, so that a run that is cut loses none.
type ledger struct {
	out    io.Writer
	format output.Format
	dryRun bool

	// announced are the objects whose orphans are out, and have not been taken back.
	announced sets.Set[types.UID]
	entries   int
	released  []Released
	// orphans need deleting by hand. unsure may, as the reply to their write was lost.
	orphans, unsure []string
}

// Report is the JSON of a run. The ledger writes it in two parts.
type Report struct {
	LeftBehind []LeftBehind `json:"leftBehind"` // Written as the run goes, so that it is there even if the run is killed.
	Summary
}

// Summary is the part that is written at the end.
type Summary struct {
	Items   []Released `json:"items"`        // One for each finalizer that was released.
	Orphans []string   `json:"deleteByHand"` // The provider IDs that nothing will delete now.
	Unsure  []string   `json:"checkByHand"`  // Those of writes whose reply was lost.
}

// LeftBehind is printed before a release.
type LeftBehind struct {
	Object      string   `json:"object"`      // As kubectl takes it: RESOURCE/NAME.
	Namespace   string   `json:"namespace"`   // Empty if it has none.
	ProviderIDs []string `json:"providerIDs"` // What the write that follows will orphan.
	// Withdrawn takes back an earlier entry, as its write was not made.
	Withdrawn bool `json:"withdrawn,omitempty"`
}

func (l *ledger) announce(s plan.Step) error {
	if len(s.Orphans) == 0 || l.dryRun || l.announced.Has(s.Meta.UID) {
		return nil
	}
	l.announced.Insert(s.Meta.UID)
	return l.enter(LeftBehind{Object: s.Arg(), Namespace: s.Meta.Namespace, ProviderIDs: s.Orphans},
		fmt.Sprintf("Releasing %s, which leaves behind: %s", s, strings.Join(s.Orphans, " ")))
}

func (l *ledger) withdraw(s plan.Step) {
	if !l.announced.Has(s.Meta.UID) {
		return
	}
	l.announced.Delete(s.Meta.UID)
	_ = l.enter(LeftBehind{Object: s.Arg(), Namespace: s.Meta.Namespace, ProviderIDs: s.Orphans, Withdrawn: true}, // close reports a failure.
		fmt.Sprintf("%s was not released after all, so leave those alone.", s))
}

// enter writes a line, or in JSON one more item of the list that opens the document.
func (l *ledger) enter(entry LeftBehind, line string) error {
	l.entries++
	if l.format != output.JSON {
		_, err := fmt.Fprintln(l.out, text.Safe(line))
		return err
	}
	var item strings.Builder
	if err := output.PrintJSON(&item, entry, ""); err != nil {
		return err
	}
	lead := ",\n    "
	if l.entries == 1 {
		lead = "{\n  \"leftBehind\": [\n    "
	}
	_, err := io.WriteString(l.out, lead+strings.TrimSpace(item.String()))
	return err
}

func (l *ledger) close() error {
	orphans := sets.List(sets.New(l.orphans...))
	unsure := sets.List(sets.New(l.unsure...).Delete(orphans...))
	if l.format == output.JSON {
		return l.closeJSON(orphans, unsure)
	}
	if l.entries > 0 {
		_, _ = fmt.Fprintln(l.out) // The next write meets the same failure.
	}
	if err := output.Print(l.out, l.format, Columns, l.released); err != nil {
		return err
	}
	heading := "Nothing will delete these now. A network that you brought yourself may be among them, so check each. Delete them by hand"
	if l.dryRun {
		heading = "These would need deleting by hand"
	}
	if err := output.List(l.out, heading, orphans); err != nil {
		return err
	}
	return output.List(l.out, "The reply to a write was lost. If its object is gone, these need deleting by hand too", unsure)
}

func (l *ledger) closeJSON(orphans, unsure []string) error {
	var rest strings.Builder
	if err := output.PrintJSON(&rest, Summary{append([]Released{}, l.released...), orphans, unsure}, "  "); err != nil {
		return err
	}
	lead := "\n  ],"
	if l.entries == 0 {
		lead = "{\n  \"leftBehind\": [],"
	}
	_, err := io.WriteString(l.out, lead+strings.TrimPrefix(rest.String(), "{"))
	return err
}
