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

// object reads words: "owned", "terminating", and anything else as a finalizer.
func object(words string) *metav1.ObjectMeta {
	obj := &metav1.ObjectMeta{}
	for word := range strings.FieldsSeq(words) {
		switch word {
		case "owned":
			obj.Labels = map[string]string{"owned": "yes"}
		case "terminating":
			obj.DeletionTimestamp = new(metav1.Now())
		default:
			obj.Finalizers = append(obj.Finalizers, word)
		}
	}
	return obj
}

// The decision table is in test/cases. An API server would not send this request.
func TestAClaimedDeletionTimestampChangesNothing(t *testing.T) {
	v := compile(t, func(*policy.Spec) {}).Decide(policy.Request{Old: object("owned ours"), New: object("owned terminating"), User: "owner"})
	require.Equal(t, policy.ReasonReleaserDrop, v.Reason)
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
