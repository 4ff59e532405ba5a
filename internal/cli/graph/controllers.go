package graph

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/shell"
	"github.com/topology-guard/topology-guard/internal/text"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// claimed returns the finalizers that are taken to be those of the kind's controller. A provider's may have any name.
func claimed(o *Object) []string {
	return slices.DeleteFunc(Finalizers(&o.Meta), func(f string) bool {
		return o.CRD == nil || isKubernetes(f) || o.Group == clusterapi.Group && !o.CRD.Claims(f)
	})
}

// managersOf returns those that remove a finalizer. Where each namespace has one, as on HyperShift, it is the object's own.
func (g *Graph) managersOf(o *Object, finalizer string) clusterapi.Managers {
	all := g.managers.Of(*o.CRD, finalizer)
	if own := slices.DeleteFunc(slices.Clone(all), func(m clusterapi.Manager) bool { return m.Namespace != o.Meta.Namespace }); len(own) > 0 {
		return own
	}
	return all
}

var deniedAccount = regexp.MustCompile(`^FinalizerRemovalDenied: .* by "(system:serviceaccount:[^"]+)"`)

// removers returns who should remove a finalizer. With no manager to go by, it is the ServiceAccount that was last denied.
func (g *Graph) removers(o *Object, finalizer string) (users []string) {
	if slices.Contains(claimed(o), finalizer) {
		managers := g.managersOf(o, finalizer)
		for _, m := range managers {
			// After a move to another namespace, the old Deployment may still be there.
			if m.Ready() || !slices.ContainsFunc(managers, clusterapi.Manager.Ready) {
				users = append(users, m.User())
			}
		}
	}
	if match := deniedAccount.FindStringSubmatch(g.denials[o.Meta.UID].text); users == nil && match != nil {
		return match[1:]
	}
	return users
}

func (g *Graph) guardRefuses(o *Object) *Cause {
	if labels, known := g.namespaces[o.Meta.Namespace]; g.Installed == nil || known && !g.Rules.Namespaces.Matches(labels) {
		return nil
	}
	for _, rule := range g.Rules.Rules {
		if rule = rule.For(o.GroupResource()); rule == nil || rule.Mode == policy.ModeAudit {
			continue
		}
		protected := rule.Protected(&o.Meta)
		for _, finalizer := range protected[:min(len(protected), 100)] {
			if users := g.removers(o, finalizer); users != nil && !slices.ContainsFunc(users, rule.IsReleaser) {
				how := g.SetValues(&g.Installed.Validating.ObjectMeta, shell.Setting{Key: rule.ReleasersPath(), List: slices.Concat(rule.Releasers, users)})
				where, command, _ := strings.Cut(how, ", run: ")
				return &Cause{
					Reason:  GuardRefuses,
					Message: fmt.Sprintf("topology-guard refuses its controller: %s is no releaser of rule %s", strings.Join(users, ", "), rule.Name),
					Fix:     "Add it to " + rule.ReleasersPath() + ", " + where, Command: command,
				}
			}
		}
	}
	return nil
}

// controller explains a blocker that has nothing in its way but whoever should remove its finalizers.
func (g *Graph) controller(o *Object) Cause {
	finalizers, age := claimed(o), time.Since(o.Since())
	if len(finalizers) == 0 {
		return g.unclaimed(o)
	}
	managers := g.managersOf(o, finalizers[0])
	details, failing := g.reports(o)
	c := Cause{Details: details, Releasable: finalizers}
	subject := "Its controller, whose Deployment was not found,"
	if len(managers) > 0 {
		m := managers[max(0, slices.IndexFunc(managers, clusterapi.Manager.Ready))]
		subject, c.Command = fmt.Sprintf("Its controller, %s, is ready and", m), g.Kubectl("logs", "deployment/"+m.Name, "-n", m.Namespace, "--tail=100")
		if !m.Ready() {
			c.Reason, c.Message = ControllerNotReady, fmt.Sprintf("Its controller, %s, is not ready", m)
			c.Fix, c.Command = "Get it running, and the deletion finishes by itself", g.Kubectl("describe", "deployment", m.Name, "-n", m.Namespace)
			return c
		}
		if !clusterapi.TopologyEnabled(m.Spec.Template.Spec) && !slices.ContainsFunc(finalizers, func(f string) bool { return !clusterapi.NeedsTopology(f) }) {
			c.Reason, c.Message = TopologyOff, fmt.Sprintf("ClusterTopology is off in %s, so nothing removes its finalizer", m)
			c.Fix, c.Command = "Switch that feature gate on; doctor prints how", g.Own("doctor")
			return c
		}
	}
	switch {
	case len(managers) == 0 && g.managersKnown && o.CRD.Provider != "":
		c.Reason, c.Message = ControllerAbsent, fmt.Sprintf("Its controller is absent: no Deployment has the label %s=%s", clusterapi.ProviderLabel, o.CRD.Provider)
		c.Fix = "Install that provider again, and the deletion finishes by itself"
	case failing:
		c.Reason, c.Message, c.Fix = ControllerFailing, subject+" reports a failure", "Put that right, and the deletion finishes by itself"
	case age < g.StuckAfter:
		c.Reason, c.Message, c.Releasable = InProgress, subject+" reports no failure", nil
		c.Fix, c.Command = fmt.Sprintf("Wait: it is given %s (--stuck-after)", duration.HumanDuration(g.StuckAfter)), ""
	default:
		c.Reason, c.Message, c.Fix = ControllerSilent, subject+" has not finished, but reports no failure", "Look for the object's name in its log"
	}
	return c
}

// reports returns what there is to know of a blocker, and whether its controller has failed since the deletion.
func (g *Graph) reports(o *Object) (details []string, failing bool) {
	add := func(detail string) {
		if detail = text.Line(detail, maxDetail); len(details) < 5 && !slices.Contains(details, detail) {
			details = append(details, detail)
		}
	}
	for _, c := range o.Conditions {
		// Cluster API's own conditions are about a node or a cluster that is on its way out.
		fails := c.Fails() && (o.Group != clusterapi.Group || c.Type == "Deleting")
		if fails || c == o.Deleting() {
			add(c.String())
		}
		failing = failing || fails && (c.Type == "Deleting" || !c.Before(o.Since()))
	}
	if warning, ok := g.warnings[o.Meta.UID]; ok {
		add("Event " + warning.text)
		failing = true
	}
	// Most providers do nothing for an object that has lost one of these.
	for _, owner := range o.Meta.OwnerReferences {
		if o.Group != clusterapi.Group && strings.Contains(owner.APIVersion, clusterapi.Group) && g.byUID[owner.UID] == nil && len(g.Unread) == 0 {
			add("Its owner, " + owner.Kind + "/" + owner.Name + ", is gone")
		}
	}
	if cluster := g.cluster(o); cluster != nil && len(o.ProviderIDs) > 0 && len(g.Unread) == 0 {
		for _, reference := range cluster.references {
			if strings.HasSuffix(reference.Kind, "Cluster") && g.byName[reference] == nil {
				add("Its Cluster's " + reference.Kind + "/" + reference.Name + " is gone")
			}
		}
	}
	return details, failing
}

func (g *Graph) unclaimed(o *Object) Cause {
	finalizers := slices.DeleteFunc(Finalizers(&o.Meta), isKubernetes)
	c := Cause{
		Reason: OtherFinalizer, Message: "It waits for a finalizer that is neither Cluster API's nor a provider's: " + text.List(finalizers, 5),
		Fix: "If whatever added it is still installed, get that to finish", Releasable: finalizers,
	}
	for _, finalizer := range finalizers[:min(len(finalizers), 5)] {
		if manager := o.setBy[finalizer]; manager != "" {
			c.Details = append(c.Details, fmt.Sprintf("%s was added by the field manager %q", finalizer, manager))
		}
	}
	// On someone else's kind, it is likely that of a controller which is at work.
	if o.CRD == nil && time.Since(o.Since()) < g.StuckAfter {
		c.Releasable = nil
	}
	return c
}
