// Package world builds a management cluster in memory, for the tests that take snapshots and need no server.
package world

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
	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
	"github.com/topology-guard/topology-guard/internal/webhooks"
)

// The names that each world has.
const (
	Home           = "team"
	Infrastructure = "infrastructure.cluster.x-k8s.io"
	acme           = "infrastructure-aws"
	fromTemplate   = "{template: {infrastructureRef: {kind: AcmeMachineTemplate, name: prod}}}"
	Day            = 24 * time.Hour
)

// Now is when each world is read.
var Now = time.Date(2026, 12, 26, 12, 0, 0, 0, time.UTC)

func ago(d time.Duration) string { return Now.Add(-d).Format(time.RFC3339) }

func kindOf(group, kind, provider string, role capi.Role) capi.Type {
	return capi.Type{
		Group: group, Version: "v1", Resource: strings.ToLower(kind) + "s", Kind: kind, Provider: provider, Role: role,
		Namespaced: !strings.HasSuffix(kind, "Identity"),
	}
}

// Kinds are those of Cluster API, of a provider, and of two other operators. The product has never heard of the provider's
// kinds, and knows its words by its label.
var Kinds = []capi.Type{
	kindOf(capi.Group, "Cluster", "cluster-api", capi.Own),
	{Group: capi.Group, Version: "v1", Resource: "clusterclasses", Kind: "ClusterClass", Provider: "cluster-api", Role: capi.Own, Namespaced: true},
	kindOf(capi.Group, "MachineDeployment", "cluster-api", capi.Own),
	kindOf(capi.Group, "MachineSet", "cluster-api", capi.Own),
	kindOf(capi.Group, "Machine", "cluster-api", capi.Own),
	kindOf("controlplane.cluster.x-k8s.io", "KubeadmControlPlane", "control-plane-kubeadm", capi.Own),
	kindOf("bootstrap.cluster.x-k8s.io", "KubeadmConfig", "bootstrap-kubeadm", capi.Own),
	kindOf(Infrastructure, "AcmeCluster", acme, capi.Own),
	kindOf(Infrastructure, "AcmeClusterIdentity", acme, capi.Own),
	kindOf(Infrastructure, "AcmeMachine", acme, capi.Own),
	kindOf(Infrastructure, "AcmeMachineTemplate", acme, capi.Own),
	kindOf(Infrastructure, "OpenStackMachine", acme, capi.Own),
	kindOf(Infrastructure, "OpenStackServer", acme, capi.Own),
	kindOf(Infrastructure, "RemoteMachine", acme, capi.Own),
	kindOf("bootstrap.cluster.x-k8s.io", "K0sWorkerConfig", "bootstrap-k0smotron", capi.Own),
	kindOf(Infrastructure, "AWSFargateProfile", acme, capi.Own),
	kindOf(Infrastructure, "AWSManagedMachinePool", acme, capi.Own),
	kindOf("controlplane.cluster.x-k8s.io", "AWSManagedControlPlane", acme, capi.Own),
	kindOf("operator.acme.test", "Disk", acme, capi.Other),
	kindOf("backup.test", "Backup", "", capi.Other),
	capi.SecretType,
}

func typeOf(kind string) capi.Type {
	return Kinds[slices.IndexFunc(Kinds, func(t capi.Type) bool { return t.Kind == kind })]
}

// Part is an object in the making. Its spec and conditions are YAML.
type Part struct {
	Kind       string
	Meta       metav1.ObjectMeta
	Spec       string
	Conditions []string
}

func (p *Part) String() string { return p.Kind + "/" + p.Meta.Name }

// Deleted makes it one that has been terminating for that long.
func (p *Part) Deleted(since time.Duration) *Part {
	p.Meta.DeletionTimestamp = new(metav1.NewTime(Now.Add(-since)))
	return p
}

// OwnedBy adds an owner.
func (p *Part) OwnedBy(owner *Part) *Part {
	p.Meta.OwnerReferences = append(p.Meta.OwnerReferences, metav1.OwnerReference{
		APIVersion: typeOf(owner.Kind).Group + "/v1", Kind: owner.Kind, Name: owner.Meta.Name, UID: owner.Meta.UID,
	})
	return p
}

// IsNamedBy reports whether the reference is to this part.
func (p *Part) IsNamedBy(owner metav1.OwnerReference) bool { return owner.UID == p.Meta.UID }

// Annotated adds an annotation with no value.
func (p *Part) Annotated(key string) *Part {
	metav1.SetMetaDataAnnotation(&p.Meta, key, "")
	return p
}

// Says adds a condition, which is given as TYPE=STATUS.
func (p *Part) Says(state, reason, message string, since time.Duration) {
	name, status, _ := strings.Cut(state, "=")
	const condition = "{type: %q, status: %q, reason: %q, message: %q, lastTransitionTime: %q}"
	p.Conditions = append(p.Conditions, fmt.Sprintf(condition, name, status, reason, message, ago(since)))
}

// World is a management cluster in the making.
type World struct {
	T     testing.TB
	Parts []*Part
	// Subject is what is asked about.
	Subject  string
	Managers map[string]*capi.Manager
	Renewed  map[string]time.Time
	Events   []snapshot.Event
	Log      []snapshot.LogLine
	Webhooks []capi.Webhook
	Services []capi.Service
	Trials   []snapshot.Trial
	APIs     []snapshot.APIService
	// Namespace and crds are terminating if a test has deleted them.
	Namespace *Part
	CRDs      []*Part
	// Provider takes the place of the label of the provider's kinds, and elapsed is how much later than now it is.
	Provider string
	Elapsed  time.Duration
	// Nodes are the provider IDs of the management cluster's own.
	Nodes []string
	// Guard is the installation, if there is one.
	Guard snapshot.Guard
	// Hidden names the sources that cannot be read.
	Hidden []string
}

// New has the live Cluster prod, with that many workers. They are m0, m1 and so on.
func New(t testing.TB, workers int) *World {
	w := &World{T: t, Subject: "Cluster/prod", Managers: map[string]*capi.Manager{}, Renewed: map[string]time.Time{}}
	w.Namespace = &Part{Kind: "Namespace", Meta: metav1.ObjectMeta{Name: Home, UID: Home}}
	for prefix, provider := range map[string]string{"capi": "cluster-api", "kcp": "control-plane-kubeadm", "acme": acme} {
		w.Managers[prefix] = &capi.Manager{
			Namespace: prefix + "-system", Name: prefix + "-controller-manager", Provider: provider, Account: prefix + "-manager",
			Ready: true, Topology: true, Container: "manager", PodLabels: map[string]string{"app": prefix},
		}
		w.Renewed[prefix] = Now
	}
	cluster := w.Add("Cluster/prod", "cluster.cluster.x-k8s.io")
	cluster.Spec = "{infrastructureRef: {kind: AcmeCluster, name: prod}}"
	w.Add("AcmeCluster/prod", "acmecluster."+Infrastructure).OwnedBy(cluster).Spec =
		"{identityRef: {kind: AcmeClusterIdentity, name: prod}, network: {vpc: {id: vpc-1}}}"
	w.Add("AcmeClusterIdentity/prod").Spec = "{secretRef: prod-keys}"
	w.Add("AcmeMachineTemplate/prod").OwnedBy(cluster)
	keys := w.Add("Secret/prod-keys")
	keys.Meta.Namespace = "acme-system"
	keys.Meta.Labels = nil
	if workers == 0 {
		return w
	}
	deployment := w.Add("MachineDeployment/md", "cluster.x-k8s.io/machinedeployment").OwnedBy(cluster)
	set := w.Add("MachineSet/set", "cluster.x-k8s.io/machineset").OwnedBy(deployment)
	deployment.Spec, set.Spec = fromTemplate, fromTemplate
	for i := range workers {
		w.AddMachine(fmt.Sprint("m", i)).OwnedBy(set)
	}
	return w
}

// Add adds an object of the Cluster prod, which is given as KIND/NAME.
func (w *World) Add(object string, finalizers ...string) *Part {
	kind, name, _ := strings.Cut(object, "/")
	p := &Part{Kind: kind, Spec: "{}", Meta: metav1.ObjectMeta{
		Name: name, UID: types.UID(object), ResourceVersion: "1", CreationTimestamp: metav1.NewTime(Now.Add(-20 * Day)),
		Finalizers: finalizers, Labels: map[string]string{capi.ClusterNameLabel: "prod"},
	}}
	if typeOf(kind).Namespaced {
		p.Meta.Namespace = Home
	}
	w.Parts = append(w.Parts, p)
	return p
}

// AddMachine adds a Machine and its AcmeMachine.
func (w *World) AddMachine(name string) *Part {
	machine := w.Add("Machine/"+name, "machine.cluster.x-k8s.io")
	machine.Spec = fmt.Sprintf("{providerID: 'acme://%s', infrastructureRef: {kind: AcmeMachine, name: %[1]s}}", name)
	w.Add("AcmeMachine/"+name, "acmemachine."+Infrastructure).OwnedBy(machine).Spec = "{providerID: 'acme://" + name + "'}"
	return machine
}

// AddControlPlane adds a KubeadmControlPlane with Machines of those names.
func (w *World) AddControlPlane(machines ...string) *Part {
	cluster := w.Get("Cluster/prod")
	cluster.Spec = "{infrastructureRef: {kind: AcmeCluster, name: prod}, controlPlaneRef: {kind: KubeadmControlPlane, name: prod}}"
	plane := w.Add("KubeadmControlPlane/prod", "kubeadm.controlplane.cluster.x-k8s.io").OwnedBy(cluster)
	plane.Spec = fromTemplate
	for _, name := range machines {
		w.AddMachine(name).OwnedBy(plane)
	}
	return plane
}

// All returns the objects of a kind, or the one that is given as KIND/NAME.
func (w *World) All(pattern string) []*Part {
	return slices.DeleteFunc(slices.Clone(w.Parts), func(p *Part) bool { return p.Kind != pattern && p.String() != pattern })
}

// Get returns the one object that All would.
func (w *World) Get(object string) *Part {
	w.T.Helper()
	found := w.All(object)
	require.Len(w.T, found, 1, object)
	return found[0]
}

// Remove takes out what All would return.
func (w *World) Remove(patterns ...string) {
	w.Parts = slices.DeleteFunc(w.Parts, func(p *Part) bool {
		return slices.Contains(patterns, p.Kind) || slices.Contains(patterns, p.String())
	})
}

// Delete makes terminating what All would return.
func (w *World) Delete(since time.Duration, patterns ...string) {
	for _, pattern := range patterns {
		for _, p := range w.All(pattern) {
			p.Deleted(since)
		}
	}
}

// DeleteCluster goes as far as Cluster API does at once: down to the workers' AcmeMachines.
func (w *World) DeleteCluster(since time.Duration) {
	w.Delete(since, "Cluster", "MachineDeployment", "MachineSet", "Machine", "AcmeMachine")
}

// Event adds a Warning of the provider's, which last came that long ago.
func (w *World) Event(object, message string, last time.Duration) *snapshot.Event {
	w.Events = append(w.Events, snapshot.Event{
		Object: types.UID(object), Warning: true, Reason: "FailedDelete", Message: message, Author: "acme-controller",
		Last: Now.Add(-last),
	})
	return &w.Events[len(w.Events)-1]
}

// Logs adds an error to the provider's log.
func (w *World) Logs(object, message string) {
	kind, name, _ := strings.Cut(object, "/")
	about := capi.Reference{Namespace: Home, Kind: kind, Name: name}
	w.Log = append(w.Log, snapshot.LogLine{Object: about, Text: message, Error: true, Last: Now.Add(w.Elapsed - 12*time.Second)})
}

// Stop has a manager down for that long.
func (w *World) Stop(manager string, since time.Duration) {
	w.Managers[manager].Ready = false
	w.Managers[manager].UnavailableSince = Now.Add(-since)
	w.Renewed[manager] = Now.Add(-since)
}

// AddWebhook adds one that every update of the provider's machines must pass, and that the app of that name serves.
func (w *World) AddWebhook(name, app string) {
	const configuration = `{metadata: {name: %[1]s-webhooks}, webhooks: [{name: %[2]s,
		clientConfig: {service: {namespace: %[1]s-system, name: %[1]s-webhook}},
		rules: [{operations: [UPDATE], apiGroups: [%[3]s], resources: [acmemachines]}]}]}`
	entries, err := capi.ReadWebhooks(capi.Validating, w.json(fmt.Sprintf(configuration, app, name, Infrastructure)))
	require.NoError(w.T, err)
	w.Webhooks = append(w.Webhooks, entries...)
	w.Services = append(w.Services, capi.Service{ServiceName: entries[0].Service, Selector: map[string]string{"app": app}})
}

// asJSON remembers each conversion, as the seeded worlds repeat the same few texts.
var asJSON sync.Map

func (w *World) json(text string) []byte {
	if converted, isKnown := asJSON.Load(text); isKnown {
		return converted.([]byte)
	}
	converted, err := yaml.YAMLToJSON([]byte(text))
	require.NoError(w.T, err)
	asJSON.Store(text, converted)
	return converted
}

// Works adds a line to the provider's log that is no error.
func (w *World) Works(object, message string) {
	w.Logs(object, message)
	line := &w.Log[len(w.Log)-1]
	line.Error, line.Last = false, Now.Add(w.Elapsed)
}

// FailAgain has the provider say once more what it last said.
func (w *World) FailAgain() {
	at := Now.Add(w.Elapsed)
	for i, line := range w.Log {
		if line.Error {
			w.Log[i].Last = at
		}
	}
	for i, event := range w.Events {
		if event.Last.After(Now.Add(-time.Minute)) {
			w.Events[i].Last = at
		}
	}
	for _, p := range w.Parts {
		for i, condition := range p.Conditions {
			p.Conditions[i] = strings.Replace(condition, `not found"`, `not found, again"`, 1)
		}
	}
}

// Install adds topology-guard, with that config.
func (w *World) Install(file string) {
	w.Guard = snapshot.Guard{Installed: &metav1.ObjectMeta{Name: "guard"}, Config: config.Text{File: file}}
}

// Refuses adds one of topology-guard's own Events, from a minute ago.
func (w *World) Refuses(object, reason, user string) *snapshot.Event {
	e := w.Event(object, "refused", time.Minute)
	e.Author, e.Reason, e.User = webhooks.EventAuthor, reason, user
	e.About.Kind, e.About.Name, _ = strings.Cut(object, "/")
	e.About.Namespace = Home
	return e
}
