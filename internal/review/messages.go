package review

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/text"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

const (
	// maxWarning is the length at which the API server may cut a warning.
	maxWarning = 256
	// maxReport keeps a controller's report from burying the way out.
	maxReport = 400
	// few is how many finalizers or machines are named, and many is how many finalizers a command may list.
	few, many = 3, 10
)

// Denial is the whole of a refusal. The sentences say what was refused. Before them comes the cause of a deletion that
// waits, and after them the way to release the finalizers.
func (r *Review) Denial(v policy.Verdict, sentences ...string) string {
	var lines []string
	if r.terminating() {
		waits, orphans := r.progress()
		lines = append(lines, r.Subject()+" is still being deleted. "+waits)
		if orphans != "" {
			lines = append(lines, "Removing its finalizer now would orphan "+orphans+".")
		}
		lines = append(lines, "For the cause, and the safe way out:", "  "+r.command("why"))
	}
	lines = append(lines, sentences...)
	if r.keepsMachines(v) {
		return strings.Join(append(lines,
			"Without that finalizer, the garbage collector would delete whatever it still owns, machines too, with no drain.",
			"To give up only on what cannot finish, put your reason in place of REASON:",
			"  "+r.command("release", "--blockers", "--reason=REASON")), "\n")
	}
	lines = append(lines,
		fmt.Sprintf(`To skip the cleanup, put your reason in place of REASON (it needs the verb "release" on %s/finalizers):`, r.Rule.Resource),
		"  "+r.releaseCommand(v))
	if patch := r.releasePatch(v); patch != "" {
		lines = append(lines, "  "+text.Command(append(append([]string{"kubectl", "patch"}, r.target()...), "--type=merge", "-p", patch)...))
	}
	if earlier := r.Object().Annotations[policy.ReleaseAnnotation]; earlier != "" {
		lines = append(lines, fmt.Sprintf("With kubectl, the reason counts only if it differs from the one that the object has, %q.",
			text.Cut(earlier, maxReport)))
	}
	return strings.Join(lines, "\n")
}

// keepsMachines reports whether a release of the verdict's finalizers could let the garbage collector take machines.
func (r *Review) keepsMachines(v policy.Verdict) bool {
	resource := r.Admission.Resource
	t := capi.Type{Group: resource.Group, Resource: resource.Resource, Kind: r.Admission.Kind.Kind, Role: capi.Own}
	return r.terminating() && slices.ContainsFunc(v.Finalizers, t.KeepsMachinesBy)
}

// Subject names the object in a sentence.
func (r *Review) Subject() string {
	return text.Safe(cmp.Or(r.Admission.Kind.Kind, r.Rule.Resource) + " " + path.Join(r.Object().Namespace, r.Object().Name))
}

// Names lists the verdict's finalizers in a sentence.
func (r *Review) Names(v policy.Verdict) string {
	return cmp.Or(text.List(v.Finalizers, few), "of rule "+text.Safe(r.Rule.Name))
}

// Warning returns a warning that starts with our name. It escapes control characters, for which the API server would drop it.
func Warning(format string, args ...any) string {
	return text.Cut(text.Safe("topology-guard"+fmt.Sprintf(format, args...)), maxWarning)
}

// warnings returns the parts of a denial as separate warnings, since the API server takes no long one.
func (r *Review) warnings(v policy.Verdict) (warnings []string) {
	add := func(format string, args ...any) {
		warnings = append(warnings, Warning(format, args...))
	}
	if r.Rule.Mode != policy.ModeAudit || v.Decision == policy.Released {
		if v.Decision == policy.Restored {
			add(" restored finalizer %s", r.Names(v))
		}
		return warnings
	}
	advice := ""
	if r.terminating() {
		waits, orphans := r.progress()
		add(": the %s had not finished deleting. %s", cmp.Or(r.Admission.Kind.Kind, "object"), waits)
		if orphans != "" {
			add(": this may orphan %s. Look for it at the provider", orphans)
		}
		const lead = ": to see what is left, run: "
		why := r.command("why")
		if len("topology-guard"+lead+why) > maxWarning { // A command that is cut would mislead.
			why = text.Command("topology-guard", "why", "namespace/"+cmp.Or(r.Old.Namespace, "NAME"))
		}
		add("%s%s", lead, why)
		advice = ". To skip a cleanup on purpose, use topology-guard release"
	}
	add(" (audit mode): would have %s (%s): finalizer %s%s", v.Decision, v.Reason, r.Names(v), advice)
	return warnings
}

func (r *Review) terminating() bool { return r.Old != nil && r.Old.DeletionTimestamp != nil }

// progress says what the deletion waits for, and what it would orphan. None of this text goes into the audit log.
func (r *Review) progress() (waits, orphans string) {
	state := capi.ReadState(r.Admission.OldObject.Raw)
	waits = "It waits for the controllers behind its finalizers."
	if deleting := state.Deleting(); deleting.Message != "" || deleting.Reason != "" {
		waits = "It reports: " + text.Line(cmp.Or(deleting.Message, deleting.Reason), maxReport)
	} else if i := slices.IndexFunc(state.Conditions, capi.Condition.Fails); i >= 0 {
		waits = "It reports: " + text.Line(state.Conditions[i].String(), maxReport)
	}
	ids, mayRemain := r.leftBehind(policy.Verdict{})
	return waits, text.Cut(text.List(append(ids, mayRemain...), few), 2*maxReport)
}

func (r *Review) target() []string {
	obj := r.Object()
	target := []string{r.Rule.GroupResource().String() + "/" + obj.Name}
	if obj.Namespace != "" {
		target = append(target, "-n", obj.Namespace)
	}
	return target
}

func (r *Review) command(verb string, flags ...string) string {
	return text.Command(slices.Concat([]string{"topology-guard", verb}, r.target(), flags)...)
}

// releaseCommand returns the command that releases the finalizers. It names them unless the rule does, as release takes only a
// rule's named finalizers by default.
func (r *Review) releaseCommand(v policy.Verdict) string {
	which := "--finalizer=" + strings.Join(v.Finalizers, ",")
	if sets.New(r.Rule.Finalizers...).HasAll(v.Finalizers...) {
		which = "--rule=" + r.Rule.Name
	} else if len(v.Finalizers) > many {
		which = "--finalizer=" + policy.Any
	}
	return r.command("release", which, "--reason=REASON")
}

// releasePatch removes the finalizers with a stated reason. After an escape it makes the label change too. It is empty
// if too many finalizers stay.
func (r *Review) releasePatch(v policy.Verdict) string {
	var patch struct {
		Metadata struct {
			Annotations map[string]string  `json:"annotations"`
			Labels      map[string]*string `json:"labels,omitempty"`
			Finalizers  []string           `json:"finalizers"`
		} `json:"metadata"`
	}
	old := r.Object()
	patch.Metadata.Annotations = map[string]string{policy.ReleaseAnnotation: "REASON"}
	patch.Metadata.Finalizers = slices.DeleteFunc(slices.Clone(old.Finalizers), sets.New(v.Finalizers...).Has)
	if len(patch.Metadata.Finalizers) > many {
		return ""
	}

	patch.Metadata.Labels = map[string]*string{}
	requirements, _ := r.Rule.Scope().Requirements()
	for _, requirement := range requirements {
		if requirement.Matches(labels.Set(r.New.Labels)) {
			continue
		}
		patch.Metadata.Labels[requirement.Key()] = nil
		if value, ok := r.New.Labels[requirement.Key()]; ok {
			patch.Metadata.Labels[requirement.Key()] = &value
		}
	}
	encoded, _ := json.Marshal(patch) // Strings always encode.
	return string(encoded)
}
