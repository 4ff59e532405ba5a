package causes

import (
	"fmt"
	"slices"
	"strings"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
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

// logCommand shows all that the leader of the object's manager has written about it.
func (d *Diagnosis) logCommand(o *graph.Object) string {
	if m, found := d.Manager(o); found {
		return d.logOf(m, o)
	}
	return ""
}

func (d *Diagnosis) logOf(m capi.Manager, o *graph.Object) string {
	source := "deployment/" + m.Name
	if lease, _ := d.Controllers.LeaseOf(m); m.Owns(lease.Pod) {
		source = lease.Pod
	}
	return d.Shell.Kubectl("logs", source, "-n", m.Namespace, "-c", m.Container) + " | " + text.Command("grep", "-F", "-e", o.Meta.Name)
}

// quoteLog adds what a manager has last written about the object, whether or not that is an error.
func (d *Diagnosis) quoteLog(c *Cause, o *graph.Object, m capi.Manager) {
	for _, r := range d.reportsOn(o) {
		if r.medium == inLog && r.label == m.Name && !r.last.Before(o.Since()) {
			c.detail(d.line(o, r))
		}
	}
}

// hasWholeLog reports whether the silence of the object's manager means anything.
func (d *Diagnosis) hasWholeLog(o *graph.Object) bool {
	m, _ := d.Manager(o)
	return slices.ContainsFunc(d.Logs, func(log snapshot.Log) bool {
		return log.Manager == m.String() && log.Lines.WasRead() && log.Gap == ""
	})
}

// adviseOnNetwork names the usual reason that a network will not go.
func (d *Diagnosis) adviseOnNetwork(c *Cause, o *graph.Object) {
	if !o.HoldsNetwork() {
		return
	}
	c.advise("The usual reason is a load balancer or a volume that the workload cluster made. List what is left, and check whose each is",
		strings.Join(o.Listings(), "\n"))
}

// awaitedChildren returns the objects of other operators that the controller names in its failures. Metal3's, for one,
// reports a failure for as long as it waits for a host.
func (d *Diagnosis) awaitedChildren(o *graph.Object) []*graph.Object {
	return graph.Where(o.Children(), func(child *graph.Object) bool {
		namesChild := func(r Report) bool { return strings.Contains(r.text, child.Kind) }
		return !child.BelongsToClusterAPI() && slices.ContainsFunc(d.failures(o), namesChild)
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
