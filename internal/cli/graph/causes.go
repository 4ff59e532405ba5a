package graph

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/discovery"
	"github.com/topology-guard/topology-guard/internal/text"
)

// Reason is a fixed word for a cause. docs/stuck-deletions.md explains each.
type Reason string

// The reasons.
const (
	NamespaceGone      Reason = "namespace-gone"
	NamespaceContent   Reason = "namespace-content"
	MoveUnfinished     Reason = "move-unfinished"
	ClusterPaused      Reason = "cluster-paused"
	Paused             Reason = "paused"
	NotKnown           Reason = "not-read"
	Kubernetes         Reason = "kubernetes"
	ClusterGone        Reason = "cluster-gone"
	Hook               Reason = "hook"
	Drain              Reason = "drain"
	Volumes            Reason = "volumes"
	GuardRefuses       Reason = "guard-refuses"
	LabelMissing       Reason = "label-missing"
	NoOwner            Reason = "no-owner"
	TopologyOff        Reason = "topology-off"
	OtherFinalizer     Reason = "other-finalizer"
	ControllerAbsent   Reason = "controller-absent"
	ControllerNotReady Reason = "controller-not-ready"
	ControllerFailing  Reason = "controller-failing"
	ControllerSilent   Reason = "controller-silent"
	InProgress         Reason = "in-progress"
)

// Cause is why a blocker stays.
type Cause struct {
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
	// Details are what the object and its Events say.
	Details []string `json:"details,omitempty"`
	// Fix is the safe next step, and Command takes it.
	Fix     string `json:"fix,omitempty"`
	Command string `json:"command,omitempty"`
	// Releasable are the finalizers that release --blockers may remove.
	Releasable []string `json:"releasable,omitempty"`
}

// maxDetail keeps one report from burying the way out.
const maxDetail = 600

// Cause explains a blocker. The first that applies wins, so whatever has a safe way out comes before what may be released.
func (g *Graph) Cause(o *Object) Cause {
	for _, check := range []func(*Object) *Cause{
		g.namespace, g.move, g.ClusterPaused, g.Paused, g.kubernetes, g.ClusterGone, g.hooks, g.node, g.notKnown,
		g.guardRefuses, g.labelMissing, g.NoOwner,
	} {
		if cause := check(o); cause != nil {
			return *cause
		}
	}
	return g.controller(o)
}

func (g *Graph) kubectl(verb string, o *Object, more ...string) string {
	return g.Kubectl(slices.Concat([]string{verb}, o.Args(), more)...)
}

func (g *Graph) releaseByHand(o *Object, finalizer string) string {
	return g.Own(slices.Concat([]string{"release"}, o.Args(), []string{"--finalizer=" + finalizer, "--reason=REASON"})...)
}

func (g *Graph) namespace(o *Object) *Cause {
	if o.GroupResource() == discovery.Namespaces {
		c := &Cause{
			Reason: NamespaceContent, Message: "Kubernetes has not finished emptying it",
			Fix: "Put right what its conditions name. Do not call /finalize: that leaves the objects behind", Command: g.kubectl("describe", o),
		}
		for _, condition := range o.Conditions {
			if condition.Status == "True" {
				c.Details = append(c.Details, text.Line(condition.String(), maxDetail))
			}
		}
		if len(o.Meta.Finalizers) > 0 {
			c.Details = append(c.Details, "It has finalizers of its own: "+text.List(o.Meta.Finalizers, 5))
		}
		return c
	}
	if _, exists := g.namespaces[o.Meta.Namespace]; exists || g.namespaces == nil || o.Meta.Namespace == "" {
		return nil
	}
	return &Cause{
		Reason: NamespaceGone, Message: "Its namespace was forced out, and nothing can change an object that has none",
		Fix: "Create the namespace again, and the deletion can go on", Command: g.Kubectl("create", "namespace", o.Meta.Namespace),
	}
}

// move comes before the pause, since to unpause the source of a move would delete the machines that the target now runs.
func (g *Graph) move(o *Object) *Cause {
	marked, cluster := metav1.HasAnnotation(o.Meta, clusterapi.MoveAnnotation), g.cluster(o)
	if cluster != nil && !cluster.paused || !marked && !g.moving.Has(clusterOf(o)) {
		return nil
	}
	return &Cause{
		Reason: MoveUnfinished, Message: "A clusterctl move of its Cluster did not finish",
		Fix: "Do not unpause it, or delete its machines: the target may be running them. Run the move again. " +
			"If the target has everything, drop this copy",
		Command: g.releaseByHand(o, "*"),
	}
}

// ClusterPaused is that Cause, if it applies.
func (g *Graph) ClusterPaused(o *Object) *Cause {
	cluster := g.cluster(o)
	if cluster == nil || !cluster.paused {
		return nil
	}
	return &Cause{
		Reason: ClusterPaused, Message: "Cluster " + o.Cluster + " is paused",
		Fix:     "Unless it was paused for a move or a restore, unpause it",
		Command: g.kubectl("patch", cluster, "--type=merge", "-p", `{"spec":{"paused":false}}`),
	}
}

// Paused is that Cause, if it applies.
func (g *Graph) Paused(o *Object) *Cause {
	if !metav1.HasAnnotation(o.Meta, clusterapi.PausedAnnotation) {
		return nil
	}
	return &Cause{
		Reason: Paused, Message: "It has the annotation " + clusterapi.PausedAnnotation,
		Fix: "Unless it was paused for a reason that still holds, unpause it", Command: g.kubectl("annotate", o, clusterapi.PausedAnnotation+"-"),
	}
}

// ClusterGone is that Cause, if it is known to apply.
func (g *Graph) ClusterGone(o *Object) *Cause {
	if o.Cluster == "" || g.cluster(o) != nil || slices.ContainsFunc(g.Unread, func(u Unread) bool { return u.What == clusterapi.Clusters.String() }) {
		return nil
	}
	return &Cause{Reason: ClusterGone, Message: "Cluster " + o.Cluster + " is gone, so only a release can free it", Releasable: Finalizers(&o.Meta)}
}

// kubernetes covers the finalizers that Kubernetes removes by itself.
func (g *Graph) kubernetes(o *Object) *Cause {
	if slices.ContainsFunc(Finalizers(&o.Meta), func(f string) bool { return !isKubernetes(f) }) {
		return nil
	}
	c := &Cause{Reason: Kubernetes, Message: "It waits for Kubernetes itself", Fix: "Check that kube-controller-manager runs, and what still uses the object", Command: g.kubectl("describe", o)}
	switch {
	case len(o.Meta.Finalizers) == 0:
		c.Message, c.Fix = "It has no finalizer, and waits out its grace period", "If that has passed, check the kubelet of its node"
	case len(Finalizers(&o.Meta)) == 0:
		c.Message = "It waits for the garbage collector"
		c.Fix = "Look for a dependent of another kind that is stuck, and for a dead conversion webhook or APIService, which stalls the collector"
	}
	return c
}

func isKubernetes(finalizer string) bool {
	domain, _, _ := strings.Cut(finalizer, "/")
	return strings.HasSuffix("."+domain, ".kubernetes.io") || strings.HasSuffix(domain, ".k8s.io")
}

func (g *Graph) hooks(o *Object) *Cause {
	if o.AwaitsExtension() && !metav1.HasAnnotation(o.Meta, clusterapi.OKToDeleteAnnotation) {
		c := &Cause{
			Reason: Hook, Message: "It waits for a Runtime Extension's BeforeClusterDelete hook",
			Fix: "Get the extension going; kubectl get extensionconfigs lists them. To skip it", Command: g.kubectl("annotate", o, clusterapi.OKToDeleteAnnotation+"="),
		}
		for _, condition := range o.Conditions {
			if condition.Type == "TopologyReconciled" && c.Details == nil {
				c.Details = []string{text.Line(condition.String(), maxDetail)}
			}
		}
		return c
	}
	// The pre-terminate hooks come after the drain.
	if o.GroupResource() != clusterapi.Machines || g.node(o) != nil {
		return nil
	}
	var names, removals []string
	for _, hook := range clusterapi.Hooks(o.Meta.Annotations, o.State) {
		names, removals = append(names, fmt.Sprintf("%s (owner: %s)", hook.Annotation, hook.Owner)), append(removals, hook.Annotation+"-")
	}
	if names == nil {
		return nil
	}
	return &Cause{
		Reason: Hook, Message: "It waits for the deletion hook " + text.List(names, 5),
		Fix: "Get the hook's owner to finish. To skip its work, and still have the machine deleted", Command: g.kubectl("annotate", o, removals...),
	}
}

func (g *Graph) node(o *Object) *Cause {
	if o.GroupResource() != clusterapi.Machines {
		return nil
	}
	for _, phase := range []struct {
		reason             Reason
		condition          clusterapi.Condition
		message, fix, skip string
	}{
		{Drain, o.Draining(), "Its node is still being drained", "Let those pods go, in the workload cluster", clusterapi.SkipDrainAnnotation},
		{Volumes, o.Detaching(), "Its node still has volumes attached", "Get them detached, in the workload cluster", clusterapi.SkipVolumesAnnotation},
	} {
		if phase.condition.Type != "" && !metav1.HasAnnotation(o.Meta, phase.skip) {
			return &Cause{
				Reason: phase.reason, Message: phase.message, Details: []string{text.Line(phase.condition.Message, maxDetail)},
				Fix: phase.fix + ". To stop waiting, and still have the machine deleted", Command: g.kubectl("annotate", o, phase.skip+"="),
			}
		}
	}
	return nil
}

// notKnown keeps an object from being blamed, and released, when it may wait for one that was not read.
func (g *Graph) notKnown(o *Object) *Cause {
	for _, u := range g.Unread {
		if o.CRD == nil || u.crd == nil || strings.HasSuffix(u.crd.Resource, "templates") {
			continue
		}
		refers := slices.ContainsFunc(o.references, func(r clusterapi.Reference) bool {
			return strings.HasPrefix(u.crd.Resource, strings.ToLower(r.Kind))
		})
		if refers || u.crd.Provider == o.CRD.Provider || u.crd.GroupResource == clusterapi.Clusters {
			return &Cause{
				Reason: NotKnown, Message: "It may wait for " + u.What + ", which could not be read", Details: []string{u.Error},
				Fix: "Put that right first. If it is a conversion webhook, Cluster API is held up by it too",
			}
		}
	}
	return nil
}

func (g *Graph) labelMissing(o *Object) *Cause {
	if _, labelled := o.Meta.Labels[clusterapi.OwnedLabel]; labelled || !slices.ContainsFunc(o.Meta.Finalizers, clusterapi.NeedsTopology) {
		return nil
	}
	return &Cause{
		Reason: LabelMissing, Message: "It has lost the label " + clusterapi.OwnedLabel + ", so its controller ignores it",
		Fix: "Put the label back", Command: g.kubectl("label", o, clusterapi.OwnedLabel+"="),
	}
}

// NoOwner is that Cause, if it applies.
func (g *Graph) NoOwner(o *Object) *Cause {
	if !slices.Contains(o.Meta.Finalizers, clusterapi.MachineSetTopologyFinalizer) ||
		slices.ContainsFunc(o.Meta.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == "MachineDeployment" }) {
		return nil
	}
	c := &Cause{
		Reason: NoOwner, Message: "It has no MachineDeployment owner",
		Fix: "There is none to put back. This finalizer only cleans up templates, so release it", Command: g.releaseByHand(o, clusterapi.MachineSetTopologyFinalizer),
	}
	for _, owner := range g.byName[clusterapi.Reference{Namespace: o.Meta.Namespace, Kind: "MachineDeployment", Name: o.Meta.Labels[clusterapi.DeploymentNameLabel]}] {
		owners, _ := json.Marshal(append(slices.Clone(o.Meta.OwnerReferences), metav1.OwnerReference{ // Strings always encode.
			APIVersion: owner.GroupVersion().String(), Kind: owner.Kind, Name: owner.Meta.Name, UID: owner.Meta.UID,
		}))
		c.Fix, c.Command = "Put the owner back", g.kubectl("patch", o, "--type=merge", "-p", `{"metadata":{"ownerReferences":`+string(owners)+`}}`)
	}
	return c
}
