//go:build newest

package libraries

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/examples/podset"
	"github.com/topology-guard/topology-guard/test/suite"
)

// This is the ground for the comparison in docs/controllers.md.
func TestTheReadYourWritesClientWaitsOutAStalledWatch(t *testing.T) {
	t.Parallel()
	r := newRig(t, rigOptions{naive: true, manager: ctrl.Options{Client: client.Options{
		Cache: &client.CacheOptions{EnableReadYourWritesConsistency: new(true)},
	}}})
	c, resume := r.mgr.GetClient(), r.Hold("pods")
	pod := podset.NewPod(&podset.PodSet{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: "x"}, Spec: podset.Spec{Image: "web"}})
	require.NoError(t, c.Create(ctx, pod))
	require.NoError(t, suite.Shared.Delete(ctx, pod))

	brief, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	pods := &corev1.PodList{}
	require.ErrorIs(t, c.List(brief, pods, client.MatchingLabels{"of": "another-owner"}), context.DeadlineExceeded, "every list of pods blocks")
	resume()
	suite.AwaitEqual(t, 0, func() int { require.NoError(t, c.List(ctx, pods)); return len(pods.Items) })
}
