package capi_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/capi"
)

func TestWhoRemovesAFinalizer(t *testing.T) {
	var managers capi.Managers
	for _, provider := range []string{"cluster-api", "infrastructure-azure", "ipam-in-cluster", "control-plane-kubeadm"} {
		managers = append(managers, capi.Manager{Provider: provider})
	}
	const claims = "ipaddressclaims.ipam.cluster.x-k8s.io"
	for _, tc := range []struct {
		crd, label, finalizer string
		want                  []string
	}{
		{"machines.cluster.x-k8s.io", "", "machine.cluster.x-k8s.io", []string{"cluster-api"}},
		{"azuremachinepools.infrastructure.cluster.x-k8s.io", "infrastructure-azure", "machinepool.cluster.x-k8s.io", []string{"infrastructure-azure"}},
		{"unlabelleds.infrastructure.cluster.x-k8s.io", "", "*", nil},
		{claims, "cluster-api", "ipam.cluster.x-k8s.io/ReleaseAddress", []string{"ipam-in-cluster"}},
		{claims, "cluster-api", "vspherevm.infrastructure.cluster.x-k8s.io/ip-claim-protection", []string{"infrastructure-azure"}},
		{claims, "cluster-api", "*", []string{"infrastructure-azure", "ipam-in-cluster"}},
	} {
		crd, ours := capi.ReadCRD(&metav1.ObjectMeta{Name: tc.crd, Labels: map[string]string{capi.ProviderLabel: tc.label}})
		require.True(t, ours)
		var got []string
		for _, m := range managers.Of(crd, tc.finalizer) {
			got = append(got, m.Provider)
		}
		require.Equal(t, tc.want, got, "%s on %s", tc.finalizer, tc.crd)
	}
}
