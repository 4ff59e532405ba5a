package causes

import (
	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

// NamespaceContent says that a namespace is not empty yet, though nothing in it is seen to be terminating.
const NamespaceContent Reason = "namespace-content"

var namespaceContent = definition{word: NamespaceContent, rank: 250, check: (*Diagnosis).namespaceContent}

func (d *Diagnosis) namespaceContent(o *graph.Object) *Cause {
	if !o.Is(capi.NamespaceType) {
		return nil
	}
	c := &Cause{Reason: NamespaceContent, Message: "Kubernetes has not finished emptying it"}
	c.detail(namespaceComplaints(o)...)
	if len(o.Meta.Finalizers) > 0 {
		c.detail("It has finalizers of its own: " + text.List(o.Meta.Finalizers, 5))
	}
	describe := d.kubectl("describe", o)
	return c.remedy(None, "Put right what its conditions name. Do not call /finalize: that leaves the objects behind", describe)
}

// namespaceComplaints returns what Kubernetes says of a namespace that it cannot empty, and nothing for any other object.
func namespaceComplaints(o *graph.Object) (complaints []string) {
	for _, condition := range o.Conditions {
		if o.Is(capi.NamespaceType) && condition.Status == "True" {
			complaints = append(complaints, condition.String())
		}
	}
	return complaints
}
