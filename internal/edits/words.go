package edits

import (
	"path"
	"strings"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/text"
)

// Subject names the Cluster in a sentence.
func (e Edit) Subject() string {
	return text.Safe(capi.ClusterKind + " " + path.Join(e.Old.Metadata.Namespace, e.Old.Metadata.Name))
}

// Loss is the sentence with which the refusal of DroppedWorkers starts.
func (e Edit) Loss() string {
	return e.Subject() + " is protected, and this write would remove its workers " + text.List(e.DroppedWorkers(), deletes.Few) + "."
}

// Denial is the whole of that refusal.
func (e Edit) Denial() string {
	target := []string{capi.Clusters.String() + "/" + e.Old.Metadata.Name, "-n", e.Old.Metadata.Namespace}
	return strings.Join([]string{
		e.Loss(),
		"Cluster API would destroy their machines. " +
			"A merge patch replaces the whole list of workers, so it must name each group that is to stay.",
		"To retire a group, set its replicas to 0 in one write, and remove it in the next.",
		"To remove it anyway, put your reason in place of REASON, and write again. It is logged. Take the annotation off afterwards:",
		"  " + text.Command(append([]string{"kubectl"}, deletes.Override(target)...)...),
	}, "\n")
}
