package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

// controller explains a blocker that has nothing in its way but whoever should remove its finalizers.
func (d *Diagnosis) controller(o *graph.Object) *Cause {
	failures := d.failures(o)
	if len(o.Claimed()) == 0 {
		return d.unclaimed(o, failures)
	}
	for _, check := range []func(*graph.Object, []Report) *Cause{
		d.notReady, d.topologyOff, d.credentials, d.providerClusterMissing, d.referenceMissing,
		d.childAtWork, d.failing, d.absent,
	} {
		if cause := check(o, failures); cause != nil {
			return cause
		}
	}
	return d.quiet(o, failures)
}

// subject begins a sentence about a blocker's controller.
func (d *Diagnosis) subject(o *graph.Object) string {
	if m, found := d.Manager(o); found {
		return fmt.Sprintf("Its controller, %s, is ready and", m)
	}
	return "Its controller, whose Deployment was not found,"
}

func (d *Diagnosis) notReady(o *graph.Object, _ []Report) *Cause {
	m, found := d.Manager(o)
	if !found || m.Ready {
		return nil
	}
	c := &Cause{Reason: ControllerNotReady, Message: fmt.Sprintf("Its controller, %s, is not ready", m), controllerDown: true}
	for _, each := range d.ManagersOf(o, o.Pending()[0]) {
		lease, leased := d.Controllers.LeaseOf(each)
		if leased && !lease.Renewed.IsZero() {
			c.detail(fmt.Sprintf("It last renewed its Lease, %s, %s ago", lease.Name, d.Age(lease.Renewed)))
		}
		isLongGone := leased && !lease.Renewed.IsZero() && d.Now.Sub(lease.Renewed) >= provenAfter
		c.controllerDown = c.controllerDown && isLongGone && d.Now.Sub(each.UnavailableSince) >= provenAfter
	}
	return c.remedy(None, "Get it running, and the deletion finishes by itself", d.describeManager(m))
}

func (d *Diagnosis) describeManager(m clusterapi.Manager) string {
	return d.Shell.Kubectl("describe", "deployment", m.Name, "-n", m.Namespace)
}

func (d *Diagnosis) topologyOff(o *graph.Object, _ []Report) *Cause {
	m, found := d.Manager(o)
	hasOtherFinalizer := slices.ContainsFunc(o.Claimed(), func(f string) bool { return !clusterapi.NeedsTopology(f) })
	if !found || m.Topology || hasOtherFinalizer || !d.waitsForTopologyController(o) {
		return nil
	}
	c := &Cause{Reason: TopologyOff, Message: fmt.Sprintf("ClusterTopology is off in %s, so nothing removes its finalizer", m)}
	return c.remedy(None, "Add ClusterTopology=true to its --feature-gates", d.Shell.Kubectl("edit", "deployment", m.Name, "-n", m.Namespace))
}

// childAtWork covers a provider that reports a failure for as long as it waits for another operator, as Metal3 does.
func (d *Diagnosis) childAtWork(o *graph.Object, failures []Report) *Cause {
	for _, child := range o.Children() {
		isAwaited := slices.ContainsFunc(failures, func(r Report) bool { return strings.Contains(r.text, child.Kind) })
		if child.IsOwn() || !isAwaited {
			continue
		}
		if own := d.failuresOn(child, o); len(own) > 0 {
			c := &Cause{Reason: ControllerFailing, Message: "It waits for its " + child.Kind + ", which reports a failure"}
			return d.quote(c, o, own...).remedy(None, "Put that right, and the deletion finishes by itself", d.kubectl("describe", child))
		}
		if strings.HasSuffix(child.Phase, "ing") && d.waited(o) < d.Patience.GiveUp {
			c := &Cause{Reason: InProgress, Message: "It waits for its " + child.Kind + ", which is under way"}
			return c.detail(child.String()+" is "+child.Phase).remedy(None, waitForIt, "")
		}
	}
	return nil
}

func (d *Diagnosis) failing(o *graph.Object, failures []Report) *Cause {
	if !slices.ContainsFunc(failures, Report.isOwn) {
		return nil
	}
	c := d.quote(&Cause{Reason: ControllerFailing, Message: d.subject(o) + " reports a failure"}, o, failures...)
	c.detail(d.goneOwners(o)...)
	for _, chain := range d.Chains(d.Holder(o)) {
		if chain.End == graph.Present && d.absence(chain) != nil {
			c.detail(graph.Describe(chain.Last()) + " exists now. A controller can take 17 minutes to try again")
		}
	}
	return c.remedy(None, "It tries again by itself, and some failures pass. If this one lasts, put it right", d.logCommand(o))
}

func (d *Diagnosis) absent(o *graph.Object, _ []Report) *Cause {
	if _, found := d.Manager(o); found || !d.Managers.WasRead() || o.Provider == "" || d.Dump {
		return nil
	}
	c := &Cause{Reason: ControllerAbsent, Message: "Its controller was not found"}
	c.detail(fmt.Sprintf("No Deployment has the label %s=%s, or serves the webhooks of %s", clusterapi.ProviderLabel, o.Provider, o.Kind))
	c.detail(d.goneOwners(o)...)
	return c.remedy(None, "Unless it runs outside this cluster, install that provider again, and the deletion finishes by itself", "")
}

const waitForIt = "Wait. A machine can take a quarter of an hour to go, and a managed cluster or a bare-metal host most of an hour"

// quiet explains a blocker whose controller reports no failure. Others may have.
func (d *Diagnosis) quiet(o *graph.Object, failures []Report) *Cause {
	c := &Cause{Reason: InProgress}
	patience, says := d.Patience.Stuck, "reports no failure"
	for _, condition := range o.Conditions {
		isUnderWay := !o.IsCore() && condition.Reason == "Deleting" && condition.Type != "Deleting"
		if isUnderWay {
			patience, says = d.Patience.GiveUp, "says that the deletion is under way"
		}
		if (isUnderWay || condition == o.Deleting()) && len(c.Details) < few {
			c.detail(condition.String())
		}
	}
	for _, r := range d.reportsOn(o) {
		if r.medium == inLog && !r.last.Before(o.Since()) {
			c.detail(d.line(o, r))
		}
	}
	if len(failures) > 0 {
		says = "has not said why it waits"
	}
	d.quote(c, o, failures...).detail(d.goneOwners(o)...)
	if d.waited(o) < patience {
		c.Message = d.subject(o) + " " + says
		return c.remedy(None, waitForIt, "")
	}
	c.Reason, c.Message = ControllerSilent, d.subject(o)+" "+says+", but has not finished"
	return c.remedy(None, "See whether it is at work, in its log and at the provider", d.logCommand(o))
}

// waited is how long it has been the blocker, or if that is not known, terminating.
func (d *Diagnosis) waited(o *graph.Object) time.Duration {
	if since, known := d.becameBlocker(o); !known && d.FirstSeen[o.Meta.UID].IsZero() {
		return d.Now.Sub(since)
	}
	return d.Now.Sub(d.BlockerSince(o))
}

// logCommand shows all that the leader has written about the object.
func (d *Diagnosis) logCommand(o *graph.Object) string {
	m, found := d.Manager(o)
	if !found {
		return ""
	}
	source := "deployment/" + m.Name
	if lease, _ := d.Controllers.LeaseOf(m); lease.Pod != "" {
		source = lease.Pod
	}
	return d.Shell.Kubectl("logs", source, "-n", m.Namespace, "-c", m.Container) + " | " + text.Command("grep", "-F", "-e", o.Meta.Name)
}

func (d *Diagnosis) unclaimed(o *graph.Object, failures []Report) *Cause {
	finalizers := o.Removable()
	c := &Cause{
		Reason: OtherFinalizer, Message: "It waits for a finalizer that is neither Cluster API's nor a provider's: " + text.List(finalizers, 5),
	}
	if !o.IsOwn() {
		d.quote(c, o, d.failuresOn(o, o)...)
	} else {
		d.quote(c, o, slices.DeleteFunc(failures, func(r Report) bool { return r.medium == inCondition })...)
	}
	for _, finalizer := range finalizers[:min(len(finalizers), 5)] {
		if manager := o.AddedBy[finalizer]; manager != "" {
			c.detail(fmt.Sprintf("%s was added by the field manager %q", finalizer, manager))
		}
	}
	m, found := d.Manager(o)
	switch {
	case !found:
		return c.remedy(None, "If whatever added it is still installed, get that to finish", "")
	case !m.Ready:
		return c.detail("Its controller seems to be "+m.String()+", which is not ready").remedy(None, "Get that running", d.describeManager(m))
	}
	return c.detail("Its controller seems to be "+m.String()+", which is ready").remedy(None, "Get that to finish", d.logCommand(o))
}
