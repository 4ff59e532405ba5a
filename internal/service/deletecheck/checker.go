// Package deletecheck answers the webhooks on deletes, and on the edits of a Cluster that come to one. It reads the cluster for
// internal/deletes and internal/edits, which decide.
package deletecheck

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/client-go/dynamic"

	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/review"
	"github.com/topology-guard/topology-guard/internal/service/telemetry"
	"github.com/topology-guard/topology-guard/pkg/audit"
)

// Options are what a Checker needs.
type Options struct {
	Config   *config.Config
	Dynamic  dynamic.Interface
	Reader   *kube.Reader
	Reviews  review.AccessReviewer
	Recorder audit.Recorder
	Errors   *telemetry.Errors
	Registry prometheus.Registerer
}

// Checker checks deletes.
type Checker struct {
	Options
	// catalog is nil if the config has the check off.
	catalog *catalog
	results *prometheus.CounterVec
}

// The counter has two results beside those of a verdict.
const (
	// warned is a refusal that is not enforced.
	warned deletes.Result = "warned"
	// postponed is a delete that could not be judged, and that its client is told to try again.
	postponed deletes.Result = "postponed"
)

// New returns a Checker whose watches last as long as ctx.
func New(ctx context.Context, o Options) *Checker {
	c := &Checker{Options: o, results: promauto.With(o.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "topology_guard_deletes_checked_total", Help: "Deletes that were checked, dry runs aside.",
	}, []string{"result"})}
	results := []deletes.Result{deletes.Passed, deletes.Overridden, deletes.Unsure, deletes.Refused, deletes.Protected, postponed, warned}
	for _, result := range results {
		c.results.WithLabelValues(string(result))
	}
	if o.Config.DeletionOrder.Mode != deletes.Off {
		c.catalog = newCatalog(ctx, o)
	}
	return c
}

// HasStarted reports whether the replica has had its chance to learn which credentials are in use. Until then it should get no delete.
func (c *Checker) HasStarted() bool { return c.catalog == nil || c.catalog.hasStarted.Load() }

func (c *Checker) count(result deletes.Result, record audit.Record) {
	if !record.DryRun {
		c.results.WithLabelValues(string(result)).Inc()
	}
}
