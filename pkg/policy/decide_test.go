package policy_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/pkg/policy"
)

func compile(t *testing.T, change func(*policy.Spec)) *policy.Rule {
	t.Helper()
	spec := policy.Spec{
		Group: "example.com", Resource: "widgets", Finalizers: []string{"ours"}, Inject: true,
		Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"owned": "yes"}},
		Handover: &policy.Handover{Annotation: "moving", Requires: policy.Permission{Verb: "delete", Resource: "nodes"}},
	}
	change(&spec)
	rules, err := policy.Compile(policy.Config{Mode: policy.ModeRestore, Releasers: []string{"owner"}, Rules: map[string]policy.Spec{"r": spec}})
	require.NoError(t, err)
	return rules[0]
}

// object reads words: "owned", "terminating", "moving", "reason=TEXT", and anything else as a finalizer.
func object(words string) *metav1.ObjectMeta {
	if words == "-" {
		return nil
	}
	obj := &metav1.ObjectMeta{Annotations: map[string]string{}}
	for word := range strings.FieldsSeq(words) {
		switch reason, stated := strings.CutPrefix(word, "reason="); {
		case stated:
			obj.Annotations[policy.ReleaseAnnotation] = strings.ReplaceAll(reason, "_", " ")
		case word == "owned":
			obj.Labels = map[string]string{"owned": "yes"}
		case word == "terminating":
			obj.DeletionTimestamp = new(metav1.Now())
		case word == "moving":
			obj.Annotations["moving"] = ""
		default:
			obj.Finalizers = append(obj.Finalizers, word)
		}
	}
	return obj
}

func TestDecide(t *testing.T) {
	for _, tc := range []struct{ name, old, updated, user, restore, deny string }{
		{"1: a stated reason releases", "owned ours terminating", "owned reason=x", "authorized", "released stated-reason", ""},
		{"1: a changed reason releases", "owned ours reason=x", "owned reason=y", "authorized", "released stated-reason", ""},
		{"1: a reason permits an escape", "owned ours", "ours reason=x", "authorized", "released stated-reason", ""},
		{"1: a reason without the right is denied", "owned ours", "owned reason=x", "someone", "denied release-forbidden", ""},
		{"1: a lingering reason disarms nothing", "owned ours terminating reason=x", "owned reason=x", "authorized", "denied terminating", ""},
		{"1: a blank reason is none", "owned ours terminating", "owned reason=__", "authorized", "denied terminating", ""},
		{"2: a handover releases", "owned ours moving", "owned moving", "authorized", "released handover", ""},
		{"2: a handover without the right is denied", "owned ours moving", "owned moving", "someone", "denied handover-forbidden", ""},
		{"2: marking in the same request is no handover", "owned ours", "owned moving", "authorized", "restored drop", "denied drop"},
		{"3: a releaser finishes a deletion", "owned ours terminating", "owned", "owner", "released releaser", ""},
		{"3: a releaser may escape", "owned ours", "ours", "owner", "released releaser", ""},
		{"3: an aborted handover does not block a releaser", "owned ours terminating moving", "owned moving", "owner", "released releaser", ""},
		{"4: a releaser's accident is restored", "owned ours", "owned", "owner", "restored releaser-drop", ""},
		{"5: an escape is denied", "owned ours", "ours", "authorized", "denied escape", ""},
		{"5: an escape with a drop is denied", "owned ours", "", "someone", "denied escape", ""},
		{"5: only the old object says what is terminating", "owned ours terminating", "owned", "someone", "denied terminating", ""},
		{"6: a drop", "owned ours", "owned", "someone", "restored drop", "denied drop"},
		{"6: a claimed deletionTimestamp changes nothing", "owned ours", "owned terminating", "owner", "restored releaser-drop", ""},
		{"7: a create is injected", "-", "owned", "someone", "injected missing", ""},
		{"7: coming into scope is injected", "", "owned", "someone", "injected missing", ""},
		{"8: a terminating object is not injected", "owned other terminating", "owned other", "someone", " ", ""},
		{"8: a moving object is not injected", "owned moving", "owned moving", "someone", " ", ""},
		{"8: a finalizer out of scope is not protected", "ours", "", "someone", " ", ""},
		{"8: leaving scope with nothing protected passes", "owned", "", "someone", " ", ""},
		{"8: another finalizer may go", "owned ours other", "owned ours", "someone", " ", ""},
		{"8: a reason alone is no release", "owned ours", "owned ours reason=x", "someone", " ", ""},
	} {
		for _, mode := range []policy.Mode{policy.ModeRestore, policy.ModeDeny, policy.ModeAudit} {
			t.Run(tc.name+"/"+string(mode), func(t *testing.T) {
				want := tc.restore
				if mode == policy.ModeDeny && tc.deny != "" {
					want = tc.deny
				}
				v := compile(t, func(s *policy.Spec) { s.Mode = mode }).Decide(policy.Request{
					Old: object(tc.old), New: object(tc.updated), User: tc.user, Authorized: tc.user == "authorized",
				})
				require.Equal(t, want, string(v.Decision)+" "+string(v.Reason))
			})
		}
	}
}

func TestWithoutInjectAReleaserMayDropFromALiveObject(t *testing.T) {
	rule := compile(t, func(s *policy.Spec) { s.Inject = false })
	require.Equal(t, policy.Released, rule.Decide(policy.Request{Old: object("owned ours"), New: object("owned"), User: "owner"}).Decision)
	require.Equal(t, policy.Passed, rule.Decide(policy.Request{New: object("owned")}).Decision)
}

func TestARestoreKeepsTheOldOrder(t *testing.T) {
	rule := compile(t, func(s *policy.Spec) { s.Finalizers = []string{"A", "B"} })
	for _, tc := range [][3]string{
		{"x A y", "x y", "x A y"},
		{"x A y", "y", "A y"},
		{"A x B", "", "A B"},
		{"x B A y", "new x y", "new x B A y"},
		{"A x B", "A x new", "A x B new"},
		{"A A x", "x x", "A x x"},
	} {
		v := rule.Decide(policy.Request{Old: object("owned " + tc[0]), New: object("owned " + tc[1])})
		require.Equal(t, tc[2], strings.Join(v.Repaired, " "), "from %q to %q", tc[0], tc[1])
	}
}

func TestReleasersAreWholeNames(t *testing.T) {
	rule := compile(t, func(s *policy.Spec) { s.Releasers = []string{"sa:team-*:manager", "a.b|c"} })
	yes := []string{"sa:team-1:manager", "sa:team-:manager", "a.b|c"}
	for _, user := range append(yes, "sa:team-1:x:manager", "sa:team-1:manager2", "xsa:team-1:manager", "a.b|c\n", "aXb|c", "c", "owner", "") {
		require.Equal(t, slices.Contains(yes, user), rule.IsReleaser(user), "%q", user)
	}
	require.False(t, compile(t, func(s *policy.Spec) { s.Releasers = []string{} }).IsReleaser("owner"), "an empty list means nobody")
}
