package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/topology-guard/topology-guard/internal/cluster"
	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/output"
)

// requestTimeout applies when --request-timeout is 0, so that a silent server cannot hang a command.
const requestTimeout = 20 * time.Second

// connection is the flags of a command that talks to a cluster.
type connection struct {
	loading       *clientcmd.ClientConfigLoadingRules
	overrides     clientcmd.ConfigOverrides
	allNamespaces bool
	installation  string
	configFile    string
	format        *output.Format
}

func newConnection(cmd *cobra.Command) *connection {
	c := &connection{loading: clientcmd.NewDefaultClientConfigLoadingRules(), format: addOutput(cmd)}
	all := clientcmd.RecommendedConfigOverrideFlags("")
	all.Timeout.Description = "how long to wait for each request; 0 means " + requestTimeout.String()
	clientcmd.BindOverrideFlags(&c.overrides, cmd.Flags(), clientcmd.ConfigOverrideFlags{
		CurrentContext: all.CurrentContext, Timeout: all.Timeout, ContextOverrideFlags: all.ContextOverrideFlags,
		AuthOverrideFlags: clientcmd.AuthOverrideFlags{
			Impersonate: all.AuthOverrideFlags.Impersonate, ImpersonateGroups: all.AuthOverrideFlags.ImpersonateGroups,
		},
	})
	cmd.Flags().StringVar(&c.loading.ExplicitPath, "kubeconfig", "", "the kubeconfig file, in place of KUBECONFIG")
	cmd.Flags().StringVar(&c.installation, "installation", "", "the name of the webhook configuration, if the chart is installed more than once")
	cmd.Flags().StringVar(&c.configFile, "config", "", "take the rules from this config file, and not from the cluster")
	cmd.MarkFlagsMutuallyExclusive("installation", "config")
	complete(cmd, "context", func() []string {
		kubeconfig, _ := c.kubeconfig().RawConfig()
		return slices.Sorted(maps.Keys(kubeconfig.Contexts))
	})
	return c
}

func (c *connection) addAllNamespaces(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&c.allNamespaces, "all-namespaces", "A", false, "look in every namespace")
}

func (c *connection) kubeconfig() clientcmd.ClientConfig {
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(c.loading, &c.overrides)
}

func restConfig(kubeconfig clientcmd.ClientConfig) (*rest.Config, error) {
	config, err := kubeconfig.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured: set KUBECONFIG, or run in a pod")
	}
	return config, err
}

// connect also returns the namespace of -n, or else of the context.
func (c *connection) connect() (_ *cluster.Cluster, namespace string, err error) {
	// The libraries would log the errors that they also return.
	klog.SetLogger(logr.Discard())
	ctrllog.SetLogger(logr.Discard())

	config, err := restConfig(c.kubeconfig())
	if err != nil {
		return nil, "", err
	}
	if namespace, _, err = c.kubeconfig().Namespace(); err != nil {
		return nil, "", err
	}
	if config.Timeout == 0 {
		config.Timeout = requestTimeout
	}
	config.QPS, config.Burst, config.WarningHandlerWithContext = 100, 300, rest.NoWarnings{}
	connected, err := cluster.Connect(config)
	return connected, namespace, err
}

// rules returns the config of --config, or else the installed one.
func (c *connection) rules(cmd *cobra.Command, connected *cluster.Cluster) (*config.Config, error) {
	if c.configFile != "" {
		return config.Load(c.configFile)
	}
	installed, err := connected.Installation(cmd.Context(), c.installation)
	if apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("%w; or pass the rules with --config", err)
	} else if err != nil {
		return nil, err
	}
	return installed.Config, nil
}

func addOutput(cmd *cobra.Command) *output.Format {
	format := output.Table
	cmd.Flags().VarP(&format, "output", "o", "table or json")
	complete(cmd, "output", func() []string { return []string{string(output.Table), string(output.JSON)} })
	return &format
}

func complete(cmd *cobra.Command, flag string, choices func() []string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		return choices(), cobra.ShellCompDirectiveNoFileComp
	}))
}
