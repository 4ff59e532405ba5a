package causes

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/capi/providers"
	"github.com/topology-guard/topology-guard/internal/stuck/evidence"
	"github.com/topology-guard/topology-guard/internal/text"
)

func hasOnlyStrangersFinalizers(b evidence.Blocker) bool {
	return len(b.Claimed) == 0 && len(b.Removable) > 0 && b.Class != capi.Namespace
}

func otherFinalizer(b evidence.Blocker) *Cause {
	if !hasOnlyStrangersFinalizers(b) {
		return nil
	}
	return cmp.Or(keptForNothing(b), strangersFinalizer(b))
}

// keeperOf returns the provider by whose finalizer a Secret is kept, or nil.
func keeperOf(b evidence.Blocker) *providers.Provider {
	for _, provider := range providers.Known() {
		if b.IsSecret() && provider.Keeps != nil && slices.ContainsFunc(b.Removable, provider.Keeps.MatchString) {
			return provider
		}
	}
	return nil
}

// keptForNothing explains a Secret that still has its provider's finalizer, though what it was kept for has gone.
func keptForNothing(b evidence.Blocker) *Cause {
	keeper := keeperOf(b)
	if keeper == nil {
		return nil
	}
	finalizer := b.Removable[slices.IndexFunc(b.Removable, keeper.Keeps.MatchString)]
	c := found("It waits for the finalizer by which the " + keeper.Name + " provider keeps credentials")
	c.detail("The provider removes " + finalizer + " while it deletes the object that names this Secret")
	if b.Use.Unread != nil {
		return c.remedy(None, "Look for that object in other namespaces. Once it has been deleted, the Secret goes by itself", "")
	}
	c.detail("No such object is left, so nothing will remove it")
	return c.remedy(Skips, "Release it. A Secret stands for nothing at the provider", releaseByName(b, finalizer))
}

// isCloudResource is true of another operator's object that has an ID of its own, such as an Azure resource group. It is false
// if a release would have the garbage collector take machines.
func isCloudResource(b evidence.Blocker) bool {
	return !b.BelongsToClusterAPI() && len(b.StandsFor()) > 0 && len(b.Taken()) == 0
}

func strangersFinalizer(b evidence.Blocker) *Cause {
	c := found("It waits for a finalizer that is neither Cluster API's nor a provider's: " + text.List(b.Removable, 5))
	failures := b.Said.OwnFailures
	if b.BelongsToClusterAPI() { // Its conditions are those of its own controller, which has finished.
		failures = b.Said.Failures.Where(func(r evidence.Report) bool { return r.Medium != evidence.InCondition })
	}
	c.quote(b, failures...)
	for _, finalizer := range b.Removable[:min(len(b.Removable), 5)] {
		if manager := b.AddedBy[finalizer]; manager != "" {
			c.detail(fmt.Sprintf("%s was added by the field manager %q", finalizer, manager))
		}
	}
	mayBeRefused := b.Unread.IsFromFiles && len(failures) == 0
	if mayBeRefused && b.IsStuck {
		c.detail("A webhook may be refusing whoever added it. Files cannot show that, so ask the cluster itself")
	}
	m := b.Controller
	c.quoteLog(b, m)
	isFailingResource := len(failures) > 0 && isCloudResource(b) && !m.IsDown()
	hasHadItsTime := b.IsOverdue && !m.IsDown() && !mayBeRefused && len(b.Taken()) == 0
	switch {
	case isFailingResource && b.IsStuck && len(b.Losses.Owners) > 0:
		return checkAndLetGo(c.detail(losses(b)...), b)
	case isFailingResource:
		return providerFailing(c, b, failures[0].Text)
	case hasHadItsTime:
		c.advise("It has had hours. Find out what that finalizer's owner cleans up for this object, and see that this is done",
			logCommand(b, m))
		return c.byHand(Orphans, "Then let the finalizer go. That orphans whatever has not been cleaned up", letGoCommand(b))
	case !m.IsFound:
		return c.remedy(None, "If whatever added it is still installed, get that to finish", "")
	case !m.Ready:
		return c.detail("Its controller seems to be "+m.String()+", which is not ready").remedy(None, "Get that running", describeManager(b, m))
	}
	c.detail("Its controller seems to be "+m.String()+", which is ready").remedy(None, "Get that to finish", logCommand(b, m))
	return c.remedy(None, thenRetry, retryCommand(b))
}
