package causes

import (
	"cmp"
	"slices"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/shell"
	"github.com/topology-guard/topology-guard/internal/stuck/evidence"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

// This file writes the commands that remedies share.

const (
	thenRetry = "Then have its controller try again at once"
	noOwners  = `{"metadata":{"ownerReferences":null}}`
	unpause   = `{"spec":{"paused":false}}`
)

func kubectl(s shell.Shell, verb string, o *graph.Object, more ...string) string {
	return s.Kubectl(slices.Concat([]string{verb}, o.Args(), more)...)
}

// releaseByName releases a finalizer whatever the cause.
func releaseByName(b evidence.Blocker, finalizer string) string {
	return b.Shell.Own(slices.Concat([]string{"release"}, b.Args(), []string{"--finalizer=" + finalizer, "--reason=REASON"})...)
}

// retryCommand takes in the objects of the same kind and Cluster, as a provider's mostly have the same trouble.
func retryCommand(b evidence.Blocker) string {
	target := b.Args()
	if cluster := b.Meta.Labels[capi.ClusterNameLabel]; cluster != "" && b.DoesMachinesWork() {
		target = []string{b.GroupResource().String(), "-l", capi.ClusterNameLabel + "=" + cluster, "-n", b.Meta.Namespace}
	}
	return b.Shell.Kubectl(slices.Concat([]string{"annotate", "--overwrite"}, target)...) + " " + evidence.RetryAnnotation + `="$(date +%s)"`
}

func describeManager(b evidence.Blocker, m evidence.Controller) string {
	return b.Shell.Kubectl("describe", "deployment", m.Name, "-n", m.Namespace)
}

// logCommand shows all that a manager's leader has written about the blocker. It is empty if the manager was not found.
func logCommand(b evidence.Blocker, m evidence.Controller) string {
	if !m.IsFound {
		return ""
	}
	logs := b.Shell.Kubectl("logs", cmp.Or(m.Leader, "deployment/"+m.Name), "-n", m.Namespace, "-c", m.Container)
	return logs + " | " + text.Command("grep", "-F", "-e", b.Meta.Name)
}

// deleteAll states a reason for each provider's machine that has an owner. The webhook would leave those to their owners, and
// here no owner will delete them.
func deleteAll(s shell.Shell, objects []*graph.Object) string {
	remove := s.Kubectl(slices.Concat([]string{"delete"}, namesInNamespace(objects), []string{"--wait=false"})...)
	owned := graph.Where(objects, func(o *graph.Object) bool { return o.DoesMachinesWork() && len(o.Owners()) > 0 })
	if len(owned) == 0 {
		return remove
	}
	return s.Kubectl(deletes.Override(namesInNamespace(owned))...) + " &&\n" + remove
}

// namesInNamespace returns the arguments that name some objects of one namespace.
func namesInNamespace(objects []*graph.Object) (args []string) {
	for _, o := range objects[:len(objects)-1] {
		args = append(args, o.Arg())
	}
	return append(args, objects[len(objects)-1].Args()...)
}
