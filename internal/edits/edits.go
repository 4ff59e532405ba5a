// Package edits judges the updates of a Cluster that would end its protection or its pause, or take its workers. It goes by the
// request alone.
package edits

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// Rule stands in the audit log where a rule's name would. No rule can have it, as it has a capital.
const Rule = "clusterEdits"

// The reasons for which a tool's edit is undone.
const (
	Unprotect policy.Reason = "unprotect"
	Unpause   policy.Reason = "unpause"
)

// Cluster is as much of one as an edit is judged by. These fields are the same in every API version.
type Cluster struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Paused   bool `json:"paused"`
		Topology struct {
			Workers struct {
				MachineDeployments []Group `json:"machineDeployments"`
				MachinePools       []Group `json:"machinePools"`
			} `json:"workers"`
		} `json:"topology"`
	} `json:"spec"`
}

// Group is a group of workers in a topology.
type Group struct {
	Name string `json:"name"`
	// Replicas is nil if an autoscaler decides.
	Replicas *int32 `json:"replicas"`
}

// Edit is an update of a Cluster. The chart's _edits.tpl asks the same questions of it.
type Edit struct {
	Old, New Cluster
	// Protection selects the protected Clusters.
	Protection labels.Selector
}

// isTerminating goes by the old object, as a PUT may leave deletionTimestamp out.
func (e Edit) isTerminating() bool { return e.Old.Metadata.DeletionTimestamp != nil }

func (e Edit) selects(c Cluster) bool { return e.Protection.Matches(labels.Set(c.Metadata.Labels)) }

// Unprotects reports whether it takes the Cluster out of the selector, in any way.
func (e Edit) Unprotects() bool { return e.selects(e.Old) && !e.selects(e.New) }

// DropsLabel reports whether it unprotects the Cluster by leaving our own label out. To set that to "false" is a decision, but a
// GitOps tool drops whatever Git lacks.
func (e Edit) DropsLabel() bool {
	isDropped := metav1.HasLabel(e.Old.Metadata, deletes.ProtectLabel) && !metav1.HasLabel(e.New.Metadata, deletes.ProtectLabel)
	return isDropped && e.Unprotects()
}

// DropsPause reports whether it unsets spec.paused on a terminating Cluster, whose deletion would then go on.
func (e Edit) DropsPause() bool { return e.isTerminating() && e.Old.Spec.Paused && !e.New.Spec.Paused }

// DropsPauseAnnotation is DropsPause for the annotation that halts the Cluster's own controller.
func (e Edit) DropsPauseAnnotation() bool {
	isPaused := func(c Cluster) bool { return metav1.HasAnnotation(c.Metadata, capi.PausedAnnotation) }
	return e.isTerminating() && isPaused(e.Old) && !isPaused(e.New)
}

// DroppedWorkers names the groups that it takes out of a protected topology, and that were not scaled to zero before.
func (e Edit) DroppedWorkers() []string {
	if e.isTerminating() || !e.selects(e.Old) {
		return nil
	}
	before, after := e.Old.Spec.Topology.Workers, e.New.Spec.Topology.Workers
	return slices.Concat(dropped(before.MachineDeployments, after.MachineDeployments), dropped(before.MachinePools, after.MachinePools))
}

func dropped(before, after []Group) (names []string) {
	for _, group := range before {
		isEmpty := group.Replicas != nil && *group.Replicas == 0
		stays := slices.ContainsFunc(after, func(other Group) bool { return other.Name == group.Name })
		if !isEmpty && !stays {
			names = append(names, group.Name)
		}
	}
	return names
}

// StatedReason returns the Cluster's reason to lose its workers, or "". The old object counts too, as a tool may drop an annotation
// that Git lacks in the very write that it was set for.
func (e Edit) StatedReason() string {
	for _, c := range []Cluster{e.New, e.Old} {
		if reason := c.Metadata.Annotations[capi.AnywayAnnotation]; capi.IsReason(reason) {
			return reason
		}
	}
	return ""
}
