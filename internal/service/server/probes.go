package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/topology-guard/topology-guard/certs"
	"github.com/topology-guard/topology-guard/internal/service/deletecheck"
	"github.com/topology-guard/topology-guard/internal/service/telemetry"
)

// health is what the probes go by.
type health struct {
	stopping context.Context
	serving  *certs.Serving
	auditLog *telemetry.Stream
	hooks    webhook.Server
	deletes  *deletecheck.Checker
}

// fault returns what keeps a running replica from being ready. A replica whose audit log has stalled still answers what it is sent.
func (h health) fault() error {
	if err := h.auditLog.Check(); err != nil {
		return fmt.Errorf("audit lines do not reach standard output: %w", err)
	}
	return h.serving.Check()
}

// gauge exports readiness, as Prometheus scrapes a pod whether it is ready or not.
func (h health) gauge() prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "topology_guard_ready", Help: "1 if this replica is ready."}, func() float64 {
		if h.fault() != nil || h.stopping.Err() != nil || !h.deletes.HasStarted() {
			return 0
		}
		return 1
	})
}

// probes serves liveness and readiness. Liveness fails only for what a restart mends: it would not renew a certificate, and
// would lose the audit lines that wait.
func (h health) probes(log logr.Logger) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/healthz", func(w http.ResponseWriter, _ *http.Request) {
		if h.auditLog.Closed() {
			http.Error(w, "standard output is closed", http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
	mux.HandleFunc("/readyz", func(w http.ResponseWriter, r *http.Request) {
		err := h.fault()
		switch {
		case err != nil:
			log.Error(err, "Not ready")
		case h.stopping.Err() != nil:
			err = errors.New("shutting down")
		case !h.deletes.HasStarted():
			err = errors.New("still listing the providers' objects, to learn which credentials are in use")
		default:
			err = h.hooks.StartedChecker()(r)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
	return mux
}

func serveHTTP(ctx context.Context, flag, address string, handler http.Handler) error {
	server := &http.Server{Addr: address, Handler: handler, ReadTimeout: ioTimeout, IdleTimeout: 2 * time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("%s: %w", flag, err)
	}
	return nil
}
