package causes

import "github.com/topology-guard/topology-guard/internal/stuck/graph"

// Kubernetes says that only Kubernetes itself has yet to act.
const Kubernetes Reason = "kubernetes"

var kubernetes = definition{word: Kubernetes, rank: 260, check: (*Diagnosis).kubernetes}

func (d *Diagnosis) kubernetes(o *graph.Object) *Cause {
	if len(o.Removable()) > 0 {
		return nil
	}
	message, fix := "It waits for Kubernetes itself", "Check that kube-controller-manager runs, and what still uses the object"
	switch {
	case len(o.Meta.Finalizers) == 0:
		message = "It has no finalizer, and waits out its grace period"
		fix = "If that has passed, check the kubelet of its node"
	case len(o.Finalizers()) == 0:
		message = "It waits for the garbage collector"
		fix = "Look for a dead conversion webhook or APIService, which stalls the collector"
	}
	return (&Cause{Reason: Kubernetes, Message: message}).remedy(None, fix, d.kubectl("describe", o))
}
