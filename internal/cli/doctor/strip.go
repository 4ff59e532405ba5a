package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/review"
	"github.com/topology-guard/topology-guard/internal/webhooks"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

func stripOf(rule *policy.Rule, obj *metav1.ObjectMeta, user string) policy.Request {
	stripped := obj.DeepCopy()
	stripped.Finalizers = slices.DeleteFunc(stripped.Finalizers, sets.New(rule.Protected(obj)...).Has)
	return policy.Request{Old: obj, New: stripped, User: user}
}

// expected returns the verdict that the rule gives on this strip.
func (s *strip) expected() policy.Verdict {
	req := stripOf(s.rule, s.before, s.user.value)
	req.Tool = s.isTool
	req.Deliberate = review.MayMeanToDetach(s.rule.GroupResource(), req.User, s.rule.Protected(s.before))
	return s.rule.Decide(req)
}

func (s *strip) failedWith(words string) bool {
	return s.after.err != nil && strings.Contains(s.after.err.Error(), words)
}

// dryRunStrip compares what happened with what the policy says.
func (d *doctor) dryRunStrip(s *strip) {
	if d.stopped(checkStrip, s.user.err, fixTryAgain()) {
		return
	}
	rule, want, fix := s.rule, s.expected().Decision, d.stripFix(s)
	subject := fmt.Sprintf("a strip of %s %s", rule.Resource, path.Join(s.before.Namespace, s.before.Name))
	switch {
	case want == policy.Released:
		d.report(checkStrip, NotChecked, s.user.value+" is a releaser of rule "+rule.Name, "")
	case want == policy.Denied && s.failedWith(webhooks.Name(rule.Name, webhooks.Guard)+`" denied`):
		d.report(checkStrip, OK, subject+" is denied", "")
	case errors.Is(s.after.err, errVanished):
		d.report(checkStrip, NotChecked, subject+" could not be tried: "+s.after.err.Error(), "")
	case d.stopped(checkStrip, s.after.err, fix):
	case rule.Mode == policy.ModeAudit && strings.Contains(s.warnings, "topology-guard (audit mode)"):
		d.report(checkStrip, OK, subject+" is reported, and passes in audit mode", "")
	case want == policy.Restored && sets.New(s.after.value.Finalizers...).HasAll(s.expected().Finalizers...):
		d.report(checkStrip, OK, subject+" is restored", "")
	default:
		d.report(checkStrip, Failed, fmt.Sprintf("%s is not %s", subject, want), fix)
	}
}

func (d *doctor) stripFix(s *strip) string {
	if s.failedWith("failed calling webhook") {
		return d.reachFix(s.after.err)
	}
	return cmp.Or(d.fixOf(checkEntries), d.fixOf(checkReachable), d.fixReapply())
}
