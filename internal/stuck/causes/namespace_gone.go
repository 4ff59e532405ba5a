package causes

import "github.com/topology-guard/topology-guard/internal/stuck/graph"

// NamespaceGone says that the object's namespace was forced out.
const NamespaceGone Reason = "namespace-gone"

var namespaceGone = definition{word: NamespaceGone, rank: 10, check: (*Diagnosis).namespaceGone}

func (d *Diagnosis) namespaceGone(o *graph.Object) *Cause {
	if _, presence := d.NamespaceNamed(o.Meta.Namespace); presence != graph.Absent {
		return nil
	}
	c := &Cause{Reason: NamespaceGone, Message: "Its namespace was forced out, and nothing can change an object that has none"}
	c.remedy(None, "Create the namespace again, and the deletion can go on", d.Shell.Kubectl("create", "namespace", o.Meta.Namespace))
	return c.remedy(None, thenRetry, d.retryCommand(o))
}
