package cli

import (
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/go-logr/zapr"
	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/topology-guard/topology-guard/internal/cli/connection"
	"github.com/topology-guard/topology-guard/internal/cli/output"
	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/service/server"
	"github.com/topology-guard/topology-guard/internal/service/telemetry"
	"github.com/topology-guard/topology-guard/internal/text"
)

// newServe returns the serve command.
func newServe() *cobra.Command {
	var (
		o                 server.Options
		configFile, level string
	)
	cmd := &cobra.Command{
		Use:     "serve",
		Short:   "Run the webhook",
		Long:    "Run the webhook. Audit lines go to standard output, and the service's own log to standard error.",
		Example: "  topology-guard serve --config=config.yaml --cert-dir=./certs",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			minimum, err := zapcore.ParseLevel(level)
			if err != nil {
				return fmt.Errorf("--log-level: %w", err)
			}
			// This trades a tenth more CPU for a peak that stays near the memory which the chart requests.
			debug.SetGCPercent(50)
			// Otherwise a reader that goes away would kill the service without a word.
			signal.Ignore(syscall.SIGPIPE)
			// Whatever stalls standard output is likely to stall this too, and there is nowhere left to report that.
			stderr := telemetry.NewStream(os.Stderr, 4<<20, func(error, []byte) {})
			encoding := zap.NewProductionEncoderConfig()
			encoding.EncodeTime = zapcore.RFC3339NanoTimeEncoder
			core := zapcore.NewCore(zapcore.NewJSONEncoder(encoding), zapcore.AddSync(text.JSONWriter{To: stderr}), minimum)
			o.Log = zapr.NewLogger(zap.New(core))
			ctrllog.SetLogger(o.Log)
			klog.SetLogger(o.Log)

			if o.Config, err = config.Load(configFile); err != nil {
				return err
			}
			kubeconfig := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil)
			if o.Cluster, err = connection.RESTConfig(kubeconfig); err != nil {
				return err
			}
			o.AuditLog = cmd.OutOrStdout()
			defer stderr.Flush(time.Second)
			if err := server.Run(cmd.Context(), o); err != nil {
				output.PrintError(stderr, err) // Through the stream, or it could hang.
				return output.ExitError(1)
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&configFile, "config", "", "config file; without one, the chart's default rules apply")
	flags.StringVar(&o.CertDir, "cert-dir", "/etc/topology-guard/tls", "directory that holds tls.crt and tls.key")
	flags.StringVar(&o.WebhookAddress, "webhook-bind-address", ":9443", "host:port of the webhook")
	flags.StringVar(&o.MetricsAddress, "metrics-bind-address", ":8080", "host:port of /metrics")
	flags.StringVar(&o.HealthAddress, "health-probe-bind-address", ":8081", "host:port of /healthz and /readyz")
	flags.DurationVar(&o.ShutdownDelay, "shutdown-delay", 0, "how long to keep serving after SIGTERM")
	flags.StringVar(&level, "log-level", "info", "debug, info or error; audit lines are written at every level")
	return cmd
}
