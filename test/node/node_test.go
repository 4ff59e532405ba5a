//go:build node

package node

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

const name = "topology-guard"

// stage deploys as the README and the manual say to.
type stage struct {
	*suite.Guard
	t    *testing.T
	pods corev1client.PodInterface
}

func (s stage) helm(verb string, args ...string) (string, error) {
	cmd := s.Plane.Command("helm", append([]string{verb, name, "-n", name}, args...)...)
	cmd.Slow = true // Helm has a time limit of its own.
	out, err := cmd.Run()
	return out.Stdout, err
}

func (s stage) change(verb string, args ...string) {
	s.t.Helper()
	_, err := s.helm(verb, append(args, "--wait")...)
	require.NoError(s.t, err)
	s.awaitReplicas()
}

// awaitReplicas waits until two are ready and the old ones have gone, and returns them.
func (s stage) awaitReplicas() (ready []corev1.Pod) {
	s.t.Helper()
	suite.Await(s.t, func() error {
		list, err := s.pods.List(ctx, replicas)
		if err != nil {
			return err
		}
		ready = nil
		for _, pod := range list.Items {
			if statuses := pod.Status.ContainerStatuses; pod.DeletionTimestamp == nil && len(statuses) == 1 && statuses[0].Ready {
				require.Zero(s.t, statuses[0].RestartCount, pod.Name)
				ready = append(ready, pod)
			}
		}
		if len(ready) != 2 || len(list.Items) != 2 {
			return fmt.Errorf("%d of %d pods are ready", len(ready), len(list.Items))
		}
		return nil
	})
	return ready
}

func (s stage) Set(values ...string) {
	s.change("upgrade", append(suite.SetFlags(values...), plane.Chart(), "--reset-then-reuse-values")...)
}

func (s stage) Rollback() { s.change("rollback") }

func (s stage) Test() {
	report, err := s.helm("test", "--logs")
	require.NoError(s.t, err)
	require.Equal(s.t, 1, strings.Count(report, "kubernetes-version"), "the report is printed once:\n%s", report)
	for _, check := range []string{"webhook-entries", "replicas", "ca-bundle", "cert-manager", "reachable"} {
		require.Regexp(s.t, check+" +ok", report)
	}
	out, err := suite.CLI(s.t, s.Plane, "audit", "--from-pods", "--dry-runs").Run()
	require.NoError(s.t, err)
	require.Contains(s.t, out.Stderr, "reaches back to")
	require.Contains(s.t, out.Stdout, "restored")
}

func (s stage) Addresses() (addresses []string) {
	for _, pod := range s.awaitReplicas() {
		addresses = append(addresses, pod.Status.PodIP+":9443")
	}
	return addresses
}

func (s stage) DeletePod() {
	require.NoError(s.t, s.pods.Delete(ctx, s.awaitReplicas()[0].Name, metav1.DeleteOptions{}))
	s.awaitReplicas()
}

func (s stage) Uninstall() error {
	_, err := s.helm("uninstall", "--wait")
	return err
}

func TestTheREADMEsInstallThroughEveryChange(t *testing.T) {
	_, err := plane.Binary()
	require.NoError(t, err)
	p := startCluster(t)
	s := stage{Guard: suite.Adopt(t, p.NewRelease(name)), t: t, pods: corev1client.NewForConfigOrDie(p.Config).Pods(name)}
	s.NodeLog = startShipper(t, s.pods).records
	t.Cleanup(func() {
		if t.Failed() {
			out, _ := p.Kubectl("get", "pods,events", "-n", name)
			t.Log(out.Stdout)
		}
	})

	t.Log("install")
	installed := make(chan error, 1)
	install := p.Command("bash", "-c", `cd "$0" && `+suite.ReadmeCommand(t, "helm install", image), plane.Root())
	install.Slow = true
	go func() {
		_, err := install.Run()
		installed <- err
	}()
	// The stream starts as soon as there is something to stop a strip, which is before there is a pod.
	suite.Await(t, func() error {
		if len(installed) > 0 {
			return plane.Final(fmt.Errorf("helm has ended: %w", <-installed))
		}
		return p.Get(ctx, client.ObjectKey{Name: name}, suite.Configurations(name)[1])
	})
	require.NoError(t, p.AwaitWebhooks())
	stream := suite.StartStreamEvery(s.Guard, 500*time.Millisecond)
	stream.AwaitOutage()
	require.NoError(t, <-installed)
	stream.Await()
	t.Logf("%d strips failed closed before a replica was ready", len(stream.TakeFailures()))
	s.awaitReplicas()
	_, err = p.Paste(suite.ReadmeCommand(t, "helm test", image))
	require.NoError(t, err)

	suite.Tour(t, stream, s)
	suite.Await(t, func() error {
		if list, err := s.pods.List(ctx, replicas); err != nil || len(list.Items) > 0 {
			return fmt.Errorf("pods are left: %w", err)
		}
		return nil
	})
}
