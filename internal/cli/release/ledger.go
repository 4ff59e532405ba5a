package release

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/cli/output"
	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/internal/text"
)

// ledger is standard output. Each orphan is there before its write, so that a run that is cut loses none.
type ledger struct {
	out    io.Writer
	format output.Format
	dryRun bool
	stream reportStream

	// announced has the orphans that are out, and have not been taken back. One is true once a write has made it an orphan.
	announced map[orphanKey]bool
	entries   int
	released  []Released
	// orphans has those of each Caveat.
	orphans  [ReplyLost + 1][]capi.Holding
	listings []string
	// mayBeMore says that an object of a provider that is not known was released.
	mayBeMore bool
}

type orphanKey struct {
	object types.UID
	orphan string
}

func keyOf(s Step, orphan capi.Holding) orphanKey {
	return orphanKey{s.Meta.UID, capi.Describe(orphan)}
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
	Unsure  []string   `json:"checkByHand"`  // The IDs of what may be your own, in use or gone, and of writes with no reply.
	// Holdings has the type and place of each ID, with the machines first, and what to look for where there is no ID.
	Holdings []capi.Holding `json:"holdings,omitempty"`
	Listings []string       `json:"listings,omitempty"` // Commands that only read, and show what is left at the provider.
	// MayBeMore says that the provider is not known, so that the lists may be incomplete.
	MayBeMore bool `json:"mayBeMore,omitempty"`
}

// LeftBehind is printed before a release.
type LeftBehind struct {
	Object      string   `json:"object"`      // As kubectl takes it: RESOURCE/NAME.
	Namespace   string   `json:"namespace"`   // Empty if it has none.
	ProviderIDs []string `json:"providerIDs"` // What the write that follows will orphan.
	// Holdings has the type and place of each ID, and what to look for where there is no ID.
	Holdings []capi.Holding `json:"holdings"`
	// Withdrawn takes back an earlier item, as its write was not made.
	Withdrawn bool `json:"withdrawn,omitempty"`
}

func leftBehind(s Step, orphans []capi.Holding) LeftBehind {
	return LeftBehind{Object: s.Arg(), Namespace: s.Meta.Namespace, ProviderIDs: append([]string{}, capi.IDs(orphans)...), Holdings: orphans}
}

func (l *ledger) announce(s Step) error {
	var news []capi.Holding
	for _, orphan := range s.Orphans {
		if _, isOut := l.announced[keyOf(s, orphan)]; !isOut {
			l.announced[keyOf(s, orphan)] = false
			news = append(news, orphan)
		}
	}
	if len(news) == 0 || l.dryRun {
		return nil
	}
	return l.enter(leftBehind(s, news), fmt.Sprintf("Releasing %s, which leaves behind: %s", s, strings.Join(capi.DescribeAll(news), " ")))
}

// confirm adds the orphans of a write that was made, or may have been.
func (l *ledger) confirm(s Step, caveat Caveat) {
	for _, orphan := range s.Orphans {
		l.announced[keyOf(s, orphan)] = true
	}
	if len(s.Orphans) > 0 {
		l.orphans[caveat] = append(l.orphans[caveat], s.Orphans...)
		l.listings = append(l.listings, s.Listings...)
		l.mayBeMore = l.mayBeMore || s.IsGuessed()
	}
}

// withdraw takes back what was announced for a write that was not made. What an earlier write has orphaned stays listed.
func (l *ledger) withdraw(s Step) {
	var spared []capi.Holding
	for _, orphan := range s.Orphans {
		if isOrphan, isOut := l.announced[keyOf(s, orphan)]; isOut && !isOrphan {
			delete(l.announced, keyOf(s, orphan))
			spared = append(spared, orphan)
		}
	}
	if len(spared) == 0 || l.dryRun {
		return
	}
	entry := leftBehind(s, spared)
	entry.Withdrawn = true
	_ = l.enter(entry, fmt.Sprintf("%s was not released after all, so leave those alone.", s)) // close reports a failure.
}

// enter writes a line, or in JSON one more item of the list that opens the document.
func (l *ledger) enter(entry LeftBehind, line string) error {
	l.entries++
	if l.format != output.JSON {
		_, err := fmt.Fprintln(l.out, text.Safe(line))
		return err
	}
	return l.stream.add(l.out, entry)
}

// remains are the orphans of a run, by what to do about them.
type remains struct{ own, mayBeYours, unidentified, mayBeGone, mayHaveMoved, unsure []capi.Holding }

// remains lists an orphan that has several caveats under the first.
func (l *ledger) remains() (r remains) {
	caveats := map[string]Caveat{}
	for caveat, orphans := range slices.Backward(l.orphans[:]) {
		for _, h := range orphans {
			caveats[capi.Describe(h)] = Caveat(caveat)
		}
	}
	for _, h := range capi.Distinct(slices.Concat(l.orphans[:]...)) {
		switch caveat := caveats[capi.Describe(h)]; {
		case caveat == ReplyLost:
			r.unsure = append(r.unsure, h)
		case caveat == MayHaveMoved && !h.MayBeYours:
			r.mayHaveMoved = append(r.mayHaveMoved, h)
		case caveat == MayBeGone:
			r.mayBeGone = append(r.mayBeGone, h)
		case h.ID == "":
			r.unidentified = append(r.unidentified, h)
		case h.MayBeYours:
			r.mayBeYours = append(r.mayBeYours, h)
		default:
			r.own = append(r.own, h)
		}
	}
	return r
}

func (l *ledger) close() error {
	left, listings := l.remains(), sets.List(sets.New(l.listings...))
	if l.format == output.JSON {
		return l.stream.finish(l.out, Summary{
			Items: append([]Released{}, l.released...), Orphans: sortedIDs(left.own),
			Unsure:   sortedIDs(left.mayBeYours, left.mayBeGone, left.mayHaveMoved, left.unsure),
			Holdings: capi.Distinct(slices.Concat(l.orphans[:]...)), Listings: listings, MayBeMore: l.mayBeMore,
		})
	}
	if l.entries > 0 {
		_, _ = fmt.Fprintln(l.out) // The next write meets the same failure.
	}
	heading := "Nothing will delete these now. Delete them by hand"
	if l.dryRun {
		heading = "These would need deleting by hand"
	}
	errs := []error{
		output.Print(l.out, l.format, Columns, l.released),
		output.List(l.out, heading, lines(left.own)),
		output.List(l.out, "Something may remain of which no ID is known. Look for", lines(left.unidentified)),
		output.List(l.out, "These may not be the cluster's own. Delete one only if it was made for this cluster alone", lines(left.mayBeYours)),
		output.List(l.out, "The provider's object for these had gone, so they may be gone too. Delete any that is left", lines(left.mayBeGone)),
		output.List(l.out, causes.MayHaveMoved+". If it has not, delete these by hand", lines(left.mayHaveMoved)),
		output.List(l.out, "The reply to a write was lost. If its object is gone, these are left behind too", lines(left.unsure)),
		output.List(l.out, "These only read, and list what is left. They may also show another cluster of the same name", listings),
	}
	if capi.HasMachine(slices.Concat(l.orphans[:]...)) {
		_, err := fmt.Fprintln(l.out, "\n"+causes.VolumesFirst+".")
		errs = append(errs, err)
	}
	if l.mayBeMore {
		_, err := fmt.Fprintln(l.out, "\ntopology-guard does not know this provider, so more may be left than is listed.")
		errs = append(errs, err)
	}
	return cmp.Or(errs...)
}

func sortedIDs(lists ...[]capi.Holding) []string {
	return sets.List(sets.New(capi.IDs(slices.Concat(lists...))...))
}

// lines names each holding, and then its type and its place.
func lines(holdings []capi.Holding) (all []string) {
	for _, h := range holdings {
		var about []string
		if h.ID != "" {
			about = append(about, h.Type)
		}
		if h.Place != "" {
			about = append(about, "in "+h.Place)
		}
		line := capi.Describe(h)
		if about != nil {
			line += "  (" + strings.Join(about, ", ") + ")"
		}
		all = append(all, line)
	}
	return all
}
