package causes

import (
	"cmp"
	"slices"
	"strings"

	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

// InUse says that other objects still need this one, or something that it holds.
const InUse Reason = "in-use"

var inUse = definition{word: InUse, rank: 240, check: (*Diagnosis).inUse, weighsItself: true}

func (d *Diagnosis) inUse(o *graph.Object) *Cause { return cmp.Or(d.deleteRefused(o), d.kept(o)) }

// kept explains credentials that a provider keeps by a finalizer.
func (d *Diagnosis) kept(o *graph.Object) *Cause {
	users, _ := d.Users(o) // The verdict takes that error in.
	// A keeper that is no user, as an identity, is not deleted along with any Cluster.
	keepers := graph.Where(d.Keepers(o), func(keeper *graph.Object) bool { return !keeper.Terminating() && !slices.Contains(users, keeper) })
	if len(o.Removable()) == 0 || len(users)+len(keepers) == 0 {
		return nil
	}
	c := &Cause{Reason: InUse, Message: "It is kept for as long as these need it for their cleanup", Gist: namesFrom(o, users)}
	if len(keepers) == 0 {
		return c.detail(c.Gist).remedy(None, "Leave it: it works until then, and goes by itself once they have gone", "")
	}
	c.Message = "Its provider keeps it for " + namesFrom(o, keepers) + ", which nobody has deleted"
	if len(users) > 0 {
		c.detail("It is still used by " + c.Gist)
		return c.remedy(None, "Leave it while it is used: it works until then. It goes once "+keepers[0].String()+" is deleted too", "")
	}
	return c.remedy(Destroys, "If nothing is to use these credentials again, delete that, and this goes with it",
		d.kubectl("delete", keepers[0], "--wait=false"))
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

const noOwners = `{"metadata":{"ownerReferences":null}}`

// deleteRefused explains a blocker that waits for a delete which we refuse.
func (d *Diagnosis) deleteRefused(o *graph.Object) *Cause {
	refusals := d.refusalsFor(o)
	if len(refusals) == 0 {
		return nil
	}
	c := &Cause{Reason: InUse, Message: "topology-guard refuses to delete what it holds, as that is still in use"}
	var overrides, detachments []string
	for _, refusal := range refusals {
		c.detail(refusal.Sentence)
		target := []string{strings.ToLower(refusal.Kind) + "/" + refusal.Name}
		if refusal.Namespace != "" {
			target = append(target, "-n", refusal.Namespace)
		}
		overrides = append(overrides, d.Shell.Kubectl(deletes.Override(target)...))
		if refusal.IsKeyOf(o.Cluster) {
			detach := slices.Concat([]string{"patch"}, target, []string{"--type=merge", "-p", noOwners})
			detachments = append(detachments, d.Shell.Kubectl(detach...))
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
