package users

// Role says who is asking. The roles are bits, so that a rule can name several, and one user can have two.
type Role uint8

// The roles, in the order in which Directory.RoleOf tries them.
const (
	// Manager is Cluster API's own manager: a user in the value releasers.
	Manager Role = 1 << iota
	// Controller is a user in the value controllers, or a ServiceAccount that is no tool.
	Controller
	// Collector is Kubernetes' garbage collector.
	Collector
	// Sweeper is Kubernetes' namespace controller, which empties a namespace that has been deleted.
	Sweeper
	// Tool is a ServiceAccount that may delete every resource of Cluster API, as Flux, Argo CD and a deployer's job may.
	Tool
	// Person is anyone else.
	Person
)

// ToolOrController is the role of a ServiceAccount until its permissions have been looked up.
const ToolOrController = Tool | Controller

// Overlaps reports whether the two have a role in common.
func (r Role) Overlaps(others Role) bool { return r&others != 0 }

// The users as which Kubernetes deletes. ControllerManager is both of the others, where kube-controller-manager uses no ServiceAccounts.
const (
	GarbageCollector    = ServiceAccount + "kube-system:generic-garbage-collector"
	NamespaceController = ServiceAccount + "kube-system:namespace-controller"
	ControllerManager   = "system:kube-controller-manager"
)

// Directory holds the users that the config names.
type Directory struct{ Managers, Controllers Set }

// RoleOf returns as much as a user's name tells. The chart's _who.tpl does the same.
func (d Directory) RoleOf(user string) Role {
	switch {
	case d.Managers.Has(user):
		return Manager
	case d.Controllers.Has(user):
		return Controller
	case user == GarbageCollector:
		return Collector
	case user == NamespaceController:
		return Sweeper
	case user == ControllerManager:
		return Collector | Sweeper
	case IsServiceAccount(user):
		return ToolOrController
	}
	return Person
}

// KnownControllers returns the default of the value controllers. The chart's files/known.yaml has the same list, and says who each is.
func KnownControllers() (patterns []string) {
	accounts := []string{
		"capi-kubeadm-bootstrap-system:*", "capi-kubeadm-control-plane-system:*", "capi-ipam-in-cluster-system:*",
		"capa-system:*", "capd-system:*", "capg-system:*", "capm3-system:*", "capo-system:*", "capv-system:*", "capz-system:*",
		"rke2-control-plane-system:*", "capi-operator-system:*",
		"cattle-system:rancher", "cattle-turtles-system:*", "rancher-turtles-system:*",
		"hypershift:operator", "*:capi-provider", "*:cluster-api",
	}
	for _, account := range accounts {
		patterns = append(patterns, ServiceAccount+account)
	}
	return patterns
}
