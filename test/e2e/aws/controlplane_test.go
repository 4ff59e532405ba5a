//go:build e2e

package aws

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

const kcpHook = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/kcp-cleanup"

// withControlPlane returns a tenant whose KubeadmControlPlane has two Machines. The management cluster doubles as the
// workload cluster, so only one such test can run at a time.
func withControlPlane(t *testing.T, name string) *customer {
	n := newTenant(t, name)
	n.Values["CONTROL_PLANE"] = "controlPlaneRef: {apiGroup: controlplane.cluster.x-k8s.io, kind: KubeadmControlPlane, name: prod}"
	kubeconfig, err := os.ReadFile(management.Kubeconfig)
	require.NoError(t, err)
	pair, err := management.CA.Issue(time.Now().AddDate(0, 0, 1), "etcd")
	require.NoError(t, err)
	for name, data := range map[string]map[string][]byte{
		"kubeconfig": {"value": kubeconfig}, "etcd": {"tls.crt": pair.Cert}, "apiserver-etcd-client": {"tls.crt": pair.Cert, "tls.key": pair.Key},
	} {
		meta := metav1.ObjectMeta{Namespace: n.Name, Name: "prod-" + name, Labels: map[string]string{"cluster.x-k8s.io/cluster-name": "prod"}}
		require.NoError(t, management.Create(ctx, &corev1.Secret{ObjectMeta: meta, Data: data}))
	}
	require.NoError(t, management.ApplyYAML(`---
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: kube-system, name: kubeadm-config},
  data: {ClusterConfiguration: "{apiVersion: kubeadm.k8s.io/v1beta4, kind: ClusterConfiguration}"}}`))
	n.Apply("control-plane.yaml")
	n.KubectlOn(strings.Replace(n.Manifest("cluster.yaml"), "replicas: 2", "replicas: 0", 1), "apply", "-f", "-")
	n.Await(func() error {
		n.nudge()
		for _, machine := range n.machines() {
			n.join(machine)
		}
		if ready := n.Kubectl("get", "kcp", "prod", "-o", "jsonpath={.status.readyReplicas}"); ready != "2" {
			return fmt.Errorf("%q are ready: %s", ready, n.Kubectl("get", "kcp,machines", "-o", "jsonpath={.items[*].status.conditions[*].message}"))
		}
		return nil
	})
	return n
}

// machine is one that has an instance. Its Node has the same name.
type machine struct{ name, providerID string }

func (n *customer) machines() (all []machine) {
	for line := range strings.Lines(n.Kubectl("get", "machines", "-o", `jsonpath={range .items[*]}{.metadata.name} {.spec.providerID}{"\n"}{end}`)) {
		if fields := strings.Fields(line); len(fields) == 2 {
			all = append(all, machine{fields[0], fields[1]})
		}
	}
	return all
}

// join plays kubeadm and the kubelet on a control-plane machine.
func (n *customer) join(m machine) {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: m.name, Labels: map[string]string{"node-role.kubernetes.io/control-plane": ""}},
		Spec: corev1.NodeSpec{
			ProviderID: m.providerID,
			Taints:     []corev1.Taint{{Key: "node-role.kubernetes.io/control-plane", Effect: corev1.TaintEffectNoSchedule}},
		},
		Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{KubeletVersion: "v1.34.0"}, Conditions: []corev1.NodeCondition{
			{Type: corev1.NodeReady, Status: "True"}, {Type: corev1.NodeMemoryPressure, Status: "False"},
			{Type: corev1.NodeDiskPressure, Status: "False"}, {Type: corev1.NodePIDPressure, Status: "False"},
		}},
	}
	if err := management.Create(ctx, node); err != nil {
		require.NoError(n.T, client.IgnoreAlreadyExists(err))
		return
	}
	for _, component := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		require.NoError(n.T, management.Create(ctx, staticPod(component, m)))
		n.setPhase(component, m, corev1.PodRunning)
	}
}

func staticPod(component string, m machine) client.Object {
	return plane.Object(fmt.Sprintf(`{apiVersion: v1, kind: Pod, spec: {nodeName: %s, containers: [{name: c, image: c}]},
		metadata: {namespace: kube-system, name: %s-%[1]s, annotations: {kubernetes.io/config.mirror: ""}, labels: {tier: control-plane, component: %[2]s}}}`,
		m.name, component))
}

func (n *customer) setPhase(component string, m machine, phase corev1.PodPhase) {
	status := fmt.Sprintf(`{"status":{"phase":%q,"conditions":[{"type":"Ready","status":"True"}]}}`, phase)
	require.NoError(n.T, management.Status().Patch(ctx, staticPod(component, m), suite.Merge(status)))
}

func TestTheControlPlaneKeepsItsHookWhileAPeerIsUnhealthy(t *testing.T) {
	t.Parallel()
	n := withControlPlane(t, "quorum")
	going, peer := n.machines()[0], n.machines()[1]
	n.setPhase("kube-apiserver", peer, corev1.PodFailed)
	n.Await(func() error {
		n.Kubectl("annotate", "kcp", "prod", "--overwrite", fmt.Sprint("nudge=", suite.Serial.Add(1)))
		if n.Kubectl("get", "machine", peer.name, "-o", `jsonpath={.status.conditions[?(@.type=="APIServerPodHealthy")].status}`) != "False" {
			return errors.New("the control plane has not seen the failure")
		}
		return nil
	})
	n.Kubectl("delete", "machine", going.name, "--wait=false")

	b := n.AwaitCause(1, "Machine", "hook", kcpHook, "Mend Machine/"+peer.name)
	require.NotContains(t, b.Cause.Command, kcpHook)
	require.Equal(t, "destroys", b.Cause.Remedies[1].Risk)
	n.Record("kcp-quorum", n.account.key)
	out, err := n.Run("release", "cluster/prod", "--blockers", "--yes", "--reason=test", "--stuck-after=0s", "--settle=0s")
	require.ErrorContains(t, err, "nothing that is left may be released")
	require.Empty(t, out.Stdout)
	require.Contains(t, n.machines(), going)

	n.setPhase("kube-apiserver", peer, corev1.PodRunning) // The safe way out.
	n.Await(func() error {
		n.nudge()
		n.Kubectl("annotate", "kcp", "prod", "--overwrite", fmt.Sprint("nudge=", suite.Serial.Add(1)))
		if strings.Contains(n.Kubectl("get", "machines", "-o", "name"), going.name) {
			return errors.New("the Machine is still there")
		}
		return nil
	})
	n.DeleteCluster()
	n.requireEmpty()
}
