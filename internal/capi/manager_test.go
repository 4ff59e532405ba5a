package capi_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/topology-guard/topology-guard/internal/capi"
)

func TestTheImageTellsWhatAManagerDoesByDefault(t *testing.T) {
	for _, tc := range []struct {
		image, gates      string
		retires, topology bool
	}{
		{"example.test/capi:v1.14.2", "", false, false},
		{"example.test/capi:v1.14.2", "ClusterTopology=true", false, true},
		{"example.test/capi:v1.15.0", "MachinePool=true", true, true},
		{"example.test/capi:v1.15.0", "ClusterTopology=false", true, false},
		{"example.test:5000/capi:v1.18.0-rc.1@sha256:abc", "", true, true},
		{"example.test/capi:4.20.1", "", false, false},
		{"example.test/capi@sha256:abc", "", false, false},
	} {
		d := &appsv1.Deployment{}
		d.Name = "capi-controller-manager"
		d.Spec.Template.Spec.Containers = []corev1.Container{{Image: tc.image, Args: []string{"--feature-gates=" + tc.gates}}}
		m := capi.NewManager(d)
		require.Equal(t, tc.retires, m.RetiresTopologyFinalizers(), "%v", tc)
		require.Equal(t, tc.topology, m.Topology, "%v", tc)
	}
}
