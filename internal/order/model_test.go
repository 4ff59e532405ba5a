package order_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/order"
)

// teardown deletes every object of some Clusters in a random order, among controllers that take random turns.
type teardown struct {
	world
	random  *rand.Rand
	guarded bool
	// credentials are, by namespace, all that its provider needs to log in.
	credentials     map[string][]*capi.Object
	refusals, turns int
	// protected are the namespaces whose Cluster is.
	protected sets.Set[string]
}

func newTeardown(seed uint64, guarded bool) *teardown {
	d := &teardown{
		random: rand.New(rand.NewPCG(seed, 0)), guarded: guarded, turns: 3000,
		credentials: map[string][]*capi.Object{}, protected: sets.New[string](),
	}
	shared := []*capi.Object{d.add("/AcmeIdentity/shared", "spec: {secretRef: keys}"), d.add(keys, "")}
	for i := range 1 + d.random.IntN(3) {
		d.addCluster(fmt.Sprint("team-", i), shared)
	}
	return d
}

func (d *teardown) addCluster(namespace string, shared []*capi.Object) {
	add := func(name, content string) *capi.Object { return d.add(namespace+"/"+name, content) }
	login := "spec: {secretRef: {name: own}}"
	switch d.random.IntN(4) {
	case 0:
		login = "spec: {identityRef: {kind: AcmeIdentity, name: shared}}"
		d.credentials[namespace] = shared
	case 1:
		d.credentials[namespace] = []*capi.Object{add("Secret/own", "")}
	default: // The provider deletes its Secret as it cleans up, and may hold it until then.
		secret := add("Secret/own", "")
		own(secret, namespace+"/AcmeCluster/prod")
		secret.Meta.Finalizers = []string{finalizer}[:d.random.IntN(2)]
		d.credentials[namespace] = []*capi.Object{secret}
	}
	controlPlane := []string{"KubeadmControlPlane", "AcmeManagedControlPlane", "AcmeCluster"}[d.random.IntN(3)]
	add("Cluster/prod", "spec: {infrastructureRef: {kind: AcmeCluster, name: prod}, controlPlaneRef: {kind: "+controlPlane+", name: prod}}")
	network := add("AcmeCluster/prod", login)
	if secrets := d.in(namespace, "Secret"); len(secrets) > 0 && len(secrets[0].Finalizers()) == 0 && d.random.IntN(2) == 0 {
		network.Meta.Finalizers = append(network.Meta.Finalizers, operators)
	}
	if controlPlane != "AcmeCluster" {
		add(controlPlane+"/prod", "")
	}
	for i := range d.random.IntN(4) {
		kind := []string{"Machine", "MachinePool"}[d.random.IntN(2)]
		add(fmt.Sprint(kind, "/w", i), "")
		own(add(fmt.Sprint("Acme", kind, "/w", i), ""), fmt.Sprint(namespace, "/", kind, "/w", i))
	}
}

// operators is the finalizer of one that lets the provider's cluster go only once it has deleted the Secret.
const operators = "vault.test/secret"

// finish removes the controller's finalizer. It is called again for that of the other operator.
func (d *teardown) finish(o *capi.Object) {
	if slices.Contains(o.Meta.Finalizers, operators) {
		o.Meta.Finalizers = []string{operators}
		if secrets := d.in(o.Meta.Namespace, "Secret"); len(secrets) > 0 && !d.delete(janitor, secrets[0]) {
			return
		}
	}
	d.remove(o)
}

// delete reports whether the delete went through.
func (d *teardown) delete(user string, o *capi.Object) bool {
	if d.guarded && order.Decide(d.ask(user, o)).Refuses() {
		d.refusals++
		return false
	}
	terminate(o)
	if len(o.Meta.Finalizers) == 0 {
		d.remove(o)
	}
	return true
}

// deleteAsManager goes by the state alone, as if the manager were missing from the releasers.
func (d *teardown) deleteAsManager(t *testing.T, objects []*capi.Object) (gone bool) {
	for _, o := range objects {
		require.True(t, d.delete("system:serviceaccount:elsewhere:capi-manager", o), "Cluster API may not delete %s", o)
	}
	return len(objects) == 0
}

func (d *teardown) in(namespace string, kinds ...string) []*capi.Object {
	return slices.DeleteFunc(slices.Clone(d.objects), func(o *capi.Object) bool {
		return o.Meta.Namespace != namespace || !slices.Contains(kinds, o.Kind)
	})
}

// reconcile plays the controller of a terminating object, and reports whether its cleanup is done.
func (d *teardown) reconcile(t *testing.T, o *capi.Object) bool {
	switch o.Kind {
	case "Cluster":
		return d.deleteAsManager(t, d.in(o.Meta.Namespace, "Machine", "MachinePool")) &&
			d.deleteAsManager(t, d.in(o.Meta.Namespace, "KubeadmControlPlane", "AcmeManagedControlPlane")) &&
			d.deleteAsManager(t, d.in(o.Meta.Namespace, "AcmeCluster"))
	case "Machine", "MachinePool":
		return d.deleteAsManager(t, slices.DeleteFunc(d.in(o.Meta.Namespace, "Acme"+o.Kind), func(other *capi.Object) bool { return !other.IsOwnedBy(o) }))
	case "KubeadmControlPlane":
		return len(d.in(o.Meta.Namespace, "Machine", "MachinePool")) == 0
	case "AcmeMachinePool":
		cluster := d.in(o.Meta.Namespace, "Cluster")[0]
		isOrphaned := strings.Contains(cluster.ControlPlane.Kind, "Managed") && d.lookUp(cluster.ControlPlane) == nil
		return !isOrphaned && d.canLogIn(o)
	case "AcmeCluster":
		return d.canLogIn(o) && d.deleteOwnSecret(t, o)
	case "Secret":
		return false
	}
	return d.canLogIn(o)
}

func (d *teardown) canLogIn(o *capi.Object) bool {
	isGone := func(needed *capi.Object) bool { return !slices.Contains(d.objects, needed) }
	return len(d.in(o.Meta.Namespace, "AcmeCluster")) > 0 && !slices.ContainsFunc(d.credentials[o.Meta.Namespace], isGone)
}

func (d *teardown) deleteOwnSecret(t *testing.T, cluster *capi.Object) bool {
	if secret := d.credentials[cluster.Meta.Namespace][0]; secret.IsOwnedBy(cluster) {
		secret.Meta.Finalizers = nil
		require.True(t, d.delete([]string{provider, almighty}[d.random.IntN(2)], secret), "the provider may not delete its Secret")
	}
	return true
}

// run reports whether everything went. An object with a finalizer goes only when its cleanup is done, so the cloud is then empty.
func (d *teardown) run(t *testing.T) bool {
	user := []string{person, order.NamespaceController, order.GarbageCollector, gitOps}[d.random.IntN(4)]
	for turns := 0; len(d.objects) > 0 && turns < d.turns; turns++ {
		if d.random.IntN(20) == 0 {
			d.freeze()
		}
		switch o := d.objects[d.random.IntN(len(d.objects))]; {
		case !o.Terminating():
			if o.Kind == "AcmeMachine" && d.protected.Has(o.Meta.Namespace) && user != order.NamespaceController {
				continue // No manifest has these.
			}
			d.isRestarting = d.random.IntN(5) == 0
			d.delete(user, o)
			d.isRestarting = false
		case slices.Equal(o.Meta.Finalizers, []string{operators}), d.reconcile(t, o):
			d.finish(o)
		}
		if d.guarded && turns%10 == 0 {
			d.requireNoCircle(t, user)
		}
	}
	return len(d.objects) == 0
}

// requireNoCircle peels off each refusal that waits for no other, until none is left.
func (d *teardown) requireNoCircle(t *testing.T, user string) {
	waits := map[capi.Reference][]*capi.Object{}
	for _, o := range d.objects {
		if facts := d.ask(user, o); order.Decide(facts) == order.Refused {
			waits[o.Reference()] = facts.Needs
		}
	}
	for before := len(waits) + 1; len(waits) < before; {
		before = len(waits)
		for refused, needs := range waits {
			if !slices.ContainsFunc(needs, func(need *capi.Object) bool { return waits[need.Reference()] != nil }) {
				delete(waits, refused)
			}
		}
	}
	require.Empty(t, sets.KeySet(waits), "these refusals wait for each other")
}

func TestEveryOrderOfDeletesEndsEmpty(t *testing.T) {
	const seeds = 2000
	refusals := 0
	for seed := range uint64(seeds) {
		d := newTeardown(seed, true)
		require.True(t, d.run(t), "seed %d leaves %v", seed, d.objects)
		refusals += d.refusals
	}
	require.Greater(t, refusals, seeds)
}

func TestNoOrderOfDeletesTakesAProtectedClustersMachine(t *testing.T) {
	for seed := range uint64(300) {
		d := newTeardown(seed, true)
		d.turns = 500
		d.protected.Insert("team-0")
		protect(d.get("team-0/Cluster/prod"))
		kept := append(d.in("team-0", "Cluster", "AcmeManagedControlPlane", "KubeadmControlPlane", "Machine", "MachinePool", "AcmeMachine", "AcmeMachinePool"),
			d.in("team-0", "AcmeCluster")...)
		require.False(t, d.run(t))
		for _, o := range kept {
			require.False(t, o.Terminating(), "seed %d takes %s", seed, o.Reference())
		}
		require.True(t, d.canLogIn(kept[0]), "seed %d", seed)
	}
}

func TestMostOrdersGetStuckWithNoGuard(t *testing.T) {
	const seeds = 100
	stuck := 0
	for seed := range uint64(seeds) {
		if !newTeardown(seed, false).run(t) {
			stuck++
		}
	}
	require.Greater(t, stuck, seeds/2)
}
