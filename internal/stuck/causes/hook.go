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

func hook(b evidence.Blocker) *Cause { return cmp.Or(extension(b), machineHooks(b)) }

func extension(b evidence.Blocker) *Cause {
	if !b.AwaitsExtension() || b.Has(capi.OKToDeleteAnnotation) {
		return nil
	}
	c := found("It waits for a Runtime Extension's BeforeClusterDelete hook")
	if i := slices.IndexFunc(b.Conditions, func(c capi.Condition) bool { return c.Type == "TopologyReconciled" }); i >= 0 {
		c.detail(b.Conditions[i].String())
	}
	c.remedy(None, "Get the extension going; kubectl get extensionconfigs lists them", "")
	return c.orSkip(b.IsOverdue, "To skip it", kubectl(b.Shell, "annotate", b.Object, capi.OKToDeleteAnnotation+"="))
}

func machineHooks(b evidence.Blocker) *Cause {
	hooks, owner := b.AwaitedHooks(), b.Hook.Owner
	if len(hooks) == 0 {
		return nil
	}
	var names, removals []string
	for _, hook := range hooks {
		names = append(names, fmt.Sprintf("%s (owner: %s)", hook.Annotation, hook.Owner))
		removals = append(removals, hook.Annotation+"-")
	}
	c := found("It waits for the deletion hook "+text.List(names, 5)).quoteLog(b, owner)
	removal := kubectl(b.Shell, "annotate", b.Object, removals...)
	switch {
	case b.Hook.IsControlPlanes && len(hooks) == 1:
		return quorumHook(c, b, removal)
	case owner.IsDown():
		c.detail("Its owner seems to be "+owner.String()+", which is not ready").remedy(None, "Get that running", describeManager(b, owner))
	default:
		c.remedy(None, "Get the hook's owner to finish", logCommand(b, owner))
	}
	if mayGuardEtcd(b) {
		return c.detail("This machine runs the control plane, so the hook may be what guards etcd").remedy(Destroys, quorumDanger, removal)
	}
	return c.orSkip(b.IsOverdue && !owner.IsDown(), "To skip its work, and still have the machine deleted", removal)
}

const quorumDanger = "To remove the hook deletes this machine with no check of etcd. That can cost quorum, or the last working API server"

// mayGuardEtcd is true of a machine in a control plane that is to stay, unless a hook that is known to guard etcd comes later.
func mayGuardEtcd(b evidence.Blocker) bool {
	isClusterGoing := b.Family.Cluster != nil && b.Family.Cluster.Terminating()
	return b.Class == capi.ControlPlaneMachine && !isClusterGoing && !b.HasQuorumHook()
}

// isLastMember reports whether the Machine's Cluster is going, and has no other control-plane Machine.
func isLastMember(b evidence.Blocker) bool {
	isPeer := func(other *graph.Object) bool {
		isSibling := len(other.Owners()) > 0 && slices.Contains(b.Owners(), other.Owners()[0])
		return other != b.Object && (other.Class == capi.ControlPlaneMachine || other.IsCore() && capi.IsMachine(other.Kind) && isSibling)
	}
	cluster := b.Family.Cluster
	return cluster != nil && cluster.Terminating() && !b.Unread.MayHideObjects && !slices.ContainsFunc(b.Family.Members, isPeer)
}

// quorumHook explains the hook by which a control plane keeps a Machine until its etcd member can safely go.
func quorumHook(c *Cause, b evidence.Blocker, removal string) *Cause {
	if isLastMember(b) {
		c.detail("The Cluster is being deleted, and no other member of its control plane is left")
		return c.remedy(None, "Remove the hook. That costs nothing, as there is no quorum to keep, and the machine is still deleted", removal)
	}
	// Rancher's control plane does not own its Machines.
	planes := graph.Where(slices.Concat(b.Owners(), b.Family.Members), func(o *graph.Object) bool { return capi.IsControlPlane(o.Kind) })
	if len(planes) == 0 {
		return c.detail("Its control plane was not found, and nothing else removes that hook").remedy(Destroys, quorumDanger, removal)
	}
	plane := planes[0]
	describePlane := kubectl(b.Shell, "describe", plane)
	unhealthy := unhealthyPeers(c, b.Object, plane)
	switch {
	case b.Hook.Owner.IsDown():
		c.detail("Its owner, " + b.Hook.Owner.String() + ", is not ready")
		c.remedy(None, "Get that running, and the deletion goes on by itself", describeManager(b, b.Hook.Owner))
	case plane.Terminating():
		c.remedy(None, plane.String()+" is being deleted, and removes the hook once the workers have gone", describePlane)
	case len(unhealthy) > 0:
		c.detail("The control plane keeps the hook on purpose, to save etcd's quorum")
		c.remedy(None, "Mend "+text.List(graph.Names(unhealthy), few)+" first: start its machine if that is off, and then look at its "+
			"kubelet, its disk and its etcd pod. The hook then goes by itself", kubectl(b.Shell, "describe", unhealthy[0]))
	case b.IsOverdue:
		c.advise("It has had hours. In the workload cluster, check that all the other members of etcd are healthy, and remove this "+
			"machine's member if etcd still lists it. The hook then guards nothing. The control plane may say more", describePlane)
	default:
		c.remedy(None, "The control plane removes it once etcd can do without this member. See what it waits for", describePlane)
	}
	return c.remedy(Destroys, quorumDanger, removal)
}

// unhealthyPeers returns the control plane's other Machines that fail a check, and quotes what it says of them.
func unhealthyPeers(c *Cause, o, plane *graph.Object) (unhealthy []*graph.Object) {
	if plane.Terminating() {
		return nil
	}
	saysNothing := func(c capi.Condition) bool { return !c.Unhealthy() || c.Message == "" }
	complaints := slices.DeleteFunc(slices.Clone(plane.Conditions), saysNothing)
	for _, peer := range plane.Children() {
		if peer == o || peer.GroupResource() != capi.Machines {
			continue
		}
		if i := worstCheck(peer.Conditions); i >= 0 {
			unhealthy = append(unhealthy, peer)
			c.detail(peer.String() + ": " + peer.Conditions[i].String())
			continue
		}
		names := func(c capi.Condition) bool {
			return slices.Contains(strings.FieldsFunc(c.Message, func(r rune) bool { return strings.ContainsRune(" ,:\n", r) }), peer.Meta.Name)
		}
		if i := slices.IndexFunc(complaints, names); i >= 0 {
			unhealthy = append(unhealthy, peer)
			c.detail(plane.String() + ": " + complaints[i].String())
		}
	}
	if len(unhealthy) == 0 && len(complaints) > 0 {
		c.detail(plane.String() + ": " + complaints[0].String())
	}
	return unhealthy
}

// worstCheck returns the index of a check of etcd that has not passed, or else of any other, or else -1.
func worstCheck(conditions []capi.Condition) int {
	isEtcdFault := func(c capi.Condition) bool { return c.Unhealthy() && strings.HasPrefix(c.Type, "Etcd") }
	if i := slices.IndexFunc(conditions, isEtcdFault); i >= 0 {
		return i
	}
	return slices.IndexFunc(conditions, capi.Condition.Unhealthy)
}
