package causes

import (
	"fmt"
	"slices"
	"strings"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

// subject begins a sentence about a blocker's controller.
func (d *Diagnosis) subject(o *graph.Object) string {
	if m, found := d.Manager(o); found {
		return fmt.Sprintf("Its controller, %s, is ready and", m)
	}
	return "Its controller, whose Deployment was not found,"
}

func (d *Diagnosis) describeManager(m capi.Manager) string {
	return d.Shell.Kubectl("describe", "deployment", m.Name, "-n", m.Namespace)
}

// logCommand shows all that the leader has written about the object.
func (d *Diagnosis) logCommand(o *graph.Object) string {
	m, found := d.Manager(o)
	if !found {
		return ""
	}
	source := "deployment/" + m.Name
	if lease, _ := d.Controllers.LeaseOf(m); lease.Pod != "" {
		source = lease.Pod
	}
	return d.Shell.Kubectl("logs", source, "-n", m.Namespace, "-c", m.Container) + " | " + text.Command("grep", "-F", "-e", o.Meta.Name)
}

// awaitedChildren returns the objects of other operators that the controller names in its failures. Metal3's, for one,
// reports a failure for as long as it waits for a host.
func (d *Diagnosis) awaitedChildren(o *graph.Object) []*graph.Object {
	return graph.Where(o.Children(), func(child *graph.Object) bool {
		namesChild := func(r Report) bool { return strings.Contains(r.text, child.Kind) }
		return !child.IsOwn() && slices.ContainsFunc(d.failures(o), namesChild)
	})
}

// busyChild returns an awaited child that is at work, or nil.
func (d *Diagnosis) busyChild(o *graph.Object) *graph.Object {
	for _, child := range d.awaitedChildren(o) {
		if strings.HasSuffix(child.Phase, "ing") && d.waited(o) < d.Patience.Slow {
			return child
		}
	}
	return nil
}
