package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/util/retry"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/review"
	"github.com/topology-guard/topology-guard/internal/webhooks"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// scope says which namespaces the config selects, and which of them the cluster lets the webhooks see.
type scope struct{ guarded, reached kube.NamespaceTest }

func (r *reader) readCoverage(ctx context.Context) (map[string]coverage, error) {
	guarded, err := r.cluster.Guarded(ctx, r.config.Namespaces)
	if err != nil {
		return nil, err
	}
	reached, err := r.cluster.Guarded(ctx, labels.NewSelector().Add(r.compareEntries().excluded...))
	if err != nil {
		return nil, err
	}
	byRule := map[string]coverage{}
	for _, rule := range r.config.Rules {
		byRule[rule.Name] = r.readRule(ctx, rule, scope{guarded, reached})
	}
	return byRule, nil
}

func (r *reader) readRule(ctx context.Context, rule *policy.Rule, in scope) (c coverage) {
	resources, err := r.resources(ctx, rule)
	c.kinds = readingOf(len(resources), err)
	if err != nil {
		return c
	}
	c.census = readingOf(r.takeCensus(ctx, rule, resources, in))
	if found := c.census.value; c.census.err == nil && r.installed != nil && found.sample != nil {
		c.strip = r.tryStrip(ctx, rule.For(found.sampled.GroupResource()), found.sampled, found.sample)
	}
	return c
}

// resources returns the served resources that the rule covers. Finding none is an error, unless the rule's resource is "*".
func (r *reader) resources(ctx context.Context, rule *policy.Rule) (covered []capi.Resource, err error) {
	for _, group := range rule.APIGroups() {
		served, err := kube.Served(ctx, r.cluster.Discovery, group)
		if err != nil {
			return nil, err
		}
		isOther := func(resource capi.Resource) bool { return rule.For(resource.GroupResource()) == nil }
		covered = append(covered, slices.DeleteFunc(served, isOther)...)
	}
	if len(covered) == 0 && rule.Resource != policy.Any {
		return nil, fmt.Errorf("%s: %w", schema.GroupResource{Group: rule.APIGroups()[0], Resource: rule.Resource}, kube.ErrAbsent)
	}
	return covered, nil
}

func (r *reader) takeCensus(ctx context.Context, rule *policy.Rule, resources []capi.Resource, in scope) (c census, err error) {
	for _, resource := range resources {
		name := resource.GroupResource()
		bound := rule.For(name)
		query := kube.Query{Resource: resource, Namespace: r.options.Namespace, Selector: rule.Scope().String()}
		err := r.cluster.EachMetadata(ctx, query, func(obj *metav1.ObjectMeta) error {
			if in.guarded(name, obj) {
				c.count(bound, resource, obj, in.reached(name, obj))
			}
			return nil
		})
		if err != nil {
			return c, err
		}
	}
	return c, nil
}

func (r *reader) tryStrip(ctx context.Context, rule *policy.Rule, resource capi.Resource, obj *metav1.ObjectMeta) *strip {
	self := &authenticationv1.SelfSubjectReview{}
	err := r.cluster.Create(ctx, self)
	s := &strip{rule: rule, before: obj, user: readingOf(self.Status.UserInfo.Username, err)}
	if rule.MayBeTool(stripOf(rule, obj, s.user.value)) {
		// An account that may not ask this is taken for a controller.
		s.isTool, _ = review.IsTool(ctx, accessReviews{r.cluster}, self.Status.UserInfo, obj.Namespace)
	}
	if err != nil || s.expected().Decision == policy.Released {
		return s
	}
	config, heard := webhooks.Listening(r.cluster.Config)
	client, err := metadata.NewForConfig(config)
	if err != nil {
		s.after.err = err
		return s
	}
	objects := client.Resource(resource.GroupVersionResource).Namespace(obj.Namespace)
	s.after.err = retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		s.after.value, err = dryRunStrip(ctx, objects, rule, obj.Name)
		return err
	})
	s.warnings = heard.String()
	return s
}

var errVanished = errors.New("the object is being deleted")

func dryRunStrip(ctx context.Context, objects metadata.ResourceInterface, rule *policy.Rule, name string) (*metav1.ObjectMeta, error) {
	// This lists, as the ServiceAccount that runs helm test may not get.
	list, err := objects.List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()})
	if err != nil {
		return nil, err
	}
	if len(list.Items) == 0 || list.Items[0].DeletionTimestamp != nil {
		return nil, errVanished
	}
	fresh := &list.Items[0].ObjectMeta
	body := review.FinalizersPatch(fresh, stripOf(rule, fresh, "").New.Finalizers, "")
	options := metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}, FieldManager: "topology-guard-doctor"}
	result, err := objects.Patch(ctx, name, types.MergePatchType, body, options)
	if err != nil {
		return nil, err
	}
	return &result.ObjectMeta, nil
}
