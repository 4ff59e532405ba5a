package causes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/evidence"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

// This file has the causes that lie with a blocker's controller.

func controllerNotReady(b evidence.Blocker) *Cause {
	m := b.Controller
	isInUse := len(b.Use.Users)+len(b.Use.Keepers) > 0 // Then a running controller would keep it too.
	if !m.IsDown() || isInUse {
		return nil
	}
	if c := panics(b); c != nil {
		return c
	}
	c := found(fmt.Sprintf("Its controller, %s, is not ready", m))
	for _, lease := range m.Leases {
		if lease.Name == "" {
			c.detail("It has no Lease, so it may never have started")
		} else if !lease.Renewed.IsZero() {
			c.detail(fmt.Sprintf("It last renewed its Lease, %s, %s ago", lease.Name, text.Age(b.Now.Sub(lease.Renewed))))
		}
	}
	c.remedy(None, "Get it running, and the deletion finishes by itself", describeManager(b, m))
	// Asked for the Deployment's log, kubectl would wait for a pod where there is none.
	logs := b.Shell.Kubectl("logs", "-n", m.Namespace, "-l", labels.Set(m.PodLabels).String(), "-c", m.Container, "--tail=50")
	return c.advise("If it starts and fails, its log says why", logs)
}

func controllerAbsent(b evidence.Blocker) *Cause {
	if !b.Controller.IsAbsent || busyChild(b) != nil {
		return nil
	}
	c := found("Its controller was not found")
	c.detail(fmt.Sprintf("No Deployment has the label %s=%s, or serves the webhooks of %s", capi.ProviderLabel, b.Provider, b.Kind))
	c.detail(losses(b)...)
	return c.remedy(None, "Unless it runs outside this cluster, install that provider again, and the deletion finishes by itself", "")
}

func controllerSilent(b evidence.Blocker) *Cause {
	isLate := b.IsOverdue || b.IsStuck && len(underWay(b)) == 0
	if !isLate || busyChild(b) != nil {
		return nil
	}
	c := quiet(b)
	c.Message += ", but has not finished"
	if b.Unread.OtherKinds > 0 {
		c.detail("It may wait for an object of another operator: " + text.Count(b.Unread.OtherKinds, "kind") + " could not be read")
	}
	if !b.Controller.IsFound && b.Provider != "" && len(b.Claimed) > 0 {
		c.remedy(None, "Check that its controller is installed and running. If it is not, install or start it, and the deletion finishes "+
			"by itself", b.Shell.Kubectl("get", "deployments", "--all-namespaces"))
	}
	hasHadItsTime := b.IsOverdue && b.IsProviders() && len(b.Claimed) > 0
	switch {
	case hasHadItsTime && len(b.Orphans()) > 0:
		return checkAndLetGo(c, b)
	case hasHadItsTime && len(b.Taken()) == 0 && capi.IsTemplate(b.Kind):
		c.remedy(None, "Check that no machine is still made from this template. "+thenRetry, retryCommand(b))
		return c.byHand(Skips, "If it stays, let the finalizer go. A template stands for nothing at the provider", letGoCommand(b))
	}
	c.advise("See whether it is at work, in its log and at the provider", logCommand(b, b.Controller))
	if b.HoldsNetwork() {
		c.advise("Something may still use its network. "+usualUser(b), listings(b))
	}
	return orSkipNode(c, b)
}

// inProgress applies to any blocker, and so comes last.
func inProgress(b evidence.Blocker) *Cause {
	const wait = "Wait. A machine can take a quarter of an hour to go, and a managed cluster or a bare-metal host most of an hour"
	if child := busyChild(b); child != nil {
		return found("It waits for its "+child.Kind+", which is under way").detail(child.String()+" is "+child.Phase).advise(wait, "")
	}
	return quiet(b).advise(wait, "")
}

// quiet quotes what there is of a controller that reports no failure. Others may have reported one.
func quiet(b evidence.Blocker) *Cause {
	says := "reports no failure"
	switch {
	case len(b.Said.Failures) > 0:
		says = "has not said why it waits"
	case len(underWay(b)) > 0:
		says = "says that the deletion is under way"
	case !b.Controller.HasWholeLog:
		says = "shows no failure in what could be read, which is not all of its log"
	}
	c := found(itsController(b) + " " + says)
	for _, condition := range b.Conditions {
		if (slices.Contains(underWay(b), condition) || condition == b.Deleting()) && len(c.Details) < few {
			c.detail(condition.String())
		}
	}
	return c.quoteLog(b, b.Controller).quote(b, b.Said.Failures...).detail(losses(b)...)
}

// itsController begins a sentence.
func itsController(b evidence.Blocker) string {
	if b.Controller.IsFound {
		return fmt.Sprintf("Its controller, %s, is ready and", b.Controller)
	}
	return "Its controller, whose Deployment was not found,"
}

// underWay returns the conditions in which a provider says that it is deleting.
func underWay(b evidence.Blocker) []capi.Condition {
	saysOtherwise := func(c capi.Condition) bool { return b.IsCore() || c.Reason != "Deleting" || c.Type == "Deleting" }
	return slices.DeleteFunc(slices.Clone(b.Conditions), saysOtherwise)
}

// isFailing reports whether the controller, or a child that it waits for, reports a failure.
func isFailing(b evidence.Blocker) bool {
	return len(failuresOfAwaitedChild(b)) > 0 || b.Said.Failures.Any(evidence.Report.IsFromController) && busyChild(b) == nil
}

// awaitedChildren returns the objects of other operators that the controller names in its failures. Metal3's, for one,
// reports a failure for as long as it waits for a host.
func awaitedChildren(b evidence.Blocker) []*graph.Object {
	return graph.Where(b.Children(), func(o *graph.Object) bool { return !o.BelongsToClusterAPI() && b.Said.Failures.Mention(o.Kind) })
}

func failuresOfAwaitedChild(b evidence.Blocker) evidence.Reports {
	for _, child := range awaitedChildren(b) {
		if own := b.Said.OfChildren.FailuresSince(b.Since()).Where(func(r evidence.Report) bool { return r.About == child }); len(own) > 0 {
			return own
		}
	}
	return nil
}

// busyChild returns an awaited child that is at work, or nil.
func busyChild(b evidence.Blocker) *graph.Object {
	isBusy := func(child *graph.Object) bool { return strings.HasSuffix(child.Phase, "ing") && !b.IsOverdue }
	return cmp.Or(graph.Where(awaitedChildren(b), isBusy)...)
}

// losses names what a provider's object has lost around it. Most providers do nothing without its owners, and some without its
// bootstrap config.
func losses(b evidence.Blocker) (lines []string) {
	if b.IsCore() {
		return nil
	}
	for _, owner := range b.Losses.Owners {
		lines = append(lines, "Its owner, "+graph.Describe(owner)+", is gone")
	}
	if config := b.Losses.BootstrapConfig; config != nil {
		lines = append(lines, "Its bootstrap config, "+graph.Describe(config.Reference)+", went before its Machine")
	}
	return lines
}
