package evidence

import (
	"slices"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/shell"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
	"github.com/topology-guard/topology-guard/internal/users"
	"github.com/topology-guard/topology-guard/internal/webhooks"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// Guard is the part that topology-guard itself has in a blocker's wait.
type Guard struct {
	// Lockout is nil unless one of our rules refuses the blocker's controller.
	Lockout *Lockout
	// Refusals are the deletes that the blocker waits for, and that we refuse.
	Refusals []Refusal
	// Protected is the protected Cluster that one of those is about, or that the blocker holds as its namespace. It may be nil.
	Protected *ProtectedCluster
	// Doubt says why a lockout might not be seen. It is empty if there is no doubt.
	Doubt string
}

// Lockout is a rule that refuses the users who should remove a finalizer.
type Lockout struct {
	Rule  string
	Users []string
	// Key is the Helm value that must admit them, and Step does that.
	Key  string
	Step shell.Step
	// IsScopeUnknown says that the rule may not apply in the blocker's namespace.
	IsScopeUnknown bool
}

func (c *Case) guardOf(o *graph.Object, said Said) Guard {
	rules := c.enforcing(o)
	guard := Guard{Lockout: c.lockoutOf(o, rules), Refusals: c.refusalsFor(o, said), Protected: c.StrandedIn(o)}
	for _, refusal := range guard.Refusals {
		if refused, _ := c.Find(refusal.Reference); refused != nil && refusal.IsProtected && guard.Protected == nil {
			guard.Protected = c.ProtectedClusterOf(refused)
		}
	}
	switch {
	case c.Guard.Failure() != nil:
		guard.Doubt = "the installed rules, which may refuse its controller," + unread
	case len(rules) > 0 && c.mayMissLockout(o, rules):
		guard.Doubt = "topology-guard may be refusing its controller, and who that is" + unread
	}
	return guard
}

// ScopeOf says whether the webhook's namespaceSelector lets the rules see an object.
func (c *Case) ScopeOf(o *graph.Object) config.Scope {
	if o.Class == capi.Namespace {
		return c.Rules.ScopeOf(&o.Meta)
	}
	if !o.Namespaced {
		return config.InScope
	}
	if namespace, _ := c.NamespaceNamed(o.Meta.Namespace); namespace != nil {
		return c.Rules.ScopeOf(&namespace.Meta)
	}
	return c.Rules.ScopeOf(nil)
}

// enforcing returns the installed rules that protect some of the object's finalizers, and do more than log.
func (c *Case) enforcing(o *graph.Object) (rules []*policy.Rule) {
	if c.Guard.OrEmpty().Installed == nil || c.ScopeOf(o) == config.OutOfScope {
		return nil
	}
	for _, rule := range c.Rules.Rules {
		if bound := rule.For(o.GroupResource()); bound != nil && bound.Mode != policy.ModeAudit && len(bound.Protected(&o.Meta)) > 0 {
			rules = append(rules, bound)
		}
	}
	return rules
}

// maxFinalizers bounds the work on an object that has thousands.
const maxFinalizers = 100

func (c *Case) lockoutOf(o *graph.Object, rules []*policy.Rule) *Lockout {
	// A rule that lists its releasers comes first, as its step mends a rule for any controller too.
	listing := slices.DeleteFunc(slices.Clone(rules), func(rule *policy.Rule) bool { return rule.AnyController })
	for _, rule := range append(listing, rules...) {
		protected := rule.Protected(&o.Meta)
		for _, finalizer := range protected[:min(len(protected), maxFinalizers)] {
			refused := c.refusedRemovers(o, rule, finalizer)
			if len(refused) == 0 {
				continue
			}
			setting := shell.Setting{Key: rule.ReleasersPath(), List: slices.Concat(rule.Releasers, refused)}
			if rule.AnyController {
				setting = shell.Setting{Key: "controllers", List: slices.Concat(c.Rules.Controllers, refused)}
			}
			return &Lockout{
				Rule: rule.Name, Users: refused, Key: setting.Key, Step: c.Shell.SetValues(c.Guard.OrEmpty().Installed, setting),
				IsScopeUnknown: c.ScopeOf(o) == config.ScopeUnknown,
			}
		}
	}
	return nil
}

// mayMissLockout reports whether lockoutOf lacks a source that it goes by.
func (c *Case) mayMissLockout(o *graph.Object, rules []*policy.Rule) bool {
	m, isFound := c.Manager(o)
	mayBeTool := slices.ContainsFunc(rules, func(rule *policy.Rule) bool { return rule.AnyController && !rule.IsReleaser(m.User()) })
	needsEvents := !isFound || mayBeTool
	knowsWhoWasDenied := c.Events.WasRead() && !slices.Contains(c.deniedUsers(o), "")
	return !c.Managers.WasRead() || needsEvents && !knowsWhoWasDenied
}

// refusedRemovers returns who should remove a finalizer, if the rule refuses them.
func (c *Case) refusedRemovers(o *graph.Object, rule *policy.Rule, finalizer string) []string {
	removers := c.managerUsers(o, finalizer)
	denied := slices.DeleteFunc(c.deniedUsers(o), func(user string) bool { return !users.IsServiceAccount(user) })
	switch {
	case slices.ContainsFunc(removers, rule.IsReleaser):
	case rule.AnyController:
		// It refuses only accounts with every right. Most of those are tools such as Flux, and to admit one would orphan machines.
		return slices.DeleteFunc(removers, func(user string) bool { return !slices.Contains(denied, user) })
	case len(removers) > 0:
		return removers
	case len(denied) > 0 && !rule.IsReleaser(denied[0]):
		return denied[:1]
	}
	return nil
}

// managerUsers returns the users of the managers that remove a finalizer of the kind's own.
func (c *Case) managerUsers(o *graph.Object, finalizer string) (names []string) {
	if !slices.Contains(o.Claimed, finalizer) {
		return nil
	}
	managers := c.ManagersOf(o, finalizer)
	if ready := managers.Ready(); len(ready) > 0 { // After a move to another namespace, the old Deployment may still be there.
		managers = ready
	}
	for _, m := range managers {
		names = append(names, m.User())
	}
	return names
}

// deniedUsers returns who has been denied a finalizer's removal since the object was deleted, the latest first. A name is empty if
// the Event does not give it.
func (c *Case) deniedUsers(o *graph.Object) (names []string) {
	for _, e := range c.OurEvents(o, webhooks.RemovalDenied) {
		if !e.Last.Before(o.Since()) {
			names = append(names, e.User)
		}
	}
	return names
}

// OurEvents returns the service's Events of some reasons on an object, the latest first.
func (c *Case) OurEvents(o *graph.Object, reasons ...string) []snapshot.Event {
	events := slices.DeleteFunc(slices.Clone(c.events[o.Meta.UID]), func(e snapshot.Event) bool { return !e.IsOurs(reasons...) })
	slices.SortStableFunc(events, func(a, b snapshot.Event) int { return b.Last.Compare(a.Last) })
	return events
}
