// Package telemetry is where decisions and errors go: the audit log, metrics and Kubernetes Events.
package telemetry

import (
	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Component names the part of the service that met an error.
type Component string

// The values of the component label.
const (
	Mutate    Component = "mutate"
	Guard     Component = "guard"
	Witness   Component = "witness"
	Observer  Component = "observer"
	Order     Component = "order"
	Probe     Component = "probe"
	Audit     Component = "audit"
	Companion Component = "companion"
	Backfill  Component = "backfill"
)

// Errors logs and counts failures, which are kept apart from decisions.
type Errors struct {
	log   logr.Logger
	total *prometheus.CounterVec
}

// NewErrors registers the error counter, with every series at zero so that an alert sees the first error.
func NewErrors(log logr.Logger, registry prometheus.Registerer) *Errors {
	total := promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "topology_guard_errors_total", Help: "Failures, by the part of the service that met them.",
	}, []string{"component"})
	for _, c := range []Component{Mutate, Guard, Witness, Observer, Order, Probe, Audit, Companion, Backfill} {
		total.WithLabelValues(string(c))
	}
	return &Errors{log: log, total: total}
}

// Report logs and counts one failure. The details are pairs of key and value.
func (e *Errors) Report(c Component, err error, details ...any) {
	e.total.WithLabelValues(string(c)).Inc()
	e.log.WithName(string(c)).Error(err, "Failed", details...)
}
