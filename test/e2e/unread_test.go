//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/plane"
)

func TestNoVerdictOnWhatWasNotRead(t *testing.T) {
	f := stuck(t, 1)
	// Something of another provider uses a template.
	const crd = "otherpools.infrastructure.cluster.x-k8s.io"
	require.NoError(t, errors.Join(f.ApplyYAML(plane.ProviderCRD("infrastructure-other", "infrastructure.cluster.x-k8s.io", "OtherPool")), f.AwaitCRDs()))
	defer f.kubectl("delete", "crd", crd)
	require.NoError(t, f.ApplyYAML(fmt.Sprintf(`---
{apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: TestMachineTemplate, metadata: {namespace: %s, name: pooled, labels: {%s: ""}}}
---
{apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: OtherPool, metadata: {namespace: %[1]s, name: pool}, spec: {ref: {kind: TestMachineTemplate, name: pooled}}}`,
		f.namespace, plane.OwnedLabel)))
	patchCRD := func(patch string) { f.kubectl("patch", "crd", crd, "--type=json", "-p", patch) }
	requireIncomplete := func(words string, args ...string) {
		t.Helper()
		f.await(func() error {
			if out, _ := f.run(append([]string{"scan", "--stuck-after=0s"}, args...)...); !strings.Contains(out.Stderr, words) {
				return errors.New(out.Stderr)
			}
			return nil
		})
		for _, command := range [][]string{{"scan", "--stuck-after=0s"}, {"why", "cluster/prod"}} {
			out, err := f.run(append(command, args...)...)
			require.ErrorContains(t, err, "could not read "+crd)
			require.Contains(t, out.Stdout, "prod-credentials", "every other finding is there")
			require.NotContains(t, out.Stdout, "leaked")
		}
		_, err := f.run(append([]string{"cleanup", "--yes", "--older-than=0s"}, args...)...)
		require.ErrorContains(t, err, "no verdict on 1 unused templates: "+crd)
	}

	f.kubectl("create", "clusterrole", f.namespace, "--verb=list", "--resource=crds,deployments,events,configmaps,namespaces,validatingwebhookconfigurations,"+
		"*.cluster.x-k8s.io,*.ipam.cluster.x-k8s.io,*.addons.cluster.x-k8s.io,*.bootstrap.cluster.x-k8s.io,*.controlplane.cluster.x-k8s.io,"+
		"testmachines,testmachinetemplates,testclusters,testclustertemplates")
	f.kubectl("create", "clusterrolebinding", f.namespace, "--clusterrole="+f.namespace, "--user="+f.namespace)
	requireIncomplete("forbidden", "--as="+f.namespace)

	patchCRD(`[{"op":"replace","path":"/spec/versions/0/served","value":false}]`)
	requireIncomplete("no version of it is served")

	patchCRD(`[{"op":"add","path":"/spec/conversion","value":{"strategy":"Webhook","webhook":{"conversionReviewVersions":["v1"],"clientConfig":{"url":"https://` + plane.FreeAddress() + `"}}}},
		{"op":"add","path":"/spec/versions/-","value":{"name":"v1beta1","served":true,"storage":false,"schema":{"openAPIV3Schema":{"type":"object"}}}}]`)
	requireIncomplete("conversion webhook")
	patchCRD(`[{"op":"remove","path":"/spec/conversion"},{"op":"replace","path":"/spec/versions/0/served","value":true}]`)

	f.kubectl("create", "secret", "generic", "prod-credentials") // The safe way out.
	f.kubectl("delete", "testmachinetemplate", "pooled")
	f.awaitEmpty()
	f.requireNothingRefused()
}
