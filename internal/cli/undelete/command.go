// Package undelete takes back the delete of a Cluster. Kubernetes cannot clear a deletionTimestamp, so while the Cluster is paused
// each terminating object is replaced by a live copy. Every step can be repeated, and the worst outcome is a Cluster that stays paused.
package undelete

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/cli/connection"
	"github.com/topology-guard/topology-guard/internal/cli/output"
	"github.com/topology-guard/topology-guard/internal/kube"
)

// NewCommand returns the undelete command.
func NewCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "undelete cluster/NAME --reason=REASON",
		Short: "Take back the delete of a Cluster, and keep its machines",
		Long: "Pause a Cluster that is being deleted, show what can be kept, and replace it and its parts with live copies.\n" +
			"Run it at once. If it is interrupted, the same command finishes the job. It needs an administrator, and no installation.",
		Example: `  topology-guard undelete cluster/prod -n prod --reason="pruned by mistake"`,
	}
	r := &run{cmd: cmd, conn: connection.AddFlags(cmd), consent: output.AddConsent(cmd)}
	r.conn.CompleteClusters()
	cmd.Flags().StringVar(&r.reason, "reason", "", "why the delete is taken back; it goes into the audit log (required)")
	cmd.Flags().StringVar(&r.journalPath, "journal", "",
		"the file that holds the objects while they are replaced; by default undelete-NAME-UID.json in this folder")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if r.name, err = clusterName(args); err != nil {
			return err
		}
		if err := r.connect(); err != nil {
			return err
		}
		return r.print(r.undelete(cmd.Context()))
	}
	return cmd
}

func clusterName(args []string) (string, error) {
	names, areNames := kube.ParseNames(args)
	spellings := []string{"cluster", "clusters", "cl", "cluster." + capi.Group, capi.Clusters.String()}
	if !areNames || len(names) != 1 || !slices.Contains(spellings, strings.ToLower(names[0].Kind)) {
		return "", errors.New("name one Cluster, as cluster/NAME; topology-guard status -A shows those that are being deleted")
	}
	return names[0].Name, nil
}
