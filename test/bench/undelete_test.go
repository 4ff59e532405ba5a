//go:build bench

package bench

import (
	"errors"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/topology-guard/topology-guard/test/suite"
)

// Every Machine is terminating, so each is replaced, and each release is judged by the installed webhook.
func BenchmarkUndelete(b *testing.B) {
	p := suite.OwnPlane(b)
	require.NoError(b, errors.Join(p.InstallClusterAPI("clusters", "machinedeployments", "machinesets"), p.InstallAcme()))
	release, err := p.Install("topology-guard")
	require.NoError(b, err)
	pod, err := release.StartPod()
	require.NoError(b, err)
	defer pod.Crash()

	const paused = `{"conditions":[{"type":"Paused","status":"True","reason":"Paused","message":"","lastTransitionTime":"2027-01-01T00:00:00Z"}]}`
	took := map[int]time.Duration{}
	for _, machines := range []int{30, 300} {
		namespace := fmt.Sprint("ns-", machines)
		require.NoError(b, p.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}))
		add := func(kind, name, words string) error {
			_, err := p.AddPart(namespace, kind, name, words, paused)
			return err
		}
		require.NoError(b, errors.Join(
			add("Cluster", "prod", "terminating finalizer=cluster.cluster.x-k8s.io"),
			add("AcmeCluster", "prod", "owner=Cluster/prod finalizer=acme.test/network"),
			add("MachineSet", "set", "terminating finalizer=cluster.x-k8s.io/machineset owner=Cluster/prod")))
		suite.InParallel(b, machines, func(i int) error {
			name := fmt.Sprint("m", i)
			return errors.Join(
				add("Machine", name, "terminating finalizer=machine.cluster.x-k8s.io owner=MachineSet/set"),
				add("AcmeMachine", name, "finalizer=acme.test/vm owner=Machine/"+name))
		})
		command := suite.CLI(b, p, "undelete", "cluster/prod", "-n", namespace, "--yes", "--reason=test", "--journal="+filepath.Join(b.TempDir(), "journal"))
		untilPaused := timeUntilPaused(b, dynamic.NewForConfigOrDie(p.Config), namespace)
		var out string
		out, took[machines], _, _ = cost(b, command)
		require.Contains(b, out, fmt.Sprint("has kept ", machines, " Machines"))
		suite.Target(b, (<-untilPaused).Seconds(), fmt.Sprint("s-to-pause-at-", machines), 1)
	}
	suite.Target(b, took[300].Seconds(), "s-at-300", 30)
	suite.Target(b, took[300].Seconds()/took[30].Seconds(), "x-time", 12)
}

// timeUntilPaused counts from now until a watch shows the pause.
func timeUntilPaused(b *testing.B, api dynamic.Interface, namespace string) <-chan time.Duration {
	clusters := schema.GroupVersionResource{Group: "cluster.x-k8s.io", Version: "v1beta2", Resource: "clusters"}
	changes, err := api.Resource(clusters).Namespace(namespace).Watch(ctx, metav1.ListOptions{})
	require.NoError(b, err)
	start, took := time.Now(), make(chan time.Duration, 1)
	go func() {
		defer changes.Stop()
		for change := range changes.ResultChan() {
			cluster, isObject := change.Object.(*unstructured.Unstructured)
			if !isObject {
				continue
			}
			if isPaused, _, _ := unstructured.NestedBool(cluster.Object, "spec", "paused"); isPaused {
				break
			}
		}
		took <- time.Since(start)
	}()
	return took
}
