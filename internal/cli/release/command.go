package release

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/cli/connection"
	"github.com/topology-guard/topology-guard/internal/cli/output"
	"github.com/topology-guard/topology-guard/internal/cli/why"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// options are the flags.
type options struct {
	reason, rule, selector string
	finalizers             []string
	all, blockers          bool
	settle                 time.Duration
}

// NewCommand returns the release command.
func NewCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "release (KIND/NAME... | KIND -l SELECTOR | KIND --all) --reason=REASON",
		Short: "Remove finalizers, with a stated reason",
		Long: "Remove the finalizers that the rules name, or those of --finalizer, and so skip their cleanup. Try why first.\n" +
			"With --blockers, watch what a deletion waits for, for ten minutes, and release what has failed all that time.\n" +
			"It needs the RBAC verb release on <resource>/finalizers, and works while the service is down.",
		Example: `  topology-guard release cluster/prod -n prod --blockers --reason="the provider account is closed"
  topology-guard release machineset/prod-md-0-x7k2p -n prod --reason="Cluster was removed by hand" --dry-run
  topology-guard release awsmachines --all -A --finalizer='*' --reason="the region is gone"`,
	}
	var o options
	conn := connection.AddFlags(cmd)
	conn.AddAllNamespaces(cmd)
	agreed, flags := output.AddConsent(cmd), cmd.Flags()
	flags.StringVar(&o.reason, "reason", "", "why the cleanup may be skipped; it goes into the audit log (required)")
	flags.StringVar(&o.rule, "rule", "", "release this rule's finalizers alone")
	flags.StringSliceVar(&o.finalizers, "finalizer", nil, "release these finalizers alone, or with '*' all but the garbage collector's")
	flags.StringVarP(&o.selector, "selector", "l", "", "release the terminating objects of KIND that match this label selector")
	flags.BoolVar(&o.all, "all", false, "release every terminating object of KIND")
	flags.BoolVar(&o.blockers, "blockers", false, "release what the object's deletion waits for, round after round")
	stuckAfter := why.AddStuckAfter(cmd, 0,
		"with --blockers, also give up on a blocker that has had this long, though nothing proves that it cannot finish")
	flags.DurationVar(&o.settle, "settle", 10*time.Minute, "with --blockers, how long the blockers are watched before any is released")
	for _, other := range []string{"rule", "finalizer", "selector", "all", "all-namespaces"} {
		cmd.MarkFlagsMutuallyExclusive("blockers", other)
	}
	conn.CompleteClusters()
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		names, named := kube.ParseNames(args)
		if err := o.check(args, names, named, conn.AllNamespaces); err != nil {
			return err
		}
		patience, err := stuckAfter.Patience()
		if err != nil {
			return err
		}
		r := &run{options: o, cmd: cmd, consent: agreed, parts: map[capi.Reference][]*capi.Object{}}
		r.ledger = &ledger{out: cmd.OutOrStdout(), format: *conn.Format, dryRun: agreed.DryRun, announced: map[orphanKey]bool{}}
		if r.Session, err = conn.Open(); err != nil {
			return err
		}
		r.surroundings = sync.OnceValue(func() *graph.Graph { return r.readSurroundings(cmd.Context()) })
		switch {
		case o.blockers:
			err = r.releaseBlockers(cmd.Context(), names[0], patience)
		case named:
			err = r.releaseNamed(cmd.Context(), names)
		default:
			err = r.releaseSelected(cmd.Context(), strings.Split(args[0], ","))
		}
		return r.finish(err)
	}
	return cmd
}

func (o options) check(args []string, names []kube.Named, named, allNamespaces bool) error {
	selects := o.all || o.selector != ""
	switch {
	case selects && (len(args) != 1 || strings.Contains(args[0], "/")):
		return errors.New("with --all or -l, give a kind and no name")
	case !selects && allNamespaces:
		return errors.New("-A needs a kind, and --all or -l")
	case !selects && !named:
		return errors.New("name each object, as KIND/NAME, or give a kind with --all or -l")
	case o.blockers && len(names) != 1:
		return errors.New("--blockers takes one object")
	case strings.TrimSpace(o.reason) == "":
		return errors.New("--reason is required: say why the cleanup may be skipped")
	case policy.IsPlaceholder(o.reason):
		return fmt.Errorf("--reason=%s only shows where the reason goes. Give a real one, which says why the cleanup may be skipped",
			strings.TrimSpace(o.reason))
	case o.settle < 0:
		return errors.New("--settle must not be negative")
	}
	return nil
}
