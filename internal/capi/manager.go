package capi

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
)

// CoreProvider is the ProviderLabel of Cluster API's own manager.
const CoreProvider = "cluster-api"

// ManagerNames are what distributions call the manager's Deployment where it has no ProviderLabel.
var ManagerNames = []string{"capi-controller-manager", "cluster-api"}

// HostedProvider is what HyperShift calls the provider's manager, which runs in its cluster's own namespace.
const HostedProvider = "capi-provider"

// serviceOperator is shipped under the Azure provider's label, but removes none of its finalizers.
const serviceOperator = "azureserviceoperator-controller-manager"

// Manager is a Deployment that may run controllers.
type Manager struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Provider is its ProviderLabel. It is empty if it is not known to be a provider's manager.
	Provider string `json:"provider,omitempty"`
	Account  string `json:"account"`
	// Ready says that the Deployment has a ready replica. The times are zero if it does not give them.
	Ready            bool      `json:"ready"`
	UnavailableSince time.Time `json:"unavailableSince,omitzero"`
	AvailableSince   time.Time `json:"availableSince,omitzero"`
	// Version is the tag of its image, if that is a version of Cluster API 1.
	Version string `json:"version,omitempty"`
	// Topology says that its ClusterTopology feature gate is on.
	Topology bool `json:"topology,omitempty"`
	// HostNetwork says that its pods hold its Lease under the names of their nodes.
	HostNetwork bool              `json:"hostNetwork,omitempty"`
	PodLabels   map[string]string `json:"podLabels,omitempty"`
	Container   string            `json:"container"`
	// Args are the arguments of the first container. They are never saved, as they may hold a secret.
	Args []string `json:"-"`
}

// NewManager reads a Deployment.
func NewManager(d *appsv1.Deployment) Manager {
	pod := d.Spec.Template.Spec
	m := Manager{
		Namespace: d.Namespace, Name: d.Name, Provider: providerOf(d), Account: cmp.Or(pod.ServiceAccountName, "default"),
		Ready: d.Status.ReadyReplicas > 0, PodLabels: d.Spec.Template.Labels, HostNetwork: pod.HostNetwork,
	}
	for i, container := range pod.Containers {
		if i == 0 {
			m.Args = container.Args
		}
		if i == 0 || container.Name == "manager" {
			m.Container = container.Name
			m.Version = versionOf(container.Image)
		}
	}
	m.Topology = topologyEnabled(pod, m.RetiresTopologyFinalizers())
	for _, c := range d.Status.Conditions {
		switch {
		case c.Type != appsv1.DeploymentAvailable:
		case c.Status == corev1.ConditionFalse:
			m.UnavailableSince = c.LastTransitionTime.UTC()
		default:
			m.AvailableSince = c.LastTransitionTime.UTC()
		}
	}
	return m
}

func providerOf(d *appsv1.Deployment) string {
	switch {
	case d.Name == serviceOperator:
		return ""
	case slices.Contains(ManagerNames, d.Name):
		return cmp.Or(d.Labels[ProviderLabel], CoreProvider)
	}
	return d.Labels[ProviderLabel]
}

// versionTag leaves out the tags of distributions that number their own releases, such as OpenShift's 4.x.
var versionTag = regexp.MustCompile(`:v?(1\.\d+\.\d+)[^/]*$`)

func versionOf(image string) string {
	if match := versionTag.FindStringSubmatch(image); match != nil {
		return match[1]
	}
	return ""
}

// RetiresTopologyFinalizers reports whether it is known to be the manager of Cluster API 1.15 or later. That one adds neither
// topology finalizer, removes both whatever the object's labels and owners, and has ClusterTopology on by default.
func (m Manager) RetiresTopologyFinalizers() bool {
	v, err := version.ParseGeneric(m.Version)
	return err == nil && m.Provider == CoreProvider && v.AtLeast(version.MajorMinor(1, 15))
}

var topologyGate = regexp.MustCompile(`ClusterTopology=(\w+)`)

// topologyEnabled reads the feature gate. The last setting wins.
func topologyEnabled(manager corev1.PodSpec, byDefault bool) bool {
	on := byDefault
	for _, c := range manager.Containers {
		for _, setting := range topologyGate.FindAllStringSubmatch(strings.Join(slices.Concat(c.Command, c.Args), " "), -1) {
			on, _ = strconv.ParseBool(setting[1])
		}
	}
	return on
}

// User is the name under which it writes.
func (m Manager) User() string { return "system:serviceaccount:" + m.Namespace + ":" + m.Account }

func (m Manager) String() string { return m.Namespace + "/" + m.Name }

// Is reports whether they are the same Deployment.
func (m Manager) Is(other Manager) bool {
	return m.Namespace == other.Namespace && m.Name == other.Name
}

// HasPod reports whether a pod has the name that the Deployment would give it: its own, a hash, and five random letters.
func (m Manager) HasPod(pod string) bool {
	const longest, random = 63, 5
	rest, named := strings.CutPrefix(pod, m.Name+"-")
	if len(pod) == longest { // Then all before the random letters may have been cut.
		return named || strings.HasPrefix(m.Name, pod[:longest-random])
	}
	return named && strings.Count(rest, "-") == 1
}

// Managers is a list of a cluster's managers.
type Managers []Manager

// Where returns the managers that pass the test.
func (ms Managers) Where(test func(Manager) bool) (found Managers) {
	for _, m := range ms {
		if test(m) {
			found = append(found, m)
		}
	}
	return found
}

// Ready returns the managers that have a ready replica.
func (ms Managers) Ready() Managers { return ms.Where(func(m Manager) bool { return m.Ready }) }

// Of returns the managers that remove a finalizer from the kind, or with "*" any finalizer. The CRD's provider removes all, even
// finalizers whose names it has borrowed. The exceptions are the two IPAM kinds: they are core's, which removes nothing there.
func (ms Managers) Of(crd CRD, finalizer string) Managers {
	if crd.Group != "ipam."+Group || !strings.HasPrefix(crd.Resource, "ipaddress") {
		return ms.Where(func(m Manager) bool { return m.Provider != "" && m.Provider == crd.Provider })
	}
	ofInfrastructure := strings.Contains(finalizer, "infrastructure.")
	return ms.Where(func(m Manager) bool {
		switch sort, _, _ := strings.Cut(m.Provider, "-"); sort {
		case "infrastructure":
			return finalizer == "*" || ofInfrastructure
		case "ipam":
			return !ofInfrastructure
		}
		return false
	})
}
