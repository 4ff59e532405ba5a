package causes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/stuck/evidence"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

// This file has the causes in which topology-guard has a part, and the waits of credentials that are in use.

const scopeUnknown = "its namespace could not be read, and may be one that the webhooks leave out"

func guardRefuses(b evidence.Blocker) *Cause {
	lockout := b.Guard.Lockout
	if lockout == nil {
		return nil
	}
	c := found(fmt.Sprintf("topology-guard refuses its controller: %s is no releaser of rule %s",
		strings.Join(lockout.Users, ", "), lockout.Rule))
	if lockout.IsScopeUnknown {
		c.detail("That is not certain, as " + scopeUnknown)
	}
	return c.remedy(None, "Add it to "+lockout.Key+": "+lockout.Step.Text, lockout.Step.Command).remedy(None, thenRetry, retryCommand(b))
}

func protected(b evidence.Blocker) *Cause {
	if b.Class == capi.Namespace && b.Guard.Protected != nil {
		return stranded(b.Guard.Protected)
	}
	refusals := slices.DeleteFunc(slices.Clone(b.Guard.Refusals), func(r evidence.Refusal) bool { return !r.IsProtected })
	if len(refusals) == 0 {
		return nil
	}
	c := found("topology-guard refuses to delete what it holds, as that is protected")
	for _, refusal := range refusals[:min(len(refusals), few)] {
		c.detail(refusal.Sentence)
	}
	c.advise("If the Cluster is to stay, leave this as it is. Its machines keep running", "")
	return offerToUnprotect(c, b.Guard.Protected)
}

// offerToUnprotect adds nothing if the Cluster is nil.
func offerToUnprotect(c *Cause, cluster *evidence.ProtectedCluster) *Cause {
	if cluster == nil || cluster.Unprotect == "" {
		return c
	}
	return c.remedy(Destroys, "If it is meant to go, end its protection. That destroys "+takes(cluster.AtStake), cluster.Unprotect)
}

// stranded is the trouble of a live, protected Cluster whose namespace is being deleted.
func stranded(cluster *evidence.ProtectedCluster) *Cause {
	namespace := cluster.Meta.Namespace
	c := &Cause{Reason: Protected, Message: "Namespace " + namespace + " is being deleted, and holds the protected " + cluster.String()}
	c.detail("Its machines and keys stay. But nothing can be created in that namespace, so it can never scale, upgrade or heal again",
		"The namespace's other Secrets and its ConfigMaps are not protected, and may have gone")
	c.advise("To keep the Cluster, move it to another management cluster. Create there any credentials that have gone here",
		text.Command("clusterctl", "move", "-n", namespace, "--to-kubeconfig=TARGET"))
	return offerToUnprotect(c, cluster)
}

func inUse(b evidence.Blocker) *Cause { return cmp.Or(deleteRefused(b), keptByProvider(b)) }

func deleteRefused(b evidence.Blocker) *Cause {
	if len(b.Guard.Refusals) == 0 {
		return nil
	}
	c := found("topology-guard refuses to delete what it holds, as that is still in use")
	var overrides, detachments []string
	for _, refusal := range b.Guard.Refusals {
		c.detail(refusal.Sentence)
		target := []string{strings.ToLower(refusal.Kind) + "/" + refusal.Name}
		if refusal.Namespace != "" {
			target = append(target, "-n", refusal.Namespace)
		}
		overrides = append(overrides, b.Shell.Kubectl(deletes.Override(target)...))
		if refusal.IsKeyOf(b.Cluster) {
			detach := slices.Concat([]string{"patch"}, target, []string{"--type=merge", "-p", noOwners})
			detachments = append(detachments, b.Shell.Kubectl(detach...))
		}
	}
	if len(detachments) > 0 {
		return c.remedy(None, "Those are its Cluster's keys, which must outlive it. Detach them, and it goes",
			strings.Join(detachments, " &&\n"))
	}
	c.remedy(None, "Leave it: the deletion finishes by itself once those have gone, or name other credentials", "")
	return c.remedy(Destroys,
		"To let it go on now, put your reason in place of REASON. Those that need it then stop working, and cannot be deleted cleanly",
		strings.Join(overrides, " &&\n"))
}

// keptByProvider explains credentials that a provider keeps by a finalizer.
func keptByProvider(b evidence.Blocker) *Cause {
	users := b.Use.Users
	// A keeper that is no user, as an identity, is not deleted along with any Cluster.
	keepers := graph.Where(b.Use.Keepers, func(o *graph.Object) bool { return !o.Terminating() && !slices.Contains(users, o) })
	if len(b.Removable) == 0 || len(users)+len(keepers) == 0 {
		return nil
	}
	c := &Cause{Message: "It is kept for as long as these need it for their cleanup", Gist: namesFrom(b.Object, users)}
	if len(keepers) == 0 {
		return c.detail(c.Gist).remedy(None, "Leave it: it works until then, and goes by itself once they have gone", "")
	}
	c.Message = "Its provider keeps it for " + namesFrom(b.Object, keepers) + ", which nobody has deleted"
	if len(users) > 0 {
		c.detail("It is still used by " + c.Gist)
		return c.remedy(None, "Leave it while it is used: it works until then. It goes once "+keepers[0].String()+" is deleted too", "")
	}
	return c.remedy(Destroys, "If nothing is to use these credentials again, delete that, and this goes with it",
		kubectl(b.Shell, "delete", keepers[0], "--wait=false"))
}

// namesFrom names some objects, with their namespace if it is not that of the first argument.
func namesFrom(o *graph.Object, others []*graph.Object) string {
	var names []string
	for _, other := range others {
		name := other.String()
		if other.Namespaced && other.Meta.Namespace != o.Meta.Namespace {
			name += " in namespace " + other.Meta.Namespace
		}
		names = append(names, name)
	}
	return text.List(names, few)
}
