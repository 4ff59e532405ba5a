package capi

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi/providers"
	"github.com/topology-guard/topology-guard/internal/text"
)

// Holding is something at the provider that an object stands for.
type Holding = providers.Holding

// StandsFor returns all that the object is known to stand for: its machines, and then the rest.
func (o *Object) StandsFor() []Holding {
	_, facts := o.Facts()
	machineType := "machine"
	if facts.IsMachine {
		machineType = facts.StandsFor
	}
	var all []Holding
	for _, id := range o.ProviderIDs {
		all = append(all, Holding{ID: id, Type: machineType, Machine: true})
	}
	all = append(all, o.HoldingDetails...)
	for _, id := range o.Holdings { // The first snapshots have only these, which were guessed.
		all = append(all, Holding{ID: id, Type: "resource", MayBeYours: true})
	}
	all = Distinct(all)
	for i := range all {
		all[i].Place = o.Place
	}
	return all
}

// Machines returns the part of StandsFor that is machines.
func (o *Object) Machines() []Holding {
	return slices.DeleteFunc(o.StandsFor(), func(h Holding) bool { return !h.Machine })
}

// Unidentified returns what to look for if the object has no ID. It is empty for a kind that stands for nothing.
func (o *Object) Unidentified() []Holding {
	_, facts := o.Facts()
	what := facts.StandsFor
	if o.IsGuessed() {
		what = "resource"
		if IsMachine(o.Kind) {
			what = "machine"
		}
	}
	if what == "" {
		return nil
	}
	return []Holding{{Type: what, Name: o.Meta.Name, Place: o.Place, Machine: facts.IsMachine || IsMachine(o.Kind)}}
}

// MayBorrowID reports whether the object may do a machine's work while an owner has the provider ID, as a VSphereVM does.
func (o *Object) MayBorrowID() bool {
	_, facts := o.Facts()
	mayBeMachine := facts.IsMachine || facts.IsGuess && o.MayBeCustom() && !o.IsCore() && !o.isAccessory()
	return len(o.ProviderIDs) == 0 && mayBeMachine
}

// IsGuessed reports whether the object is of a provider's kind that is not known, and so may stand for more than we can see.
func (o *Object) IsGuessed() bool {
	_, facts := o.Facts()
	return facts.IsGuess && o.IsProviders() && !o.isAccessory()
}

// Distinct returns each holding once, as it first came, with the machines ahead of the rest.
func Distinct(holdings []Holding) []Holding {
	var machines, rest []Holding
	seen := sets.New[string]()
	for _, h := range holdings {
		name := Describe(h)
		switch {
		case seen.Has(name):
		case h.Machine:
			machines = append(machines, h)
		default:
			rest = append(rest, h)
		}
		seen.Insert(name)
	}
	return append(machines, rest...)
}

// Located gives each holding that has no region or server the one that a part of its cluster knows.
func Located(holdings []Holding, parts []*Object) []Holding {
	holdings = slices.Clone(holdings)
	for i := range holdings {
		for _, part := range parts {
			holdings[i].Place = cmp.Or(holdings[i].Place, part.Place)
		}
	}
	return holdings
}

// HasMachine reports whether any of the holdings is a machine.
func HasMachine(holdings []Holding) bool {
	return slices.ContainsFunc(holdings, func(h Holding) bool { return h.Machine })
}

// IDs returns the ID of each holding that has one.
func IDs(holdings []Holding) (ids []string) {
	for _, h := range holdings {
		if h.ID != "" {
			ids = append(ids, h.ID)
		}
	}
	return ids
}

// Describe returns a holding's ID, or else what to look for.
func Describe(h Holding) string {
	if h.ID != "" {
		return h.ID
	}
	return "any " + h.Type + " named after " + h.Name
}

// HasID reports whether a text has a holding's ID as a word of its own, less whatever a provider ID or a type puts before it.
func HasID(text string, h Holding) bool {
	isBoundary := func(r rune) bool { return r != '-' && r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	id := h.ID[strings.LastIndex(h.ID, "/")+1:]
	return id != "" && strings.Contains(text, id) && slices.Contains(strings.FieldsFunc(text, isBoundary), id)
}

// DescribeAll is Describe for each.
func DescribeAll(holdings []Holding) (all []string) {
	for _, h := range holdings {
		all = append(all, Describe(h))
	}
	return all
}

// Listings returns the commands that show what the object's cluster has left at its provider. The parts are the other
// objects that may know its region and its mark. A word in capitals stands for what none knows.
func (o *Object) Listings(parts ...*Object) (commands []string) {
	provider, facts := o.Facts()
	listings := provider.Listings
	if facts.Listings != nil {
		listings = facts.Listings
	}
	place, mark := o.Place, o.Mark
	for _, part := range parts {
		// A machine's own place may be narrower than the one that a command takes.
		place, mark = cmp.Or(part.Place, place), cmp.Or(mark, part.Mark)
	}
	cluster := cmp.Or(o.Cluster, "CLUSTER")
	// A listing by the Cluster's name would show any other machine as gone. A first word still lets one command serve a group.
	name := cluster
	if facts.IsMachine && !strings.HasPrefix(o.Meta.Name, cluster) {
		name, _, _ = strings.Cut(o.Meta.Name, "-")
	}
	fill := strings.NewReplacer("{cluster}", cluster, "{name}", name, "{namespace}", o.Meta.Namespace,
		"{place}", cmp.Or(place, "PLACE"), "{mark}", cmp.Or(mark, cluster))
	for _, listing := range listings {
		words := strings.Fields(listing)
		for i, word := range words {
			words[i] = fill.Replace(word)
		}
		commands = append(commands, text.Command(words...))
	}
	return slices.Compact(commands)
}
