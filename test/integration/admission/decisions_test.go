package admission

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"gomodules.xyz/jsonpatch/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/policy"
	"github.com/topology-guard/topology-guard/test/cases"
	"github.com/topology-guard/topology-guard/test/suite"
)

const manager = client.FieldOwner("gitops")

func apply(c client.Client, obj *unstructured.Unstructured) error {
	return c.Apply(ctx, client.ApplyConfigurationFromUnstructured(obj), manager)
}

// method is a way to turn old into updated.
type method struct {
	name  string
	write func(c client.Client, old, updated *unstructured.Unstructured, version string) error
}

var methods = []method{
	{"merge patch", func(c client.Client, old, updated *unstructured.Unstructured, _ string) error {
		return c.Patch(ctx, updated, client.MergeFrom(old), manager)
	}},
	{"JSON patch", func(c client.Client, old, updated *unstructured.Unstructured, _ string) error {
		from, _ := old.MarshalJSON()
		to, _ := updated.MarshalJSON()
		operations, err := jsonpatch.CreatePatch(from, to)
		if err != nil {
			return err
		}
		patch, _ := json.Marshal(operations)
		return c.Patch(ctx, updated, client.RawPatch(types.JSONPatchType, patch), manager)
	}},
	{"PUT", func(c client.Client, _, updated *unstructured.Unstructured, version string) error {
		updated.SetResourceVersion(version) // It has no deletionTimestamp, whatever the stored one has.
		return c.Update(ctx, updated, manager)
	}},
	{"apply", func(c client.Client, _, updated *unstructured.Unstructured, _ string) error { return apply(c, updated) }},
}

// write is one case, by one method, with its object already stored.
type write struct {
	cases.Case
	suite.Variant
	name, rule, lost string
	stored           *unstructured.Unstructured
	send             func(client.Client) error
}

// prepare stores the old objects. Call it before a replica starts, so that nothing is injected into them.
func prepare(t *testing.T, g *suite.Guard, tables []cases.Table, offset int, methods []method) (writes []write) {
	for _, table := range tables {
		writes = append(writes, prepareTable(t, g, table, offset, methods)...)
	}
	return writes
}

func prepareTable(t *testing.T, g *suite.Guard, table cases.Table, offset int, methods []method) (writes []write) {
	for c, tc := range table.Cases {
		for m, method := range methods {
			// Each case meets every method and every variant.
			v, name := suite.Variants[(offset+c+m)%len(suite.Variants)], suite.Unique("case")
			rule := cmp.Or(table.Rule, strings.ToLower(v.Kind)+"s")
			v.Finalizer = cmp.Or(table.Ours, v.Finalizer)
			tc, lost := tc, v.Finalizer
			if unnamed, ok := cases.Unnamed(tc, v.Finalizer); ok {
				tc.Verdict, rule, lost = "restored drop", "cluster-api", unnamed
			}
			stored := v.Object(g.Name, name, tc.Old, 1)
			require.NoError(t, apply(suite.Shared, stored))
			if tc.Terminating() {
				require.NoError(t, suite.Shared.Terminate(stored))
				g.Stored(stored)
			}
			writes = append(writes, write{tc, v, rule + "/" + tc.Name + "/" + method.name, rule, lost, stored, func(c client.Client) error {
				return method.write(c, v.Object(g.Name, name, tc.Old, 1), v.Object(g.Name, name, tc.New, 2), stored.GetResourceVersion())
			}})
		}
	}
	return writes
}

func caseUsers(t *testing.T) map[string]*suite.User {
	users := map[string]*suite.User{cases.Root: suite.As(t, cases.Root, "system:masters")}
	for _, name := range append([]string{cases.Dev, cases.OnCall, cases.Mover, cases.Manager, cases.Provider, cases.Argo, cases.Job, cases.Reader}, cases.Admins...) {
		users[name] = suite.As(t, name)
	}
	return users
}

// With no replica, the CEL alone decides: what it sends to the guard fails, and all else passes.
func TestEveryCaseAgainstTheCELAlone(t *testing.T) {
	t.Parallel()
	users := caseUsers(t)
	byDefault := prepare(t, suite.InstallOn(t, suite.Shared), cases.Defaults, 0, methods[:1])
	injecting := prepareTable(t, suite.InstallOn(t, suite.Shared, suite.Injecting), cases.Injecting, 0, methods[:1])
	for _, w := range slices.Concat(byDefault, injecting) {
		t.Run(w.name, func(t *testing.T) {
			err := w.send(users[w.User])
			decision, reason := w.Want(policy.ModeRestore)
			isByAnyController := w.rule == "cluster-api" && reason == policy.ReasonReleaserDrop
			if (decision == policy.Denied || decision == policy.Restored) && !isByAnyController {
				require.ErrorContains(t, err, `failed calling webhook "`+w.rule+".guard.")
			} else {
				require.NoError(t, err)
			}
		})
	}
}

func TestEveryCaseInEveryModeByEveryMethod(t *testing.T) {
	t.Parallel()
	for m, mode := range []policy.Mode{policy.ModeRestore, policy.ModeDeny, policy.ModeAudit} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			g, users := suite.InstallOn(t, suite.Shared, "mode: "+string(mode)), caseUsers(t)
			writes := prepare(t, g, cases.Defaults, m, methods)
			g.Start()
			for _, w := range writes {
				t.Run(w.name, func(t *testing.T) { w.check(t, g, users[w.User], mode) })
			}
			require.Equal(t, len(g.Audit()), g.Metric("topology_guard_decisions_total"))
			require.Equal(t, 20, g.Metric("topology_guard_decisions_total", `decision="released"`, `reason="handover"`))
			require.Zero(t, g.Metric("topology_guard_errors_total"))
		})
	}
}

func TestRulesThatInjectInEveryMode(t *testing.T) {
	t.Parallel()
	for m, mode := range []policy.Mode{policy.ModeRestore, policy.ModeDeny, policy.ModeAudit} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			g, users := suite.InstallOn(t, suite.Shared, "mode: "+string(mode), suite.Injecting, suite.NoBackfill), caseUsers(t)
			writes := prepareTable(t, g, cases.Injecting, m, methods)
			g.Start()
			for _, w := range writes {
				t.Run(w.name, func(t *testing.T) { w.check(t, g, users[w.User], mode) })
			}

			for _, v := range suite.Variants { // A create that has no name yet.
				obj := v.Object(g.Name, "", "owned", 1)
				obj.SetGenerateName(suite.Unique("new") + "-")
				require.NoError(t, users[cases.Dev].Create(ctx, obj))
				require.Equal(t, mode != policy.ModeAudit, slices.Contains(obj.GetFinalizers(), v.Finalizer))
				if mode != policy.ModeAudit { // The mutating side is called before the name is chosen.
					obj.SetName(obj.GetGenerateName())
				}
				require.Equal(t, []string{"injected missing"}, g.Decisions(obj))
			}
			require.Zero(t, g.Metric("topology_guard_errors_total"))
		})
	}
}

// check sends the write, and compares the answer, the stored object, the warning and the audit record with the case.
func (w write) check(t *testing.T, g *suite.Guard, user *suite.User, mode policy.Mode) {
	name, before := w.stored.GetName(), w.stored.DeepCopy()
	err := w.send(user)
	g.Stored(w.stored)

	decision, reason := w.Want(mode)
	expect, warned := w.Object(g.Name, name, w.New, 2), decision == policy.Restored
	switch {
	case mode == policy.ModeAudit:
		warned = decision != policy.Passed && decision != policy.Released
	case decision == policy.Denied:
		require.True(t, apierrors.IsForbidden(err), "%v", err)
		require.ErrorContains(t, err, w.lost)
		require.ErrorContains(t, err, w.User)
		expect, err = before, nil
	case decision == policy.Restored:
		added := slices.DeleteFunc(expect.GetFinalizers(), sets.New(before.GetFinalizers()...).Has)
		expect.SetFinalizers(append(before.GetFinalizers(), added...))
	case decision == policy.Injected:
		expect.SetFinalizers(append(expect.GetFinalizers(), w.Finalizer))
	}
	require.NoError(t, err)
	require.Equal(t, summary(expect), summary(w.stored))
	require.Equal(t, warned, len(user.Heard()) > 0, "warning")

	records := slices.DeleteFunc(g.Audit(), func(r audit.Record) bool { return r.Name != name })
	if decision == policy.Passed {
		require.Empty(t, records)
		return
	}
	require.Len(t, records, 1)
	got, resource := records[0], strings.ToLower(w.Kind)+"s"
	require.NotZero(t, got.Time)
	require.NotEmpty(t, got.RequestUID)
	require.Equal(t, audit.Record{
		Time: got.Time, RequestUID: got.RequestUID, Decision: decision, Reason: reason, Enforced: mode != policy.ModeAudit,
		Rule: w.rule, Operation: "UPDATE", Group: "cluster.x-k8s.io", Version: w.Version, Kind: w.Kind, Resource: resource,
		Namespace: g.Name, Name: name, UID: w.stored.GetUID(), Finalizers: []string{w.lost},
		User: w.User, FieldManager: "gitops", Note: w.Note(), Tool: w.IsTool(w.lost),
	}, got)
}

func summary(obj *unstructured.Unstructured) string {
	return fmt.Sprint(obj.GetFinalizers(), obj.GetLabels(), obj.GetAnnotations(), obj.Object["spec"].(map[string]any)["replicas"])
}
