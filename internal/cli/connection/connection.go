// Package connection holds the flags with which a command reaches a cluster, and finds the rules in it.
package connection

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/runtime/schema"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // As in kubectl.
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/cli/output"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/shell"
)

// requestTimeout applies when --request-timeout is 0, so that a silent server cannot hang a command.
const requestTimeout = 20 * time.Second

// Flags are the flags of a command that talks to a cluster.
type Flags struct {
	cmd           *cobra.Command
	loading       *clientcmd.ClientConfigLoadingRules
	overrides     clientcmd.ConfigOverrides
	AllNamespaces bool
	Installation  string
	ConfigFile    string
	Format        *output.Format
	// QPS limits the requests in a second. It is negative for no limit.
	QPS float32
}

// AddFlags adds the Flags to a command. Its --output takes table, json and the formats in more.
func AddFlags(cmd *cobra.Command, more ...output.Format) *Flags {
	c := AddReachFlags(cmd)
	c.Format = output.AddFlag(cmd, more...)
	cmd.Flags().StringVar(&c.ConfigFile, "config", "", "take the rules from this config file, and not from the cluster")
	cmd.MarkFlagsMutuallyExclusive("installation", "config")
	return c
}

// AddReachFlags adds the flags that find a cluster and an installation. It skips a flag whose name the command has taken.
func AddReachFlags(cmd *cobra.Command) *Flags {
	c := &Flags{cmd: cmd, QPS: 100, loading: clientcmd.NewDefaultClientConfigLoadingRules()}
	flags, all := pflag.NewFlagSet("", pflag.ContinueOnError), clientcmd.RecommendedConfigOverrideFlags("")
	all.Timeout.Description = "how long to wait for each request; 0 means " + requestTimeout.String()
	all.ClusterOverrideFlags.APIServer.ShortName = "s"
	clientcmd.BindOverrideFlags(&c.overrides, flags, all)
	flags.String("cache-dir", "", "nothing is cached")
	// Only the usual flags stay in the help.
	flags.VisitAll(func(f *pflag.Flag) {
		f.Hidden = !slices.Contains([]string{"namespace", "context", "as", "as-group", "request-timeout", "cluster", "user"}, f.Name)
	})
	cmd.Long += "\nIt takes kubectl's flags for reaching a cluster."
	flags.StringVar(&c.loading.ExplicitPath, "kubeconfig", "", "the kubeconfig file, in place of KUBECONFIG")
	flags.StringVar(&c.Installation, "installation", "", "the name of the webhook configuration, if the chart is installed more than once")
	cmd.Flags().AddFlagSet(flags)
	output.Complete(cmd, "namespace", func() []string { return c.names(capi.Namespaces) })
	output.Complete(cmd, "context", func() []string {
		kubeconfig, _ := c.kubeconfig().RawConfig()
		return slices.Sorted(maps.Keys(kubeconfig.Contexts))
	})
	return c
}

// AddAllNamespaces adds -A.
func (c *Flags) AddAllNamespaces(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&c.AllNamespaces, "all-namespaces", "A", false, "look in every namespace")
}

// NamespaceFlag is the value of -n, whatever the context says.
func (c *Flags) NamespaceFlag() string { return c.overrides.Context.Namespace }

// Shell repeats the flags that say where to connect, but none that holds a secret.
func (c *Flags) Shell() (s shell.Shell) {
	helm := map[string]string{"kubeconfig": "kubeconfig", "context": "kube-context", "server": "kube-apiserver"}
	c.cmd.Flags().Visit(func(f *pflag.Flag) {
		flag := "--" + f.Name + "=" + f.Value.String()
		switch f.Name {
		case "kubeconfig", "context", "cluster", "user", "server", "certificate-authority", "tls-server-name", "proxy-url":
			if !strings.Contains(flag, "@") || f.Name != "proxy-url" && f.Name != "server" {
				s.KubectlFlags, s.OwnFlags = append(s.KubectlFlags, flag), append(s.OwnFlags, flag)
			}
		case "installation", "config":
			s.OwnFlags = append(s.OwnFlags, flag)
		}
		if name, ok := helm[f.Name]; ok && slices.Contains(s.KubectlFlags, flag) {
			s.HelmFlags = append(s.HelmFlags, "--"+name+"="+f.Value.String())
		}
	})
	return s
}

func (c *Flags) kubeconfig() clientcmd.ClientConfig {
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(c.loading, &c.overrides)
}

// RESTConfig loads the kubeconfig. When no cluster is configured, its error says what to do.
func RESTConfig(kubeconfig clientcmd.ClientConfig) (*rest.Config, error) {
	config, err := kubeconfig.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured: set KUBECONFIG, or run in a pod")
	}
	return config, err
}

// Connect returns the cluster, and the namespace of -n or else of the context.
func (c *Flags) Connect() (_ *kube.Cluster, namespace string, err error) {
	// The libraries would log the errors that they also return.
	klog.SetLogger(logr.Discard())
	ctrllog.SetLogger(logr.Discard())

	config, err := RESTConfig(c.kubeconfig())
	if err != nil {
		return nil, "", err
	}
	if namespace, _, err = c.kubeconfig().Namespace(); err != nil {
		return nil, "", err
	}
	if config.Timeout == 0 {
		config.Timeout = requestTimeout
	}
	config.QPS, config.Burst, config.WarningHandlerWithContext = c.QPS, 300, rest.NoWarnings{}
	connected, err := kube.Connect(config)
	if err != nil && config.ExecProvider != nil && errors.Is(err, context.DeadlineExceeded) { // A login may have used up the time.
		connected, err = kube.Connect(config)
	}
	if err != nil {
		return nil, "", err
	}
	everySecond := &rate.Sometimes{Interval: time.Second}
	connected.Progress = func(resource schema.GroupResource, read int) {
		everySecond.Do(func() { c.cmd.PrintErrf("reading %s: %d so far\n", resource, read) })
	}
	return connected, namespace, nil
}
