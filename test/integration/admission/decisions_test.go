package admission

import (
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
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/policy"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

const manager = client.FieldOwner("gitops")

func apply(c client.Client, obj *unstructured.Unstructured) error {
	return c.Apply(ctx, client.ApplyConfigurationFromUnstructured(obj), manager)
}

// methods are the four ways to turn old into updated.
var methods = []struct {
	name  string
	write func(c client.Client, old, updated *unstructured.Unstructured, version string) error
}{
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

var rows = []struct{ name, old, updated, user, restore, deny string }{
	{"1 reason", "owned ours terminating", "owned reason=why", "oncall", "released stated-reason", ""},
	{"1 administrator", "owned ours", "reason=why", "root", "released stated-reason", ""},
	{"1 no right", "owned ours", "owned reason=why", "dev", "denied release-forbidden", ""},
	{"1 lingering", "owned ours terminating reason=why", "owned reason=why", "oncall", "denied terminating", ""},
	{"2 move", "owned ours moving terminating", "owned moving", "mover", "released handover", ""},
	{"2 older move", "owned ours moving", "owned moving", "mover", "released handover", ""},
	{"2 no right", "owned ours moving", "owned moving", "dev", "denied handover-forbidden", ""},
	{"3 deletion", "owned ours terminating", "owned", plane.Manager, "released releaser", ""},
	{"3 escape", "owned ours", "ours", plane.Manager, "released releaser", ""},
	{"3 after an aborted move", "owned ours moving terminating", "owned moving", plane.Manager, "released releaser", ""},
	{"4 accident", "owned ours", "owned", plane.Manager, "restored releaser-drop", ""},
	{"5 escape", "owned ours", "ours", "dev", "denied escape", ""},
	{"5 forced", "owned ours terminating", "owned", "root", "denied terminating", ""},
	{"6 drop", "owned ours", "owned", "dev", "restored drop", "denied drop"},
	{"7 into scope", "", "owned", "dev", "injected missing", ""},
	{"8 ordinary", "owned ours", "owned ours", "dev", "", ""},
	{"8 moving", "owned moving", "owned moving", "dev", "", ""},
	{"8 out of scope", "ours", "", "dev", "", ""},
}

func TestEveryRowInEveryModeByEveryMethod(t *testing.T) {
	t.Parallel()
	for m, mode := range []string{"restore", "deny", "audit"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			g := suite.Install(t, "mode: "+mode, suite.NoBackfill)
			users := map[string]*suite.User{"root": suite.As(t, "root", "system:masters")}
			for _, name := range []string{"dev", "oncall", "mover", plane.Manager} {
				users[name] = suite.As(t, name)
			}
			for r, row := range rows {
				want := row.restore
				if mode == "deny" && row.deny != "" {
					want = row.deny
				}
				for w, method := range methods {
					// Each row meets every method and every variant in each mode.
					v, name := suite.Variants[(m+r+w)%len(suite.Variants)], suite.Unique("row")
					t.Run(row.name+"/"+method.name, func(t *testing.T) {
						stored := v.Object(g.Name, name, row.old, 1)
						require.NoError(t, apply(suite.Shared, stored))
						if strings.Contains(row.old, "terminating") {
							require.NoError(t, suite.Shared.Delete(ctx, stored))
							g.Stored(stored)
						}
						u, before := users[row.user], stored.DeepCopy()
						err := method.write(u, v.Object(g.Name, name, row.old, 1), v.Object(g.Name, name, row.updated, 2), stored.GetResourceVersion())
						g.Stored(stored)

						decision, _, _ := strings.Cut(want, " ")
						expect, warned := v.Object(g.Name, name, row.updated, 2), decision == "restored"
						switch {
						case mode == "audit":
							warned = decision != "" && decision != "released"
						case decision == "denied":
							require.True(t, apierrors.IsForbidden(err), "%v", err)
							require.ErrorContains(t, err, v.Finalizer)
							require.ErrorContains(t, err, row.user)
							expect, err = before, nil
						case decision == "restored":
							expect.SetFinalizers(before.GetFinalizers())
						case decision == "injected":
							expect.SetFinalizers(append(expect.GetFinalizers(), v.Finalizer))
						}
						require.NoError(t, err)
						require.Equal(t, summary(expect), summary(stored))
						require.Equal(t, warned, len(u.Heard()) == 1, "warning")

						records := slices.DeleteFunc(g.Audit(), func(r audit.Record) bool { return r.Name != name })
						if want == "" {
							require.Empty(t, records)
							return
						}
						require.Len(t, records, 1)
						got := records[0]
						require.NotZero(t, got.Time)
						require.NotEmpty(t, got.RequestUID)
						resource := strings.ToLower(v.Kind) + "s"
						require.Equal(t, audit.Record{
							Time: got.Time, RequestUID: got.RequestUID,
							Decision: policy.Decision(decision), Reason: policy.Reason(strings.Fields(want)[1]), Enforced: mode != "audit",
							Rule: resource, Operation: "UPDATE", Group: "cluster.x-k8s.io", Version: v.Version, Kind: v.Kind, Resource: resource,
							Namespace: g.Name, Name: name, UID: stored.GetUID(), Finalizers: []string{v.Finalizer},
							User: row.user, FieldManager: "gitops", Note: map[bool]string{true: "why"}[row.name[0] == '1' && row.name != "1 lingering"],
						}, got)
					})
				}
			}

			for _, v := range suite.Variants { // Row 7, on a create with no name yet.
				obj := v.Object(g.Name, "", "owned", 1)
				obj.SetGenerateName(suite.Unique("new") + "-")
				require.NoError(t, users["dev"].Create(ctx, obj))
				require.Equal(t, mode != "audit", slices.Contains(obj.GetFinalizers(), v.Finalizer))
				if mode != "audit" { // The mutating side is called before the name is chosen.
					obj.SetName(obj.GetGenerateName())
				}
				require.Equal(t, []string{"injected missing"}, g.Decisions(obj))
			}
			require.Equal(t, len(g.Audit()), g.Metric("topology_guard_decisions_total"))
			require.Equal(t, 8, g.Metric("topology_guard_decisions_total", `decision="released"`, `reason="handover"`))
			require.Zero(t, g.Metric("topology_guard_errors_total"))
		})
	}
}

func summary(obj *unstructured.Unstructured) string {
	return fmt.Sprint(obj.GetFinalizers(), obj.GetLabels(), obj.GetAnnotations(), obj.Object["spec"].(map[string]any)["replicas"])
}
