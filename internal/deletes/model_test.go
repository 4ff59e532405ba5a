package deletes_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/deletes"
)

type serviceState int

const (
	up serviceState = iota
	// blind has its memory, and can read nothing.
	blind
	down
)

// failsClosed is the design's table of the two webhooks. The integration tests hold the chart's filter to the same table.
func failsClosed(user string, o *capi.Object) bool {
	isWorker := o.Class == capi.Worker && o.Class != capi.ControlPlaneMachine
	switch {
	case o.Terminating(), o.Is(capi.NamespaceType):
		return false
	case o.IsCluster():
		return o.Meta.Labels[protectLabel] != ""
	case !slices.Contains([]string{person, gitOps, sweeper, collector}, user):
		return false
	case o.IsSecret():
		return o.Class == capi.Key || len(o.Meta.OwnerReferences) > 0
	case user == collector:
		return o.Class == capi.WorkerGroup || o.DoesMachinesWork() || o.Class == capi.ClusterPart || capi.IsCredential(o.Kind)
	}
	return user == sweeper || !isWorker && o.Class != capi.UserWritten
}

// delete reports whether the delete went through.
func (s *simulation) delete(user string, o *capi.Object, isForeground bool) bool {
	result := deletes.Passed
	if s.guarded && s.service == down {
		result = deletes.Unsure
	} else if s.guarded {
		result = s.ask(user, o).Result
	}
	isRefused := result == deletes.Refused || result == deletes.Protected
	if isRefused && s.service == up {
		s.refusals++
	}
	if isRefused || result == deletes.Unsure && failsClosed(user, o) {
		return false
	}
	if s.service == down && o.IsSecret() && len(o.Meta.OwnerReferences) == 0 {
		s.takenUnchecked = append(s.takenUnchecked, o)
	}
	s.begin(o, isForeground)
	return true
}

func (s *simulation) setService(state serviceState) {
	s.service, s.broken = state, nil
	if state == blind {
		s.broken = everyRead
	}
}

// accident has anyone delete anything, by name or with its CRD.
func (s *simulation) accident() {
	o := pick(s, s.objects...)
	if o.BelongsToClusterAPI() && s.oneIn(5) {
		o = crdOf(o)
	}
	s.delete(pick(s, person, gitOps, sweeper), o, s.oneIn(3))
}

// turn is one step of a controller, of the service's memory, or of a change in the service's state.
func (s *simulation) turn(mayFail bool) {
	switch {
	case mayFail && s.oneIn(15):
		s.setService(pick(s, up, up, blind, down))
	case s.service == up && s.oneIn(20):
		s.freeze()
	case s.oneIn(2):
		s.collect(pick(s, s.objects...))
	default:
		s.reconcile(pick(s, s.objects...))
	}
}

// createSecretsAgain is what why tells whoever is on call. A Secret that nothing has adopted looks like any other, so an outage
// lets it go. A Secret that went in any other way is not brought back.
func (s *simulation) createSecretsAgain() {
	for _, secret := range s.takenUnchecked {
		s.remove(secret)
		secret.Meta.DeletionTimestamp, secret.Meta.Finalizers = nil, nil
		s.objects = append(s.objects, secret)
	}
	s.takenUnchecked = nil
}

// tearDown reports whether everything went. An object with a finalizer goes only when its cleanup is done, so the cloud is then empty.
func (s *simulation) tearDown() bool {
	const faulty, longest = 400, 8000
	for turns := 0; len(s.objects) > 0 && turns < longest; turns++ {
		if turns == faulty {
			s.setService(up)
			s.createSecretsAgain()
		}
		if s.oneIn(3) {
			s.accident()
		} else {
			s.turn(turns < faulty)
		}
		if s.guarded && s.service == up && turns%50 == 0 {
			s.requireNoCircle()
		}
	}
	return len(s.objects) == 0
}

// requireNoCircle peels off each refusal that waits for no other, until none is left.
func (s *simulation) requireNoCircle() {
	waits := map[capi.Reference][]*capi.Object{}
	for _, o := range s.objects {
		if v := s.ask(person, o); v.Result == deletes.Refused {
			waits[o.Reference()] = v.Refusal.NeededBy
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
	require.Empty(s.t, sets.KeySet(waits), "these refusals wait for each other")
}

func (s *simulation) left() (names []string) {
	for _, o := range s.objects {
		names = append(names, o.Reference().Qualified())
	}
	return names
}

func TestEveryUnprotectedRunEndsEmpty(t *testing.T) {
	const seeds = 1000
	refusals := 0
	for seed := range uint64(seeds) {
		s := newSimulation(t, seed, true)
		require.True(t, s.tearDown(), "seed %d leaves %v", seed, s.left())
		refusals += s.refusals
	}
	require.Greater(t, refusals, seeds)
}

// survives protects the first Cluster, and lets anyone delete anything. It returns what that Cluster has lost.
func (s *simulation) survives() (lost []string) {
	const namespace = "team-0"
	protect(s.get(namespace + "/Cluster/prod"))
	set, template := s.get(namespace+"/MachineSet/set"), s.get(namespace+"/AcmeMachineTemplate/md")
	isWorkers := func(o *capi.Object) bool {
		return o.IsOwnedBy(set) || slices.ContainsFunc(s.childrenOf(set), o.IsOwnedBy)
	}
	liveWorkers := func() int { return len(slices.DeleteFunc(s.childrenOf(set), (*capi.Object).Terminating)) }
	kept := slices.DeleteFunc(s.in(namespace), func(o *capi.Object) bool {
		return isWorkers(o) || o == template || o.IsSecret() && o.Class != capi.Key
	})

	for range pick(s, 50, 200, 600) {
		if s.oneIn(2) {
			s.turn(true)
			continue
		}
		before, wasStranded := liveWorkers(), s.isStranded(namespace)
		s.accident()
		if wasStranded && s.service == up && liveWorkers() < before {
			lost = append(lost, "a worker that cannot be replaced")
		}
		if len(s.objects) == 0 {
			return []string{"everything"}
		}
	}

	// The accidents end, and the manifests are applied again.
	s.setService(up)
	s.createSecretsAgain()
	if template.Terminating() {
		s.remove(template)
		own(s.add(namespace+"/AcmeMachineTemplate/md", ""), s.get(namespace+"/Cluster/prod"))
	}
	for range 10 {
		for _, o := range slices.Clone(s.objects) {
			s.collect(o)
			s.reconcile(o)
		}
	}
	for _, o := range slices.Concat(kept, s.credentials[namespace]) {
		if o.Terminating() {
			lost = append(lost, o.Reference().Qualified())
		}
	}
	if !s.isStranded(namespace) && liveWorkers() < s.replicas[set] {
		lost = append(lost, "a worker that was not replaced")
	}
	return lost
}

func TestNoRunTakesAnythingFromAProtectedCluster(t *testing.T) {
	const seeds = 600
	whole := 0
	for seed := range uint64(seeds) {
		s := newSimulation(t, seed, true)
		require.Empty(t, s.survives(), "seed %d", seed)
		if !s.isStranded("team-0") {
			whole++
		}
	}
	require.Greater(t, whole, seeds/20, "too few runs have had to replace their workers")
}

func TestMostRunsGetStuckWithNoGuard(t *testing.T) {
	const seeds = 40
	stuck := 0
	for seed := range uint64(seeds) {
		if !newSimulation(t, seed, false).tearDown() {
			stuck++
		}
	}
	require.Greater(t, stuck, seeds/2)
}
