package release_test

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/cli/release"
	"github.com/topology-guard/topology-guard/internal/cli/why"
	"github.com/topology-guard/topology-guard/internal/stuck/evidence"
	"github.com/topology-guard/topology-guard/test/world"
)

// run is one of release --blockers --yes.
type run struct {
	*world.World
	planner *release.Planner
	// questions counts the plans that were shown, and retries has when the controller was asked.
	questions int
	retries   []time.Duration
	// answer plays the controller when it is asked to try again, and tick as each second passes.
	answer, tick func()
	// retryErr is what the API server says to a retry.
	retryErr error
}

// newRun has a controller that answers each retry by saying again what it last said.
func newRun(w *world.World, options release.Options) *run {
	return &run{World: w, planner: release.NewPlanner(options), answer: w.FailAgain, tick: func() {}}
}

// due goes on until something is to be released, or all has been left.
func (r *run) due() []release.Step {
	for {
		round, err := r.planner.Next(r.Snapshot())
		require.NoError(r.T, err)
		switch {
		case len(round.Due) > 0:
			return round.Due
		case len(round.Unshown) > 0:
			r.planner.Agreed(round.WithFollowing(round.Unshown))
			r.questions++
		case len(round.Unasked) > 0:
			for _, s := range round.Unasked {
				r.planner.Asked(s, round.Diagnosis.Now, round.Diagnosis, r.retryErr)
			}
			r.retries = append(r.retries, r.Elapsed)
			r.pass(time.Second)
			r.answer()
		case !round.Next.IsZero():
			r.pass(min(round.Next.Sub(round.Diagnosis.Now), 10*time.Second))
		default:
			return nil
		}
	}
}

func (r *run) pass(length time.Duration) {
	for end := r.Elapsed + length; r.Elapsed < end; r.tick() {
		r.Elapsed += time.Second
	}
}

// at makes something happen during the run.
func (r *run) at(when time.Duration, happen func()) {
	earlier := r.tick
	r.tick = func() {
		if earlier(); r.Elapsed == when {
			happen()
		}
	}
}

// text is what the run would print if it ended now.
func (r *run) text() string {
	round, err := r.planner.Next(r.Snapshot())
	require.NoError(r.T, err)
	return why.Text(round.Diagnosis, round.Tree)
}

func after(limit time.Duration) release.Options {
	return release.Options{Options: evidence.Options{Patience: evidence.StuckAfter(limit)}, Settle: world.Settle}
}

func TestWithoutProofABlockerIsLeftUntilTheUserGivesATime(t *testing.T) {
	for _, s := range world.WithoutProof {
		t.Run(s.Name, func(t *testing.T) {
			blocker, _, _ := strings.Cut(s.Blockers, " ")
			round := world.FirstRound(t, world.Arranged(t, s, 13*time.Minute).Snapshot(), world.ByDefault)
			require.Equal(t, s.Blockers, world.Blockers(round))
			require.Empty(t, round.Unshown)
			require.Empty(t, newRun(world.Arranged(t, s, world.Day), world.ByDefault).due())

			command := regexp.MustCompile(`topology-guard release clusters.cluster.x-k8s.io/prod .*--blockers .*--stuck-after=(10m)\n`)
			limit, err := time.ParseDuration(command.FindStringSubmatch(why.Text(round.Diagnosis, round.Tree))[1])
			require.NoError(t, err)
			require.Equal(t, blocker, world.Names(newRun(world.Arranged(t, s, 13*time.Minute), after(limit)).due()), "the command that why prints")
			require.Empty(t, newRun(world.Arranged(t, s, 13*time.Minute), after(25*time.Minute)).due())
		})
	}
}

func TestOnlyAWholeWatchIsProof(t *testing.T) {
	for _, s := range world.WithProof {
		t.Run(s.Name, func(t *testing.T) {
			begin := func(options release.Options) *run { return newRun(world.Arranged(t, s, time.Minute), options) }
			round := world.FirstRound(t, begin(world.ByDefault).Snapshot(), world.ByDefault)
			require.Equal(t, s.Blockers, world.Blockers(round))
			require.Contains(t, why.Text(round.Diagnosis, round.Tree), "bear this out. That orphans acme://m0, vpc-1:")

			r := begin(world.ByDefault)
			steps := r.due()
			require.Equal(t, "AcmeMachine/m0", world.Names(steps))
			require.Equal(t, []string{"acme://m0"}, capi.IDs(steps[0].Orphans))
			require.Len(t, r.retries, 11)
			for i, at := range r.retries {
				require.Equal(t, time.Duration(i)*time.Minute, at)
			}
			require.LessOrEqual(t, r.Elapsed, world.Settle+15*time.Second)

			refused := begin(world.ByDefault)
			refused.retryErr = errors.New("forbidden")
			require.Empty(t, refused.due())
			require.Contains(t, refused.text(), "the retry was not made, and so proves nothing: forbidden")

			for _, options := range []release.Options{world.ByDefault, after(0)} {
				working := begin(options)
				working.at(9*time.Minute+30*time.Second, func() {
					working.answer = func() { working.Works("AcmeMachine/m0", "terminating the instance") }
				})
				require.Empty(t, working.due())
				require.NotContains(t, working.text(), "topology-guard release")
			}

			silent := begin(world.ByDefault)
			silent.answer = func() {}
			isSeenGone := strings.Contains(s.Name, "that is gone")
			require.Equal(t, isSeenGone, len(silent.due()) > 0, "Hetzner's controller answers with nothing new")
			if !isSeenGone {
				require.Regexp(t, `(?s)did not answer a retry.*release clusters.cluster.x-k8s.io/prod .*--stuck-after=10m`, silent.text())
			}
		})
	}
}

func refusedLogin(w *world.World) { w.Logs("AcmeMachine/m0", world.KeysRefused) }

func TestWhatGetsOnDuringTheWatchIsLeft(t *testing.T) {
	fallsSilent := func(r *run) { r.answer = func() {} }
	for name, tc := range map[string]struct {
		arrange func(*world.World)
		when    time.Duration
		happen  func(*run)
	}{
		"a lock-out ends":                   {refusedLogin, 90 * time.Second, fallsSilent},
		"a blip ends":                       {refusedLogin, 20 * time.Second, fallsSilent},
		"the key works just before the end": {refusedLogin, world.Settle - time.Second, fallsSilent},
		"the password is mended, and the account stays locked": {refusedLogin, world.Settle - time.Second, func(r *run) {
			r.Get("Secret/prod-keys").Meta.ResourceVersion = "2"
		}},
		"a try fails in another way": {refusedLogin, 4*time.Minute + 30*time.Second, func(r *run) {
			r.Log = nil
			r.Logs("AcmeMachine/m0", world.Quota)
			r.at(5*time.Minute, func() { r.Log = nil; refusedLogin(r.World) })
		}},
		"the Secret comes back, for a role that cannot look": {world.WithProof[3].Arrange, 5 * time.Second, fallsSilent},
		"the Secret comes back, and the old error stands": {world.WithProof[0].Arrange, 5 * time.Second, func(r *run) {
			r.Add("Secret/prod-keys").Meta.Namespace = "acme-system"
		}},
	} {
		r := newRun(world.Arranged(t, world.Situation{Arrange: tc.arrange}, time.Hour), world.ByDefault)
		r.at(tc.when, func() { tc.happen(r) })
		require.Empty(t, world.Names(r.due()), name)
		require.GreaterOrEqual(t, r.Elapsed, tc.when, name)
	}
}

// vSphere's controller logs other lines before each error, and a reading may come between them.
func TestATryThatIsCaughtHalfwayIsNoWork(t *testing.T) {
	r := newRun(world.Arranged(t, world.Situation{Arrange: refusedLogin}, time.Hour), world.ByDefault)
	r.answer = func() {
		r.Log = nil
		r.Works("AcmeMachine/m0", "Handling deleted VSphereVM")
		r.at(r.Elapsed+4*time.Second, func() { r.Log = nil; refusedLogin(r.World) })
	}
	require.Equal(t, "AcmeMachine/m0", world.Names(r.due()))
}

func TestOldLinesAreNoAnswerToWhoeverCouldNotReadThemBefore(t *testing.T) {
	r := newRun(world.Arranged(t, world.WithProof[2], time.Hour), release.Options{Options: world.ByDefault.Options})
	refusedLogin(r.World)
	r.Hidden, r.answer = []string{"log"}, func() { r.Hidden = nil }
	require.Empty(t, r.due())
	require.Len(t, r.retries, 1)
}

func TestAGroundFreesOnlyTheFinalizersOfItsController(t *testing.T) {
	r := newRun(world.Arranged(t, world.WithProof[0], world.Day), world.ByDefault)
	machine := r.Get("AcmeMachine/m0")
	machine.Meta.Finalizers = append(machine.Meta.Finalizers, "backup.test/keep", "fleet.addons.cluster.x-k8s.io")
	steps := r.due()
	require.Len(t, steps, 1)
	require.Equal(t, []string{"acmemachine." + world.Infrastructure}, steps[0].Finalizers)
	r.planner.Released(steps[0])
	machine.Meta.Finalizers = machine.Meta.Finalizers[1:]
	require.Empty(t, r.due())
}

func TestAGoneOwnerIsAGroundOnlyForAKindThatStallsWithoutIt(t *testing.T) {
	for _, tc := range []struct{ kind, gone, said, released string }{
		{"OpenStackMachine", "Machine", "", "OpenStackMachine/m0"},
		{"OpenStackServer", "Machine", "", ""},
		{"AcmeMachine", "Cluster", "", ""},
		{"OpenStackServer", "Cluster", "Cluster prod does not exist", "OpenStackServer/m0"},
		{"OpenStackServer", "Cluster", "Waiting for the VM to be deleted", ""},
	} {
		r := newRun(world.New(t, 1), world.ByDefault)
		r.DeleteCluster(time.Second)
		r.Remove("AcmeMachine")
		r.Add(tc.kind+"/m0", strings.ToLower(tc.kind)+"."+world.Infrastructure).OwnedBy(r.Get("Machine/m0")).Deleted(time.Second)
		r.Remove(tc.gone)
		r.Subject = tc.kind + "/m0"
		if tc.said != "" {
			r.answer = func() { r.Log = nil; r.Works(r.Subject, tc.said) }
			r.answer()
		}
		steps := r.due()
		require.Equal(t, tc.released, world.Names(steps), tc)
		for _, s := range steps {
			require.Equal(t, tc.gone == "Cluster", s.Caveat == release.MayHaveMoved, tc)
		}
	}
}

func TestTheUsersTimeCountsFromWhenTheDeletionCouldGoOn(t *testing.T) {
	for name, resume := range map[string]func(*world.World){
		"it was unpaused":                    func(w *world.World) { w.Get("AcmeMachine/m0").Says("Paused=False", "NotPaused", "", time.Second) },
		"its controller has yet to see that": func(w *world.World) { w.Get("AcmeMachine/m0").Says("Paused=True", "Paused", "", world.Day) },
		"its Cluster was unpaused": func(w *world.World) {
			w.Get("Cluster/prod").Meta.ManagedFields = []metav1.ManagedFieldsEntry{
				{Time: new(metav1.NewTime(world.Now)), FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:paused":{}}}`)},
			}
		},
		"its controller came back": func(w *world.World) { w.Managers["acme"].AvailableSince = world.Now.Add(-time.Second) },
		"its child went":           func(w *world.World) { w.Remove("AcmeMachine") },
	} {
		for _, options := range []release.Options{world.ByDefault, after(time.Hour)} {
			require.Empty(t, newRun(world.Arranged(t, world.Situation{Arrange: resume}, 3*time.Hour), options).due(), name)
		}
	}
	require.NotEmpty(t, newRun(world.Arranged(t, world.Situation{Arrange: func(*world.World) {}}, 3*time.Hour), after(time.Hour)).due())
}

func TestFailedTriesDoNotRestartTheUsersTime(t *testing.T) {
	r := newRun(world.New(t, 0), release.Options{Options: after(time.Minute).Options, Settle: 5 * time.Second})
	r.Delete(30*time.Second, "Cluster", "AcmeCluster")
	r.tick = func() {
		for object, condition := range map[string]string{"Cluster/prod": "InfrastructureReady=False", "AcmeCluster/prod": "VpcReady=False"} {
			r.Get(object).Conditions = nil
			r.Get(object).Says(condition, "DeletingFailed", "DependencyViolation", time.Second-r.Elapsed)
		}
		r.Log = nil
		r.Works("AcmeCluster/prod", fmt.Sprint("the next try is at step ", r.Elapsed))
	}
	r.tick()
	require.Equal(t, "AcmeCluster/prod", world.Names(r.due()))
	require.Equal(t, 35*time.Second, r.Elapsed)
}

func TestOneWaitAndOneQuestionEndAWholeCluster(t *testing.T) {
	for name, tc := range map[string]struct {
		options      release.Options
		first, later string
		released     string
	}{
		"the login is refused":          {world.ByDefault, world.KeysRefused, world.KeysRefused, "AcmeCluster/prod"},
		"the next fails in another way": {world.ByDefault, world.KeysRefused, world.Quota, ""},
		"the user's time is up":         {after(2 * time.Hour), world.Quota, world.Quota, "AcmeCluster/prod"},
		"and the next does not fail":    {after(2 * time.Hour), world.Quota, "", ""},
		"or the first had not failed":   {after(2 * time.Hour), "", world.Quota, ""},
	} {
		r := newRun(world.New(t, 1), tc.options)
		r.DeleteCluster(3 * time.Hour)
		if tc.first != "" {
			r.Logs("AcmeMachine/m0", tc.first)
		}
		require.Equal(t, "AcmeMachine/m0", world.Names(r.due()), name)

		r.Remove("MachineDeployment", "MachineSet", "Machine", "AcmeMachine")
		r.Log = nil
		r.Delete(-r.Elapsed, "AcmeCluster")
		if tc.later != "" {
			r.Logs("AcmeCluster/prod", tc.later)
		}
		require.Equal(t, tc.released, world.Names(r.due()), name)
		require.Less(t, r.Elapsed, world.Settle+2*time.Minute, name)
		require.Equal(t, 1, r.questions, name)
	}
}

func TestWhatWasNotShownTakesAnotherQuestion(t *testing.T) {
	r := newRun(world.Arranged(t, world.WithProof[0], time.Hour), world.ByDefault)
	r.at(time.Minute, func() { r.Get("AcmeMachine/m0").Spec = "{providerID: 'acme://another'}" })
	require.Equal(t, []string{"acme://another"}, capi.IDs(r.due()[0].Orphans))
	require.Equal(t, 2, r.questions)
}

func TestTheMachineOfAProvidersObjectThatHasGoneMayBeGoneToo(t *testing.T) {
	r := newRun(world.Arranged(t, world.Situation{Arrange: func(w *world.World) { w.Remove("AcmeMachine") }}, world.Day), world.Impatient)
	step := r.due()[0]
	require.Equal(t, []string{"acme://m0"}, capi.IDs(step.Orphans))
	require.Equal(t, release.MayBeGone, step.Caveat)
}

func TestAMachineWhoseVMWasListedOrphansNothingMore(t *testing.T) {
	r := newRun(world.New(t, 1), world.Impatient)
	r.DeleteCluster(world.Day)
	require.Equal(t, "AcmeMachine/m0", world.Names(r.due()))
	r.Remove("AcmeMachine")
	steps := r.due()
	require.Equal(t, "Machine/m0", world.Names(steps))
	require.Empty(t, steps[0].Orphans)
}
