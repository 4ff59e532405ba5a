package doctor

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/text"
	"github.com/topology-guard/topology-guard/internal/users"
	"github.com/topology-guard/topology-guard/internal/webhooks"
)

// deletionOrder checks that a replica can judge deletes. One of their webhooks fails open, so little else shows when it cannot.
func (d *doctor) deletionOrder() {
	settings := d.config.DeletionOrder
	switch {
	case d.installed == nil:
		return
	case settings.Mode == deletes.Off:
		d.report(checkOrder, NotChecked, "deletionOrder is off", "")
		return
	}
	status := Warning
	if settings.Mode == deletes.Deny {
		status = Failed
	}
	switch answer := d.answer.value; {
	case answer.Digest == "" && !webhooks.ProbeFailed(d.answer.err):
		d.report(checkOrder, NotChecked, "no replica could be asked; the check "+string(checkReachable)+" says why", "")
	case answer.Digest == "":
		d.report(checkOrder, NotChecked,
			"no replica answered, and until one does, credentials can be deleted and a cluster's other parts cannot", "")
	case answer.CannotCheck != "":
		d.report(checkOrder, status,
			"the service cannot read all that it needs, so deletes are refused or go through unchecked: "+answer.CannotCheck,
			"if that names a provider's webhook, get that provider running. If it names a permission, "+d.fixReapply())
	case answer.Checks == "":
		d.report(checkOrder, status, "the replica that answered checks no delete, as its config is older than the chart",
			"wait for the rollout. If there is none, "+cmp.Or(d.fixOf(checkReachable), d.fixRestart()))
	default:
		covered := "without"
		if settings.Secrets {
			covered = "with"
		}
		d.report(checkOrder, OK, fmt.Sprintf("mode %s, %s Secrets; a replica reads %s", settings.Mode, covered, answer.Checks), "")
	}
	if d.config.Users.RoleOf(users.NamespaceController) != users.Sweeper {
		d.report(checkOrder, Warning,
			"the value releasers or controllers admits the namespace controller, so it may empty a namespace in any order; "+
				"name only Cluster API's manager and the providers there", "")
	}
	d.uncheckedGroups()
}

// uncheckedGroups finds a provider's cluster, control plane or identity in an API group that the webhook on deletes leaves out.
func (d *doctor) uncheckedGroups() {
	groups := sets.New[string]()
	for _, crd := range d.crds.value {
		if crd.MayBeDeletedEarly() {
			groups.Insert(crd.Group)
		}
	}
	groups.Delete(d.config.DeletionOrder.Groups...)
	if len(groups) > 0 {
		d.report(checkOrder, Warning, "deletes are not checked in "+text.List(sets.List(groups), 10), d.groupsFix(groups))
	}
}
