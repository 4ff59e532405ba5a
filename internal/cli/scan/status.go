package scan

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/topology-guard/topology-guard/internal/cli/connection"
	"github.com/topology-guard/topology-guard/internal/cli/output"
	"github.com/topology-guard/topology-guard/internal/cli/why"
	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/internal/stuck/evidence"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
	"github.com/topology-guard/topology-guard/internal/webhooks"
)

// Fleet is the JSON of status.
type Fleet struct {
	Items       []Status       `json:"items"`       // One for each Cluster.
	NotRead     []graph.Unread `json:"notRead"`     // What makes the answer incomplete.
	WentWithout []graph.Unread `json:"wentWithout"` // Further evidence that could not be had.
}

// Status is one Cluster at a glance.
type Status struct {
	Namespace string `json:"namespace"` // The Cluster's.
	Name      string `json:"name"`      // The Cluster's.
	// Protection is protected, unprotected, audit if its delete only gets a warning, or unknown.
	Protection    string    `json:"protection"`
	Machines      int       `json:"machines"`               // How many Machines and MachinePools it has.
	DeletingSince time.Time `json:"deletingSince,omitzero"` // When it was deleted.
	// Risks are what scan calls at-risk, in a live Cluster.
	Risks       []causes.Cause `json:"risks,omitempty"`
	LastRefusal *Refusal       `json:"lastRefusal,omitempty"` // The last that still has its Event.

	now time.Time
}

// Refusal is a write to a Cluster or a part of it that the webhook has refused.
type Refusal struct {
	Time    time.Time `json:"time"`    // When it last came.
	User    string    `json:"user"`    // Who asked.
	Object  string    `json:"object"`  // KIND/NAME.
	Message string    `json:"message"` // The Event's.
}

var statusColumns = []string{"namespace", "name", "protection", "machines", "deleting", "at risk", "last refusal"}

// Cells implements output.Row.
func (s Status) Cells() []string {
	deleting, refusal := "-", "-"
	if !s.DeletingSince.IsZero() {
		deleting = text.Age(s.now.Sub(s.DeletingSince))
	}
	if last := s.LastRefusal; last != nil {
		refusal = text.Age(s.now.Sub(last.Time)) + " ago, " + last.Object + " to " + cmp.Or(last.User, "someone")
	}
	var reasons []string
	for _, risk := range s.Risks {
		reasons = append(reasons, string(risk.Reason))
	}
	risks := cmp.Or(strings.Join(slices.Compact(reasons), ","), "-")
	return []string{s.Namespace, s.Name, s.Protection, strconv.Itoa(s.Machines), deleting, risks, refusal}
}

// NewStatusCommand returns the status command.
func NewStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show each Cluster: its protection, its machines, its deletion and its risks",
		Long:  "Print a row for each Cluster. It changes nothing.",
		Example: `  topology-guard status -A
  topology-guard status -n prod -o json`,
		Args: cobra.NoArgs,
	}
	r := &run{cmd: cmd, conn: connection.AddFlags(cmd), files: why.AddFiles(cmd), pageSize: defaultPageSize, isGlance: true}
	r.conn.AddAllNamespaces(cmd)
	cmd.RunE = func(*cobra.Command, []string) error { return r.status() }
	return cmd
}

func (r *run) status() error {
	d, err := r.read(evidence.DefaultPatience)
	if err != nil {
		return err
	}
	all := []Status{}
	for _, o := range d.Objects {
		if o.IsCluster() && r.includes(o.Meta.Namespace) {
			all = append(all, statusOf(d, o))
		}
	}
	if *r.conn.Format == output.JSON {
		err = output.PrintJSON(r.cmd.OutOrStdout(), Fleet{all, append(d.Unread(), unknownScope(d)...), d.Unseen()}, "  ")
	} else {
		err = output.Print(r.cmd.OutOrStdout(), output.Table, statusColumns, all)
	}
	incomplete := why.Incomplete(d.Graph, r.conn.Note, unknownScope(d)...)
	if len(all) == 0 && incomplete == nil {
		r.cmd.PrintErrf("There is no Cluster in %s.\n", text.Safe(r.where(d)))
	}
	if i := slices.IndexFunc(all, func(s Status) bool { return s.Risks != nil || !s.DeletingSince.IsZero() }); i >= 0 {
		r.conn.Note("why explains each, as in: %s", d.Shell.Own(r.whyArgs("cluster/"+all[i].Name, all[i].Namespace)...))
	}
	return errors.Join(err, incomplete)
}

func statusOf(d *causes.Diagnosis, cluster *graph.Object) Status {
	s := Status{
		Namespace: cluster.Meta.Namespace, Name: cluster.Meta.Name, Protection: protectionOf(d.StandingOf(cluster)),
		Machines: d.MachinesOf(cluster), now: d.Now,
	}
	if cluster.Terminating() {
		s.DeletingSince = cluster.Since()
	} else {
		s.Risks = d.AtRisk(cluster)
	}
	for _, member := range d.Members(cluster) {
		for _, e := range d.OurEvents(member, webhooks.Refusals...) {
			if s.LastRefusal == nil || e.Last.After(s.LastRefusal.Time) {
				s.LastRefusal = &Refusal{e.Last, e.User, member.String(), e.Message}
			}
		}
	}
	return s
}

func protectionOf(standing config.Standing) string {
	switch standing {
	case config.Protected:
		return "protected"
	case config.Audited:
		return "audit"
	case config.MayBeProtected, config.NotRead:
		return "unknown"
	default:
		return "unprotected"
	}
}
