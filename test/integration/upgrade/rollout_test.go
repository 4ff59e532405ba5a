//go:build upgrade

package upgrade

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

const (
	ours  = suite.Finalizer
	added = "test.io/added"
	// anchor keeps a terminating object there to be looked at.
	anchor = "test.io/anchor"
)

// After each upgrade here, the old pod is still the only one.
func TestTheFilterHasTheLastWordInARollout(t *testing.T) {
	t.Parallel()
	const (
		addFinalizer = "rules: {machinesets: {finalizers: [" + ours + ", " + added + "]}}"
		widen        = "rules: {machinesets: {selector: null}}"
		addRule      = "rules: {new: {group: cluster.x-k8s.io, resource: machinesets, finalizers: [" + added + "]}}"
		audit        = "mode: audit"
	)
	type write struct {
		name string
		// object is words: unlabelled, terminating.
		object, user string
		remove       []string
		// want is "decision reason enforced finalizers".
		want string
	}
	for _, tc := range []struct {
		name, before, after string
		writes              []write
	}{
		{"a finalizer is added to a rule", "", addFinalizer, []write{
			{"a strip of it is refused", "", "dev", []string{added}, "denied config-rollout true [" + added + "]"},
			{"a forced delete gets the usual denial", "terminating", "dev", []string{ours}, "denied terminating true [" + ours + "]"},
			{"a release lists both", "terminating", plane.Manager, []string{ours, added}, "released config-rollout true [" + ours + " " + added + "]"},
		}},
		{"injection is switched off", suite.Injecting, "", []write{
			{"a release that is now permitted is not undone", "", plane.Manager, []string{ours}, "released config-rollout true [" + ours + "]"},
		}},
		{"a selector is widened", "", widen, []write{
			{"a forced delete is refused", "unlabelled terminating", "dev", []string{ours}, "denied config-rollout true [" + ours + "]"},
		}},
		{"a rule is added", "", addRule, []write{
			{"a strip is refused", "", "dev", []string{added}, "denied config-rollout true [" + added + "]"},
			{"a release is recorded", "", plane.Manager, []string{added}, "released config-rollout true [" + added + "]"},
		}},
		{"a releaser is added", "releasers: [someone-else]", "", []write{
			{"its release is recorded", "terminating", plane.Manager, []string{ours}, "released config-rollout true [" + ours + "]"},
			{"the old releaser is refused", "terminating", "someone-else", []string{ours}, "denied config-rollout true [" + ours + "]"},
		}},
		{"to audit", "", audit, []write{
			{"a strip passes", "", "dev", []string{ours}, "restored drop false [" + ours + "]"},
			{"a forced delete passes", "terminating", "dev", []string{ours}, "denied terminating false [" + ours + "]"},
			{"a release is not called enforced", "terminating", plane.Manager, []string{ours}, "released releaser false [" + ours + "]"},
		}},
		{"to audit, with a new rule", "", audit + "\n" + addRule, []write{
			{"a strip passes", "", "dev", []string{added}, "denied config-rollout false [" + added + "]"},
		}},
		{"from audit", audit, "", []write{
			{"a strip is refused", "", "dev", []string{ours}, "denied config-rollout true [" + ours + "]"},
			{"a forced delete is refused", "terminating", "dev", []string{ours}, "denied terminating true [" + ours + "]"},
		}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			g := suite.Install(t, suite.NoBackfill, namedOnly, tc.before)
			g.Upgrade(suite.NoBackfill, namedOnly, tc.after)
			for _, w := range tc.writes {
				set := plane.Object(plane.WorkerYAML("MachineSet", g.Name, suite.Unique("set")))
				set.SetFinalizers([]string{anchor, ours, added})
				if strings.Contains(w.object, "unlabelled") {
					set.SetLabels(nil)
				}
				require.NoError(t, suite.Shared.Create(ctx, set))
				if strings.Contains(w.object, "terminating") {
					require.NoError(t, suite.Shared.Terminate(set))
				}
				user := suite.As(t, w.user)
				err := user.Patch(ctx, set, without(set, w.remove...))

				refused := strings.HasPrefix(w.want, "denied") && strings.Contains(w.want, " true ")
				require.Equal(t, refused, apierrors.IsForbidden(err), "%s: %v", w.name, err)
				require.Equal(t, refused, len(g.Stored(set)) == 3, w.name)
				require.Equal(t, !refused && !strings.HasPrefix(w.want, "released"), len(user.Heard()) > 0, "%s: a warning", w.name)
				var got []string
				for _, r := range g.Audit() {
					if r.UID == set.GetUID() {
						got = append(got, fmt.Sprint(r.Decision, " ", r.Reason, " ", r.Enforced, " ", r.Finalizers))
					}
				}
				require.Equal(t, []string{w.want}, got, w.name)
				if refused {
					g.RunFromDenial(err, "topology-guard release")
					require.NotContains(t, g.Stored(set), w.remove[0], "%s: the way out", w.name)
				}
			}
		})
	}
}

// without returns a patch that removes these finalizers.
func without(obj *unstructured.Unstructured, remove ...string) client.Patch {
	kept := slices.DeleteFunc(obj.GetFinalizers(), func(f string) bool { return slices.Contains(remove, f) })
	return suite.Merge(`{"metadata":{"finalizers":["` + strings.Join(kept, `","`) + `"]}}`)
}

func TestAnEscapeFromANewSelectorIsRefused(t *testing.T) {
	t.Parallel()
	g := suite.Install(t, suite.NoBackfill)
	g.Upgrade(suite.NoBackfill, "rules: {machinesets: {selector: {matchLabels: {cluster.x-k8s.io/cluster-name: prod}}}}")
	set := g.MachineSet(ours)
	require.ErrorContains(t, suite.Shared.Patch(ctx, set, suite.Merge(`{"metadata":{"labels":{"cluster.x-k8s.io/cluster-name":null}}}`)), "being upgraded")
	require.Equal(t, []string{"denied config-rollout"}, g.Decisions(set))
}
