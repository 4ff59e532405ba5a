package order

import (
	"regexp"
	"slices"
	"strings"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/text"
)

// NeededBy names each object that needs it.
func (f Facts) NeededBy() (names []string) {
	for _, need := range f.Needs {
		names = append(names, need.Reference().Qualified())
	}
	return names
}

// Need is the sentence with which each refusal starts.
func Need(subject string, neededBy []string) string {
	return text.Safe(subject) + " is still needed by " + text.List(neededBy, Few) + "."
}

// Refusal is what a refusal has told.
type Refusal struct {
	capi.Reference
	Sentence string
}

var need = regexp.MustCompile(`: ((\w+) (?:([-a-z0-9]+)/)?([-.a-z0-9]+) is still needed by .*?\.)(?:\s|$)`)

// ReadRefusals finds each Need in an Event's message or a namespace's condition.
func ReadRefusals(message string) (refusals []Refusal) {
	for _, match := range need.FindAllStringSubmatch(message, -1) {
		refusals = append(refusals, Refusal{capi.Reference{Kind: match[2], Namespace: match[3], Name: match[4]}, match[1]})
	}
	return refusals
}

// Denial is the whole of a refusal. It prints no command that deletes a Cluster, as that may be someone else's.
func (f Facts) Denial() string {
	lines := []string{
		Need(f.Object.Reference().Qualified(), f.NeededBy()),
		"Without it their deletion could not finish, and what they stand for would keep running.",
	}
	if first := f.Needs[0]; first.Cluster == "" {
		lines = append(lines, "If they are meant to go, delete them first, and try again when they have gone.")
	} else {
		lines = append(lines,
			"If they are meant to go, delete the Cluster first, and try again when it has gone. If that is under way, this shows how far it is:",
			"  "+text.Command("topology-guard", "why", "cluster/"+first.Cluster, "-n", first.Meta.Namespace))
	}
	if capi.IsCredential(f.Object.Kind) {
		lines = append(lines, "To replace credentials, change them in place, as with kubectl apply. That needs no delete.")
	}
	target := []string{f.Object.GroupResource().String() + "/" + f.Object.Meta.Name}
	if f.Object.Meta.Namespace != "" {
		target = append(target, "-n", f.Object.Meta.Namespace)
	}
	annotate := text.Command(append([]string{"kubectl"}, Override(target)...)...)
	remove := text.Command(append([]string{"kubectl", "delete", "--wait=false"}, target...)...)
	if f.Reason != "" {
		lines = append(lines, "Its annotation "+ReasonAnnotation+" says "+f.Reason+", which only shows where a real reason goes.")
	}
	lines = append(lines, "To delete it anyway, put your reason in place of REASON. It is logged:", "  "+annotate+" && "+remove)
	return strings.Join(lines, "\n")
}

// Override returns the arguments of kubectl that let the next delete of an object through.
func Override(target []string) []string {
	return slices.Concat([]string{"annotate", "--overwrite"}, target, []string{ReasonAnnotation + "=REASON"})
}
