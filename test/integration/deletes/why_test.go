package deletes

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/cli/why"
	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/test/suite"
)

// awaitCause returns the cause of a deletion that waits for a refusal.
func (f *fleet) awaitCause(subject, namespace string, reason causes.Reason) causes.Cause {
	f.t.Helper()
	var report why.Report
	suite.Await(f.t, func() error {
		out, err := suite.CLI(f.t, suite.Shared, "why", subject, "-n", namespace, "--installation="+f.Name, "-o", "json").Run()
		report = why.Report{}
		if json.Unmarshal([]byte(out.Stdout), &report) != nil || len(report.Blockers) != 1 || report.Blockers[0].Cause.Reason != reason {
			return fmt.Errorf("%s: %w", out.Stdout, err)
		}
		return nil
	})
	return report.Blockers[0].Cause
}

func TestWhyKnowsANamespaceWhoseSecretIsUsedElsewhere(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	vault := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.Name + "-vault", Labels: map[string]string{"guard": f.Name}}}
	require.NoError(t, suite.Shared.Create(ctx, vault))
	f.patch(f.network, `{"spec":{"secretRef":{"namespace":"`+vault.Name+`","name":"keys"}}}`)
	f.awaitRefusal(f.addSecret(vault.Name, "keys", "Opaque"), "AcmeCluster")
	denial := suite.Shared.Delete(ctx, vault)
	require.ErrorContains(t, denial, "Namespace "+vault.Name+" is still needed by AcmeCluster "+f.Name+"/prod.\nThey log in with Secret "+vault.Name+"/keys.")
	f.RunFromDenial(denial, "kubectl annotate")

	cause := f.awaitCause("namespace/"+vault.Name, vault.Name, causes.InUse)
	require.Equal(t, []string{"Secret " + vault.Name + "/keys is still needed by AcmeCluster " + f.Name + "/prod."}, cause.Details)
	require.Empty(t, cause.Command, "a program must not run the override")
	_, err := suite.Shared.Paste(cause.Remedies[1].Command)
	require.NoError(t, err)
	f.awaitGone(vault)
}

func TestWhyKnowsAnOwnerWhoseSecretIsUsedByAnother(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	owner := f.Add("AcmeMachine", "owner", "")
	f.secret.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())})
	require.NoError(t, suite.Shared.Update(ctx, f.secret))
	require.NoError(t, suite.Shared.Delete(ctx, owner, client.PropagationPolicy(metav1.DeletePropagationForeground)))

	cause := f.awaitCause("acmemachine/owner", f.Name, causes.InUse)
	require.Contains(t, cause.Details[0], "/prod-credentials is still needed by AcmeCluster")
	f.patch(f.network, `{"spec":{"secretRef":{"name":"other"}}}`) // The safe way.
	f.awaitGone(owner)
}
