package causes

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/shell"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
	"github.com/topology-guard/topology-guard/internal/text"
	"github.com/topology-guard/topology-guard/internal/users"
	"github.com/topology-guard/topology-guard/internal/webhooks"
)

// DeleteWaiting says that only its protection keeps a live Cluster from a delete that somebody has begun.
const DeleteWaiting Reason = "delete-waiting"

func (d *Diagnosis) deleteWaiting(cluster *graph.Object) *Cause {
	refusals := d.OurEvents(cluster, webhooks.DeleteRefused)
	isRetried := func(e snapshot.Event) bool {
		return deletes.KeepsTrying(e.User, d.Now.Sub(e.Last))
	}
	var c *Cause
	if i := slices.IndexFunc(refusals, isRetried); i >= 0 {
		c = d.retriedDelete(cluster, refusals[i])
	}
	if c == nil {
		c = d.failedUninstall(cluster, len(refusals) > 0)
	}
	if c == nil {
		return nil
	}
	return offerToUnprotect(c, d.ProtectedClusterOf(cluster))
}

// retriedDelete names the program by the marks that it has left on the Cluster.
func (d *Diagnosis) retriedDelete(cluster *graph.Object, refusal snapshot.Event) *Cause {
	user := refusal.User
	role := users.Directory{}.RoleOf(user)
	kustomization, isFluxs := cluster.FluxKustomization()
	helmRelease, isFluxsHelm := cluster.FluxHelmRelease()
	c := &Cause{Reason: DeleteWaiting}
	who := text.Safe(user)
	switch {
	case role.Overlaps(users.Collector) && len(cluster.Meta.OwnerReferences) > 0:
		owner := cluster.Meta.OwnerReferences[0]
		who = "Its owner, " + text.Safe(owner.Kind+"/"+owner.Name) + ", has been deleted, so the garbage collector"
		c.remedy(None, "If it is to stay, detach it from that owner", kubectl(d.Shell, "patch", cluster, "--type=merge", "-p", noOwners))
	case role.Overlaps(users.Collector | users.Sweeper): // It has been detached, or is stranded.
		return nil
	case isFluxsHelm:
		who = "Flux's HelmRelease " + text.Safe(helmRelease.String())
		c.remedy(None,
			"If it is to stay, suspend that HelmRelease, as an uninstall goes on even after a revert in Git. Then revert, and ask again",
			d.Shell.Kubectl("patch", "helmreleases.helm.toolkit.fluxcd.io/"+helmRelease.Name, "-n", helmRelease.Namespace,
				"--type=merge", "-p", `{"spec":{"suspend":true}}`))
	case isFluxs:
		who = "Flux's Kustomization " + text.Safe(kustomization.String())
		c.advise("If it is to stay, revert the commit that took it out of Git. If the Kustomization itself was deleted, suspend that too", "")
	case cluster.ArgoApplication() != "":
		who = "Argo CD's Application " + text.Safe(cluster.ArgoApplication())
		c.advise("If it is to stay, revert the commit that took it out of Git, and sync. "+
			"If the Application itself was deleted, take its finalizer resources-finalizer.argocd.argoproj.io off", "")
	case cluster.IsFleets():
		who = "Fleet"
		c.advise("If it is to stay, leave it protected until Fleet has stopped. Fleet goes on uninstalling even after a revert in Git", "")
	default:
		c.advise("If it is to stay, find out why that account deletes it, stop that, and apply its manifests again", "")
	}
	c.Message = who + " keeps trying to delete it, and will succeed at the first try that finds it unprotected"
	return c.detail(text.Safe(user) + " was last refused " + text.Age(d.Now.Sub(refusal.Last)) + " ago. This is reported until " +
		text.Age(deletes.RetriesWithin) + " after the last try")
}

// failedUninstall goes by Helm's own record. For a role that may not read that, the refusal of a Cluster that Helm installed has to do.
func (d *Diagnosis) failedUninstall(cluster *graph.Object, wasRefused bool) *Cause {
	release, isHelms := cluster.HelmRelease()
	if !isHelms {
		return nil
	}
	c := &Cause{Reason: DeleteWaiting}
	if rollback, found := d.rollback(release); found {
		c.Message = "An uninstall of Helm release " + text.Safe(release.String()) + " has failed, so Helm can neither upgrade nor install it"
		return c.remedy(None, rollback.Text, rollback.Command)
	}
	if !wasRefused || d.Uninstalling.WasRead() {
		return nil
	}
	c.Message = "A delete of it was refused, which may have been an uninstall of Helm release " + text.Safe(release.String())
	return c.advise(
		"If that release is uninstalling, run helm rollback with its name and its newest revision. A bare rollback goes one too far",
		d.Shell.Helm("history", release.Name, "-n", release.Namespace))
}

// rollback returns the step that mends a release which is uninstalling. A rollback with no revision would undo the last upgrade too.
func (d *Diagnosis) rollback(release types.NamespacedName) (shell.Step, bool) {
	for _, stuck := range d.Uninstalling.OrEmpty() {
		if stuck.Namespace == release.Namespace && stuck.Name == release.Name {
			return shell.Step{
				Text:    "If it is to stay, roll the release back to the revision that it has. That creates again what the uninstall took",
				Command: d.Shell.Helm("rollback", release.Name, stuck.Revision, "-n", release.Namespace),
			}, true
		}
	}
	return shell.Step{}, false
}

// reapply returns the step that creates a Cluster's own manifests again, by the tool that applied them.
func (d *Diagnosis) reapply(cluster *graph.Object) shell.Step {
	release, isHelms := cluster.HelmRelease()
	if rollback, found := d.rollback(release); found {
		return rollback
	}
	source := "its manifests"
	if kustomization, found := cluster.FluxKustomization(); found {
		source = "Git, for Flux's Kustomization " + text.Safe(kustomization.String())
	} else if application := cluster.ArgoApplication(); application != "" {
		source = "Git, for Argo CD's Application " + text.Safe(application)
	} else if isHelms {
		source = "the chart of Helm release " + text.Safe(release.String())
	}
	return shell.Step{Text: "See that each is in " + source + ", and apply that again. No machine is replaced by this"}
}
