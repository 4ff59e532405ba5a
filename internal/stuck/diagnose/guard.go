package diagnose

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/topology-guard/topology-guard/internal/shell"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// maxFinalizers bounds the work on an object that has thousands.
const maxFinalizers = 100

// enforcing returns the installed rules that protect some of the object's finalizers, and do more than log.
func (d *Diagnosis) enforcing(o *graph.Object) (rules []*policy.Rule) {
	namespace, _ := d.NamespaceNamed(o.Meta.Namespace)
	if d.Guard.OrEmpty().Installed == nil || namespace != nil && !d.Rules.Namespaces.Matches(labels.Set(namespace.Meta.Labels)) {
		return nil
	}
	for _, rule := range d.Rules.Rules {
		if bound := rule.For(o.GroupResource()); bound != nil && bound.Mode != policy.ModeAudit && len(bound.Protected(&o.Meta)) > 0 {
			rules = append(rules, bound)
		}
	}
	return rules
}

func (d *Diagnosis) guardRefuses(o *graph.Object) *Cause {
	for _, rule := range d.enforcing(o) {
		protected := rule.Protected(&o.Meta)
		for _, finalizer := range protected[:min(len(protected), maxFinalizers)] {
			users := d.removers(o, finalizer)
			if users == nil || slices.ContainsFunc(users, rule.IsReleaser) {
				continue
			}
			setting := shell.Setting{Key: rule.ReleasersPath(), List: slices.Concat(rule.Releasers, users)}
			where, command, _ := strings.Cut(d.Shell.SetValues(d.Guard.OrEmpty().Installed, setting), ", run: ")
			c := &Cause{
				Reason:  GuardRefuses,
				Message: fmt.Sprintf("topology-guard refuses its controller: %s is no releaser of rule %s", strings.Join(users, ", "), rule.Name),
			}
			return c.remedy(None, "Add it to "+rule.ReleasersPath()+", "+where, command)
		}
	}
	return nil
}

// mayBeRefused reports whether guardRefuses lacks a source that it goes by.
func (d *Diagnosis) mayBeRefused(o *graph.Object) bool {
	if len(d.enforcing(o)) == 0 {
		return false
	}
	_, found := d.Manager(o)
	return !d.Managers.WasRead() || !found && !d.Events.WasRead()
}

var deniedAccount = regexp.MustCompile(`by "(system:serviceaccount:[^"]+)"`)

// removers returns who should remove a finalizer. With no manager to go by, it is the ServiceAccount that was last denied.
func (d *Diagnosis) removers(o *graph.Object, finalizer string) (users []string) {
	if slices.Contains(o.Claimed(), finalizer) {
		managers := d.ManagersOf(o, finalizer)
		if ready := managers.Ready(); len(ready) > 0 { // After a move to another namespace, the old Deployment may still be there.
			managers = ready
		}
		for _, m := range managers {
			users = append(users, m.User())
		}
	}
	if users != nil {
		return users
	}
	var last snapshot.Event
	for _, e := range d.evidence.events[o.Meta.UID] {
		if e.Author == guardComponent && e.Reason == "FinalizerRemovalDenied" && !e.Last.Before(o.Since()) && e.Last.After(last.Last) {
			last = e
		}
	}
	if match := deniedAccount.FindStringSubmatch(last.Message); match != nil {
		return match[1:]
	}
	return nil
}
