package causes_test

import (
	"testing"
	"time"

	"github.com/topology-guard/topology-guard/test/world"
)

var hostingCases = []example{
	{"the Cluster's machine is a Node here", func(w *world.World) {
		w.Nodes = []string{"acme://m0"}
		w.DeleteCluster(time.Minute)
	}, "AcmeMachine/m0 self-hosted", `(?s)can never finish.*topology-guard undelete cluster/prod`},
	{"another's is", func(w *world.World) {
		w.Nodes = []string{"acme://m00"}
		w.DeleteCluster(time.Minute)
	}, "AcmeMachine/m0 in-progress", "Safe: Wait"},
}

func TestHostingCauses(t *testing.T) { try(t, hostingCases) }
