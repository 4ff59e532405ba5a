//go:build bench

package answers

import (
	"syscall"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/internal/cli/scan"
	"github.com/topology-guard/topology-guard/internal/cli/why"
	"github.com/topology-guard/topology-guard/test/world"
)

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// cost returns the mean CPU of that many runs, and the size of the output.
func cost(b *testing.B, runs int, command func() *cobra.Command, file, format string) (mean time.Duration, size int) {
	start := cpuTime(b)
	for range runs {
		out, _, err := world.Execute(command(), file, "-f", "-", "-o", format)
		require.NoError(b, err)
		size = len(out)
	}
	return (cpuTime(b) - start) / time.Duration(runs), size
}

// BenchmarkTenTimesTheObjects compares 5,000 machines, or links of a chain, with 500.
func BenchmarkTenTimesTheObjects(b *testing.B) {
	const most = 15.0
	for name, shape := range shapes {
		small, large := world.Saved(b, shape(b, 500).Snapshot()), world.Saved(b, shape(b, 5000).Snapshot())
		for _, command := range []func() *cobra.Command{why.NewCommand, scan.NewCommand} {
			for _, format := range []string{"table", "json"} {
				b.Run(name+"/"+command().Name()+"/"+format, func(b *testing.B) {
					// Both sides do as much in all, or the small one could slip between two garbage collections.
					smallCPU, smallSize := cost(b, 30, command, small, format)
					largeCPU, largeSize := cost(b, 3, command, large, format)
					cpu, output := float64(largeCPU)/float64(smallCPU), float64(largeSize)/float64(smallSize)
					b.ReportMetric(cpu, "times-the-CPU")
					b.ReportMetric(output, "times-the-output")
					require.LessOrEqual(b, cpu, most)
					require.LessOrEqual(b, output, most)
				})
			}
		}
	}
}
