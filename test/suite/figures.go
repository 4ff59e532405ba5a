package suite

import (
	"slices"
	"testing"
	"time"
)

// The benchmarks each run once, under make bench. They set their own counts, and fail when they miss a target.

// Target reports a figure that must not be over the limit.
func Target(b *testing.B, value float64, unit string, limit float64) {
	b.Helper()
	Figure(b, value, unit)
	if value > limit {
		b.Errorf("%.3g %s misses the target of %.3g", value, unit, limit)
	}
}

// Figure reports a figure that has no target.
func Figure(b *testing.B, value float64, unit string) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(value, unit)
	b.Cleanup(func() {
		if b.Failed() { // Go prints no metric of a benchmark that has failed.
			b.Logf("%.4g %s", value, unit)
		}
	})
}

// Median is in seconds.
func Median(times []time.Duration) float64 {
	return slices.Sorted(slices.Values(times))[len(times)/2].Seconds()
}

// Timed returns how long f takes.
func Timed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}
