// Package release removes finalizers with a stated reason. It needs only the API server, so it works while the service is down.
package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/retry"

	"github.com/topology-guard/topology-guard/internal/cli/graph"
	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/patch"
	"github.com/topology-guard/topology-guard/internal/text"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// step is the release of some finalizers of one object.
type step struct {
	*graph.Object
	finalizers []string
	// atRisk are the machines that it may orphan.
	atRisk []string
	// cause is set for a blocker.
	cause string
}

// Released is one finalizer that was removed.
type Released struct {
	Object    string `json:"object"`
	Namespace string `json:"namespace"`
	Finalizer string `json:"finalizer"`
	// Rule is empty if none protects it.
	Rule    string `json:"rule"`
	Skipped string `json:"skippedCleanup"`
	// ProviderIDs name the object's machines.
	ProviderIDs []string `json:"providerIDs,omitempty"`
	// Returns says that the object is live and in the scope of a rule that injects, so the finalizer will come back.
	Returns bool `json:"returns"`
	DryRun  bool `json:"dryRun"`
}

// Columns are the headings of Released.Cells.
var Columns = []string{"object", "released", "skipped cleanup"}

// Cells implements output.Row.
func (r Released) Cells() []string { return []string{r.Object, r.Finalizer, r.Skipped} }

func (r *run) describe(s step) (released []Released) {
	rules, bare := map[string]*policy.Rule{}, &metav1.ObjectMeta{Labels: s.Meta.Labels, Annotations: s.Meta.Annotations}
	for _, rule := range r.covering(s.Object) {
		for _, finalizer := range rule.Protected(&s.Meta) {
			rules[finalizer] = rule
		}
	}
	for _, finalizer := range s.finalizers {
		one := Released{
			Object: s.Args()[0], Namespace: s.Meta.Namespace, Finalizer: finalizer, Skipped: clusterapi.Cleanup(finalizer),
			ProviderIDs: s.ProviderIDs, DryRun: r.consent.DryRun,
		}
		if rule := rules[finalizer]; rule != nil {
			one.Rule, one.Returns = rule.Name, !s.Terminating() && len(rule.Missing(bare)) > 0
		}
		released = append(released, one)
	}
	return released
}

// covering returns the rules on the object's resource, or that of --rule.
func (r *run) covering(o *graph.Object) (rules []*policy.Rule) {
	for _, rule := range r.Rules.Rules {
		if bound := rule.For(o.GroupResource()); bound != nil && (r.rule == "" || rule.Name == r.rule) {
			rules = append(rules, bound)
		}
	}
	return rules
}

// errGone means that there was nothing left to do.
var errGone = errors.New("it has finished by itself")

// apply makes the write under an optimistic lock, so that a finalizer which has gone meanwhile does not come back. It
// returns the finalizers that are left.
func (r *run) apply(ctx context.Context, s step) (left []string, err error) {
	// An interrupt must not cut off a write that may be stored, or its machines would go unlisted.
	ctx = context.WithoutCancel(ctx)
	objects := r.Metadata.Resource(s.GroupVersionResource).Namespace(s.Meta.Namespace)
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		obj, err := objects.Get(ctx, s.Meta.Name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			return errGone
		case err != nil:
			return err
		case obj.UID != s.Meta.UID:
			return errors.New("the object was replaced by another of the same name; nothing was released")
		}
		if left = slices.DeleteFunc(slices.Clone(obj.Finalizers), sets.New(s.finalizers...).Has); len(left) == len(obj.Finalizers) {
			return errGone
		}
		reason := r.reason
		if reason == obj.Annotations[policy.ReleaseAnnotation] { // The annotation counts only when it changes.
			reason += " (again at " + time.Now().UTC().Format(time.RFC3339) + ")"
		}
		_, err = objects.Patch(ctx, s.Meta.Name, types.MergePatchType, patch.Finalizers(&obj.ObjectMeta, left, reason),
			metav1.PatchOptions{FieldManager: "topology-guard-release", DryRun: r.consent.DryRunOption()})
		if apierrors.IsInvalid(err) {
			return cmp.Or(r.checkRoom(s, obj.Annotations, reason), err)
		}
		return err
	})
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsNotFound(err) {
		if details := status.ErrStatus.Details; details == nil || details.Kind != "namespaces" {
			return nil, errGone
		}
		return nil, fmt.Errorf("its namespace was forced out, and nothing can change an object that has none. First run: %s",
			r.Kubectl("create", "namespace", s.Meta.Namespace))
	}
	return left, err
}

func (r *run) checkRoom(s step, annotations map[string]string, reason string) error {
	with := map[string]string{}
	maps.Copy(with, annotations)
	if with[policy.ReleaseAnnotation] = reason; apivalidation.ValidateAnnotationsSize(with) == nil {
		return nil
	}
	largest := slices.MaxFunc(slices.Collect(maps.Keys(with)), func(a, b string) int { return len(with[a]) - len(with[b]) })
	if largest == policy.ReleaseAnnotation {
		return errors.New("the reason is too long for an annotation")
	}
	return fmt.Errorf("its annotations leave no room for the reason. To drop the largest, of %d KiB, first run: %s",
		len(with[largest])>>10, r.Kubectl(slices.Concat([]string{"annotate"}, s.Args(), []string{largest + "-"})...))
}

// Cells implements output.Row, for the plan.
func (s step) Cells() []string {
	state := s.cause
	if state == "" {
		state = map[bool]string{true: "terminating", false: "LIVE"}[s.Terminating()]
	}
	return []string{s.Meta.Namespace, s.String(), text.List(s.finalizers, 3), text.List(s.atRisk, 3), state}
}

var planColumns = []string{"namespace", "object", "finalizers to release", "may orphan", "state"}
