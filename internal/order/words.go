package order

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/text"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// NeededBy names each object that needs it, or the Cluster that protects it.
func (f Facts) NeededBy() (names []string) {
	if f.Protector != nil {
		return []string{f.Protector.Reference().Qualified()}
	}
	for _, need := range f.Needs {
		names = append(names, need.Reference().Qualified())
	}
	return names
}

// Sentence returns the sentence with which each refusal starts.
func Sentence(reason policy.Reason, subject string, neededBy []string) string {
	subject = text.Safe(subject)
	switch {
	case reason == Restarting:
		return subject + " cannot be checked while the API server restarts, or is slow to answer."
	case reason == InUse:
		return subject + " is still needed by " + text.List(neededBy, Few) + "."
	case slices.Contains(neededBy, subject):
		return subject + " is protected."
	}
	return subject + " is protected with " + text.List(neededBy, Few) + "."
}

// Reason is the word in the audit log for a result that refuses.
func (r Result) Reason() policy.Reason {
	return map[Result]policy.Reason{Refused: InUse, Protected: IsProtected, Postponed: Restarting}[r]
}

// Refusal is what a refusal has told.
type Refusal struct {
	capi.Reference
	Sentence    string
	IsProtected bool
}

var sentence = regexp.MustCompile(`: ((\w+) (?:([-a-z0-9]+)/)?([-.a-z0-9]+) is (still needed by |protected).*?\.)(?:\s|$)`)

// ReadRefusals finds each Sentence in what another program has quoted: a namespace's condition, or a controller's error.
func ReadRefusals(message string) (refusals []Refusal) {
	for _, match := range sentence.FindAllStringSubmatch(message, -1) {
		object := capi.Reference{Kind: match[2], Namespace: match[3], Name: match[4]}
		refusals = append(refusals, Refusal{object, match[1], match[5] == "protected"})
	}
	return refusals
}

// Denial is the whole of a refusal. It prints no command that deletes a Cluster, as that may be someone else's.
func (f Facts) Denial(result Result) string {
	lines := []string{Sentence(result.Reason(), f.Object.Reference().Qualified(), f.NeededBy())}
	switch result {
	case Postponed:
		return lines[0] + " Try again in a moment."
	case Protected:
		lines = append(lines, f.protectionAdvice()...)
	default:
		lines = append(lines, f.orderAdvice()...)
	}
	if !f.Object.IsCluster() {
		lines = append(lines, f.overrideAdvice()...)
	}
	return strings.Join(lines, "\n")
}

func (f Facts) protectionAdvice() []string {
	cluster := f.Protector.Meta
	lines := []string{
		"The delete would destroy machines, and cannot be taken back. This shows what a delete of the Cluster takes:",
		"  " + whyCommand(f.Protector),
	}
	command, isLabel := Unprotect(f.Protection, f.Protector)
	if !isLabel {
		return append(lines, "If Cluster "+cluster.Name+" is meant to go, first change its labels so that they do not match "+
			f.Protection.String()+".")
	}
	return append(lines, "If the whole Cluster is meant to go, first take its label off, in Git too if it comes from there. That is logged:",
		"  "+text.Command(append([]string{"kubectl"}, command...)...))
}

// Unprotect returns the arguments of kubectl that take a Cluster out of the selector, if taking a label off does.
func Unprotect(protection labels.Selector, cluster *capi.Object) (args []string, found bool) {
	terms, _ := protection.Requirements()
	for _, term := range terms {
		if !term.Matches(labels.Set{}) {
			return []string{"label", capi.Clusters.String() + "/" + cluster.Meta.Name, "-n", cluster.Meta.Namespace, term.Key() + "-"}, true
		}
	}
	return nil, false
}

func whyCommand(o *capi.Object) string {
	return text.Command("topology-guard", "why", "cluster/"+o.Cluster, "-n", o.Meta.Namespace)
}

func (f Facts) orderAdvice() []string {
	first := f.Needs[0]
	lines := []string{"Without it their deletion could not finish, and what they stand for would keep running."}
	switch {
	case f.Object.Is(capi.CRDType):
		lines = []string{"Deleting a CRD deletes all its objects at once, with no further check. That destroys or orphans their machines."}
	case first.IsCluster():
		lines = []string{"That Cluster is not being deleted. Without this it would lose its control plane for good."}
	}
	if first.Cluster == "" {
		lines = append(lines, "If they are meant to go, delete them first, and try again when they have gone.")
	} else {
		lines = append(lines,
			"If they are meant to go, delete the Cluster first, and try again when it has gone. If that is under way, this shows how far it is:",
			"  "+whyCommand(first))
	}
	if capi.IsCredential(f.Object.Kind) {
		lines = append(lines, "To replace credentials, change them in place, as with kubectl apply. That needs no delete.",
			"To rename them under Argo CD, which prunes before it applies, set its sync option PruneLast=true.")
	}
	return append(lines, "Flux before 2.9 and helm upgrade in Helm 3 do not try again, so after those delete it yourself.")
}

func (f Facts) overrideAdvice() (lines []string) {
	target := []string{f.Object.GroupResource().String() + "/" + f.Object.Meta.Name}
	if f.Object.Meta.Namespace != "" {
		target = append(target, "-n", f.Object.Meta.Namespace)
	}
	annotate := text.Command(append([]string{"kubectl"}, Override(target)...)...)
	remove := text.Command(append([]string{"kubectl", "delete", "--wait=false"}, target...)...)
	if f.Reason != "" {
		lines = append(lines, "Its annotation "+ReasonAnnotation+" says "+f.Reason+", which only shows where a real reason goes.")
	}
	return append(lines, "To delete it anyway, put your reason in place of REASON. It is logged:", "  "+annotate+" && "+remove)
}

// Override returns the arguments of kubectl that let the next delete of an object through.
func Override(target []string) []string {
	return slices.Concat([]string{"annotate", "--overwrite"}, target, []string{ReasonAnnotation + "=REASON"})
}
