package causes_test

import (
	"testing"
	"time"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/test/world"
)

var pauseCases = []example{
	{"a move has stopped halfway", func(w *world.World) {
		w.Get("Cluster/prod").Spec = "{paused: true}"
		w.Get("AcmeMachine/m0").Deleted(time.Hour).Annotated(capi.MoveAnnotation)
	}, "AcmeMachine/m0 move-unfinished", `(?s)Safe: Do not unpause it here.*Risk \(orphans\).*kubeconfig=TARGET`},
	{"the Cluster was paused before its delete", func(w *world.World) {
		w.Get("Cluster/prod").Deleted(time.Hour).Spec = "{paused: true}"
	}, "Cluster/prod cluster-paused", `(?s)has not begun.*Risk \(destroys\).*unpause it`},
	{"one object is paused", func(w *world.World) {
		w.Get("AcmeMachine/m0").Deleted(time.Hour).Annotated(capi.PausedAnnotation)
	}, "AcmeMachine/m0 paused", `kubectl annotate \S+/m0 -n team cluster.x-k8s.io/paused-`},
}

func TestPauseCauses(t *testing.T) { try(t, pauseCases) }
