package causes

import (
	"cmp"
	"slices"
	"strings"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/capi/providers"
	"github.com/topology-guard/topology-guard/internal/stuck/evidence"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// This file has the causes of a blocker that lacks what it is deleted with: credentials, or another object.

func credentialsGone(b evidence.Blocker) *Cause {
	gone := b.Login.Gone
	if gone == nil {
		return nil
	}
	c := &Cause{Message: "Its credentials are gone", Gist: gone.Qualified(), Ground: gone.Ground}
	if gone.Chain.End == graph.Unknown {
		c.Message = "Its controller says that its credentials are gone"
		c.detail(gone.Chain.String() + ", which could not be looked up")
	} else {
		c.detail(gone.Chain.String() + ", which does not exist")
	}
	if gone.Word == nil {
		c.quote(b, b.Said.Failures...).detail("Its controller has not said that it needs them")
	} else {
		c.detail(gone.Word.Line(b.Object, b.Now))
	}
	recreate(c, b, &gone.Loss)
	if !gone.IsNamespaceGoing {
		return c
	}
	holder := gone.Chain.Holder
	c.remedy(None, "If the provider takes credentials from outside the namespace, point "+holder.String()+" at the same ones there",
		kubectl(b.Shell, "edit", holder))
	return c.remedy(None, thenRetry, retryCommand(b))
}

func credentialsRefused(b evidence.Blocker) *Cause {
	if b.Login.Refusal == nil {
		return nil
	}
	c := &Cause{Message: "Its credentials are refused", Gist: b.Login.Name}
	c.detail(b.Login.Refusal.Line(b.Object, b.Now))
	where := "its manager's own settings"
	for _, chain := range b.Login.Chains {
		c.detail("They come from " + chain.String())
		if chain.Last().IsSecret() {
			where = graph.Describe(chain.Last())
		}
	}
	if !b.HasKnownWords() {
		c.detail("topology-guard does not know this provider's words, so this is a guess, and release does not act on it")
	} else if b.Login.IsRefusalOwn {
		c.Ground = evidence.LoginIsRefused
	}
	return c.remedy(None, "Put working credentials in "+where+". "+thenRetry, retryCommand(b))
}

func referenceMissing(b evidence.Blocker) *Cause {
	lost := b.Losses
	switch {
	case lost.ManagedControlPlane != nil && b.Terminating() && b.IsStuck:
		c := found("Its managed control plane is gone, and to create that again would make a new cluster")
		return checkAndLetGo(c.detail(lost.ManagedControlPlane.Way+", which does not exist").quote(b, b.Said.Failures...), b)
	case lost.ProviderCluster != nil: // This is a lead, and no proof: some providers delete a machine without their cluster.
		c := found("Its provider's cluster is gone, and most providers need that to delete a machine")
		return recreate(c.detail(lost.ProviderCluster.Way+", which does not exist").quote(b, b.Said.Failures...), b, lost.ProviderCluster)
	case lost.Needed != nil:
		c := found("Its deletion needs " + graph.Describe(lost.Needed.Reference) + ", which does not exist")
		return recreate(c.detail(lost.Needed.Way).quote(b, b.Said.Failures...), b, lost.Needed)
	case lost.Missed != nil:
		c := found("Its controller says that " + graph.Describe(lost.Missed.Reference) + ", which it needs, does not exist")
		return recreate(c.quote(b, lost.MissedIn), b, lost.Missed)
	case !b.Terminating(), b.WaitsForItsNode():
		return nil
	}
	return cmp.Or(bootstrapMissing(b), referredMissing(b))
}

// bootstrapMissing blames a config that went before its Machine, if a controller speaks of that, or the Machine has stalled.
func bootstrapMissing(b evidence.Blocker) *Cause {
	config := b.Losses.BootstrapConfig
	if config == nil {
		return nil
	}
	speaksOfIt := func(r evidence.Report) bool {
		return strings.Contains(strings.ToLower(r.Text), "bootstrap") || strings.Contains(r.Text, config.Kind)
	}
	// Cluster API deletes the config itself, once the provider's machine has gone.
	hasLeftItsMachine := b.IsCore() && slices.ContainsFunc(b.Children(), isLiveMachine)
	needsIt := b.IsProviders() && (b.StallsWithout(providers.ItsBootstrap) || b.Said.Own.Any(speaksOfIt))
	hasStalled := b.IsStuck && (hasLeftItsMachine || needsIt)
	if !hasStalled && !b.Said.Failures.Any(speaksOfIt) {
		return nil
	}
	c := found("The bootstrap config " + graph.Describe(config.Reference) + " went before its Machine")
	return recreate(c.quote(b, b.Said.Failures...), b, config)
}

// referredMissing blames what the object refers to, if its controller names that or gives no other reason.
func referredMissing(b evidence.Blocker) *Cause {
	// Cluster API's own kinds wait for what they refer to to go, and a machine's template has done its work.
	needsAll := capi.IsControlPlane(b.Kind) && slices.ContainsFunc(b.Children(), isLiveMachine)
	for _, lost := range b.Losses.Referred {
		// A whole manifest that is deleted loses its templates at once, and its deletion nearly always finishes without them.
		if capi.IsTemplate(lost.Kind) && (b.IsCore() || !b.IsStuck) {
			continue
		}
		naming := b.Said.Failures.Where(func(r evidence.Report) bool {
			return strings.Contains(r.Text, lost.Name) && strings.Contains(r.Text, lost.Kind) && capi.TellsOfAbsence(r.Text)
		})
		if len(naming) > 0 || needsAll {
			c := found("It refers to " + graph.Describe(lost.Reference) + ", which does not exist")
			return recreate(c.quote(b, append(naming, b.Said.Failures...)...), b, lost)
		}
	}
	return nil
}

func isLiveMachine(o *graph.Object) bool { return capi.IsMachine(o.Kind) && !o.Terminating() }

// recreate adds the remedy for a lost object. It names all else that is known to be gone, and what may have gone with it.
func recreate(c *Cause, b evidence.Blocker, lost *evidence.Loss) *Cause {
	if lost.IsNamespaceGoing {
		return c.detail("Nothing can be created again in namespace " + lost.Namespace + ", as that is being deleted")
	}
	if capi.IsManagedControlPlane(lost.Kind) { // That would make a new cluster.
		return c
	}
	step := "Create that " + lost.Kind + " again, as it was"
	for _, other := range lost.Beside {
		step += ", and " + graph.Describe(other) + " too"
	}
	switch {
	case capi.IsProviderCluster(lost.Kind):
		step += ", with the identity or the Secret that it named if that has gone too"
	case capi.IsCredential(lost.Kind) && !lost.IsSecret():
		step += ", with the Secret that it named if that has gone too"
	}
	return c.remedy(None, step+". "+thenRetry, retryCommand(b))
}
