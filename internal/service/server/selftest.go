package server

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/topology-guard/topology-guard/internal/webhooks"
)

// selfTest makes the API server call a replica now and then. A pod cannot see a call that never arrives, and most webhooks fail
// open.
func selfTest(ctx context.Context, o Options, registry prometheus.Registerer) {
	reachable := promauto.With(registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "topology_guard_reachable",
		Help: "1 if the API server reached and trusted a replica in the last self-test. Absent if it called none.",
	}, nil)
	// The first call waits for a tick too, as a new pod is not behind the Service yet.
	for ticks := time.Tick(o.Config.SelfTest.Interval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		limited, cancel := context.WithTimeout(ctx, 20*time.Second)
		answer, err := webhooks.SendProbe(limited, o.Cluster, o.Config.SelfTest.Namespace, o.Config.Installation)
		cancel()
		switch {
		case answer.Digest != "":
			reachable.WithLabelValues().Set(1)
		case webhooks.ProbeFailed(err):
			reachable.WithLabelValues().Set(0)
			o.Log.Error(err, "The API server cannot call the pods")
		case ctx.Err() == nil:
			reachable.Reset()
			o.Log.Error(err, "The self-test called no replica; the webhooks may be switched off")
		}
	}
}
