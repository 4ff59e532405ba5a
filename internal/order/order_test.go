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
	network  = "AWSCluster/prod"
	identity = "/AWSClusterStaticIdentity/prod"
	keys     = "provider-system/Secret/keys"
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
			w.get("Cluster/prod").ControlPlane = referenceTo(network)
		}, person, network, "passed"},
		{"that is terminating", func(w *world) { terminate(w.get(network)) }, person, network, "passed"},
		{"that is being moved", func(w *world) { w.get(network).Meta.Annotations[capi.MoveAnnotation] = "" }, person, network, "passed"},
		{"with a stated reason", func(w *world) { w.get(network).Meta.Annotations[order.ReasonAnnotation] = "it is closed" }, person, network, "overridden"},
		{"whose machines cannot be read", breaking("Machines"), person, network, "unsure"},
		{"whose Cluster cannot be read", breaking("Find"), person, network, "unsure"},

		{"a control plane on machines", asItIs, person, "KubeadmControlPlane/prod", "passed"},
		{"a managed control plane with a pool", func(w *world) { w.get("KubeadmControlPlane/prod").Managed = true },
			person, "KubeadmControlPlane/prod", "refused MachinePool team/pool"},

		{"an identity in use", asItIs, gitOps, identity, "refused AWSCluster team/prod"},
		{"even if it has a finalizer", func(w *world) { w.get(identity).Meta.Finalizers = []string{finalizer} },
			person, identity, "refused AWSCluster team/prod"},
		{"an identity whose user has no finalizer", func(w *world) { w.get(network).Meta.Finalizers = nil }, person, identity, "passed"},
		{"or only the garbage collector's", func(w *world) { w.get(network).Meta.Finalizers = []string{metav1.FinalizerDeleteDependents} },
			person, identity, "passed"},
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
		{"a user that cannot be read again", breaking("Find"), person, keys, "unsure"},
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
	require.Equal(t, order.Passed, order.Decide(order.Gather(order.Request{Object: w.get(network), ByManager: true}, w)))
}

func TestARefusalSaysWhatNeedsItAndHowToGoOn(t *testing.T) {
	w := aws()
	for i := range 4 {
		w.add(fmt.Sprintf("other/AWSCluster/v1.%d", i), "spec: {identityRef: {kind: AWSClusterStaticIdentity, name: prod}}")
	}
	const first = "Secret provider-system/keys is still needed by AWSCluster other/v1.0, AWSCluster other/v1.1, AWSCluster other/v1.2 and 2 more."
	denial := w.ask(person, w.get(keys)).Denial()
	require.Equal(t, first+`
Without it their deletion could not finish, and what they stand for would keep running.
If they are meant to go, delete the Cluster first, and try again when it has gone. If that is under way, this shows how far it is:
  topology-guard why cluster/prod -n other
To replace credentials, change them in place, as with kubectl apply. That needs no delete.
To delete it anyway, put your reason in place of REASON. It is logged:
  kubectl annotate --overwrite secrets/keys -n provider-system topology-guard.io/delete-anyway=REASON && `+
		`kubectl delete --wait=false secrets/keys -n provider-system`, denial)
	require.Equal(t, []order.Refusal{{Reference: referenceTo(keys), Sentence: first}}, order.ReadRefusals("denied the request: "+denial))
}
