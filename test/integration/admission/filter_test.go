package admission

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/pkg/policy"
	"github.com/topology-guard/topology-guard/test/cases"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// Several rules on one resource, with every selector operator, every mode, and releasers of their own.
const filterRules = `
rules:
  strict:
    group: cluster.x-k8s.io
    resource: machinesets
    mode: deny
    releasers: ['o''b"ri.en\ (a|b)+ {{ .x }} <é>: #$', "team:*:bot"]
    finalizers: [test.io/a, test.io/b]
    selector:
      matchLabels: {tier: gold}
      matchExpressions: [{key: opt-out, operator: DoesNotExist}]
  watched:
    group: cluster.x-k8s.io
    resource: machinesets
    mode: audit
    inject: true
    releasers: []
    finalizers: [test.io/c]
    selector:
      matchExpressions: [{key: tier, operator: NotIn, values: [bronze]}]
  everywhere:
    group: cluster.x-k8s.io
    resource: machinesets
    inject: true
    finalizers: [test.io/d, test.io/e]
    selector:
      matchExpressions: [{key: tier, operator: In, values: [gold, silver]}]
  controllers:
    group: cluster.x-k8s.io
    resource: machinesets
    anyController: true
    restoreWhenAdding: [test.io/free]
    finalizers: [test.io/f, f.cluster.x-k8s.io]
    selector:
      matchExpressions: [{key: opt-out, operator: DoesNotExist}]
`

func TestTheFiltersChangeNoOutcome(t *testing.T) {
	t.Parallel()
	filtered, unfiltered := suite.Install(t, suite.NoBackfill, filterRules), suite.Install(t, suite.NoBackfill, filterRules)
	unfiltered.DropFilters()
	who := []string{"dev", "oncall", "mover", plane.Manager, suite.Awkward, `o'b"riXen\ a {{ .x }} <é>: #`, "team:x:bot", "team:x:y:bot",
		cases.Flux, cases.Job, cases.Provider}
	users := map[string]*suite.User{}
	for _, name := range who {
		users[name] = suite.As(t, name)
	}

	random, reached := rand.New(rand.NewPCG(2, 7)), sets.New[string]()
	for range 80 {
		name, all := suite.Unique("random"), []string{suite.Finalizer, "test.io/a", "test.io/b", "test.io/c", "test.io/d", "test.io/e", "test.io/free",
			"test.io/f", "f.cluster.x-k8s.io", cases.ProvidersVM}
		twins := map[*suite.Guard]*unstructured.Unstructured{}
		finalizers := subset(random, all, 80)
		for _, g := range []*suite.Guard{filtered, unfiltered} {
			twins[g] = plane.Object(plane.WorkerYAML("MachineSet", g.Name, name))
			twins[g].SetLabels(map[string]string{plane.OwnedLabel: "", "tier": "gold"})
			twins[g].SetFinalizers(append(finalizers, "test.io/anchor"))
			require.NoError(t, suite.Shared.Create(ctx, twins[g]))
		}
		for step := range 8 {
			if random.IntN(8) == 0 {
				require.NoError(t, suite.Shared.Terminate(twins[filtered]))
				require.NoError(t, suite.Shared.Terminate(twins[unfiltered]))
				filtered.Stored(twins[filtered])
			}
			u, patch := who[random.IntN(len(who))], randomPatch(random, twins[filtered], all)
			var outcomes []string
			for _, g := range []*suite.Guard{filtered, unfiltered} {
				err := users[u].Patch(ctx, twins[g], suite.Merge(patch), client.FieldOwner(fmt.Sprint(step)))
				require.True(t, err == nil || apierrors.IsForbidden(err), "%s: %v", patch, err)
				g.Stored(twins[g])
				warnings := fmt.Sprint(sets.List(sets.New(users[u].Heard()...)))
				outcomes = append(outcomes, fmt.Sprint(err == nil, summary(twins[g]), strings.ReplaceAll(warnings, g.Name, "NAMESPACE")))
			}
			require.Equal(t, outcomes[0], outcomes[1], "%s sent %s", u, patch)
		}
	}

	// As sets: with no filter, the guard and the witness both record a release.
	verdicts := func(g *suite.Guard) []string {
		all := sets.New[string]()
		for _, r := range g.Audit() {
			all.Insert(fmt.Sprintln(r.Name, r.FieldManager, r.Rule, r.Decision, r.Reason, r.Enforced, r.Finalizers, r.User, r.Note, r.Tool))
			reached.Insert(fmt.Sprint(r.Decision, " ", r.Reason))
			if r.User == suite.Awkward && r.Reason == policy.ReasonReleaser {
				reached.Insert(suite.Awkward)
			}
		}
		return sets.List(all)
	}
	require.Equal(t, verdicts(filtered), verdicts(unfiltered))
	require.Subset(t, sets.List(reached), []string{
		"released stated-reason", "denied release-forbidden", "released handover", "denied handover-forbidden", "released releaser",
		"restored releaser-drop", "denied escape", "denied terminating", "denied drop", "restored drop", "injected missing",
		"denied placeholder", suite.Awkward,
	}, "the seed must reach every reason")
	require.Less(t, filtered.Metric(suite.Calls)*3, unfiltered.Metric(suite.Calls))
}

func subset(random *rand.Rand, all []string, percent int) (some []string) {
	for _, item := range all {
		if item == "test.io/anchor" || random.IntN(100) < percent {
			some = append(some, item)
		}
	}
	return some
}

// randomPatch never drops the anchor, so that the object stays to be compared.
func randomPatch(random *rand.Rand, obj client.Object, all []string) string {
	sometimes := func(into map[string]*string, key string, values ...string) {
		switch roll := random.IntN(10 * len(values)); {
		case roll < len(values):
			into[key] = nil
		case roll < 3*len(values):
			into[key] = &values[roll%len(values)]
		}
	}
	var patch struct {
		Metadata struct {
			Labels      map[string]*string `json:"labels"`
			Annotations map[string]*string `json:"annotations"`
			Finalizers  []string           `json:"finalizers"`
		} `json:"metadata"`
	}
	m := &patch.Metadata
	m.Labels, m.Annotations, m.Finalizers = map[string]*string{}, map[string]*string{}, subset(random, obj.GetFinalizers(), 80)
	if added := all[random.IntN(len(all))]; obj.GetDeletionTimestamp() == nil && !slices.Contains(obj.GetFinalizers(), added) {
		m.Finalizers = append(m.Finalizers, added)
	}
	sometimes(m.Labels, plane.OwnedLabel, "", "x")
	sometimes(m.Labels, "tier", "gold", "gold", "silver", "bronze")
	if random.IntN(4) == 0 {
		sometimes(m.Labels, "opt-out", "")
	}
	sometimes(m.Annotations, plane.MoveAnnotation, "")
	sometimes(m.Annotations, policy.ReleaseAnnotation, "one", "two", "REASON", "", " \u00a0\n")
	text, _ := json.Marshal(patch)
	return string(text)
}
