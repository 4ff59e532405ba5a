package telemetry

import (
	"fmt"
	"io"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// auditBuffer holds some 7,000 lines.
const auditBuffer = 4 << 20

// NewAuditLog returns the Stream for audit lines. A line that is lost is counted, and goes to the service's own log.
func NewAuditLog(out io.Writer, errors *Errors, registry prometheus.Registerer) *Stream {
	lost := promauto.With(registry).NewCounter(prometheus.CounterOpts{
		Name: "topology_guard_audit_lines_lost_total", Help: "Audit lines that will never reach standard output.",
	})
	s := NewStream(out, auditBuffer, func(err error, line []byte) {
		if line != nil {
			lost.Inc()
		}
		errors.Report(Audit, fmt.Errorf("standard output: %w", err), "lostLine", string(line))
	})
	promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "topology_guard_audit_lines_waiting", Help: "Audit lines that are not on standard output yet.",
	}, func() float64 { return float64(s.Waiting()) })
	return s
}
