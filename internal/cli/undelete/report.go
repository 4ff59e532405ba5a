package undelete

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/cli/output"
	"github.com/topology-guard/topology-guard/internal/cli/why"
	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/internal/stuck/evidence"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

// Result is how a run came out.
type Result string

// The results.
const (
	Restored Result = "restored"
	// Planned is that of a dry run.
	Planned Result = "planned"
	// Live says that there was nothing to take back.
	Live       Result = "live"
	Gone       Result = "gone"
	Moving     Result = "moving"
	TooLate    Result = "too-late"
	Declined   Result = "declined"
	Unfinished Result = "unfinished"
)

// Report is the JSON of a run.
type Report struct {
	Namespace string `json:"namespace"` // The Cluster's.
	Name      string `json:"name"`      // The Cluster's.
	// Result is restored, planned, live, gone, moving, too-late, declined or unfinished.
	Result Result    `json:"result"`
	Paused bool      `json:"paused"`         // The Cluster is paused now.
	Kept   []Machine `json:"kept,omitempty"` // The Machines and pools that keep their machines.
	Lost   []Machine `json:"lost,omitempty"` // What finishes going once the Cluster is unpaused.
	// ToDo is what a restored Cluster still needs, such as a template that was deleted with it.
	ToDo []causes.Cause `json:"toDo,omitempty"`
	// Protection says whether a restored Cluster's next delete would be refused.
	Protection string `json:"protection,omitempty"`
	Journal    string `json:"journal,omitempty"` // The file from which the next run goes on.
	DryRun     bool   `json:"dryRun"`            // Nothing was written.
}

// Machine is an object, with what it stands for.
type Machine struct {
	graph.ID
	ProviderIDs []string `json:"providerIDs,omitempty"` // Its machines at the provider.
}

func (m Machine) String() string {
	return strings.TrimSpace(m.Kind + "/" + m.Name + "  " + text.List(m.ProviderIDs, 3))
}

func machines(objects []*graph.Object) (all []Machine) {
	for _, o := range objects {
		all = append(all, Machine{o.ID(), capi.IDs(o.Machines())})
	}
	return all
}

func (r *Report) describe(p plan) { r.Kept, r.Lost = machines(p.kept), machines(p.lost) }

// many is how many lines a list may take.
const many = 20

func lines(all []Machine) (lines []string) {
	for _, m := range all[:min(len(all), many)] {
		lines = append(lines, m.String())
	}
	if len(all) > many {
		lines = append(lines, fmt.Sprintf("(and %d more; -o json has each)", len(all)-many))
	}
	return lines
}

const lostHeading = "These cannot be kept, and finish going. A group replaces its own Machines; apply anything else again"

// countKinds has a line for each kind, in the order in which they first come.
func countKinds(objects []*graph.Object) (lines []string) {
	var kinds []string
	counts := map[string]int{}
	for _, o := range objects {
		if counts[o.Kind] == 0 {
			kinds = append(kinds, o.Kind)
		}
		counts[o.Kind]++
	}
	for _, kind := range kinds {
		lines = append(lines, text.Count(counts[kind], kind))
	}
	return lines
}

func (r *run) showPlan(p plan) error {
	out := r.cmd.ErrOrStderr()
	err := errors.Join(
		output.List(out, "These keep running", lines(r.report.Kept)),
		output.List(out, lostHeading, lines(r.report.Lost)),
		output.List(out, "These are replaced by live copies, and the Cluster is protected", countKinds(p.replaced)))
	r.cmd.PrintErrln()
	for _, part := range graph.Where(p.cluster.Children(), func(o *graph.Object) bool { return o.Class == capi.ClusterPart }) {
		if provider, _ := part.Facts(); !provider.IsUndeleteTried {
			r.conn.Note("undelete has been tried with the AWS, vSphere and kubeadm providers, and not with that of %s", part)
		}
	}
	return err
}

// findWhatIsLeft asks why's causes about the live Cluster.
func (w *writer) findWhatIsLeft(ctx context.Context, p plan) {
	d, cluster, err := w.diagnose(ctx)
	if err != nil {
		w.conn.Note("could not look for missing templates and credentials: %v. Run: %s", err, w.own("why"))
		return
	}
	outlook := d.Outlook(cluster)
	w.report.Protection, w.report.ToDo = outlook.Protection, d.AfterUndelete(cluster)
	if _, hasCA := w.Find(capi.Reference{Namespace: w.namespace, Kind: capi.SecretKind, Name: w.name + "-ca"}); hasCA != graph.Present &&
		slices.ContainsFunc(p.kept, func(o *graph.Object) bool { return o.Class == capi.ControlPlaneMachine }) {
		w.report.ToDo = append(w.report.ToDo, causes.KeysGone(cluster))
	}
	for _, old := range w.journal.Objects {
		if _, wasDrained, _ := unstructured.NestedString(old.Object, "status", "deletion", "nodeDrainStartTime"); wasDrained {
			w.conn.Note("the node of Machine %s was being drained. Uncordon it in the workload cluster", old.GetName())
		}
	}
}

func (r *run) diagnose(ctx context.Context) (*causes.Diagnosis, *graph.Object, error) {
	session, err := r.conn.Open()
	if err != nil {
		return nil, nil, err
	}
	collector, scope, err := why.Prepare(ctx, session, kube.Named{Kind: capi.Clusters.String(), Name: r.name})
	if err != nil {
		return nil, nil, err
	}
	collector.DryRuns, collector.IncludeLiveRisks = false, true
	s, err := collector.Read(ctx, scope)
	if err != nil {
		return nil, nil, err
	}
	d, err := causes.New(s, evidence.Options{Patience: evidence.DefaultPatience, Shell: session.Shell})
	if err != nil {
		return nil, nil, err
	}
	return d, d.Tree(nil).Root, nil
}

// print says how the run has ended, however that was, and how to go on.
func (r *run) print(failure error) error {
	if *r.conn.Format == output.JSON {
		return errors.Join(failure, output.PrintJSON(r.cmd.OutOrStdout(), r.report, "  "))
	}
	_, err := fmt.Fprint(r.cmd.OutOrStdout(), r.summary())
	return errors.Join(failure, err)
}

func (r *run) summary() string {
	var page strings.Builder
	say := func(sentence string, commands ...string) {
		fmt.Fprintln(&page, text.Safe(sentence))
		for _, command := range commands {
			fmt.Fprintln(&page, "  "+command)
		}
	}
	s, report, cluster := r.conn.Shell(), r.report, "Cluster/"+r.name
	again := r.own("undelete", "--reason="+cmp.Or(r.reason, "REASON"))
	if report.Journal != "" {
		again += " " + text.Command("--journal="+report.Journal)
	}
	unpause := s.Kubectl("patch", capi.Clusters.String()+"/"+r.name, "-n", r.namespace, "--type=merge", "-p", `{"spec":{"paused":false}}`)
	switch report.Result {
	case Restored:
		say(fmt.Sprintf("%s is live again, and has kept %s. %s.", cluster, text.Count(len(report.Kept), "Machine"),
			cmp.Or(report.Protection, "It has the label "+deletes.ProtectLabel)))
		_ = output.List(&page, lostHeading, lines(report.Lost)) // A Builder takes every write.
		page.WriteString(why.TextOf(report.ToDo))
		if report.Paused {
			say("It is still paused, as that pause was not this command's. Nothing scales or heals it until you run:", unpause)
		}
	case Live:
		say(cluster + " is not being deleted, so there is nothing to take back. Nothing was written.")
	case Planned:
		say("This was a dry run, and nothing was written.")
		if !report.Paused {
			say("TIME MATTERS: the Cluster is not paused, so its machines are being deleted now. To halt that, run:", again)
		} else {
			say("Time matters little while the Cluster stays paused. To go ahead, run:", again)
		}
	case Declined:
		say(cluster+" stays paused, and is still being deleted. To keep it, run:", again)
		say("To let the deletion go on, which destroys it, run:", unpause)
	case TooLate:
		_ = output.List(&page, "These run for as long as the Cluster stays paused", lines(report.Kept))
		if report.Paused {
			say(cluster+" stays paused. Copy off its machines what you need, and move the workloads to a Cluster of another name. "+
				"If it still answers, this saves its kubeconfig:",
				s.Kubectl("get", "secret", r.name+"-kubeconfig", "-n", r.namespace, "-o", "jsonpath={.data.value}")+
					" | base64 -d >"+text.Command(r.name+".kubeconfig"))
			say("When nothing on it is needed any more, this destroys the rest:", unpause)
		}
	case Unfinished:
		if report.Paused || report.Journal != "" {
			say(cluster+" stays paused, and no machine is lost while it does. DO NOT UNPAUSE IT. "+
				"Once the error is dealt with, an administrator finishes the job with:", again)
		}
	case Moving:
		if report.Paused {
			say(cluster + " stays paused.")
		}
	case Gone:
	}
	return page.String()
}
