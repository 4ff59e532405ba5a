package admission

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"gomodules.xyz/jsonpatch/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/topology-guard/topology-guard/pkg/policy"
	"github.com/topology-guard/topology-guard/test/suite"
)

func TestALaterMutatorStrips(t *testing.T) {
	t.Parallel()
	for reinvocation, want := range map[string]policy.Decision{"Never": policy.Restored, "IfNeeded": policy.Denied} {
		t.Run(reinvocation, func(t *testing.T) {
			t.Parallel()
			g := suite.Install(t)
			g.Register("Mutating", suite.ServeWebhook(t, func(req admission.Request) admission.Response {
				var options struct{ FieldManager string }
				if json.Unmarshal(req.Options.Raw, &options) != nil || !strings.HasPrefix(options.FieldManager, "strip") {
					return admission.Allowed("")
				}
				return admission.Patched("", jsonpatch.NewOperation("add", "/metadata/finalizers", []string{}))
			}), "reinvocationPolicy: "+reinvocation+
				", rules: [{apiGroups: [cluster.x-k8s.io], apiVersions: ['*'], resources: [machinesets], operations: [UPDATE]}]")
			s := suite.StartStream(g)
			s.Await()
			s.Check(suite.Never)
			require.Equal(t, []policy.Decision{want}, slices.Compact(slices.Collect(maps.Values(s.Answers))))

			// If it strips from a write that was ordinary, our mutator was never called, and so is not called again.
			set := g.MachineSet(suite.Finalizer)
			require.ErrorContains(t, suite.Shared.Patch(ctx, set, suite.Merge(`{"spec":{"replicas":7}}`), client.FieldOwner("stripped")), "a later webhook")
			require.Equal(t, []string{"denied not-restored"}, g.Decisions(set))
		})
	}
}
