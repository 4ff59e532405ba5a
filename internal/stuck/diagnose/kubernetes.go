package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
	"github.com/topology-guard/topology-guard/internal/text"
)

// namespace explains one that waits for nothing terminating.
func (d *Diagnosis) namespace(o *graph.Object) *Cause {
	if !o.Is(snapshot.NamespaceType) {
		return nil
	}
	var complaints []string
	for _, condition := range o.Conditions {
		if condition.Status == "True" {
			complaints = append(complaints, condition.String())
		}
	}
	if c := d.deadAPIs(strings.Join(complaints, " ")); c != nil {
		return c
	}
	c := (&Cause{Reason: NamespaceContent, Message: "Kubernetes has not finished emptying it"}).detail(complaints...)
	if len(o.Meta.Finalizers) > 0 {
		c.detail("It has finalizers of its own: " + text.List(o.Meta.Finalizers, 5))
	}
	describe := d.kubectl("describe", o)
	return c.remedy(None, "Put right what its conditions name. Do not call /finalize: that leaves the objects behind", describe)
}

// deadAPIs finds the APIServices that a namespace complains of. It cannot go until it has asked each API for its objects.
func (d *Diagnosis) deadAPIs(complaints string) *Cause {
	dead := slices.DeleteFunc(slices.Clone(d.APIServices.OrEmpty()), func(api snapshot.APIService) bool {
		version, group, _ := strings.Cut(api.Name, ".")
		return !strings.Contains(complaints, group+"/"+version)
	})
	if len(dead) == 0 {
		return nil
	}
	slices.SortFunc(dead, func(a, b snapshot.APIService) int { return strings.Compare(a.Name, b.Name) })
	c := &Cause{Reason: APIUnavailable, Message: "Kubernetes cannot tell whether it is empty, as an API does not answer"}
	var names []string
	for _, api := range dead {
		c.detail(fmt.Sprintf("APIService/%s → Service %s: %s", api.Name, api.Service, api.Message))
		names = append(names, "apiservice/"+api.Name)
	}
	c.remedy(None, "Get what is behind that Service running, and the deletion finishes by itself",
		d.Shell.Kubectl(append([]string{"describe"}, names...)...))
	return c.remedy(Orphans, "If that was uninstalled for good, delete its APIService. Whatever it stored for the namespace stays",
		d.Shell.Kubectl(append([]string{"delete"}, names...)...))
}

func (d *Diagnosis) namespaceGone(o *graph.Object) *Cause {
	if _, presence := d.NamespaceNamed(o.Meta.Namespace); presence != graph.Absent {
		return nil
	}
	c := &Cause{Reason: NamespaceGone, Message: "Its namespace was forced out, and nothing can change an object that has none"}
	return c.remedy(None, "Create the namespace again, and the deletion can go on", d.Shell.Kubectl("create", "namespace", o.Meta.Namespace))
}

// kubernetes covers the finalizers that Kubernetes removes by itself.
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
