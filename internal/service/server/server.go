// Package server runs the service: the webhook, its probes and metrics, the companion and backfill.
package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/topology-guard/topology-guard/certs"
	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/service/companion"
	"github.com/topology-guard/topology-guard/internal/service/coverage"
	"github.com/topology-guard/topology-guard/internal/service/deletecheck"
	"github.com/topology-guard/topology-guard/internal/service/telemetry"
	"github.com/topology-guard/topology-guard/pkg/audit"
)

// Options are what serve's flags and environment provide.
type Options struct {
	Config                                        *config.Config
	Cluster                                       *rest.Config
	CertDir                                       string
	WebhookAddress, MetricsAddress, HealthAddress string
	ShutdownDelay                                 time.Duration
	AuditLog                                      io.Writer
	Log                                           logr.Logger
}

// Run serves until ctx ends, and then drains. It does not need the API server to be up.
func Run(ctx context.Context, o Options) error {
	serving, err := certs.NewServing(o.CertDir, o.Log.WithName("certs"))
	if err != nil {
		return err
	}
	hooks := newHookServer(o.WebhookAddress, serving, o.Log.WithName("webhook"))
	api, err := newClients(o.Cluster)
	if err != nil {
		return err
	}

	// Parts stop in order: the webhook after the delay, then the companion, then the rest.
	group, running := errgroup.WithContext(context.WithoutCancel(ctx))
	running, stop := context.WithCancel(running)
	defer stop()
	admitting, stopAdmitting := context.WithCancel(running)
	defer stopAdmitting()

	registry := newRegistry(serving)
	failures := telemetry.NewErrors(o.Log, registry)
	var events audit.Recorder
	if o.Config.Events {
		events = telemetry.NewEvents(running, api.core)
	}
	auditLog := telemetry.NewAuditLog(o.AuditLog, failures, registry)
	recorder := telemetry.NewRecorder(auditLog, o.Config.Rules, events, failures, registry)
	receipts := companion.New(companion.Options{
		Children: o.Config.Children, Window: o.Config.Window, Metadata: api.metadata, Events: api.core,
		Recorder: recorder, Errors: failures, Registry: registry, Log: o.Log.WithName("companion"),
	})
	deletes := deletecheck.New(running, deletecheck.Options{
		Config: o.Config, Dynamic: api.dynamic, Reader: &kube.Reader{Discovery: api.discovery, PageSize: pageSize}, Reviews: api.reviews,
		Recorder: recorder, Errors: failures, Registry: registry,
	})
	state := health{stopping: ctx, serving: serving, auditLog: auditLog, hooks: hooks, deletes: deletes}
	registry.MustRegister(state.gauge())
	drain := Routes{
		Config: o.Config, Reviews: api.reviews, Recorder: recorder, Errors: failures, Observer: receipts, Deletes: deletes,
	}.Register(hooks.Register)

	group.Go(func() error {
		return serveHTTP(running, "--metrics-bind-address", o.MetricsAddress, metricsPage(registry))
	})
	group.Go(func() error {
		return serveHTTP(running, "--health-probe-bind-address", o.HealthAddress, state.probes(o.Log))
	})
	group.Go(func() error { return serving.Start(running) })
	start := func(ctx context.Context, run func(context.Context)) {
		group.Go(func() error {
			run(ctx)
			return nil
		})
	}
	start(running, receipts.Run)
	if o.Config.SelfTest.Interval > 0 {
		start(admitting, func(ctx context.Context) { selfTest(ctx, o, registry) })
	}
	if o.Config.Backfill {
		filler := coverage.New(coverage.Options{
			Config: o.Config, Metadata: api.metadata, Discovery: api.discovery,
			Recorder: recorder, Errors: failures, Log: o.Log.WithName("backfill"),
		})
		registry.MustRegister(filler)
		start(admitting, filler.Run)
	}
	group.Go(func() error {
		defer stop()
		if err := hooks.Start(admitting); err != nil {
			return fmt.Errorf("--webhook-bind-address: %w", err)
		}
		receipts.Flush(running)
		return nil
	})

	announce(o)
	select {
	case <-running.Done():
	case <-ctx.Done():
		// The API server keeps calling until the pod's endpoint is withdrawn.
		o.Log.Info("Draining", "delay", o.ShutdownDelay.String())
		drain()
		time.AfterFunc(o.ShutdownDelay, stopAdmitting)
	}
	err = group.Wait()
	if lost := auditLog.Flush(flushTimeout); lost > 0 {
		err = errors.Join(err, fmt.Errorf("%d audit lines never reached standard output", lost))
	}
	return err
}

// flushTimeout fits in the chart's grace period, after the drain.
const flushTimeout = 3 * time.Second

func announce(o Options) {
	o.Log.Info("Started", "version", Version, "config", o.Config.Digest, "rules", len(o.Config.Rules))
	for _, rule := range o.Config.Named {
		if warning := config.InjectsEverywhere(rule); warning != "" {
			o.Log.Error(nil, "WARNING: "+warning) // At this level it is never filtered out.
		}
	}
}

func metricsPage(registry *prometheus.Registry) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/metrics", promhttp.HandlerFor(prometheus.Gatherers{registry, ctrlmetrics.Registry}, promhttp.HandlerOpts{}))
	return mux
}

func newRegistry(serving *certs.Serving) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "topology_guard_certificate_expiry_timestamp_seconds", Help: "When the serving certificate expires.",
		}, func() float64 { return float64(serving.NotAfter().Unix()) }),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "topology_guard_build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": Version},
		}, func() float64 { return 1 }),
	)
	return registry
}
