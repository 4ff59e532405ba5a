package causes_test

import (
	"testing"
	"time"

	"github.com/topology-guard/topology-guard/test/world"
)

var ownersCases = []example{
	{"the Machine was forced out", func(w *world.World) {
		w.Get("AcmeMachine/m0").Deleted(time.Hour)
		w.Remove("Machine")
	}, "AcmeMachine/m0 owner-gone", `(?s)Some controllers finish all the same.*whether it is at work.*delete by hand acme://m0`},

	{"the Cluster was forced out", func(w *world.World) {
		w.DeleteCluster(time.Hour)
		w.Remove("Cluster", "AcmeMachine")
	}, "Machine/m0 cluster-gone", "First check that it has not moved"},
}

func TestOwnersCauses(t *testing.T) { try(t, ownersCases) }
