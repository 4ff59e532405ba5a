// Package cli is the topology-guard program: the service, and the tools for those who operate it.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/topology-guard/topology-guard/internal/cli/audit"
	"github.com/topology-guard/topology-guard/internal/cli/cleanup"
	"github.com/topology-guard/topology-guard/internal/cli/doctor"
	"github.com/topology-guard/topology-guard/internal/cli/output"
	"github.com/topology-guard/topology-guard/internal/cli/release"
	"github.com/topology-guard/topology-guard/internal/cli/scan"
	"github.com/topology-guard/topology-guard/internal/cli/undelete"
	"github.com/topology-guard/topology-guard/internal/cli/why"
	"github.com/topology-guard/topology-guard/internal/service/server"
)

// NewCommand returns the program with all its commands.
func NewCommand() *cobra.Command {
	root := &cobra.Command{
		Use:               "topology-guard",
		Short:             "Guard Cluster API's finalizers, and find out why a deletion is stuck",
		SilenceUsage:      true,
		SilenceErrors:     true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return checkValues(cmd.Flags()) },
	}
	root.AddCommand(newServe(), doctor.NewCommand(), scan.NewStatusCommand(), why.NewCommand(), scan.NewCommand(),
		release.NewCommand(), undelete.NewCommand(), cleanup.NewCommand(), audit.NewCommand(), newVersion())
	return root
}

// Main runs the command that os.Args names, and exits if it fails.
func Main() {
	root := NewCommand()
	// kubectl finds a plugin, and its completion, by these file names.
	program := filepath.Base(os.Args[0])
	if strings.HasPrefix(program, "kubectl") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl topology-guard"}
	}
	if strings.HasPrefix(program, "kubectl_complete-") {
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, os.Args[1:]...))
	}

	ctx, stop := signal.NotifyContext(context.Background(), endSignals()...)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	err := root.ExecuteContext(ctx)
	if code, ok := errors.AsType[output.ExitError](err); ok {
		os.Exit(int(code))
	} else if err != nil {
		output.PrintError(os.Stderr, err)
		os.Exit(1)
	}
}

// endSignals let a command finish its write and print what it did. A lost terminal is one, unless nohup has been used.
func endSignals() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) {
		return []os.Signal{os.Interrupt, syscall.SIGTERM}
	}
	return []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP}
}

func newVersion() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			const line = "topology-guard %s %s %s/%s\n"
			_, err := fmt.Fprintf(cmd.OutOrStdout(), line, server.Version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
}
