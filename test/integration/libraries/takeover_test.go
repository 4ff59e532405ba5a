package libraries

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/examples/podset"
	"github.com/topology-guard/topology-guard/pkg/expectations"
	"github.com/topology-guard/topology-guard/test/suite"
)

// lead runs a leader until the set has that many pods, and stops it.
func lead(t *testing.T, o rigOptions, replicas int) {
	t.Run("the leader", func(t *testing.T) {
		leader := newRig(t, o)
		set := &podset.PodSet{}
		if err := suite.Shared.Get(ctx, client.ObjectKey{Namespace: o.namespace, Name: "set"}, set); err != nil {
			set = leader.createSet(replicas)
		}
		require.NoError(t, suite.Shared.Patch(ctx, set, suite.Merge(fmt.Sprintf(`{"spec":{"replicas":%d}}`, replicas))))
		suite.AwaitEqual(t, replicas, func() int { return len(leader.pods()) })
	})
}

func TestAStandbyWhoseOwnerIsStaleDeletesNothing(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ podsStall, mayList bool }{
		"its pods are stale too": {true, true}, "its pods are not": {false, true}, "it may not list the owners": {true, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := rigOptions{namespace: suite.NewNamespace(t)}
			lead(t, o, 3)
			standby := newRig(t, rigOptions{namespace: o.namespace, standby: true})
			standby.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
				if !tc.mayList && strings.HasSuffix(r.URL.Path, "/podsets") && r.URL.Query().Get("watch") == "" {
					w.WriteHeader(http.StatusForbidden)
					return
				}
				forward.ServeHTTP(w, r)
			})
			resume := standby.Hold("podsets")
			if tc.podsStall {
				standby.Hold("pods")
			}
			lead(t, o, 5)

			standby.waiting.Store(false)
			standby.settle()
			require.ErrorIs(t, *standby.lastError.Load(), expectations.ErrStaleOwner)
			resume()
			suite.AwaitEqual(t, true, func() bool { standby.settle(); return *standby.lastError.Load() == nil })
			require.Zero(t, standby.requests("DELETE", "")+standby.requests("POST", ""))
		})
	}
}

// The old leader has no tracker, so its pods have no label.
func TestTheFirstRolloutOfAControllerThatAdoptsTheTracker(t *testing.T) {
	t.Parallel()
	old := rigOptions{namespace: suite.Install(t).Name, naive: true}
	lead(t, old, 2)
	r := newRig(t, rigOptions{namespace: old.namespace, standby: true})
	r.Hold("pods")
	lead(t, old, 4)
	for _, pod := range r.pods() {
		if r.mgr.GetCache().Get(ctx, client.ObjectKeyFromObject(&pod), &corev1.Pod{}) == nil {
			require.NoError(t, suite.Shared.Delete(ctx, &pod))
			break
		}
	}
	r.waiting.Store(false)
	suite.AwaitEqual(t, true, func() bool { r.settle(); return *r.lastError.Load() == nil })
	require.Equal(t, 1, r.requests("POST", ""), "it has seen the two that came, and the one that went")
	require.Len(t, r.pods(), 4)

	// This is the step that the docs give, after which the older pods get receipts too.
	_, err := suite.Shared.Kubectl("label", "pods", "-n", old.namespace, "--all", "--overwrite", expectations.ExpectedLabel+"=true")
	require.NoError(t, errors.Join(err, suite.Shared.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(old.namespace))))
	suite.AwaitEqual(t, 4, func() int { return len(r.pods()) })
}
