// Command webhook is the topology-guard binary: the service, and the tools for those who operate it.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/topology-guard/topology-guard/internal/output"
	"github.com/topology-guard/topology-guard/internal/version"
)

func main() {
	root := &cobra.Command{
		Use:           "topology-guard",
		Short:         "Keep Cluster API's topology finalizers from being stripped",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(newServe(), newDoctor(), newScan(), newRelease(), newAudit(), newVersion())
	// kubectl finds a plugin, and its completion, by these file names.
	program := filepath.Base(os.Args[0])
	if strings.HasPrefix(program, "kubectl") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl topology-guard"}
	}
	if strings.HasPrefix(program, "kubectl_complete-") {
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, os.Args[1:]...))
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "error:", output.Safe(strings.Join(strings.Fields(err.Error()), " ")))
		os.Exit(1)
	}
}

func newVersion() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "topology-guard %s %s %s/%s\n", version.Version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
}
