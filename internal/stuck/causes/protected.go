package causes

import (
	"slices"

	"github.com/topology-guard/topology-guard/internal/order"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// Protected says that the object waits for the delete of a protected Cluster, or of a part of one.
const Protected Reason = "protected"

var protected = definition{word: Protected, rank: 25, check: (*Diagnosis).protected, weighsItself: true}

func (d *Diagnosis) protected(o *graph.Object) *Cause {
	refusals := slices.DeleteFunc(d.refusalsFor(o), func(r order.Refusal) bool { return !r.IsProtected })
	if len(refusals) == 0 {
		return nil
	}
	c := &Cause{Reason: Protected, Message: "topology-guard refuses to delete what it holds, as that is protected"}
	for _, refusal := range refusals[:min(len(refusals), few)] {
		c.detail(refusal.Sentence)
	}
	c.advise("If the Cluster is to stay, leave this as it is. Its machines keep running", "")
	for _, refusal := range refusals {
		refused, _ := d.Find(refusal.Reference)
		if refused == nil {
			continue
		}
		cluster, _ := d.ClusterOf(refused)
		if cluster == nil {
			continue
		}
		if args, found := order.Unprotect(d.Rules.Protection, &cluster.Object); found {
			step := "If it is meant to go, take its label off. That destroys " + takes(d.atStake(cluster))
			return c.remedy(Destroys, step, d.Shell.Kubectl(args...))
		}
	}
	return c
}
