// Package release removes protected finalizers with a stated reason.
package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/util/retry"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/cli/cluster"
	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/discovery"
	"github.com/topology-guard/topology-guard/internal/patch"
	"github.com/topology-guard/topology-guard/internal/text"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// Request names an object, and why it is released.
type Request struct {
	// Kind is anything that kubectl accepts: a kind, a plural or a short name, with or without its group.
	Kind, Namespace, Name string
	// Rule, if set, releases that rule's finalizers alone.
	Rule string
	// Finalizers, if set, are released alone. One that only a rule's * covers is released only if it is asked for here.
	Finalizers []string
	Reason     string
	DryRun     bool
}

// Released is one finalizer that was removed.
type Released struct {
	Object    string `json:"object"`
	Finalizer string `json:"finalizer"`
	Rule      string `json:"rule"`
	Skipped   string `json:"skippedCleanup"`
	// Returns says that the object is live and in the scope of a rule that injects, so the finalizer will come back.
	Returns bool `json:"returns"`
	DryRun  bool `json:"dryRun"`
}

// Columns are the headings of Released.Cells.
var Columns = []string{"object", "released", "skipped cleanup"}

// Cells implements output.Row.
func (r Released) Cells() []string { return []string{r.Object, r.Finalizer, r.Skipped} }

// Run performs the release. It needs only the API server, so it works while the service is down.
func Run(ctx context.Context, c *cluster.Cluster, rules []*policy.Rule, req Request) ([]Released, error) {
	rules, err := covering(c, rules, req)
	if err != nil {
		return nil, err
	}
	resource, err := c.Find(ctx, rules[0].GroupResource())
	if err != nil {
		return nil, err
	}
	objects := c.Metadata.Resource(resource.GroupVersionResource).Namespace(resource.In(req.Namespace))
	options := metav1.PatchOptions{FieldManager: "topology-guard-release"}
	if req.DryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}

	var released []Released
	var uid types.UID
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		obj, err := objects.Get(ctx, req.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if uid = cmp.Or(uid, obj.UID); uid != obj.UID {
			return errors.New("the object was replaced by another of the same name; nothing was released")
		}
		var body []byte
		if released, body, err = plan(resource, &obj.ObjectMeta, rules, req); err != nil {
			return err
		}
		_, err = objects.Patch(ctx, req.Name, types.MergePatchType, body, options)
		return err
	})
	return released, err
}

// covering returns the rules on the resource that the request names. Where two groups have that name, as on
// OpenShift, the one with a rule wins.
func covering(c *cluster.Cluster, rules []*policy.Rule, req Request) ([]*policy.Rule, error) {
	cached := memory.NewMemCacheClient(c.Discovery)
	mapper := restmapper.NewShortcutExpander(restmapper.NewDeferredDiscoveryRESTMapper(cached), cached, nil)
	versioned, plain := schema.ParseResourceArg(strings.ToLower(req.Kind))
	candidates, err := mapper.ResourcesFor(plain.WithVersion(""))
	if meta.IsNoMatchError(err) && versioned != nil {
		candidates, err = mapper.ResourcesFor(*versioned)
	}
	if meta.IsNoMatchError(err) {
		return nil, fmt.Errorf("the server has no resource type %q", req.Kind)
	} else if err != nil {
		return nil, err
	}
	for _, candidate := range candidates {
		var found []*policy.Rule
		for _, rule := range rules {
			if bound := rule.For(candidate.GroupResource()); bound != nil && (req.Rule == "" || rule.Name == req.Rule) {
				found = append(found, bound)
			}
		}
		if len(found) > 0 {
			return found, nil
		}
	}
	if req.Rule != "" {
		return nil, fmt.Errorf("no rule named %q covers %s", req.Rule, candidates[0].GroupResource())
	}
	return nil, fmt.Errorf("no rule covers %s", candidates[0].GroupResource())
}

func plan(resource discovery.Resource, obj *metav1.ObjectMeta, rules []*policy.Rule, req Request) ([]Released, []byte, error) {
	name := resource.GroupResource().String() + "/" + obj.Name
	var released []Released
	gone, asked := sets.New[string](), sets.New(req.Finalizers...)
	for _, rule := range rules {
		for _, finalizer := range rule.Protected(obj) {
			if !asked.HasAny(finalizer, policy.Any) && (len(asked) > 0 || rule.AnyFinalizer()) {
				continue
			}
			gone.Insert(finalizer)
			released = append(released, Released{
				Object: name, Finalizer: finalizer, Rule: rule.Name, DryRun: req.DryRun,
				Skipped: clusterapi.Cleanup(finalizer),
				Returns: obj.DeletionTimestamp == nil && len(rule.Missing(&metav1.ObjectMeta{Labels: obj.Labels, Annotations: obj.Annotations})) > 0,
			})
		}
	}
	if len(released) == 0 {
		return nil, nil, fmt.Errorf("%s has no protected finalizer that a rule names; pick one of its own with --finalizer: %s", name, text.List(obj.Finalizers, 10))
	}

	reason := req.Reason
	if reason == obj.Annotations[policy.ReleaseAnnotation] { // The annotation counts only when it changes.
		reason += " (again at " + time.Now().UTC().Format(time.RFC3339) + ")"
	}
	return released, patch.Finalizers(obj, slices.DeleteFunc(slices.Clone(obj.Finalizers), gone.Has), reason), nil
}
