package doctor

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"github.com/topology-guard/topology-guard/internal/cli/cluster"
	"github.com/topology-guard/topology-guard/internal/discovery"
	"github.com/topology-guard/topology-guard/internal/patch"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

func (d *doctor) rules(ctx context.Context) {
	guarded, err := d.Guarded(ctx, d.Options.Config.Namespaces)
	if d.stopped(checkCoverage, err, "try again") {
		return
	}
	if len(d.Options.Config.Rules) == 0 {
		d.report(checkCoverage, Warning, "no rule is enabled", "enable one")
	}
	for _, rule := range d.Options.Config.Rules {
		resource, err := d.Find(ctx, rule.GroupResource())
		if d.stopped(checkCoverage, err, fmt.Sprintf("install its CRD, correct rules.%s, or set rules.%[1]s.enabled=false", rule.Name)) {
			continue
		}
		var protected, missing int
		var sample *metav1.ObjectMeta
		query := cluster.Query{Resource: resource, Namespace: d.Namespace, Selector: rule.Scope().String()}
		if d.stopped(checkCoverage, d.EachMetadata(ctx, query, func(obj *metav1.ObjectMeta) error {
			switch {
			case !guarded(rule.GroupResource(), obj):
			case obj.DeletionTimestamp == nil && len(rule.Missing(obj)) > 0:
				missing++
			case len(rule.Protected(obj)) > 0:
				protected++
				if sample == nil && rule.Decide(stripOf(rule, obj, "")).Reason == policy.ReasonDrop {
					sample = obj
				}
			}
			return nil
		}), "try again") {
			continue
		}
		d.coverage(rule, protected, missing)
		switch {
		case d.installed == nil:
		case sample == nil:
			d.report(checkStrip, NotChecked, "rule "+rule.Name+" has no live object to try", "")
		default:
			d.strip(ctx, rule, resource, sample)
		}
	}
}

func (d *doctor) coverage(rule *policy.Rule, protected, missing int) {
	detail := fmt.Sprintf("rule %s (%s) protects %d %s", rule.Name, rule.Mode, protected, rule.Resource)
	if d.Namespace != "" {
		detail += " in namespace " + d.Namespace
	}
	switch {
	case missing > 0:
		d.report(checkCoverage, Warning, fmt.Sprintf("%s, and %d lack a finalizer", detail, missing), "backfill adds it unless it is off; scan lists them")
	case protected == 0:
		d.report(checkCoverage, Warning, detail, "if it should protect some, check its selector and finalizers")
	default:
		d.report(checkCoverage, OK, detail, "")
	}
}

func stripOf(rule *policy.Rule, obj *metav1.ObjectMeta, user string) policy.Request {
	stripped := obj.DeepCopy()
	stripped.Finalizers = slices.DeleteFunc(stripped.Finalizers, func(f string) bool { return slices.Contains(rule.Finalizers, f) })
	return policy.Request{Old: obj, New: stripped, User: user}
}

// strip removes the finalizers in a dry run, and compares what happens with what the policy says.
func (d *doctor) strip(ctx context.Context, rule *policy.Rule, resource discovery.Resource, obj *metav1.ObjectMeta) {
	fix := "check that the pods are ready, the other failures here, and that the API server can reach port 443 of Service " + d.installed.Key.String()
	self := &authenticationv1.SelfSubjectReview{}
	if d.stopped(checkStrip, d.Create(ctx, self), "try again") {
		return
	}
	user := self.Status.UserInfo.Username
	want := rule.Decide(stripOf(rule, obj, user)).Decision
	if want == policy.Released {
		d.report(checkStrip, NotChecked, user+" is a releaser of rule "+rule.Name, "")
		return
	}

	after, warnings, err := d.dryRunStrip(ctx, rule, resource, obj)
	subject := fmt.Sprintf("a strip of %s %s", rule.Resource, path.Join(obj.Namespace, obj.Name))
	switch {
	case want == policy.Denied && err != nil && strings.Contains(err.Error(), rule.Name+`.guard.topology-guard.io" denied`):
		d.report(checkStrip, OK, subject+" is denied", "")
	case errors.Is(err, errVanished):
		d.report(checkStrip, NotChecked, subject+" could not be tried: "+err.Error(), "")
	case d.stopped(checkStrip, err, fix):
	case rule.Mode == policy.ModeAudit && strings.Contains(warnings, "topology-guard (audit mode)"):
		d.report(checkStrip, OK, subject+" is reported, and passes in audit mode", "")
	case want == policy.Restored && slices.Equal(rule.Protected(after), rule.Protected(obj)):
		d.report(checkStrip, OK, subject+" is restored", "")
	default:
		d.report(checkStrip, Failed, fmt.Sprintf("%s is not %s", subject, want), fix)
	}
}

var errVanished = errors.New("the object is being deleted")

func (d *doctor) dryRunStrip(
	ctx context.Context, rule *policy.Rule, resource discovery.Resource, obj *metav1.ObjectMeta,
) (after *metav1.ObjectMeta, warnings string, err error) {
	var heard strings.Builder
	config := rest.CopyConfig(d.Cluster.Config)
	config.WarningHandlerWithContext, config.WarningHandler = nil, rest.NewWarningWriter(&heard, rest.WarningWriterOptions{})
	client, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, "", err
	}
	objects := client.Resource(resource.GroupVersionResource).Namespace(obj.Namespace)
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		// By list, as the service's own ServiceAccount, which runs helm test, may not get.
		list, err := objects.List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", obj.Name).String()})
		if err != nil {
			return err
		}
		if len(list.Items) == 0 || list.Items[0].DeletionTimestamp != nil {
			return errVanished
		}
		fresh := &list.Items[0].ObjectMeta
		result, err := objects.Patch(ctx, obj.Name, types.MergePatchType, patch.Finalizers(fresh, stripOf(rule, fresh, "").New.Finalizers, ""),
			metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}, FieldManager: "topology-guard-doctor"})
		if err == nil {
			after = &result.ObjectMeta
		}
		return err
	})
	return after, heard.String(), err
}
