package chart

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/topology-guard/topology-guard/test/suite"
)

var update = flag.Bool("update", false, "write the golden filters again")

// The file shows in a review what a change to the templates does to the CEL that the API server runs.
func TestTheDefaultFiltersAreTheGoldenOnes(t *testing.T) {
	t.Parallel()
	manifests := suite.Render(t, "")
	var filters strings.Builder
	add := func(name string, failure *registrationv1.FailurePolicyType, conditions []registrationv1.MatchCondition) {
		for _, condition := range conditions {
			filters.WriteString("// " + name + ", failurePolicy " + string(*failure) + ": " + condition.Name + "\n")
			filters.WriteString(strings.TrimSpace(condition.Expression) + "\n\n")
		}
	}
	for _, w := range suite.Find[registrationv1.MutatingWebhookConfiguration](t, manifests, "MutatingWebhookConfiguration").Webhooks {
		add(w.Name, w.FailurePolicy, w.MatchConditions)
	}
	for _, w := range suite.Find[registrationv1.ValidatingWebhookConfiguration](t, manifests, "ValidatingWebhookConfiguration").Webhooks {
		add(w.Name, w.FailurePolicy, w.MatchConditions)
	}

	const golden = "testdata/filters.cel"
	if *update {
		require.NoError(t, os.WriteFile(golden, []byte(filters.String()), 0o600))
	}
	want, err := os.ReadFile(golden)
	require.NoError(t, err)
	require.Equal(t, string(want), filters.String(), "if the change is meant, run this test with -update")
}
