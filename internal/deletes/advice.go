package deletes

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/text"
)

// advice returns the lines of a refusal that say what the delete would cost, and what to do in its place.
type advice func(Request, *Refusal) []string

const stuckWithout = "Without it their deletion could not finish, and what they stand for would keep running."

func adviseOnProtection(req Request, r *Refusal) []string {
	harm := "The delete could cost the Cluster its machines, or its means to replace them, and cannot be taken back."
	if req.Object.Class == capi.ControlPlaneMachine {
		harm = "The delete could cost etcd its quorum. To replace the control plane's Machines one by one, start a rollout."
	}
	return append([]string{harm}, howToRetire(req, r)...)
}

func adviseOnWorkers(req Request, r *Refusal) []string {
	const scaleFirst = "The delete would destroy its machines. To retire this group alone, set its replicas to 0 first, and then delete it."
	return append([]string{scaleFirst}, howToRetire(req, r)...)
}

func adviseOnOrder(req Request, r *Refusal) []string {
	return append([]string{stuckWithout}, howToRetire(req, r)...)
}

func adviseOnControlPlane(req Request, r *Refusal) []string {
	state := "That Cluster is not being deleted."
	if r.NeededBy[0].Terminating() {
		state = "That Cluster is paused, which halts its deletion."
	}
	return append([]string{state + " Without this it would lose its control plane for good."}, howToRetire(req, r)...)
}

func adviseOnPause(_ Request, r *Refusal) []string {
	return []string{"That Cluster is paused, so its workers stay. This shows what unpausing it would take:", "  " + whyCommand(r.NeededBy[0])}
}

func adviseOnMachine(_ Request, r *Refusal) []string {
	const harm = "The delete would destroy what it stands for at once, with no drain."
	owner := r.NeededBy[0]
	switch {
	case owner.Terminating():
		const underWay = "Its owner is being deleted already, and will take it along. This shows how far that is:"
		return []string{harm, underWay, "  " + whyCommand(owner)}
	case capi.IsPool(owner.Kind):
		return []string{harm, "To remove the pool, delete the MachinePool. To remove one of its machines, delete the Machine."}
	}
	return []string{harm, "To remove or replace the machine, delete the Machine. Cluster API then takes this along."}
}

func adviseOnKey(req Request, r *Refusal) []string {
	const harm = "It is one of that cluster's keys. Nothing makes it again, and no new machine can boot without it."
	return append([]string{harm}, howToRetire(req, r)...)
}

func adviseOnCredentials(req Request, r *Refusal) []string {
	return append(adviseOnOrder(req, r),
		"To replace credentials, change them in place, as with kubectl apply. That needs no delete.",
		"To rename them under Argo CD, which prunes before it applies, set its sync option PruneLast=true.")
}

func adviseOnIdentity(req Request, _ *Refusal) []string {
	secret := text.Safe(req.Object.Credentials[0].Name)
	return []string{
		"Its provider would delete the Secret " + secret + " along with it, and that Cluster logs in with the same Secret by another identity.",
		"First copy the Secret to a new name, and have the other identity name the copy. Then this delete passes.",
	}
}

func adviseOnCRD(req Request, r *Refusal) []string {
	const harm = "Deleting a CRD deletes all its objects at once, with no further check. That destroys or orphans their machines."
	return append([]string{harm}, howToRetire(req, r)...)
}

func adviseOnNamespace(needed capi.Reference) advice {
	return func(req Request, r *Refusal) []string {
		return append([]string{"They log in with " + text.Safe(needed.Qualified()) + ". " + stuckWithout}, howToRetire(req, r)...)
	}
}

// howToRetire says what to do if the Cluster itself is meant to go.
func howToRetire(req Request, r *Refusal) []string {
	if r.Protector != nil {
		return howToUnprotect(req, r.Protector)
	}
	const noRetry = "Flux before 2.9 and helm upgrade in Helm 3 do not try again, so after those delete it yourself."
	if r.NeededBy[0].Cluster == "" {
		return []string{"If they are meant to go, delete them first, and try again when they have gone.", noRetry}
	}
	return []string{
		"If they are meant to go, delete the Cluster first, and try again when it has gone. If that is under way, this shows how far it is:",
		"  " + whyCommand(r.NeededBy[0]), noRetry,
	}
}

func howToUnprotect(req Request, cluster *capi.Object) []string {
	lines := []string{"This shows what a delete of the Cluster takes:", "  " + whyCommand(cluster)}
	command, found := Unprotect(req.Protection, cluster)
	if !found {
		return append(lines, "The Helm value protection.selector protects every Cluster. If this one is meant to go, first change that.")
	}
	lines = append(lines, "If the whole Cluster is meant to go, first end its protection. That is logged:",
		"  "+text.Command(append([]string{"kubectl"}, command...)...))
	if metav1.HasLabel(cluster.Meta, ProtectLabel) {
		return append(lines,
			"If it comes from Git, set its label "+ProtectLabel+` to "false" there, and let that be applied before you remove it.`)
	}
	return append(lines, "If it comes from Git, make that change there, and let it be applied before you remove the Cluster.")
}

// whyCommand asks about the object's Cluster, or about the object if it names none.
func whyCommand(o *capi.Object) string {
	subject := "cluster/" + o.Cluster
	if o.Cluster == "" {
		subject = o.GroupResource().String() + "/" + o.Meta.Name
	}
	return text.Command("topology-guard", "why", subject, "-n", o.Meta.Namespace)
}

func adviseOnOverride(req Request) (lines []string) {
	o := req.Object
	target := []string{o.GroupResource().String() + "/" + o.Meta.Name}
	if o.Meta.Namespace != "" {
		target = append(target, "-n", o.Meta.Namespace)
	}
	annotate := text.Command(append([]string{"kubectl"}, Override(target)...)...)
	remove := text.Command(append([]string{"kubectl", "delete", "--wait=false"}, target...)...)
	if stated := strings.TrimSpace(req.Reason); stated != "" {
		lines = append(lines, "Its annotation "+capi.AnywayAnnotation+" says "+stated+", which is no reason.")
	}
	if o.Has(capi.MoveAnnotation) {
		lines = append(lines, "Its mark from clusterctl move does not count, as no move of a paused Cluster is under way.")
	}
	return append(lines, "To delete it anyway, put your reason in place of REASON. It is logged:", "  "+annotate+" && "+remove)
}

// Aftermath says what to do about a delete that would have been refused, and has gone through.
func Aftermath(req Request, r *Refusal) string {
	c := req.Object.Class
	isBeforeMachines := c == capi.ClusterPart && r.Protector == nil && !r.NeededBy[0].IsCluster()
	switch {
	case c == capi.Key:
		return "no new machine of that cluster can boot without it. Restore the Secret from a backup"
	case c == capi.Credential, c == capi.Zone, isBeforeMachines:
		return "their deletion may now get stuck. If it does, create the " + req.Object.Kind + " again"
	}
	return "machines are being deleted. If that is a mistake, set spec.paused on the Cluster at once"
}
