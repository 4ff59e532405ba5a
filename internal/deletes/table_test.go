package deletes_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/users"
)

const (
	cluster      = "Cluster/prod"
	network      = "AWSCluster/prod"
	identity     = "/AWSClusterStaticIdentity/prod"
	controlPlane = "KubeadmControlPlane/prod"
	keys         = "provider-system/Secret/keys"
	workers      = "MachineDeployment/md"
	machine      = "Machine/a"
	instance     = "AWSMachine/a"
	ca           = "Secret/prod-ca"
	namespace    = "/Namespace/team"
)

func aws() *memory {
	w := &memory{}
	w.add(cluster, `spec: {infrastructureRef: {kind: AWSCluster, name: prod}, controlPlaneRef: {kind: KubeadmControlPlane, name: prod}}`)
	w.add(network, "spec: {identityRef: {kind: AWSClusterStaticIdentity, name: prod}}")
	w.add(controlPlane, "spec: {kubeadmConfigSpec: {files: [{contentFrom: {secret: {name: motd}}}]}}")
	set := own(w.add("MachineSet/set", ""), w.add(workers, ""))
	own(w.add(instance, ""), own(w.add(machine, ""), set))
	own(w.add("AWSMachinePool/pool", ""), w.add("MachinePool/pool", ""))
	w.add(identity, "spec: {secretRef: keys}")
	for _, name := range []string{keys, ca, namespace, "/Namespace/provider-system", "AWSMachineTemplate/md", "MachineHealthCheck/md", "KubeadmConfig/a"} {
		w.add(name, "")
	}
	return w
}

// change is a step from that Cluster towards the situation of a row.
type change func(*memory)

func all(changes ...change) change {
	return func(w *memory) {
		for _, one := range changes {
			one(w)
		}
	}
}

func without(names ...string) change {
	return func(w *memory) {
		for _, name := range names {
			w.remove(w.get(name))
		}
	}
}

func adding(name, content string) change { return func(w *memory) { w.add(name, content) } }

func breaking(methods ...string) change { return func(w *memory) { w.broken = methods } }

func going(name string) change { return func(w *memory) { terminate(w.get(name)) } }

func finalizers(name string, list ...string) change {
	return func(w *memory) { w.get(name).Meta.Finalizers = list }
}

// spent leaves the object to the garbage collector alone.
func spent(name string) change {
	return all(going(name), finalizers(name, metav1.FinalizerDeleteDependents))
}

func labelled(name, key string) change { return func(w *memory) { w.get(name).Meta.Labels[key] = "" } }

func annotated(name, key, value string) change {
	return func(w *memory) { w.get(name).Meta.Annotations[key] = value }
}

func marked(name string) change { return annotated(name, capi.MoveAnnotation, "") }

func because(name, reason string) change { return annotated(name, capi.AnywayAnnotation, reason) }

func ownedBy(name, owner string) change { return func(w *memory) { own(w.get(name), w.get(owner)) } }

func unlabelled(name string) change {
	return func(w *memory) {
		o := w.get(name)
		o.Meta.Labels, o.ClusterName, o.Cluster = nil, "", ""
	}
}

func members(names ...string) change {
	return func(w *memory) {
		for _, name := range names {
			own(w.add("Machine/"+name, ""), w.get(controlPlane)).Meta.Labels[capi.ControlPlaneLabel] = ""
		}
	}
}

var (
	asItIs     = all()
	deleted    = going(cluster)
	noMachines = without(machine, "MachinePool/pool")
	frozen     = change((*memory).freeze)
	protected  = change(func(w *memory) { protect(w.get(cluster)) })
	paused     = change(func(w *memory) { w.get(cluster).Paused = true })
	cleaningUp = all(going(network), ownedBy(keys, network))
	hetzner    = all(adding("HetznerCluster/prod", "spec: {hetznerSecretRef: {name: held}}"), adding("Secret/held", ""),
		finalizers("Secret/held", "infrastructure.cluster.x-k8s.io/caph-secret"))
	renamed = all(adding("VSphereCluster/prod", "spec: {identityRef: {kind: VSphereClusterIdentity, name: new}}"),
		adding("/VSphereClusterIdentity/new", "spec: {secretName: login}"), adding("/VSphereClusterIdentity/old", "spec: {secretName: login}"))
	zoned = all(adding("/VSphereDeploymentZone/z", ""),
		adding("Machine/z", "spec: {failureDomain: z, infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: VSphereMachine, name: z}}"))
)

// describe is the result, and then what needs the object, or that the delete is logged.
func describe(v deletes.Verdict) string {
	switch {
	case v.Result == deletes.Refused:
		return "refused " + strings.Join(v.Refusal.Names(), ", ")
	case v.IsLogged:
		return "logged"
	}
	return string(v.Result)
}

// target takes "crd of NAME" too.
func (w *memory) target(name string) *capi.Object {
	if of, isCRD := strings.CutPrefix(name, "crd of "); isCRD {
		return crdOf(w.get(of))
	}
	return w.get(name)
}

func TestWhoIsRefusedEachDelete(t *testing.T) {
	askers := []string{person, gitOps, sweeper, collector, janitor, manager}
	// Each word has a letter for each asker: r for refused, p for protected, l for logged, and a dot for passed.
	for target, want := range map[string][2]string{
		cluster:                  {"llllll", "pppppp"},
		controlPlane:             {"rrrr..", "pppppp"},
		network:                  {"rrrr..", "pppppp"},
		workers:                  {"llllll", "pppppl"},
		"MachinePool/pool":       {"llllll", "pppppl"},
		"AWSMachinePool/pool":    {"rrrr..", "ppprp."},
		instance:                 {"rrrr..", "rrrr.."},
		keys:                     {"rrrrr.", "rrrrr."},
		identity:                 {"rrrrr.", "rrrrr."},
		ca:                       {"rrrr..", "pppp.."},
		"Machine/only":           {"rrrlll", "ppplll"},
		machine:                  {"llllll", "llplll"},
		"AWSMachineTemplate/md":  {"......", "..p..."},
		"MachineHealthCheck/md":  {"......", "..p..."},
		"MachineSet/set":         {"......", "ppp..."},
		"KubeadmConfig/a":        {"......", "ppp..."},
		"crd of " + machine:      {"rrrr..", "rrrrp."},
		"crd of " + identity:     {"rrrr..", "rrrrp."},
		"crd of KubeadmConfig/a": {"......", "ppppp."},
		namespace:                {"llllll", "pppppl"},

		"/Namespace/provider-system": {"rrrr..", "rrrr.."},
		"/VSphereDeploymentZone/z":   {"rrr...", "rrr..."},
	} {
		for column, situation := range []change{asItIs, protected} {
			w := aws()
			all(members("only"), zoned, situation)(w)
			got := ""
			for _, user := range askers {
				got += strings.Replace(describe(w.ask(user, w.target(target))), "passed", ".", 1)[:1]
			}
			require.Equal(t, want[column], got, "%s, column %d", target, column)
		}
	}
}

func TestTheTable(t *testing.T) {
	const byNetwork, byCluster = "refused AWSCluster team/prod", "refused Cluster team/prod"
	for _, row := range []struct {
		name          string
		change        change
		user, deletes string
		want          string
	}{
		{"a provider's cluster with machines", asItIs, person, network, "refused Machine team/a"},
		{"with only a pool", without(machine), person, network, "refused MachinePool team/pool"},
		{"with only a control plane", noMachines, person, network, "refused KubeadmControlPlane team/prod"},
		{"with none of them", all(noMachines, without(controlPlane)), person, network, "passed"},
		{"with some that only the collector holds", all(spent(machine), spent("MachinePool/pool"), spent(controlPlane)), collector, network, "passed"},
		{"whose Cluster is gone", without(cluster), person, network, "passed"},
		{"that its Cluster does not name", adding("AWSCluster/old", ""), person, "AWSCluster/old", "passed"},
		{"that one, by the manager of a protected Cluster", all(protected, adding("AWSCluster/old", "")), manager, "AWSCluster/old", "passed"},
		{"that Cluster API has yet to adopt", all(protected, unlabelled(network)), person, network, "protected"},
		{"that is its own control plane", all(noMachines, deleted, func(w *memory) { w.get(cluster).ControlPlane = referenceTo(network) }), person, network, "passed"},
		{"that is terminating", going(network), person, network, "passed"},
		{"whose machines cannot be read", breaking("List"), person, network, "unsure"},
		{"whose Cluster cannot be read", breaking("Find"), person, network, "unsure"},
		{"by an account whose role cannot be read", breaking("IsTool"), gitOps, network, "unsure"},

		{"with a stated reason", all(protected, because(network, "it is closed")), person, network, "overridden"},
		{"false is no reason", all(protected, because(workers, "False")), person, workers, "protected"},
		{"nor is no", all(protected, because(workers, " no ")), person, workers, "protected"},
		{"nor is 0", all(protected, because(workers, "0")), person, workers, "protected"},
		{"nor is the placeholder", all(protected, because(workers, "REASON")), person, workers, "protected"},
		{"no reason takes a protected Cluster", all(protected, because(cluster, "it is meant")), person, cluster, "protected"},

		{"a move takes a part", all(protected, paused, marked(network)), person, network, "moved"},
		{"and the Cluster", all(protected, paused, marked(cluster)), person, cluster, "moved"},
		{"and its credentials", all(protected, hetzner, paused, marked("Secret/held")), person, "Secret/held", "moved"},
		{"and what is left when the Cluster has gone", all(without(cluster), marked(instance)), person, instance, "moved"},
		{"and a Secret that a Cluster elsewhere uses too", all(paused, adding("Secret/s", ""), marked("Secret/s"), adding("other/Cluster/prod", ""),
			adding("other/AcmeCluster/prod", "spec: {secretRef: {namespace: team, name: s}}")), person, "Secret/s", "moved"},
		{"an abandoned move's mark on a Cluster", all(protected, marked(cluster)), person, cluster, "protected"},
		{"on its workers", all(protected, marked(workers)), person, workers, "protected"},
		{"on its credentials", all(protected, hetzner, marked("Secret/held")), person, "Secret/held", "protected"},
		{"on an identity, which no move takes", all(paused, marked(identity)), person, identity, byNetwork},
		{"a mark that cannot be checked", all(marked(workers), breaking("Find")), person, workers, "unsure"},

		{"the control plane of a live Cluster", asItIs, person, controlPlane, byCluster},
		{"that of one that is being deleted", deleted, person, controlPlane, "passed"},
		{"by the collector, ahead of the workers", deleted, collector, controlPlane, "refused Machine team/a"},
		{"by the collector, after them", all(deleted, without(machine)), collector, controlPlane, "passed"},
		{"that of one that was paused in time", all(deleted, paused), collector, controlPlane, byCluster},
		{"a managed one with a pool", all(deleted, func(w *memory) { w.get(controlPlane).Managed = true }), person, controlPlane, "refused MachinePool team/pool"},
		{"Rancher and a protected Cluster's", protected, rancher, controlPlane, "protected"},
		{"one of two control-plane Machines", members("b", "c"), person, "Machine/b", "logged"},
		{"one of two of a protected Cluster", all(protected, members("b", "c")), person, "Machine/b", "protected"},
		{"one whose peer is going", all(members("b", "c"), going("Machine/c")), person, "Machine/b", byCluster},
		{"the last, when its control plane is going", all(members("b"), going(controlPlane)), gitOps, "Machine/b", "logged"},

		{"workers that are scaled to zero", all(protected, adding("MachineDeployment/old", "spec: {replicas: 0}")), person, "MachineDeployment/old", "logged"},
		{"the workers of a paused Cluster, by the collector", all(deleted, paused), collector, workers, byCluster},
		{"by kube-controller-manager", all(deleted, paused), users.ControllerManager, workers, byCluster},
		{"once only the collector holds that Cluster", all(spent(cluster), paused), collector, workers, "logged"},
		{"a Machine that nothing would replace", all(protected, adding("Machine/alone", "")), person, "Machine/alone", "protected"},
		{"a worker whose namespace is going", all(protected, going(namespace)), person, machine, "protected"},
		{"a generated template", all(protected, labelled("AWSMachineTemplate/md", capi.OwnedLabel)), gitOps, "AWSMachineTemplate/md", "protected"},
		{"an object that only its owner ties to the Cluster", all(protected, unlabelled("KubeadmConfig/a"), ownedBy("KubeadmConfig/a", machine)), person, "KubeadmConfig/a", "protected"},
		{"a ClusterClass's template, by the sweeper", all(protected, unlabelled("AWSMachineTemplate/md")), sweeper, "AWSMachineTemplate/md", "protected"},

		{"a provider's machine whose Machine is draining", going(machine), collector, instance, "refused Machine team/a"},
		{"whose Machine only the collector holds", spent(machine), collector, instance, "passed"},
		{"whose Machine has only a stranger's finalizer", finalizers(machine, "backup.test/keep"), person, instance, "passed"},
		{"whose Machine is gone", all(protected, without(machine)), collector, instance, "passed"},
		{"that one, by a person", all(protected, without(machine)), person, instance, "protected"},
		{"a VM beneath a provider's machine", all(adding("VSphereMachine/v", ""), adding("VSphereVM/v", ""), ownedBy("VSphereVM/v", "VSphereMachine/v")),
			person, "VSphereVM/v", "refused VSphereMachine team/v"},

		{"a key of a Cluster that is being deleted", deleted, collector, ca, "passed"},
		{"of one that is paused too", all(deleted, paused), collector, ca, byCluster},
		{"of a paused one that only the collector holds", all(spent(cluster), paused), collector, ca, "passed"},
		{"of one that is gone", without(cluster), person, ca, "passed"},
		{"its kubeconfig, which comes back", all(protected, adding("Secret/prod-kubeconfig", "")), person, "Secret/prod-kubeconfig", "passed"},

		{"an identity with a finalizer", finalizers(identity, finalizer), person, identity, byNetwork},
		{"an identity whose user has no finalizer", finalizers(network), person, identity, "passed"},
		{"or only the garbage collector's", finalizers(network, metav1.FinalizerDeleteDependents), person, identity, "passed"},
		{"or only another operator's", finalizers(network, "backup.test/keep"), person, identity, "passed"},
		{"a Secret that is a Helm hook", annotated(keys, "helm.sh/hook", "pre-install"), person, keys, "passed"},
		{"one that clusterctl installed", all(labelled(keys, "clusterctl.cluster.x-k8s.io"), labelled(keys, capi.ProviderLabel)), person, keys, "passed"},
		{"a hook whose namespace is going", all(annotated(keys, "helm.sh/hook", ""), going("/Namespace/provider-system")), person, keys, byNetwork},
		{"a Secret of the same name elsewhere", adding("Secret/keys", ""), person, "Secret/keys", "passed"},
		{"one there that the identity owns", all(adding("Secret/keys", ""), ownedBy("Secret/keys", identity)), person, "Secret/keys", byNetwork},
		{"a Secret that only a machine boots with", adding("Secret/motd", ""), person, "Secret/motd", "passed"},
		{"a Secret whose identity nothing uses", all(without(network), finalizers(identity, finalizer)), person, keys, "passed"},
		{"identities in a circle", all(without(network), func(w *memory) { w.get(identity).Credentials = []capi.Reference{referenceTo(identity)} }), person, identity, "passed"},
		{"a Secret that its provider holds", hetzner, person, "Secret/held", "passed"},
		{"that of a protected Cluster", all(hetzner, protected), gitOps, "Secret/held", "protected"},
		{"that of a Cluster that cannot be read", all(hetzner, breaking("Find")), gitOps, "Secret/held", "refused HetznerCluster team/prod"},
		{"a Secret that only another provider holds", finalizers(keys, "infrastructure.cluster.x-k8s.io/caph-secret"), person, keys, byNetwork},
		{"a Secret that someone else holds", finalizers(keys, "backup.test/copy"), person, keys, byNetwork},
		{"an identity that would take its Secret along", all(renamed, protected), gitOps, "/VSphereClusterIdentity/old", "protected"},
		{"the same beside an unprotected Cluster", renamed, gitOps, "/VSphereClusterIdentity/old", "passed"},
		{"one whose provider leaves the Secret", all(protected, adding("/AWSClusterStaticIdentity/old", "spec: {secretRef: keys}")), gitOps, "/AWSClusterStaticIdentity/old", "passed"},

		{"by its provider", asItIs, provider, keys, "passed"},
		{"by a provider with every right", asItIs, almighty, keys, "passed"},
		{"by another controller with every right", asItIs, rancher, keys, byNetwork},
		{"by a GitOps tool, while its owner cleans up", cleaningUp, gitOps, keys, byNetwork},
		{"by the garbage collector at that time", cleaningUp, collector, keys, byNetwork},
		{"by an account whose rights cannot be read", breaking("May"), provider, keys, byNetwork},

		{"a user that has just gone", all(frozen, without(network)), person, keys, "passed"},
		{"a user that has just finished", all(frozen, finalizers(network)), person, keys, "passed"},
		{"an identity that has just moved on", all(frozen, func(w *memory) { w.get(identity).Credentials = nil }), person, keys, "passed"},
		{"a user in memory, when nothing can be read", breaking(everyRead...), gitOps, keys, byNetwork},
		{"no user, and a kind that is not read", all(breaking("Naming"), without(network)), person, keys, "unsure"},

		{"the CRD of a control plane that has no finalizer", finalizers(controlPlane), person, "crd of " + controlPlane, byCluster},
		{"the same by a controller, if it is protected", all(protected, finalizers(controlPlane)), rancher, "crd of " + controlPlane, "protected"},
		{"the CRD of a protected Cluster that has no finalizer", all(protected, finalizers(cluster)), person, "crd of " + cluster, "protected"},
		{"the CRD of an identity that is no longer used", finalizers(network), person, "crd of " + identity, "passed"},
		{"a CRD that cannot be listed", breaking("List"), person, "crd of " + machine, "unsure"},
		{"a namespace that holds nothing", adding("/Namespace/empty", ""), person, "/Namespace/empty", "passed"},
		{"one that holds a Secret and its only user", hetzner, person, namespace, "logged"},
		{"one that holds an identity of a Cluster elsewhere", all(adding("/Namespace/vault", ""), adding("vault/AzureClusterIdentity/i", ""),
			adding("AzureCluster/prod", "spec: {identityRef: {kind: AzureClusterIdentity, namespace: vault, name: i}}")), person, "/Namespace/vault", "refused AzureCluster team/prod"},
	} {
		t.Run(row.name, func(t *testing.T) {
			w := aws()
			row.change(w)
			require.Equal(t, row.want, describe(w.ask(row.user, w.target(row.deletes))))
		})
	}
}

func TestTheCheckOfACRDStopsAtTheFirstObjectThatSettlesIt(t *testing.T) {
	w := aws()
	for i := range 100 {
		w.add(fmt.Sprint("Machine/m", i), "")
	}
	require.Equal(t, deletes.Refused, w.ask(person, crdOf(w.get(machine))).Result)
	require.Equal(t, 1, w.listed)
}

func TestARefusalSaysWhatNeedsItAndHowToGoOn(t *testing.T) {
	w := aws()
	for i := range 4 {
		w.add(fmt.Sprintf("other/AWSCluster/v1.%d", i), "spec: {identityRef: {kind: AWSClusterStaticIdentity, name: prod}}")
	}
	const first = "Secret provider-system/keys is still needed by AWSCluster other/v1.0, AWSCluster other/v1.1, AWSCluster other/v1.2 and 2 more."
	denial := deletes.Denial(w.request(person, w.get(keys)), w.ask(person, w.get(keys)))
	require.Equal(t, first+`
Without it their deletion could not finish, and what they stand for would keep running.
If they are meant to go, delete the Cluster first, and try again when it has gone. If that is under way, this shows how far it is:
  topology-guard why cluster/prod -n other
Flux before 2.9 and helm upgrade in Helm 3 do not try again, so after those delete it yourself.
To replace credentials, change them in place, as with kubectl apply. That needs no delete.
To rename them under Argo CD, which prunes before it applies, set its sync option PruneLast=true.
To delete it anyway, put your reason in place of REASON. It is logged:
  kubectl annotate --overwrite secrets/keys -n provider-system topology-guard.io/delete-anyway=REASON && `+
		`kubectl delete --wait=false secrets/keys -n provider-system`, denial)
}

func TestAMoveIsNotRefusedForTheAPIServersStaleCopy(t *testing.T) {
	for _, object := range []string{controlPlane, cluster} {
		w := aws()
		all(protected, paused)(w)
		stale := *w.get(object)
		stale.Record = new(*stale.Record)
		stale.Meta = *stale.Meta.DeepCopy()
		require.Equal(t, deletes.Protected, deletes.Judge(w.request(person, &stale), w).Result, object)
		marked(object)(w)
		require.Equal(t, deletes.Moved, deletes.Judge(w.request(person, &stale), w).Result, object)
	}
}
