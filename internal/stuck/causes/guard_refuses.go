package causes

import (
	"fmt"
	"slices"
	"strings"

	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/shell"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
	"github.com/topology-guard/topology-guard/internal/users"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// GuardRefuses says that one of our own rules refuses the object's controller.
const GuardRefuses Reason = "guard-refuses"

var guardRefuses = definition{word: GuardRefuses, rank: 60, check: (*Diagnosis).guardRefuses, weighsItself: true}

// maxFinalizers bounds the work on an object that has thousands.
const maxFinalizers = 100

// enforcing returns the installed rules that protect some of the object's finalizers, and do more than log.
func (d *Diagnosis) enforcing(o *graph.Object) (rules []*policy.Rule) {
	if d.Guard.OrEmpty().Installed == nil || d.ScopeOf(o) == config.OutOfScope {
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
	// A denial's Event does not say which rule it came from. A rule that lists its releasers comes first, as its step mends both.
	rules := d.enforcing(o)
	listing := slices.DeleteFunc(slices.Clone(rules), func(rule *policy.Rule) bool { return rule.AnyController })
	for _, rule := range append(listing, rules...) {
		protected := rule.Protected(&o.Meta)
		for _, finalizer := range protected[:min(len(protected), maxFinalizers)] {
			users := d.refusedRemovers(o, rule, finalizer)
			if len(users) == 0 {
				continue
			}
			setting := shell.Setting{Key: rule.ReleasersPath(), List: slices.Concat(rule.Releasers, users)}
			if rule.AnyController {
				setting = shell.Setting{Key: "controllers", List: slices.Concat(d.Rules.Controllers, users)}
			}
			step := d.Shell.SetValues(d.Guard.OrEmpty().Installed, setting)
			c := &Cause{
				Reason:  GuardRefuses,
				Message: fmt.Sprintf("topology-guard refuses its controller: %s is no releaser of rule %s", strings.Join(users, ", "), rule.Name),
			}
			if d.ScopeOf(o) == config.ScopeUnknown {
				c.detail("That is not certain, as " + scopeUnknown)
			}
			return c.remedy(None, "Add it to "+setting.Key+": "+step.Text, step.Command).remedy(None, thenRetry, d.retryCommand(o))
		}
	}
	return nil
}

// mayBeRefused reports whether guardRefuses lacks a source that it goes by.
func (d *Diagnosis) mayBeRefused(o *graph.Object) bool {
	rules := d.enforcing(o)
	if len(rules) == 0 {
		return false
	}
	m, found := d.Manager(o)
	mayBeTool := slices.ContainsFunc(rules, func(rule *policy.Rule) bool { return rule.AnyController && !rule.IsReleaser(m.User()) })
	needsEvents := !found || mayBeTool
	return !d.Managers.WasRead() || needsEvents && !d.Events.WasRead()
}

// refusedRemovers returns who should remove a finalizer, if the rule refuses them.
func (d *Diagnosis) refusedRemovers(o *graph.Object, rule *policy.Rule, finalizer string) []string {
	users, denied := d.managerUsers(o, finalizer), d.deniedAccounts(o)
	if slices.ContainsFunc(users, rule.IsReleaser) {
		return nil
	}
	switch {
	case rule.AnyController:
		// It refuses only accounts with every right. Most of those are tools such as Flux, and to admit one would orphan machines.
		return slices.DeleteFunc(users, func(user string) bool { return !slices.Contains(denied, user) })
	case len(users) > 0:
		return users
	case len(denied) > 0 && !rule.IsReleaser(denied[0]):
		return denied[:1]
	}
	return nil
}

// managerUsers returns the users of the managers that remove a finalizer of the kind's own.
func (d *Diagnosis) managerUsers(o *graph.Object, finalizer string) (users []string) {
	if !slices.Contains(o.Claimed(), finalizer) {
		return nil
	}
	managers := d.ManagersOf(o, finalizer)
	if ready := managers.Ready(); len(ready) > 0 { // After a move to another namespace, the old Deployment may still be there.
		managers = ready
	}
	for _, m := range managers {
		users = append(users, m.User())
	}
	return users
}

// deniedAccounts returns the ServiceAccounts that have been denied since the object was deleted, the latest first.
func (d *Diagnosis) deniedAccounts(o *graph.Object) (accounts []string) {
	latestFirst := func(a, b snapshot.Event) int { return b.Last.Compare(a.Last) }
	for _, e := range slices.SortedStableFunc(slices.Values(d.evidence.events[o.Meta.UID]), latestFirst) {
		isDenial := e.Author == guardComponent && e.Reason == "FinalizerRemovalDenied" && !e.Last.Before(o.Since())
		if user := deletes.RefusedUser(e.Message); isDenial && users.IsServiceAccount(user) {
			accounts = append(accounts, user)
		}
	}
	return accounts
}
