package cases_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/mutate"
	"github.com/topology-guard/topology-guard/pkg/policy"
	"github.com/topology-guard/topology-guard/pkg/validate"
	"github.com/topology-guard/topology-guard/test/cases"
	"github.com/topology-guard/topology-guard/test/plane"
)

// rights grants what the users have on the real API server.
type rights struct{}

func (rights) Create(_ context.Context, review *authorizationv1.SubjectAccessReview, _ metav1.CreateOptions) (*authorizationv1.SubjectAccessReview, error) {
	granted := map[string]string{cases.OnCall: "release machinesets/finalizers", cases.Mover: "delete clusters/"}
	asked := review.Spec.ResourceAttributes
	user := review.Spec.User
	isAdmin := user == cases.Root || slices.Contains(cases.Admins, user)
	deletesAnything := slices.Contains([]string{cases.Argo, cases.Job}, user) && asked.Verb == "delete"
	review.Status.Allowed = isAdmin || deletesAnything || granted[user] == asked.Verb+" "+asked.Resource+"/"+asked.Subresource
	return review, nil
}

// The handlers are called as an API server with no filter would call them.
func TestTheHandlers(t *testing.T) {
	for _, mode := range []policy.Mode{policy.ModeRestore, policy.ModeDeny, policy.ModeAudit} {
		c, err := config.Parse([]byte("mode: " + mode))
		require.NoError(t, err)
		rules := map[string]*policy.Rule{}
		for _, rule := range c.Rules {
			require.Equal(t, mode, rule.Mode, "one value switches them all")
			rules[rule.Name] = rule
		}
		for _, table := range cases.Defaults {
			run(t, rules[cmp.Or(table.Rule, "machinesets")], cmp.Or(table.Ours, plane.MachineSetFinalizer), table.Cases)
		}
		injecting := *rules["machinesets"]
		injecting.Inject = true
		run(t, &injecting, plane.MachineSetFinalizer, cases.Injecting.Cases)
	}
}

func run(t *testing.T, rule *policy.Rule, ours string, table []cases.Case) {
	mode := rule.Mode
	for _, tc := range table {
		t.Run(rule.Name+"/"+string(mode)+"/"+tc.Name, func(t *testing.T) {
			old, updated := cases.Metadata(tc.Old, ours), cases.Metadata(tc.New, ours)
			if tc.Terminating() {
				old.DeletionTimestamp = new(metav1.Now())
			}
			req := admission.Request{AdmissionRequest: admissionv1.AdmissionRequest{
				Operation: admissionv1.Update, OldObject: raw(t, old), Object: raw(t, updated),
				Resource: metav1.GroupVersionResource{Group: "cluster.x-k8s.io", Resource: "machinesets"},
			}}
			req.UserInfo.Username = tc.User
			got := sets.New[string]()
			recorder := audit.RecorderFunc(func(r audit.Record) { got.Insert(fmt.Sprintln(r.Decision, r.Reason, r.Note, r.Tool)) })

			patches := mutate.NewWithReviews(rule, rights{}, recorder).Handle(t.Context(), req).Patches
			for _, patch := range patches {
				updated.Finalizers = patch.Value.([]string)
				req.Object = raw(t, updated)
			}
			allowed := validate.NewGuard(rule, rights{}, recorder).Handle(t.Context(), req).Allowed
			require.True(t, validate.NewWitness(rule, rights{}, recorder).Handle(t.Context(), req).Allowed)

			decision, reason := tc.Want(mode)
			want := sets.New[string]()
			if decision != policy.Passed {
				want.Insert(fmt.Sprintln(decision, reason, tc.Note(), tc.IsTool(ours)))
			}
			require.Equal(t, want, got)
			enforced := mode != policy.ModeAudit
			require.Equal(t, enforced && decision == policy.Denied, !allowed, "denied")
			require.Equal(t, enforced && (decision == policy.Restored || decision == policy.Injected), len(patches) > 0, "patched")
		})
	}
}

func raw(t *testing.T, m metav1.ObjectMeta) runtime.RawExtension {
	text, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: m})
	require.NoError(t, err)
	return runtime.RawExtension{Raw: text}
}
