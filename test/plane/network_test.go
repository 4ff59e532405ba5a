package plane

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func TestAServiceDoesNotInheritThePodsOfOneThatHadItsAddress(t *testing.T) {
	n, err := newNetwork(filepath.Join(t.TempDir(), "s"))
	require.NoError(t, err)
	defer n.close()
	service := &corev1.Service{Spec: corev1.ServiceSpec{ClusterIP: "127.77.0.9", Ports: []corev1.ServicePort{{Port: 443}}}}

	service.UID = "uninstalled"
	n.set(n.route(service), "old", true)
	service.UID = "installed"
	n.set(n.route(service), "first", true)
	n.set(n.route(service), "second", true)

	require.Equal(t, []string{"first", "second"}, n.endpoints["127.77.0.9:443"])
}
