package causes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/evidence"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

// This file has the first step for each kind of failure that a controller reports.

func controllerFailing(b evidence.Blocker) *Cause {
	if failures := failuresOfAwaitedChild(b); len(failures) > 0 {
		child := failures[0].About
		c := found("It waits for its "+child.Kind+", which reports a failure").quote(b, failures...)
		return c.remedy(None, "Mend what that names, and the deletion finishes by itself", kubectl(b.Shell, "describe", child))
	}
	if !isFailing(b) {
		return nil
	}
	if c := panics(b); c != nil {
		return c
	}
	c := found(itsController(b)+" reports a failure").quote(b, b.Said.Failures...).detail(losses(b)...)
	if restored := b.Login.Restored; restored.Name != "" {
		return c.detail(graph.Describe(restored)+" exists now").remedy(None, "Have its controller try again at once", retryCommand(b))
	}
	if !b.IsStuck {
		c.advise("It tries again by itself, and some failures pass. See whether this one lasts", logCommand(b, b.Controller))
	}
	failure := b.Said.Failures.Where(evidence.Report.IsFromController)[0].Text
	switch {
	case b.IsCore() && b.IsStuck && hasOutlivedItsMachines(b):
		return checkAndLetGo(c.detail("The provider's object beneath it has gone"), b)
	case !b.IsProviders():
		return orSkipNode(c.remedy(None, "Mend what the error names", "").remedy(None, thenRetry, retryCommand(b)), b)
	case b.TellsOfRefusal(failure): // Or the cause would be CredentialsRefused.
		return c.remedy(None, "That refusal seems to have passed, so have its controller try again at once", retryCommand(b))
	}
	return providerFailing(c, b, failure)
}

// hasOutlivedItsMachines is true of a Machine or a pool that has only Nodes left to delete.
func hasOutlivedItsMachines(b evidence.Blocker) bool {
	hasLostIt := slices.ContainsFunc(b.Losses.Referred, func(lost *evidence.Loss) bool { return capi.IsMachine(lost.Kind) })
	return capi.IsMachine(b.Kind) && hasLostIt && len(b.Children()) == 0
}

// providerFailing goes by the words of the error, which can mislead. So the steps for a stuck deletion close with one that ends it
// whatever the cause.
func providerFailing(c *Cause, b evidence.Blocker, failure string) *Cause {
	orphans := b.Orphans()
	named := namedIn(failure, orphans)
	subject := describeFew(orphans)
	if len(named) > 0 {
		subject = describeFew(named)
	}
	kind := capi.KindOfFailure(failure)
	hasNoID := len(orphans) > 0 && capi.IDs(orphans) == nil
	switch {
	case kind == capi.NoAnswer:
		c.remedy(None, "The provider gets no usable answer. Check the address in the error, and the DNS, proxy, firewall and rate limits "+
			"between it and the manager's pod", "")
	case kind == capi.Denied:
		c.remedy(None, "Grant its controller's account the permission that the error names. A cloud also denies what is gone, "+
			"so see first that this exists: "+subject, listings(b))
	case kind == capi.StillUsed:
		// The error may be about one subnet of a network, and the rest of that must not be emptied for it.
		used := cmp.Or(text.List(capi.DescribeAll(named), few), "the resource that the error names")
		c.advise("In the cloud, delete or detach whatever still uses "+used+", unless you brought that yourself. "+usualUser(b), listings(b))
	case kind == capi.ObjectMissing:
		c.remedy(None, "Create again, as it was, the object that the error misses", "")
	case kind == capi.ResourceGone && b.IsStuck:
		c.Message = itsController(b) + " fails on something that seems to be gone already"
		return checkAndLetGo(c, b)
	case kind == capi.LastPool && hasManagedClusterGoing(b):
		c.detail("The cloud keeps a cluster's last pool until it deletes the cluster, and Cluster API waits for the pool first")
		return c.byHand(Orphans, "Let the finalizer go. The managed control plane is deleted next, and takes the pool with it. "+
			"If that fails too, it orphans "+subject, letGoCommand(b))
	case kind == capi.LastPool:
		c.remedy(None, "Add another pool of that kind to the Cluster first, as the cloud keeps the last one", "")
	case kind == capi.Declined && b.IsStuck:
		c.Message = itsController(b) + " says that it will not delete this, so no retry can help"
		return checkAndLetGo(c, b)
	case hasNoID && b.IsStuck:
		return checkAndLetGo(c.detail("It has no ID, so nothing may ever have been made for it"), b)
	case len(orphans) == 0: // It has nothing in the cloud, as a kubeadm control plane has not.
		c.remedy(None, "Mend what the error names, or do by hand what the controller fails to do", "")
	default:
		step := "In the cloud, look up " + subject + ". If it is still there, clear what the error names, or delete it there " +
			"unless you brought it. Neither orphans anything"
		c.remedy(None, sparingVolumes(step, b), listings(b))
		if b.IsStuck && b.Controller.IsFound && !b.Controller.HasWholeLog {
			c.advise("Its log may have more of the error", logCommand(b, b.Controller))
		}
	}
	c.remedy(None, thenRetry, retryCommand(b))
	if !b.IsStuck {
		return c
	}
	return c.byHand(Orphans, "If all that it made is gone, and it still fails, let the finalizer go. "+
		"That orphans any that is still there: "+describeFew(orphans), letGoCommand(b))
}

// hasManagedClusterGoing reports whether the blocker's Cluster is being deleted, and has a control plane that the cloud runs.
func hasManagedClusterGoing(b evidence.Blocker) bool {
	isManaged := func(o *graph.Object) bool { return o.Managed }
	return b.Family.Cluster != nil && b.Family.Cluster.Terminating() && slices.ContainsFunc(b.Family.Members, isManaged)
}

// namedIn returns the holdings that the failure names.
func namedIn(failure string, all []capi.Holding) []capi.Holding {
	return slices.DeleteFunc(slices.Clone(all), func(h capi.Holding) bool { return !capi.HasID(failure, h) })
}

func describeFew(holdings []capi.Holding) string {
	return cmp.Or(text.List(capi.DescribeAll(holdings), few), "whatever its controller made for it")
}

func usualUser(b evidence.Blocker) string {
	if b.HoldsNetwork() {
		return "It is usually a load balancer or a volume that the workload cluster made. Check whose each is"
	}
	return "Check whose it is first. Only detach a volume, as it may hold data"
}

// VolumesFirst follows any advice to delete a machine by hand. A provider waits for its volumes to leave, and a person would not.
const VolumesFirst = "Detach a machine's data volumes first, or they may be deleted with it"

func sparingVolumes(step string, b evidence.Blocker) string {
	if capi.HasMachine(b.Orphans()) {
		return step + ". " + VolumesFirst
	}
	return step
}

// listings only read.
func listings(b evidence.Blocker) string {
	return strings.Join(b.Listings(b.Family.Relatives...), "\n")
}

// letGoCommand releases the finalizer of the blocker's own controller, or else the first of another operator's.
func letGoCommand(b evidence.Blocker) string {
	return releaseByName(b, slices.Concat(b.Claimed, b.Removable)[0])
}

// checkAndLetGo is for a controller that no retry can help. A cloud also says "not found" in the wrong account or region, and
// of one part among several, so the check comes first. A listing goes by marks and names, which a resource may lack.
func checkAndLetGo(c *Cause, b evidence.Blocker) *Cause {
	check := "Check that these are gone, in the right account and region, even if no listing shows them: " + describeFew(b.Orphans())
	c.advise(check, listings(b))
	step := "Delete by hand any of those that is left, unless you brought it. Check whose it is: a listing shows others too"
	c.byHand(Destroys, sparingVolumes(step, b), "")
	return c.byHand(Orphans, "Then nothing is left to clean up, so let the finalizer go. That orphans any that is still there",
		letGoCommand(b))
}

// panics returns nil unless the controller has crashed on this very object.
func panics(b evidence.Blocker) *Cause {
	crashes := b.Said.OwnFailures.Where(func(r evidence.Report) bool { return r.Medium == evidence.InLog && capi.TellsOfPanic(r.Text) })
	if len(crashes) == 0 {
		return nil
	}
	c := found(fmt.Sprintf("Its controller, %s, panics on this very object, so a restart cannot help", b.Controller)).quote(b, crashes...)
	c.remedy(None, "Upgrade that provider to a version without the bug, and the deletion finishes by itself", "")
	step := "If there is none, let the finalizer go, which ends the panics too. Then delete by hand " + describeFew(b.Orphans())
	return c.byHand(Orphans, sparingVolumes(step, b), letGoCommand(b))
}
