package deletes_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/capi"
)

// This file plays Kubernetes, Cluster API and a provider. model_test.go has those who delete, and what must hold.

// simulation is a few Clusters, each in a namespace of its own, among controllers that take random turns.
type simulation struct {
	memory
	t       *testing.T
	random  *rand.Rand
	guarded bool
	service serviceState
	// credentials are, by namespace, all that its provider needs to log in.
	credentials map[string][]*capi.Object
	// replicas is how many Machines each MachineSet keeps.
	replicas map[*capi.Object]int
	serial   int
	// isCleanedUp has the objects whose controller has finished with them.
	isCleanedUp map[*capi.Object]bool
	// takenUnchecked has the Secrets that went while the service could not check them.
	takenUnchecked []*capi.Object
	// refusals counts those of a service that is up.
	refusals int
}

// operators is the finalizer of one that lets the provider's cluster go only once it has deleted the Secret.
const operators = "vault.test/secret"

func newSimulation(t *testing.T, seed uint64, guarded bool) *simulation {
	s := &simulation{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), guarded: guarded,
		credentials: map[string][]*capi.Object{}, replicas: map[*capi.Object]int{}, isCleanedUp: map[*capi.Object]bool{},
	}
	shared := []*capi.Object{s.add("/AcmeIdentity/shared", "spec: {secretRef: keys}"), s.add(keys, "")}
	if s.oneIn(2) {
		own(shared[1], shared[0])
	}
	for i := range 1 + s.random.IntN(2) {
		s.addCluster(fmt.Sprint("team-", i), shared)
	}
	s.freeze()
	return s
}

func (s *simulation) oneIn(n int) bool { return s.random.IntN(n) == 0 }

func pick[T any](s *simulation, from ...T) T { return from[s.random.IntN(len(from))] }

func (s *simulation) addCluster(namespace string, shared []*capi.Object) {
	add := func(name, content string) *capi.Object { return s.add(namespace+"/"+name, content) }
	s.add("/Namespace/"+namespace, "").Meta.Finalizers = []string{"kubernetes"}
	kind := pick(s, "KubeadmControlPlane", "KubeadmControlPlane", "AcmeManagedControlPlane", "AcmeCluster")
	cluster := add("Cluster/prod", "spec: {infrastructureRef: {kind: AcmeCluster, name: prod}, controlPlaneRef: {kind: "+kind+", name: prod}}")
	controlPlane := s.addNetwork(cluster, shared)
	if kind != "AcmeCluster" {
		controlPlane = own(add(kind+"/prod", ""), cluster)
	}

	keeper := controlPlane
	if kind == "KubeadmControlPlane" {
		for range 1 + s.random.IntN(2) {
			s.addMachine(controlPlane).Meta.Labels[capi.ControlPlaneLabel] = ""
		}
		keeper = pick(s, keeper, s.in(namespace, "KubeadmConfig")[0]) // The first machine's config may have made the keys.
	}
	own(add("Secret/prod-ca", ""), keeper)
	set := own(add("MachineSet/set", ""), own(add("MachineDeployment/md", ""), cluster))
	own(add("AcmeMachineTemplate/md", ""), cluster)
	s.replicas[set] = s.random.IntN(3)
	for range s.replicas[set] {
		s.addMachine(set)
	}
	if s.oneIn(2) {
		own(add("AcmeMachinePool/pool", ""), own(add("MachinePool/pool", ""), cluster))
	}
}

func (s *simulation) addNetwork(cluster *capi.Object, shared []*capi.Object) *capi.Object {
	namespace := cluster.Meta.Namespace
	if s.oneIn(3) {
		s.credentials[namespace] = shared
		return own(s.add(namespace+"/AcmeCluster/prod", "spec: {identityRef: {kind: AcmeIdentity, name: shared}}"), cluster)
	}
	network := own(s.add(namespace+"/AcmeCluster/prod", "spec: {secretRef: {name: own}}"), cluster)
	secret := s.add(namespace+"/Secret/own", "")
	s.credentials[namespace] = []*capi.Object{secret}
	switch s.random.IntN(4) {
	case 0: // The provider deletes its Secret as it cleans up, and holds it until then.
		own(secret, network).Meta.Finalizers = []string{finalizer}
	case 1:
		own(secret, network)
	case 2:
		network.Meta.Finalizers = append(network.Meta.Finalizers, operators)
	}
	return network
}

func (s *simulation) addMachine(owner *capi.Object) *capi.Object {
	s.serial++
	named := func(kind string) *capi.Object {
		return s.add(fmt.Sprint(owner.Meta.Namespace, "/", kind, "/m", s.serial), "")
	}
	m := own(named("Machine"), owner)
	own(named("AcmeMachine"), m)
	own(named("KubeadmConfig"), m)
	return m
}

func (s *simulation) where(test func(*capi.Object) bool) []*capi.Object {
	return slices.DeleteFunc(slices.Clone(s.objects), func(o *capi.Object) bool { return !test(o) })
}

func (s *simulation) in(namespace string, kinds ...string) []*capi.Object {
	return s.where(func(o *capi.Object) bool {
		return o.Meta.Namespace == namespace && (kinds == nil || slices.Contains(kinds, o.Kind))
	})
}

func (s *simulation) childrenOf(owner *capi.Object, kinds ...string) []*capi.Object {
	return s.where(func(o *capi.Object) bool {
		return o.IsOwnedBy(owner) && (kinds == nil || slices.Contains(kinds, o.Kind))
	})
}

func (s *simulation) exists(o *capi.Object) bool { return slices.Contains(s.objects, o) }

// begin is what the API server does with a delete that has been admitted.
func (s *simulation) begin(o *capi.Object, isForeground bool) {
	if o.Is(capi.CRDType) {
		for _, defined := range s.where(func(other *capi.Object) bool { return other.Is(*o.Defines) }) {
			s.begin(defined, false)
		}
		return
	}
	if isForeground && !o.Terminating() && !o.Is(capi.NamespaceType) {
		o.Meta.Finalizers = append(slices.Clone(o.Meta.Finalizers), metav1.FinalizerDeleteDependents)
	}
	terminate(o)
	s.drop(o)
}

// drop removes finalizers, and the object once it is terminating and has none.
func (s *simulation) drop(o *capi.Object, names ...string) {
	o.Meta.Finalizers = slices.DeleteFunc(slices.Clone(o.Meta.Finalizers), func(name string) bool { return slices.Contains(names, name) })
	if o.Terminating() && len(o.Meta.Finalizers) == 0 {
		s.remove(o)
	}
}

// collect plays the garbage collector on one object.
func (s *simulation) collect(o *capi.Object) {
	if slices.Contains(o.Meta.Finalizers, metav1.FinalizerDeleteDependents) && len(s.childrenOf(o)) == 0 {
		s.drop(o, metav1.FinalizerDeleteDependents)
	}
	if len(o.Meta.OwnerReferences) == 0 || o.Terminating() {
		return
	}
	owners := s.where(o.IsOwnedBy)
	if len(owners) == 0 || slices.Contains(owners[0].Meta.Finalizers, metav1.FinalizerDeleteDependents) {
		s.delete(collector, o, len(owners) > 0)
	}
}

// reconcile plays the object's controller. A pause halts all but Kubernetes' own.
func (s *simulation) reconcile(o *capi.Object) {
	cluster := s.lookUp(o.ClusterReference())
	switch {
	case o.Is(capi.NamespaceType) && o.Terminating():
		s.sweep(o)
	case cluster != nil && cluster.Paused:
	case !o.Terminating():
		s.replace(o)
	case s.isCleanedUp[o] || len(o.Finalizers()) > 0 && s.cleanUp(o):
		s.isCleanedUp[o] = true
		s.drop(o, finalizer, "machine.cluster.x-k8s.io")
		secrets := s.credentials[o.Meta.Namespace]
		if slices.Contains(o.Meta.Finalizers, operators) && (!s.exists(secrets[0]) || s.delete(janitor, secrets[0], false)) {
			s.drop(o, operators)
		}
	}
}

func (s *simulation) sweep(namespace *capi.Object) {
	contents := s.in(namespace.Meta.Name)
	for _, o := range contents {
		s.delete(sweeper, o, false)
	}
	if len(contents) == 0 {
		s.drop(namespace, "kubernetes")
	}
}

// isStranded reports whether nothing can be created in the namespace.
func (s *simulation) isStranded(namespace string) bool {
	found := s.get("/Namespace/" + namespace)
	return found == nil || found.Terminating()
}

func (s *simulation) replace(set *capi.Object) {
	namespace := set.Meta.Namespace
	canCreate := !s.isStranded(namespace) && len(s.in(namespace, "AcmeMachineTemplate")) > 0
	if len(s.childrenOf(set, "Machine")) < s.replicas[set] && canCreate && s.canLogIn(set) {
		s.addMachine(set)
	}
}

// cleanUp reports whether the controller of a terminating object has finished.
func (s *simulation) cleanUp(o *capi.Object) bool {
	namespace := o.Meta.Namespace
	switch o.Kind {
	case "Cluster":
		return s.take(s.in(namespace, "MachineDeployment", "MachineSet", "MachinePool")) &&
			s.take(s.in(namespace, "KubeadmControlPlane", "AcmeManagedControlPlane")) && s.take(s.in(namespace, "AcmeCluster"))
	case "MachineDeployment", "MachineSet", "MachinePool", "Machine":
		return s.take(s.childrenOf(o))
	case "KubeadmControlPlane":
		return len(s.in(namespace, "MachineSet", "MachinePool")) == 0 && s.take(s.childrenOf(o, "Machine"))
	case "AcmeMachinePool":
		controlPlane := s.in(namespace, "Cluster")[0].ControlPlane
		isOrphaned := strings.Contains(controlPlane.Kind, "Managed") && s.lookUp(controlPlane) == nil
		return !isOrphaned && s.canLogIn(o)
	case "AcmeCluster":
		return s.canLogIn(o) && s.deleteOwnSecret(o)
	case "Secret":
		return false
	}
	return s.canLogIn(o)
}

// take deletes as Cluster API does, and reports whether all have gone. Half the time it is missing from releasers, and so is taken
// for a controller.
func (s *simulation) take(objects []*capi.Object) (gone bool) {
	for _, o := range objects {
		if o.IsSecret() {
			continue
		}
		user := pick(s, manager, "system:serviceaccount:elsewhere:capi-manager")
		require.True(s.t, s.delete(user, o, false), "Cluster API may not delete %s", o.Reference())
	}
	return len(objects) == 0
}

func (s *simulation) canLogIn(o *capi.Object) bool {
	isGone := func(needed *capi.Object) bool { return !s.exists(needed) }
	return len(s.in(o.Meta.Namespace, "AcmeCluster")) > 0 && !slices.ContainsFunc(s.credentials[o.Meta.Namespace], isGone)
}

// deleteOwnSecret may be put off while the service cannot read, but never while it is up or down.
func (s *simulation) deleteOwnSecret(network *capi.Object) bool {
	secret := s.credentials[network.Meta.Namespace][0]
	if !secret.IsOwnedBy(network) {
		return true
	}
	if !s.delete(pick(s, provider, almighty), secret, false) {
		require.Equal(s.t, blind, s.service, "the provider may not delete its Secret")
		return false
	}
	s.drop(secret, finalizer)
	return true
}
