package cleanup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/metadata"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/cli/output"
	"github.com/topology-guard/topology-guard/internal/cli/why"
	"github.com/topology-guard/topology-guard/internal/stuck/collect"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/leaks"
	"github.com/topology-guard/topology-guard/internal/text"
	"github.com/topology-guard/topology-guard/internal/webhooks"
)

// batches is how often the cluster is read again while templates are deleted. A fixed number keeps the cost linear.
const batches = 4

var errChanged = errors.New("it has changed, or is no longer known to be unused")

func (r *run) read(ctx context.Context) (*graph.Graph, leaks.Verdict, error) {
	s, err := r.collector.Objects(ctx, collect.Scope{Namespace: r.Namespace})
	if err != nil {
		return nil, leaks.Verdict{}, err
	}
	g := graph.New(s)
	r.collector.Search(ctx, s, leaks.Unreferenced(g))
	return g, leaks.Find(g, r.olderThan), context.Cause(ctx)
}

func (r *run) cleanUp(ctx context.Context) (results []Result, err error) {
	g, found, err := r.read(ctx)
	if err != nil {
		return nil, err
	}
	for _, note := range found.Withheld {
		r.Note("%s", note)
	}
	if found.Leaked == nil {
		if found.Withheld == nil && len(g.Unread()) == 0 {
			r.Note("no template has leaked in %s", cmp.Or(r.Namespace, "any namespace"))
		}
		return nil, why.Incomplete(g, r.Note)
	}
	if err := r.prepare(ctx, g, found); err != nil {
		return nil, err
	}
	for batch := range slices.Chunk(found.Leaked, (len(found.Leaked)+batches-1)/batches) {
		if len(results) >= 10 {
			r.cmd.PrintErrf("deleting: %d of %d\n", len(results), len(found.Leaked))
		}
		more, err := r.deleteBatch(ctx, batch)
		results = append(results, more...)
		if err != nil {
			return results, err
		}
	}
	if failed := slices.DeleteFunc(slices.Clone(results), func(r Result) bool { return r.Result != "failed" }); len(failed) > 0 {
		return results, fmt.Errorf("%s could not be deleted; the command can be repeated", text.Count(len(failed), "template"))
	}
	return results, nil
}

type planned struct {
	*graph.Object
	age string
}

func (p planned) Cells() []string { return []string{p.Meta.Namespace, p.String(), p.Cluster, p.age} }

// prepare gets the user's consent, and then writes the backup.
func (r *run) prepare(ctx context.Context, g *graph.Graph, found leaks.Verdict) error {
	var plan []planned
	for _, o := range found.Leaked {
		plan = append(plan, planned{o, text.Age(g.Now.Sub(o.Since()))})
	}
	columns := []string{"namespace", "template to delete", "cluster", "age"}
	if err := output.Print(r.cmd.ErrOrStderr(), output.Table, columns, plan); err != nil {
		return err
	}
	if found.Unsearched != "" {
		r.Note("%s", found.Unsearched)
	}
	if err := r.consent.Ask(ctx, "Delete "+text.Count(len(plan), "template")+"?"); err != nil || r.backup == "" || r.consent.DryRun {
		return err
	}
	if err := r.writeBackup(ctx, found.Leaked); err != nil {
		return fmt.Errorf("--backup: %w; nothing was deleted", err)
	}
	r.Note("to undo this, run: %s", r.Kubectl("create", "-f", r.backup))
	return nil
}

// deleteBatch reads the cluster again, and deletes the templates of the batch that are still unused.
func (r *run) deleteBatch(ctx context.Context, batch []*graph.Object) (results []Result, err error) {
	g, found, err := r.read(ctx)
	if err != nil {
		return nil, err
	}
	leaked := sets.New[types.UID]()
	for _, o := range found.Leaked {
		leaked.Insert(o.Meta.UID)
	}
	for _, o := range batch {
		if ctx.Err() != nil {
			return results, context.Cause(ctx)
		}
		err := errChanged
		if leaked.Has(o.Meta.UID) {
			err = r.delete(ctx, o)
		}
		results = append(results, r.result(o, err))
	}
	return results, why.Incomplete(g, r.Note)
}

func (r *run) result(o *graph.Object, err error) Result {
	result := Result{ID: o.ID(), Result: "deleted", DryRun: r.consent.DryRun}
	switch {
	case errors.Is(err, errChanged):
		result.Result, result.Message = "kept", err.Error()
	case err != nil:
		result.Result, result.Message = "failed", text.Line(err.Error(), 400)
	case len(o.Meta.Finalizers) > 0:
		result.Result, result.Message = "terminating", "it stays until its finalizer goes: "+text.List(o.Meta.Finalizers, 3)
	}
	return result
}

// delete deletes one template. Its preconditions make sure that this is the version that was planned and backed up.
func (r *run) delete(ctx context.Context, o *graph.Object) error {
	ctx = context.WithoutCancel(ctx)
	err := r.deleteVersion(ctx, o, o.Meta.ResourceVersion)
	if err != nil && strings.Contains(err.Error(), webhooks.Closed) {
		err = r.deleteAnyway(ctx, o)
	}
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return errChanged
	}
	return err
}

func (r *run) templates(o *graph.Object) metadata.ResourceInterface {
	return r.Metadata.Resource(o.API().GroupVersionResource).Namespace(o.Meta.Namespace)
}

func (r *run) deleteVersion(ctx context.Context, o *graph.Object, version string) error {
	preconditions := &metav1.Preconditions{UID: &o.Meta.UID, ResourceVersion: &version}
	return r.templates(o).Delete(ctx, o.Meta.Name, metav1.DeleteOptions{Preconditions: preconditions, DryRun: r.consent.DryRunOption()})
}

// deleteAnyway states a reason first. The webhook keeps every generated template of a protected Cluster, and in an outage of any
// Cluster, since it cannot search for what refers to one as this command has.
func (r *run) deleteAnyway(ctx context.Context, o *graph.Object) error {
	reason := map[string]string{capi.AnywayAnnotation: "topology-guard cleanup found that nothing refers to it"}
	patch, err := json.Marshal(metav1.PartialObjectMetadata{
		ObjectMeta: metav1.ObjectMeta{ResourceVersion: o.Meta.ResourceVersion, Annotations: reason},
	})
	if err != nil {
		return err
	}
	options := metav1.PatchOptions{DryRun: r.consent.DryRunOption()}
	annotated, err := r.templates(o).Patch(ctx, o.Meta.Name, types.MergePatchType, patch, options)
	if err != nil || r.consent.DryRun { // A dry run has stored no reason, so its delete would be refused again.
		return err
	}
	return r.deleteVersion(ctx, o, annotated.ResourceVersion)
}
