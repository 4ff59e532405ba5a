package diagnose

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/entries"
	"github.com/topology-guard/topology-guard/internal/order"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

// deleteRefused explains a namespace, or an owner that is deleted in the foreground, when we refuse the delete of something in it.
func (d *Diagnosis) deleteRefused(o *graph.Object) *Cause {
	refusals := d.refusalsIn(o)
	if len(refusals) == 0 {
		return nil
	}
	c := &Cause{Reason: InUse, Message: "topology-guard refuses to delete what it holds, as that is still in use"}
	var overrides []string
	for _, refusal := range refusals {
		c.detail(refusal.Sentence)
		target := []string{strings.ToLower(refusal.Kind) + "/" + refusal.Name}
		if refusal.Namespace != "" {
			target = append(target, "-n", refusal.Namespace)
		}
		overrides = append(overrides, d.Shell.Kubectl(order.Override(target)...))
	}
	c.remedy(None, "Leave it: the deletion finishes by itself once those have gone, or name other credentials", "")
	return c.remedy(Destroys,
		"To let it go on now, put your reason in place of REASON. Those that need it then stop working, and cannot be deleted cleanly",
		strings.Join(overrides, " &&\n"))
}

func (d *Diagnosis) refusalsIn(o *graph.Object) (refusals []order.Refusal) {
	if o.Is(snapshot.NamespaceType) {
		for _, condition := range o.Conditions {
			if condition.Status == "True" && strings.Contains(condition.Message, entries.Order) {
				refusals = append(refusals, order.ReadRefusals(condition.Message)...)
			}
		}
	} else if len(o.Meta.Finalizers) > 0 && len(o.Finalizers()) == 0 {
		refusals = d.refusalsOfCollector(o)
	}
	slices.SortFunc(refusals, func(a, b order.Refusal) int { return a.Compare(b.Reference) })
	return slices.CompactFunc(refusals, func(a, b order.Refusal) bool { return a.Reference == b.Reference })
}

// refusalsOfCollector goes by Events. Whose child a Secret is may not have been read, and then its namespace has to do.
func (d *Diagnosis) refusalsOfCollector(owner *graph.Object) (refusals []order.Refusal) {
	isOwner := func(reference metav1.OwnerReference) bool { return reference.UID == owner.Meta.UID }
	for _, e := range d.evidence.refusedDeletes {
		byCollector := strings.Contains(e.Message, order.GarbageCollector) || strings.Contains(e.Message, "system:kube-controller-manager")
		if e.Last.Before(owner.Since()) || !byCollector {
			continue
		}
		for _, refusal := range order.ReadRefusals(e.Message) {
			refused, presence := d.Find(refusal.Reference)
			isChild := refused != nil && slices.ContainsFunc(refused.Meta.OwnerReferences, isOwner)
			mayBeChild := presence == graph.Unknown && clusterapi.IsCredential(refusal.Kind) && refusal.Namespace == owner.Meta.Namespace
			if isChild || mayBeChild {
				refusals = append(refusals, refusal)
			}
		}
	}
	return refusals
}
