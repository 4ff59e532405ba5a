package causes

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// The reasons that only a live Cluster has.
const (
	// TemplateMissing says that it cannot make a machine.
	TemplateMissing Reason = "template-missing"
	// ProtectionMisplaced says that somebody meant to protect it, and has not.
	ProtectionMisplaced Reason = "protection-misplaced"
)

// Troubles returns what is wrong now with a live Cluster, or with one in a namespace that waits for other objects too. The step that
// ends a waiting delete brings its templates back as well, so that comes first.
func (d *Diagnosis) Troubles(o *graph.Object) (troubles []Cause) {
	var found []*Cause
	if o.IsLiveCluster() {
		namespace, _ := d.NamespaceNamed(o.Meta.Namespace)
		if namespace != nil && namespace.Terminating() && d.StandingOf(o) == config.Protected {
			found = append(found, stranded(d.ProtectedClusterOf(o)))
		}
		found = append(found, d.deleteWaiting(o), d.templateMissing(o), d.protectionMisplaced(o))
	} else if cluster := d.StrandedIn(o); cluster != nil && !o.IsBlocker() { // For a blocker, this is its cause.
		found = append(found, stranded(cluster))
	}
	for _, c := range found {
		if c != nil {
			c.sumUp()
			troubles = append(troubles, *c)
		}
	}
	return troubles
}

func (d *Diagnosis) templateMissing(cluster *graph.Object) *Cause {
	lost := slices.DeleteFunc(d.TemplatesOf(cluster), func(use graph.TemplateUse) bool { return use.Presence != graph.Absent })
	if len(lost) == 0 {
		return nil
	}
	first := graph.Describe(lost[0].Template)
	c := &Cause{Reason: TemplateMissing, Message: "It cannot scale, upgrade or replace a machine, as " + first + " is gone"}
	for _, use := range lost[:min(len(lost), 2*few)] {
		c.detail(use.By.String() + " → " + graph.Describe(use.Template) + ", which does not exist")
	}
	isGenerated := func(use graph.TemplateUse) bool {
		return metav1.HasLabel(use.By.Meta, capi.OwnedLabel) && !use.By.IsCluster()
	}
	if slices.ContainsFunc(lost, isGenerated) {
		return c.remedy(None, "Cluster API does not make a generated template again. Restore each from a backup, or copy the ClusterClass's "+
			"own under the old name. A copy lacks the class's patches, so its machines may then be rolled", d.copyFromClass(cluster, lost))
	}
	step := d.reapply(cluster)
	return c.remedy(None, step.Text, step.Command)
}

// copyFromClass returns the commands that create the lost templates from those of the Cluster's class. It is empty unless the class
// has exactly one of each kind, as a guess could give a machine another group's template.
func (d *Diagnosis) copyFromClass(cluster *graph.Object, lost []graph.TemplateUse) string {
	class, _ := d.Find(cluster.ClusterClass)
	if class == nil {
		return ""
	}
	commands := sets.New[string]()
	for _, use := range lost {
		sources := slices.DeleteFunc(slices.Clone(class.References), func(to capi.Reference) bool { return to.Kind != use.Template.Kind })
		source, _ := d.Find(cmp.Or(sources...))
		if len(sources) != 1 || source == nil {
			return ""
		}
		meta, _ := json.Marshal(metav1.ObjectMeta{ // Strings always encode.
			Namespace: use.Template.Namespace, Name: use.Template.Name,
			Labels: map[string]string{capi.OwnedLabel: "", capi.ClusterNameLabel: cluster.Meta.Name},
		})
		rename := `[{"op":"replace","path":"/metadata","value":` + string(meta) + `}]`
		commands.Insert(kubectl(d.Shell, "get", source, "-o", "json") + " | " +
			d.Shell.Kubectl("patch", "--local", "-f", "-", "--type=json", "-p", rename, "-o", "json") + " | " +
			d.Shell.Kubectl("create", "-f", "-"))
	}
	return strings.Join(sets.List(commands), " &&\n")
}

// protectionMisplaced looks for our label's name wherever it has no effect. It says nothing of a label on the Cluster that says no.
func (d *Diagnosis) protectionMisplaced(cluster *graph.Object) *Cause {
	isLabelled := func(o *graph.Object) bool { return deletes.DefaultProtection().Matches(labels.Set(o.Meta.Labels)) }
	hasOptedOut := metav1.HasLabel(cluster.Meta, deletes.ProtectLabel) && !isLabelled(cluster)
	if !d.Rules.HasProtection || d.Rules.Protection.Matches(labels.Set(cluster.Meta.Labels)) || hasOptedOut {
		return nil
	}
	neighbours := d.Members(cluster)
	if namespace, _ := d.NamespaceNamed(cluster.Meta.Namespace); namespace != nil {
		neighbours = append(slices.Clone(neighbours), namespace)
	}
	c := &Cause{Reason: ProtectionMisplaced}
	switch labelled := graph.Where(neighbours, isLabelled); {
	case cluster.Has(deletes.ProtectLabel):
		c.Message = "It is not protected: " + deletes.ProtectLabel + " is an annotation on it, and only a label counts"
	case isLabelled(cluster):
		c.Message = "It is not protected: it has the label " + deletes.ProtectLabel + ", but this installation goes by other labels"
	case len(labelled) > 0:
		c.Message = "It is not protected: the label " + deletes.ProtectLabel + " is on " + labelled[0].String() +
			", and counts only on the Cluster"
	default:
		return nil
	}
	return d.offerToProtect(c, cluster)
}

func (d *Diagnosis) offerToProtect(c *Cause, cluster *graph.Object) *Cause {
	if standing := d.StandingOf(cluster); standing == config.Unchecked || standing == config.Audited {
		return c.advise("To protect it, have the webhook installed and checking its deletes in mode deny, and then ask again", "")
	}
	if d.Rules.HasProtection && !d.Rules.Protection.Matches(labels.Merge(cluster.Meta.Labels, labels.Set{deletes.ProtectLabel: "true"})) {
		return c.advise("Give it labels that match "+d.Rules.Protection.String(), "")
	}
	return c.remedy(None, "Protect it with the label, in Git too if it comes from there",
		kubectl(d.Shell, "label", cluster, "--overwrite", deletes.ProtectLabel+"=true"))
}
