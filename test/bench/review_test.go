//go:build bench

package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// usage is what Linux knows of a process.
type usage struct{ cpuSeconds, residentMiB, peakMiB float64 }

func usageOf(b *testing.B, p *plane.Process) usage {
	b.Helper()
	process, err := procfs.NewProc(p.PID())
	require.NoError(b, err)
	stat, err := process.Stat()
	require.NoError(b, err)
	status, err := process.NewStatus()
	require.NoError(b, err)
	require.Positive(b, status.VmRSS, "the process has ended")
	return usage{stat.CPUTime(), float64(status.VmRSS) / (1 << 20), float64(status.VmHWM) / (1 << 20)}
}

// realisticSet creates a MachineSet with an owner, conditions, and the managedFields of several managers.
func realisticSet(g *suite.Guard) (*unstructured.Unstructured, error) {
	set := plane.Object(plane.WorkerYAML("MachineSet", g.Name, suite.Unique("prod-md-0-x7k2p")))
	labels := set.GetLabels()
	labels["cluster.x-k8s.io/deployment-name"], labels["topology.cluster.x-k8s.io/deployment-name"] = "prod-md-0-x7k2p", "md-0"
	labels["machine-template-hash"] = "2761453907-4lbkc"
	set.SetLabels(labels)
	set.SetAnnotations(map[string]string{
		"machinedeployment.clusters.x-k8s.io/desired-replicas": "3", "machinedeployment.clusters.x-k8s.io/max-replicas": "4",
		"machinedeployment.clusters.x-k8s.io/revision": "1",
	})
	set.SetOwnerReferences(g.NewChild("").OwnerReferences)
	set.SetFinalizers([]string{"cluster.x-k8s.io/machineset", suite.Finalizer})
	if err := g.Plane.Create(ctx, set, client.FieldOwner("capi-machinedeployment")); err != nil {
		return nil, err
	}
	status := `{"status":{"replicas":3,"readyReplicas":3,"availableReplicas":3,"observedGeneration":1,"conditions":` +
		conditionsJSON("MachinesReady", "MachinesUpToDate", "ScalingUp", "ScalingDown", "Remediating", "Paused", "Deleting") + `}}`
	return set, g.Plane.Status().Patch(ctx, set, suite.Merge(status), client.FieldOwner("manager"))
}

// realisticMachine creates a running Machine of a topology, with the conditions that Cluster API 1.14 gives one.
func realisticMachine(g *suite.Guard) (*unstructured.Unstructured, error) {
	status := `{"phase":"Running","observedGeneration":1,"nodeRef":{"name":"node"},"conditions":` + conditionsJSON("Available", "Ready",
		"UpToDate", "BootstrapConfigReady", "InfrastructureReady", "NodeHealthy", "NodeReady", "Updating", "Paused", "Deleting") + `}`
	words := "finalizer=machine.cluster.x-k8s.io label=" + plane.OwnedLabel
	return g.Plane.AddPart(g.Name, "Machine", suite.Unique("prod-md-0-x7k2p"), words, status)
}

// realisticCluster creates a protected Cluster whose topology has three groups of workers, with the conditions that Cluster API 1.14 gives one.
func realisticCluster(g *suite.Guard) (*unstructured.Unstructured, error) {
	status := `{"phase":"Provisioned","observedGeneration":1,"conditions":` + conditionsJSON("Available", "RemoteConnectionProbe",
		"InfrastructureReady", "ControlPlaneInitialized", "ControlPlaneAvailable", "ControlPlaneMachinesReady", "ControlPlaneMachinesUpToDate",
		"WorkersAvailable", "WorkerMachinesReady", "WorkerMachinesUpToDate", "TopologyReconciled", "RollingOut", "Remediating", "ScalingDown",
		"ScalingUp", "Paused", "Deleting") + `}`
	cluster, err := g.Plane.AddPart(g.Name, "Cluster", "prod", "finalizer=cluster.cluster.x-k8s.io label="+plane.OwnedLabel, status)
	if err != nil {
		return nil, err
	}
	return cluster, g.Plane.Patch(ctx, cluster, suite.Merge(`{"metadata":{"labels":{"topology-guard.io/protect":"true"}},
		"spec":{"topology":{"classRef":{"name":"class"},"version":"v1.34.0","controlPlane":{"replicas":3},"workers":{"machineDeployments":[
		{"class":"worker","name":"a","replicas":3},{"class":"worker","name":"b","replicas":3},{"class":"worker","name":"c","replicas":3}]}}}}`))
}

func conditionsJSON(types ...string) string {
	var conditions []string
	for _, name := range types {
		conditions = append(conditions, fmt.Sprintf(
			`{"type":%q,"status":"False","reason":"Not%[1]s","message":"","observedGeneration":1,"lastTransitionTime":"2026-01-01T00:00:00Z"}`, name))
	}
	return "[" + strings.Join(conditions, ",") + "]"
}

// stripReview returns what the API server really sends when the topology finalizer is stripped from a realisticSet.
func stripReview(b *testing.B) admissionv1.AdmissionRequest {
	b.Helper()
	g, captured := suite.InstallOn(b, suite.Shared, "mode: audit"), make(chan admissionv1.AdmissionRequest, 1)
	set, err := realisticSet(g)
	require.NoError(b, err)
	g.Register("Mutating", suite.ServeWebhook(b, func(req admission.Request) admission.Response {
		captured <- req.AdmissionRequest
		return admission.Allowed("")
	}), "rules: [{apiGroups: [cluster.x-k8s.io], apiVersions: ['*'], resources: [machinesets], operations: [UPDATE]}]")
	require.NoError(b, suite.Shared.Patch(ctx, set, suite.Merge(`{"metadata":{"finalizers":["cluster.x-k8s.io/machineset"]}}`), client.FieldOwner("gitops")))
	return <-captured
}

// encode returns the review's body, after a change to both objects.
func encode(b *testing.B, req admissionv1.AdmissionRequest, change func(obj *unstructured.Unstructured, old bool)) []byte {
	b.Helper()
	for i, raw := range []*[]byte{&req.OldObject.Raw, &req.Object.Raw} {
		obj := plane.Object(string(*raw))
		if change != nil {
			change(obj, i == 0)
		}
		var err error
		*raw, err = obj.MarshalJSON()
		require.NoError(b, err)
	}
	review := admissionv1.AdmissionReview{Request: &req}
	review.SetGroupVersionKind(admissionv1.SchemeGroupVersion.WithKind("AdmissionReview"))
	body, err := json.Marshal(review)
	require.NoError(b, err)
	return body
}

// caller posts reviews over TLS, on connections that it keeps, as the API server does.
type caller struct {
	*http.Client
	url string
}

func newCaller(pod *plane.Pod) caller {
	transport := &http.Transport{TLSClientConfig: pod.TLS(), MaxIdleConnsPerHost: 64}
	return caller{&http.Client{Transport: transport, Timeout: plane.Patience}, pod.Webhook + "/mutate/machinesets"}
}

// restore fails unless the answer is a patch.
func (c caller) restore(body []byte) error {
	resp, err := c.Post(c.url, "application/json", bytes.NewReader(body))
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	answer, err := io.ReadAll(resp.Body)
	if err == nil && !bytes.Contains(answer, []byte(`"patch":`)) {
		err = fmt.Errorf("%s: %s", resp.Status, answer)
	}
	return err
}
