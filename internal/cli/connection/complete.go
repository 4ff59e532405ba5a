package connection

import (
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/kube"
)

// completionTimeout keeps a dead cluster from hanging the user's shell.
const completionTimeout = "3s"

// names returns those of a resource's objects. A completion has nowhere to show an error, so then there are none.
func (c *Flags) names(resource schema.GroupResource) (names []string) {
	c.overrides.Timeout = completionTimeout
	cluster, namespace, err := c.Connect()
	if err != nil {
		return nil
	}
	found, err := cluster.Find(c.cmd.Context(), resource)
	if err != nil {
		return nil
	}
	_ = cluster.EachMetadata(c.cmd.Context(), kube.Query{Resource: found, Namespace: namespace}, func(o *metav1.ObjectMeta) error {
		names = append(names, o.Name)
		return nil
	})
	return names
}

// CompleteClusters has the shell complete the command's first argument as cluster/NAME, or after namespace/ as a namespace.
func (c *Flags) CompleteClusters() {
	c.cmd.ValidArgsFunction = func(_ *cobra.Command, args []string, typed string) (choices []string, _ cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		kind, resource := "cluster/", capi.Clusters
		if strings.HasPrefix(typed, "namespace/") {
			kind, resource = "namespace/", capi.Namespaces
		}
		for _, name := range c.names(resource) {
			if strings.HasPrefix(kind+name, typed) {
				choices = append(choices, kind+name)
			}
		}
		return choices, cobra.ShellCompDirectiveNoFileComp
	}
}
