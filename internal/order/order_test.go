package order_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/order"
)

const (
	network      = "AWSCluster/prod"
	identity     = "/AWSClusterStaticIdentity/prod"
	controlPlane = "KubeadmControlPlane/prod"
	keys         = "provider-system/Secret/keys"
)

func aws() *world {
	w := &world{}
	w.add("Cluster/prod", `spec: {infrastructureRef: {kind: AWSCluster, name: prod}, controlPlaneRef: {kind: KubeadmControlPlane, name: prod}}`)
	w.add(network, "spec: {identityRef: {kind: AWSClusterStaticIdentity, name: prod}}")
	w.add("KubeadmControlPlane/prod", "spec: {kubeadmConfigSpec: {files: [{contentFrom: {secret: {name: motd}}}]}}")
	w.add("Machine/a", "")
	w.add("MachinePool/pool", "")
	w.add(identity, "spec: {secretRef: keys}")
	w.add(keys, "")
	w.add("/Namespace/team", "")
	return w
}

func without(names ...string) func(*world) {
	return func(w *world) {
		for _, name := range names {
			w.remove(w.get(name))
		}
	}
}

func breaking(method string) func(*world) { return func(w *world) { w.broken = method } }

func restarting(w *world) { w.isRestarting = true }

func deleted(w *world) { terminate(w.get("Cluster/prod")) }

func protected(w *world) { protect(w.get("Cluster/prod")) }

// annotated also protects the Cluster.
func annotated(object, key string) func(*world) {
	return func(w *world) {
		protected(w)
		w.get(object).Meta.Annotations[key] = "it is meant"
	}
}

func replaceable(w *world) {
	protected(w)
	w.get("Machine/a").Meta.OwnerReferences = []metav1.OwnerReference{{Kind: "MachineSet", Controller: new(true)}}
}

func members(names ...string) func(*world) {
	return func(w *world) {
		without("Machine/a")(w)
		for _, name := range names {
			w.add("Machine/"+name, "").Meta.Labels[capi.ControlPlaneLabel] = ""
		}
	}
}

func TestACRDStaysWhileItsObjectsHaveACleanupAheadOrAreNeeded(t *testing.T) {
	w := aws()
	for _, of := range []string{network, identity} {
		require.Equal(t, []string{"AWSCluster team/prod"}, w.ask(provider, w.crd(of)).NeededBy())
		require.Equal(t, order.Refused, order.Decide(w.ask(provider, w.crd(of))))
	}
	w.get(network).Meta.Finalizers = nil
	for _, of := range []string{network, identity} {
		require.Equal(t, order.Passed, order.Decide(w.ask(person, w.crd(of))))
	}
}

func cleaningUp(w *world) {
	terminate(w.get(network))
	own(w.get(keys), network)
}

func TestTheTable(t *testing.T) {
	asItIs := without()
	for _, row := range []struct {
		name          string
		change        func(*world)
		user, deletes string
		// want is the result, and then what needs the object.
		want string
	}{
		{"a provider's cluster with machines", asItIs, person, network,
			"refused Machine team/a, MachinePool team/pool, KubeadmControlPlane team/prod"},
		{"with only a control plane", without("Machine/a", "MachinePool/pool"), person, network, "refused KubeadmControlPlane team/prod"},
		{"with none of them", without("Machine/a", "MachinePool/pool", "KubeadmControlPlane/prod"), person, network, "passed"},
		{"whose Cluster is gone", without("Cluster/prod"), person, network, "passed"},
		{"that its Cluster does not name", func(w *world) { w.add("AWSCluster/old", "") }, person, "AWSCluster/old", "passed"},
		{"that is its own control plane", func(w *world) {
			without("Machine/a", "MachinePool/pool")(w)
			deleted(w)
			w.get("Cluster/prod").ControlPlane = referenceTo(network)
		}, person, network, "passed"},
		{"that is terminating", func(w *world) { terminate(w.get(network)) }, person, network, "passed"},
		{"that is being moved", func(w *world) { w.get(network).Meta.Annotations[capi.MoveAnnotation] = "" }, person, network, "passed"},
		{"with a stated reason", func(w *world) { w.get(network).Meta.Annotations[order.ReasonAnnotation] = "it is closed" }, person, network, "overridden"},
		{"whose machines cannot be read", breaking("Machines"), person, network, "unsure"},
		{"whose Cluster cannot be read", breaking("Find"), person, network, "unsure"},

		{"while the API server restarts", restarting, person, network, "postponed"},

		{"the control plane of a live Cluster", asItIs, person, controlPlane, "refused Cluster team/prod"},
		{"that of one that is being deleted", deleted, person, controlPlane, "passed"},
		{"a managed one with a pool", func(w *world) { deleted(w); w.get(controlPlane).Managed = true },
			person, controlPlane, "refused MachinePool team/pool"},
		{"the last control-plane Machine", members("a"), person, "Machine/a", "refused Cluster team/prod"},
		{"one of two", members("a", "b"), person, "Machine/a", "passed"},
		{"one whose peer is going", func(w *world) { members("a", "b")(w); terminate(w.get("Machine/b")) }, person, "Machine/a", "refused Cluster team/prod"},
		{"the last, by its controller", members("a"), provider, "Machine/a", "passed"},
		{"the last, when its control plane is going", func(w *world) { members("a")(w); terminate(w.get(controlPlane)) }, gitOps, "Machine/a", "passed"},

		{"a Cluster", asItIs, gitOps, "Cluster/prod", "passed"},
		{"its workers", asItIs, gitOps, "MachinePool/pool", "passed"},
		{"its namespace", asItIs, person, "/Namespace/team", "passed"},
		{"a protected Cluster", protected, gitOps, "Cluster/prod", "protected"},
		{"even with a stated reason", annotated("Cluster/prod", order.ReasonAnnotation), person, "Cluster/prod", "protected"},
		{"or marked for a move, and not paused", annotated("Cluster/prod", capi.MoveAnnotation), person, "Cluster/prod", "protected"},
		{"in a move", func(w *world) { annotated("Cluster/prod", capi.MoveAnnotation)(w); w.get("Cluster/prod").Paused = true },
			person, "Cluster/prod", "passed"},
		{"its workers then", protected, gitOps, "MachinePool/pool", "protected"},
		{"with a stated reason for those", annotated("MachinePool/pool", order.ReasonAnnotation), person, "MachinePool/pool", "overridden"},
		{"its provider's pool", func(w *world) { protected(w); w.add("AWSMachinePool/pool", "") }, person, "AWSMachinePool/pool", "protected"},
		{"a Machine that nothing would replace", protected, person, "Machine/a", "protected"},
		{"one that would be replaced", replaceable, person, "Machine/a", "passed"},
		{"that one, by the namespace controller", replaceable, order.NamespaceController, "Machine/a", "protected"},
		{"its namespace then", protected, person, "/Namespace/team", "protected"},

		{"an identity in use", asItIs, gitOps, identity, "refused AWSCluster team/prod"},
		{"even if it has a finalizer", func(w *world) { w.get(identity).Meta.Finalizers = []string{finalizer} },
			person, identity, "refused AWSCluster team/prod"},
		{"an identity whose user has no finalizer", func(w *world) { w.get(network).Meta.Finalizers = nil }, person, identity, "passed"},
		{"or only the garbage collector's", func(w *world) { w.get(network).Meta.Finalizers = []string{metav1.FinalizerDeleteDependents} },
			person, identity, "passed"},
		{"or only another operator's", func(w *world) { w.get(network).Meta.Finalizers = []string{"backup.test/keep"} }, person, identity, "passed"},
		{"a Secret that is a Helm hook", annotated(keys, "helm.sh/hook"), person, keys, "passed"},
		{"one that clusterctl installed", func(w *world) {
			w.get(keys).Meta.Labels = map[string]string{"clusterctl.cluster.x-k8s.io": "", capi.ProviderLabel: "infrastructure-aws"}
		}, person, keys, "passed"},
		{"a hook whose namespace is going", func(w *world) {
			annotated(keys, "helm.sh/hook")(w)
			terminate(w.add("/Namespace/provider-system", ""))
		}, person, keys, "refused AWSCluster team/prod"},
		{"a Secret behind that identity", asItIs, order.NamespaceController, keys, "refused AWSCluster team/prod"},
		{"a Secret of the same name elsewhere", func(w *world) { w.add("Secret/keys", "") }, person, "Secret/keys", "passed"},
		{"one there that the identity owns", func(w *world) { own(w.add("Secret/keys", ""), identity) },
			person, "Secret/keys", "refused AWSCluster team/prod"},
		{"a Secret that only a machine boots with", func(w *world) { w.add("Secret/motd", "") }, person, "Secret/motd", "passed"},
		{"a Secret whose identity nothing uses", func(w *world) {
			w.remove(w.get(network))
			w.get(identity).Meta.Finalizers = []string{finalizer}
		}, person, keys, "passed"},
		{"identities in a circle", func(w *world) {
			w.remove(w.get(network))
			w.get(identity).Credentials = []capi.Reference{referenceTo(identity)}
		}, person, identity, "passed"},
		{"a Secret that its provider holds", func(w *world) {
			w.add("HetznerCluster/prod", "spec: {hetznerSecretRef: {name: held}}")
			w.add("Secret/held", "").Meta.Finalizers = []string{"infrastructure.cluster.x-k8s.io/caph-secret"}
		}, person, "Secret/held", "passed"},
		{"a Secret that only another provider holds", func(w *world) {
			w.get(keys).Meta.Finalizers = []string{"infrastructure.cluster.x-k8s.io/caph-secret"}
		}, person, keys, "refused AWSCluster team/prod"},
		{"a Secret that someone else holds", func(w *world) { w.get(keys).Meta.Finalizers = []string{"backup.test/copy"} },
			person, keys, "refused AWSCluster team/prod"},

		{"by its provider", asItIs, provider, keys, "passed"},
		{"by a provider with every right", asItIs, almighty, keys, "passed"},
		{"by a GitOps tool, while its owner cleans up", cleaningUp, gitOps, keys, "refused AWSCluster team/prod"},
		{"by the garbage collector at that time", cleaningUp, order.GarbageCollector, keys, "refused AWSCluster team/prod"},
		{"by a person at that time", cleaningUp, person, keys, "refused AWSCluster team/prod"},
		{"by another ServiceAccount", asItIs, janitor, keys, "refused AWSCluster team/prod"},
		{"by one whose rights cannot be read", breaking("May"), provider, keys, "unsure"},

		{"a user that has just gone", func(w *world) { w.freeze(); w.remove(w.get(network)) }, person, keys, "passed"},
		{"a user that has just finished", func(w *world) { w.freeze(); w.get(network).Meta.Finalizers = nil }, person, keys, "passed"},
		{"an identity that has just moved on", func(w *world) { w.freeze(); w.get(identity).Credentials = nil }, person, keys, "passed"},
		{"a user that cannot be read again", breaking("Find"), person, keys, "refused AWSCluster team/prod"},
		{"a manager that cannot be looked for", breaking("Homes"), person, keys, "unsure"},
		{"no user, and a kind that is not read", func(w *world) { w.broken = "Naming"; w.remove(w.get(network)) }, person, keys, "unsure"},
		{"a user, and another kind that is not read", breaking("Naming"), person, keys, "refused AWSCluster team/prod"},
	} {
		t.Run(row.name, func(t *testing.T) {
			w := aws()
			row.change(w)
			facts := w.ask(row.user, w.get(row.deletes))
			got := string(order.Decide(facts))
			if got == string(order.Refused) {
				got += " " + strings.Join(facts.NeededBy(), ", ")
			}
			require.Equal(t, row.want, got)
		})
	}
}

func TestClusterAPIsManagerAlwaysPasses(t *testing.T) {
	w := aws()
	require.Equal(t, order.Passed, order.Decide(order.Gather(order.Request{Object: w.get(network), ByManager: true, Protection: protection}, w)))
}

func TestARefusalSaysWhatNeedsItAndHowToGoOn(t *testing.T) {
	w := aws()
	for i := range 4 {
		w.add(fmt.Sprintf("other/AWSCluster/v1.%d", i), "spec: {identityRef: {kind: AWSClusterStaticIdentity, name: prod}}")
	}
	const first = "Secret provider-system/keys is still needed by AWSCluster other/v1.0, AWSCluster other/v1.1, AWSCluster other/v1.2 and 2 more."
	denial := w.ask(person, w.get(keys)).Denial(order.Refused)
	require.Equal(t, first+`
Without it their deletion could not finish, and what they stand for would keep running.
If they are meant to go, delete the Cluster first, and try again when it has gone. If that is under way, this shows how far it is:
  topology-guard why cluster/prod -n other
To replace credentials, change them in place, as with kubectl apply. That needs no delete.
To rename them under Argo CD, which prunes before it applies, set its sync option PruneLast=true.
Flux before 2.9 and helm upgrade in Helm 3 do not try again, so after those delete it yourself.
To delete it anyway, put your reason in place of REASON. It is logged:
  kubectl annotate --overwrite secrets/keys -n provider-system topology-guard.io/delete-anyway=REASON && `+
		`kubectl delete --wait=false secrets/keys -n provider-system`, denial)
	require.Equal(t, []order.Refusal{{Reference: referenceTo(keys), Sentence: first}}, order.ReadRefusals("denied the request: "+denial))
}
