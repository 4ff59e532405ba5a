//go:build upgrade

package upgrade

import (
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// replicas plays the Deployment's controller for two pods.
type replicas struct {
	*suite.Stream
	t    *testing.T
	pods []*plane.Pod
}

// settle lets the old pods serve the new entries for a while, and then replaces them if their template has changed.
func (r *replicas) settle() {
	r.AwaitTrust()
	r.Await()
	deployment := &appsv1.Deployment{}
	require.NoError(r.t, r.Plane.Get(ctx, r.Key(), deployment))
	if !reflect.DeepEqual(deployment.Spec.Template, r.pods[0].Template) {
		r.pods = r.Roll(r.pods...)
	}
}

func (r *replicas) Addresses() (addresses []string) {
	for _, pod := range r.pods {
		require.NoError(r.t, pod.SyncCertificate())
		addresses = append(addresses, strings.TrimPrefix(pod.Webhook, "https://"))
	}
	return addresses
}

func (r *replicas) DeletePod() {
	require.NoError(r.t, r.pods[0].Terminate())
	r.pods[0] = r.Start()
}

type byHelm struct{ *replicas }

func (h byHelm) Set(values ...string) {
	_, err := h.Helm("upgrade", append(suite.SetFlags(values...), h.Chart, "--reset-then-reuse-values")...)
	require.NoError(h.t, err)
	h.settle()
}

func (h byHelm) Rollback() {
	_, err := h.Helm("rollback")
	require.NoError(h.t, err)
	h.settle()
}

func (h byHelm) Test() {
	report, err := h.HelmTest()
	require.NoError(h.t, err, report)
	require.Regexp(h.t, "reachable +ok", report)
}

func (h byHelm) Uninstall() error {
	_, err := h.Helm("uninstall")
	return err
}

// byKubectl applies the output of helm template, as GitOps tools do.
type byKubectl struct {
	*replicas
	values, previous []string
	manifests        string
}

func (k *byKubectl) apply() {
	args, err := k.ChartArgs(suite.Confine(k.Name), values, "helmTest: {enabled: false}")
	require.NoError(k.t, err)
	k.manifests, err = k.Helm("template", append(append(args, "--kube-version=1.30.0"), suite.SetFlags(k.values...)...)...)
	require.NoError(k.t, err)
	require.NoError(k.t, k.kubectl("apply", "--server-side")) // With no --force-conflicts.
}

func (k *byKubectl) kubectl(args ...string) error {
	cmd := k.Plane.Command("kubectl", append(args, "-f", "-")...)
	cmd.Stdin = k.manifests
	_, err := cmd.Run()
	return err
}

func (k *byKubectl) Set(values ...string) {
	k.previous, k.values = k.values, append(k.values, values...)
	k.apply()
	k.settle()
}

func (k *byKubectl) Rollback() {
	k.values = k.previous
	k.apply()
	k.settle()
}

func (k *byKubectl) Test() {
	results, err := k.Doctor()
	require.NoError(k.t, err)
	suite.RequireResult(k.t, results, "reachable ok")
}

func (k *byKubectl) Uninstall() error { return k.kubectl("delete", "--wait=false") }

const values = "{tls: {source: certManager}, shutdownDelaySeconds: 1}"

// start begins the stream before the first pod, as the entries come first in a real install.
func (r *replicas) start() {
	r.Stream = suite.StartStreamEvery(r.Guard, pause)
	r.AwaitOutage()
	r.AwaitTrust()
	r.pods = []*plane.Pod{r.Start(), r.Start()}
	r.TakeFailures()
}

func TestEveryChangeBesideTheRealCertManager(t *testing.T) {
	t.Parallel()
	prepare := func(t *testing.T) *replicas {
		t.Parallel()
		return &replicas{Stream: &suite.Stream{Guard: suite.Prepare(t, suite.Shared)}, t: t}
	}
	for name, program := range suite.Helms(t) {
		t.Run(name, func(t *testing.T) {
			r := prepare(t)
			r.HelmProgram = program
			r.Install(values)
			r.start()
			suite.Tour(t, r.Stream, byHelm{r})
		})
	}
	t.Run("kubectl apply --server-side", func(t *testing.T) {
		k := &byKubectl{replicas: prepare(t)}
		k.apply()
		require.NoError(t, k.Plane.AwaitWebhooks())
		k.start()
		suite.Tour(t, k.Stream, k)
	})
}
