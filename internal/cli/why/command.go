// Package why explains what a deletion waits for.
package why

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/topology-guard/topology-guard/internal/cli/connection"
	"github.com/topology-guard/topology-guard/internal/cli/graph"
	"github.com/topology-guard/topology-guard/internal/cli/output"
	"github.com/topology-guard/topology-guard/internal/cluster"
)

// NewCommand returns the why command.
func NewCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why KIND/NAME",
		Short: "Show what a deletion waits for, its cause, and the way out",
		Long: "Show what a deletion waits for, its cause, and the way out. It takes any object, a namespace, or a Cluster that is gone.\n" +
			"It changes nothing, and needs no installation.",
		Example: `  topology-guard why cluster/prod -n prod
  topology-guard why namespace/prod -o json`,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	conn := connection.AddFlags(cmd)
	stuckAfter := cmd.Flags().Duration("stuck-after", graph.DefaultStuckAfter, "how long a controller that reports no failure is given")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		names, ok := cluster.ParseNames(args)
		if !ok || len(names) != 1 {
			return errors.New("name one object, as KIND/NAME; topology-guard scan -A finds those that are stuck")
		}
		ctx := cmd.Context()
		session, err := conn.Open()
		if err != nil {
			return err
		}
		reader, err := graph.NewReader(ctx, session, *stuckAfter)
		if err != nil {
			return err
		}
		root, err := reader.Root(ctx, names[0])
		if err != nil {
			return err
		}
		tree, err := reader.Tree(ctx, root, nil)
		if err != nil {
			return err
		}
		if err := NotFound(tree); err != nil {
			return err
		}
		if *conn.Format == output.JSON {
			err = output.PrintJSON(cmd.OutOrStdout(), newReport(tree), "  ")
		} else {
			_, err = fmt.Fprint(cmd.OutOrStdout(), Text(tree))
		}
		return errors.Join(err, tree.Incomplete())
	}
	return cmd
}

// NotFound returns an error if there is no trace of the tree's root.
func NotFound(t *graph.Tree) error {
	if !t.Gone || len(t.Beneath) > 0 || len(t.Unread) > 0 {
		return nil
	}
	where := ""
	if t.Root.Namespaced {
		where = " in namespace " + t.Root.Meta.Namespace
	}
	return fmt.Errorf("%s was not found%s, and nothing of it is left there", t.Root, where)
}

// Report is the JSON.
type Report struct {
	Object graph.ID `json:"object"`
	// State is live, deleting or gone.
	State    string    `json:"state"`
	Blockers []Blocker `json:"blockers"`
	// Left are the objects that a gone one has left behind.
	Left    []graph.ID     `json:"left"`
	NotRead []graph.Unread `json:"notRead"`
}

// Blocker is a terminating object that waits for no other.
type Blocker struct {
	graph.ID
	Since       time.Time   `json:"since"`
	Finalizers  []string    `json:"finalizers"`
	ProviderIDs []string    `json:"providerIDs"`
	Cause       graph.Cause `json:"cause"`
	// Path leads from the object that was asked about to this one.
	Path []graph.ID `json:"path"`
}

func ids(objects []*graph.Object) []graph.ID {
	ids := []graph.ID{}
	for _, o := range objects {
		ids = append(ids, o.ID())
	}
	return ids
}

func newReport(t *graph.Tree) Report {
	r := Report{Object: t.Root.ID(), State: "live", Blockers: []Blocker{}, Left: ids(nil), NotRead: append([]graph.Unread{}, t.Unread...)}
	if t.Gone {
		r.State, r.Left = "gone", ids(t.Beneath)
	} else if t.Root.Terminating() {
		r.State = "deleting"
	}
	for _, path := range t.Paths {
		o := path.Blocker()
		r.Blockers = append(r.Blockers, Blocker{o.ID(), o.Since(), append([]string{}, o.Meta.Finalizers...), t.ProviderIDs(o), t.Cause(o), ids(path)})
	}
	return r
}
