// Package answers tests why, scan and the plan of release --blockers on snapshots, with no server.
package answers

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

const (
	home           = "team"
	infrastructure = "infrastructure.cluster.x-k8s.io"
	acme           = "infrastructure-aws"
	fromTemplate   = "{template: {infrastructureRef: {kind: AcmeMachineTemplate, name: prod}}}"
	day            = 24 * time.Hour
)

var now = time.Date(2026, 12, 26, 12, 0, 0, 0, time.UTC)

func ago(d time.Duration) string { return now.Add(-d).Format(time.RFC3339) }

func kindOf(group, kind, provider string, role capi.Role) capi.Type {
	return capi.Type{
		Group: group, Version: "v1", Resource: strings.ToLower(kind) + "s", Kind: kind, Provider: provider, Role: role,
		Namespaced: !strings.HasSuffix(kind, "Identity"),
	}
}

// kinds are those of Cluster API, of a provider, and of two other operators. The product has never heard of the provider's
// kinds, and knows its words by its label.
var kinds = []capi.Type{
	kindOf(capi.Group, "Cluster", "cluster-api", capi.Own),
	{Group: capi.Group, Version: "v1", Resource: "clusterclasses", Kind: "ClusterClass", Provider: "cluster-api", Role: capi.Own, Namespaced: true},
	kindOf(capi.Group, "MachineDeployment", "cluster-api", capi.Own),
	kindOf(capi.Group, "MachineSet", "cluster-api", capi.Own),
	kindOf(capi.Group, "Machine", "cluster-api", capi.Own),
	kindOf("controlplane.cluster.x-k8s.io", "KubeadmControlPlane", "control-plane-kubeadm", capi.Own),
	kindOf("bootstrap.cluster.x-k8s.io", "KubeadmConfig", "bootstrap-kubeadm", capi.Own),
	kindOf(infrastructure, "AcmeCluster", acme, capi.Own),
	kindOf(infrastructure, "AcmeClusterIdentity", acme, capi.Own),
	kindOf(infrastructure, "AcmeMachine", acme, capi.Own),
	kindOf(infrastructure, "AcmeMachineTemplate", acme, capi.Own),
	kindOf(infrastructure, "OpenStackMachine", acme, capi.Own),
	kindOf(infrastructure, "OpenStackServer", acme, capi.Own),
	kindOf("operator.acme.test", "Disk", acme, capi.Other),
	kindOf("backup.test", "Backup", "", capi.Other),
	capi.SecretType,
}

func typeOf(kind string) capi.Type {
	return kinds[slices.IndexFunc(kinds, func(t capi.Type) bool { return t.Kind == kind })]
}

// part is an object in the making. Its spec and conditions are YAML.
type part struct {
	kind       string
	meta       metav1.ObjectMeta
	spec       string
	conditions []string
}

func (p *part) String() string { return p.kind + "/" + p.meta.Name }

func (p *part) deleted(since time.Duration) *part {
	p.meta.DeletionTimestamp = new(metav1.NewTime(now.Add(-since)))
	return p
}

func (p *part) ownedBy(owner *part) *part {
	p.meta.OwnerReferences = append(p.meta.OwnerReferences, metav1.OwnerReference{
		APIVersion: typeOf(owner.kind).Group + "/v1", Kind: owner.kind, Name: owner.meta.Name, UID: owner.meta.UID,
	})
	return p
}

func (p *part) isNamedBy(owner metav1.OwnerReference) bool { return owner.UID == p.meta.UID }

func (p *part) annotated(key string) *part {
	metav1.SetMetaDataAnnotation(&p.meta, key, "")
	return p
}

// says adds a condition, which is given as TYPE=STATUS.
func (p *part) says(state, reason, message string, since time.Duration) {
	name, status, _ := strings.Cut(state, "=")
	const condition = "{type: %q, status: %q, reason: %q, message: %q, lastTransitionTime: %q}"
	p.conditions = append(p.conditions, fmt.Sprintf(condition, name, status, reason, message, ago(since)))
}

// world is a management cluster in the making.
type world struct {
	t     testing.TB
	parts []*part
	// subject is what is asked about.
	subject  string
	managers map[string]*capi.Manager
	renewed  map[string]time.Time
	events   []snapshot.Event
	log      []snapshot.LogLine
	webhooks []capi.Webhook
	services []capi.Service
	trials   []snapshot.Trial
	apis     []snapshot.APIService
	// namespace and crds are terminating if a test has deleted them.
	namespace *part
	crds      []*part
	// provider takes the place of the label of the provider's kinds, and elapsed is how much later than now it is.
	provider string
	elapsed  time.Duration
	// hidden names the sources that cannot be read.
	hidden []string
}

// newWorld has the live Cluster prod, with that many workers. They are m0, m1 and so on.
func newWorld(t testing.TB, workers int) *world {
	w := &world{t: t, subject: "Cluster/prod", managers: map[string]*capi.Manager{}, renewed: map[string]time.Time{}}
	w.namespace = &part{kind: "Namespace", meta: metav1.ObjectMeta{Name: home, UID: home}}
	for prefix, provider := range map[string]string{"capi": "cluster-api", "kcp": "control-plane-kubeadm", "acme": acme} {
		w.managers[prefix] = &capi.Manager{
			Namespace: prefix + "-system", Name: prefix + "-controller-manager", Provider: provider, Account: prefix + "-manager",
			Ready: true, Topology: true, Container: "manager", PodLabels: map[string]string{"app": prefix},
		}
		w.renewed[prefix] = now
	}
	cluster := w.add("Cluster/prod", "cluster.cluster.x-k8s.io")
	cluster.spec = "{infrastructureRef: {kind: AcmeCluster, name: prod}}"
	w.add("AcmeCluster/prod", "acmecluster."+infrastructure).ownedBy(cluster).spec =
		"{identityRef: {kind: AcmeClusterIdentity, name: prod}, network: {vpc: {id: vpc-1}}}"
	w.add("AcmeClusterIdentity/prod").spec = "{secretRef: prod-keys}"
	w.add("AcmeMachineTemplate/prod").ownedBy(cluster)
	keys := w.add("Secret/prod-keys")
	keys.meta.Namespace = "acme-system"
	keys.meta.Labels = nil
	if workers == 0 {
		return w
	}
	deployment := w.add("MachineDeployment/md", "cluster.x-k8s.io/machinedeployment").ownedBy(cluster)
	set := w.add("MachineSet/set", "cluster.x-k8s.io/machineset").ownedBy(deployment)
	deployment.spec, set.spec = fromTemplate, fromTemplate
	for i := range workers {
		w.addMachine(fmt.Sprint("m", i)).ownedBy(set)
	}
	return w
}

// add adds an object of the Cluster prod, which is given as KIND/NAME.
func (w *world) add(object string, finalizers ...string) *part {
	kind, name, _ := strings.Cut(object, "/")
	p := &part{kind: kind, spec: "{}", meta: metav1.ObjectMeta{
		Name: name, UID: types.UID(object), ResourceVersion: "1", CreationTimestamp: metav1.NewTime(now.Add(-20 * day)),
		Finalizers: finalizers, Labels: map[string]string{capi.ClusterNameLabel: "prod"},
	}}
	if typeOf(kind).Namespaced {
		p.meta.Namespace = home
	}
	w.parts = append(w.parts, p)
	return p
}

// addMachine adds a Machine and its AcmeMachine.
func (w *world) addMachine(name string) *part {
	machine := w.add("Machine/"+name, "machine.cluster.x-k8s.io")
	machine.spec = fmt.Sprintf("{providerID: 'acme://%s', infrastructureRef: {kind: AcmeMachine, name: %[1]s}}", name)
	w.add("AcmeMachine/"+name, "acmemachine."+infrastructure).ownedBy(machine).spec = "{providerID: 'acme://" + name + "'}"
	return machine
}

func (w *world) addControlPlane(machines ...string) *part {
	cluster := w.get("Cluster/prod")
	cluster.spec = "{infrastructureRef: {kind: AcmeCluster, name: prod}, controlPlaneRef: {kind: KubeadmControlPlane, name: prod}}"
	plane := w.add("KubeadmControlPlane/prod", "kubeadm.controlplane.cluster.x-k8s.io").ownedBy(cluster)
	plane.spec = fromTemplate
	for _, name := range machines {
		w.addMachine(name).ownedBy(plane)
	}
	return plane
}

// all returns the objects of a kind, or the one that is given as KIND/NAME.
func (w *world) all(pattern string) []*part {
	return slices.DeleteFunc(slices.Clone(w.parts), func(p *part) bool { return p.kind != pattern && p.String() != pattern })
}

func (w *world) get(object string) *part {
	w.t.Helper()
	found := w.all(object)
	require.Len(w.t, found, 1, object)
	return found[0]
}

func (w *world) remove(patterns ...string) {
	w.parts = slices.DeleteFunc(w.parts, func(p *part) bool {
		return slices.Contains(patterns, p.kind) || slices.Contains(patterns, p.String())
	})
}

func (w *world) delete(since time.Duration, patterns ...string) {
	for _, pattern := range patterns {
		for _, p := range w.all(pattern) {
			p.deleted(since)
		}
	}
}

// deleteCluster goes as far as Cluster API does at once: down to the workers' AcmeMachines.
func (w *world) deleteCluster(since time.Duration) {
	w.delete(since, "Cluster", "MachineDeployment", "MachineSet", "Machine", "AcmeMachine")
}

// event adds a Warning of the provider's, which last came that long ago.
func (w *world) event(object, message string, last time.Duration) *snapshot.Event {
	w.events = append(w.events, snapshot.Event{
		Object: types.UID(object), Warning: true, Reason: "FailedDelete", Message: message, Author: "acme-controller",
		Last: now.Add(-last),
	})
	return &w.events[len(w.events)-1]
}

// logs adds an error to the provider's log.
func (w *world) logs(object, message string) {
	kind, name, _ := strings.Cut(object, "/")
	about := capi.Reference{Namespace: home, Kind: kind, Name: name}
	w.log = append(w.log, snapshot.LogLine{Object: about, Text: message, Error: true, Last: now.Add(w.elapsed - 12*time.Second)})
}

func (w *world) stop(manager string, since time.Duration) {
	w.managers[manager].Ready = false
	w.managers[manager].UnavailableSince = now.Add(-since)
	w.renewed[manager] = now.Add(-since)
}

// addWebhook adds one that every update of the provider's machines must pass, and that the app of that name serves.
func (w *world) addWebhook(name, app string) {
	const configuration = `{metadata: {name: %[1]s-webhooks}, webhooks: [{name: %[2]s,
		clientConfig: {service: {namespace: %[1]s-system, name: %[1]s-webhook}},
		rules: [{operations: [UPDATE], apiGroups: [%[3]s], resources: [acmemachines]}]}]}`
	entries, err := capi.ReadWebhooks(capi.Validating, w.json(fmt.Sprintf(configuration, app, name, infrastructure)))
	require.NoError(w.t, err)
	w.webhooks = append(w.webhooks, entries...)
	w.services = append(w.services, capi.Service{ServiceName: entries[0].Service, Selector: map[string]string{"app": app}})
}

// asJSON remembers each conversion, as the seeded worlds repeat the same few texts.
var asJSON sync.Map

func (w *world) json(text string) []byte {
	if converted, isKnown := asJSON.Load(text); isKnown {
		return converted.([]byte)
	}
	converted, err := yaml.YAMLToJSON([]byte(text))
	require.NoError(w.t, err)
	asJSON.Store(text, converted)
	return converted
}
