// Package connection holds the flags with which a command reaches a cluster, and finds the rules in it.
package connection

import (
	"context"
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

	"github.com/topology-guard/topology-guard/internal/cli/cluster"
	"github.com/topology-guard/topology-guard/internal/cli/output"
	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/text"
)

// requestTimeout applies when --request-timeout is 0, so that a silent server cannot hang a command.
const requestTimeout = 20 * time.Second

// Flags are those of a command that talks to a cluster.
type Flags struct {
	loading       *clientcmd.ClientConfigLoadingRules
	overrides     clientcmd.ConfigOverrides
	AllNamespaces bool
	Installation  string
	ConfigFile    string
	Format        *output.Format
}

// AddFlags adds them to a command.
func AddFlags(cmd *cobra.Command) *Flags {
	c := &Flags{loading: clientcmd.NewDefaultClientConfigLoadingRules(), Format: output.AddFlag(cmd)}
	all := clientcmd.RecommendedConfigOverrideFlags("")
	all.Timeout.Description = "how long to wait for each request; 0 means " + requestTimeout.String()
	clientcmd.BindOverrideFlags(&c.overrides, cmd.Flags(), clientcmd.ConfigOverrideFlags{
		CurrentContext: all.CurrentContext, Timeout: all.Timeout, ContextOverrideFlags: all.ContextOverrideFlags,
		AuthOverrideFlags: clientcmd.AuthOverrideFlags{
			Impersonate: all.AuthOverrideFlags.Impersonate, ImpersonateGroups: all.AuthOverrideFlags.ImpersonateGroups,
		},
	})
	cmd.Flags().StringVar(&c.loading.ExplicitPath, "kubeconfig", "", "the kubeconfig file, in place of KUBECONFIG")
	cmd.Flags().StringVar(&c.Installation, "installation", "", "the name of the webhook configuration, if the chart is installed more than once")
	cmd.Flags().StringVar(&c.ConfigFile, "config", "", "take the rules from this config file, and not from the cluster")
	cmd.MarkFlagsMutuallyExclusive("installation", "config")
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

// Named returns the kubeconfig file and the context that the flags name, if any.
func (c *Flags) Named() (kubeconfig, context string) {
	return c.loading.ExplicitPath, c.overrides.CurrentContext
}

func (c *Flags) kubeconfig() clientcmd.ClientConfig {
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(c.loading, &c.overrides)
}

// RESTConfig says what to do when no cluster is configured.
func RESTConfig(kubeconfig clientcmd.ClientConfig) (*rest.Config, error) {
	config, err := kubeconfig.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured: set KUBECONFIG, or run in a pod")
	}
	return config, err
}

// Connect also returns the namespace of -n, or else of the context.
func (c *Flags) Connect() (_ *cluster.Cluster, namespace string, err error) {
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
	config.QPS, config.Burst, config.WarningHandlerWithContext = 100, 300, rest.NoWarnings{}
	connected, err := cluster.Connect(config)
	return connected, namespace, err
}

// Rules returns the config of --config, or else the installed one.
func (c *Flags) Rules(cmd *cobra.Command, connected *cluster.Cluster) (*config.Config, error) {
	rules, err := c.rules(cmd.Context(), connected)
	if err == nil && rules.Skipped != "" {
		cmd.PrintErrln("note:", text.Safe(rules.Skipped))
	}
	return rules, err
}

func (c *Flags) rules(ctx context.Context, connected *cluster.Cluster) (*config.Config, error) {
	if c.ConfigFile != "" {
		return config.Lenient.Load(c.ConfigFile)
	}
	installed, err := connected.Installation(ctx, c.Installation)
	if apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("%w; or pass the rules with --config", err)
	} else if err != nil {
		return nil, err
	}
	return installed.Config, nil
}
