package doctor

import (
	"cmp"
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
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/util/retry"

	"github.com/topology-guard/topology-guard/internal/discovery"
	"github.com/topology-guard/topology-guard/internal/entries"
	"github.com/topology-guard/topology-guard/internal/patch"
	"github.com/topology-guard/topology-guard/internal/probe"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

func stripOf(rule *policy.Rule, obj *metav1.ObjectMeta, user string) policy.Request {
	stripped := obj.DeepCopy()
	stripped.Finalizers = slices.DeleteFunc(stripped.Finalizers, sets.New(rule.Protected(obj)...).Has)
	return policy.Request{Old: obj, New: stripped, User: user}
}

// strip removes the finalizers in a dry run, and compares what happens with what the policy says.
func (d *doctor) strip(ctx context.Context, rule *policy.Rule, resource discovery.Resource, obj *metav1.ObjectMeta) {
	// With nothing else wrong, it is the rule's CEL, which the check of the entries only samples.
	own := slices.DeleteFunc(slices.Clone(d.live), func(e entry) bool { return !strings.HasPrefix(e.Name, rule.Name+".") })
	fix := cmp.Or(d.fixOf(checkEntries), d.fixOf(checkReachable), d.fixReapply(own...))
	self := &authenticationv1.SelfSubjectReview{}
	if d.stopped(checkStrip, d.Create(ctx, self), fixTryAgain()) {
		return
	}
	user := self.Status.UserInfo.Username
	want := rule.Decide(stripOf(rule, obj, user)).Decision
	if want == policy.Released {
		d.report(checkStrip, NotChecked, user+" is a releaser of rule "+rule.Name, "")
		return
	}

	after, warnings, err := d.dryRunStrip(ctx, rule, resource, obj)
	if err != nil && strings.Contains(err.Error(), "failed calling webhook") {
		fix = d.reachFix(err)
	}
	subject := fmt.Sprintf("a strip of %s %s", rule.Resource, path.Join(obj.Namespace, obj.Name))
	switch {
	case want == policy.Denied && err != nil && strings.Contains(err.Error(), entries.Name(rule.Name, entries.Guard)+`" denied`):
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
	config, heard := probe.Listening(d.Cluster.Config)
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
