package answers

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
)

// run is one of release --blockers --yes.
type run struct {
	*world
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
func newRun(w *world, options release.Options) *run {
	return &run{world: w, planner: release.NewPlanner(options), answer: w.failAgain, tick: func() {}}
}

func (w *world) failAgain() {
	at := now.Add(w.elapsed)
	for i, line := range w.log {
		if line.Error {
			w.log[i].Last = at
		}
	}
	for i, event := range w.events {
		if event.Last.After(now.Add(-time.Minute)) {
			w.events[i].Last = at
		}
	}
	for _, p := range w.parts {
		for i, condition := range p.conditions {
			p.conditions[i] = strings.Replace(condition, `not found"`, `not found, again"`, 1)
		}
	}
}

// due goes on until something is to be released, or all has been left.
func (r *run) due() []release.Step {
	for {
		round, err := r.planner.Next(r.snapshot())
		require.NoError(r.t, err)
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
			r.retries = append(r.retries, r.elapsed)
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
	for end := r.elapsed + length; r.elapsed < end; r.tick() {
		r.elapsed += time.Second
	}
}

// at makes something happen during the run.
func (r *run) at(when time.Duration, happen func()) {
	earlier := r.tick
	r.tick = func() {
		if earlier(); r.elapsed == when {
			happen()
		}
	}
}

// text is what the run would print if it ended now.
func (r *run) text() string {
	round, err := r.planner.Next(r.snapshot())
	require.NoError(r.t, err)
	return why.Text(round.Diagnosis, round.Tree)
}

func after(limit time.Duration) release.Options {
	return release.Options{Options: evidence.Options{Patience: evidence.StuckAfter(limit)}, Settle: settle}
}

func TestWithoutProofABlockerIsLeftUntilTheUserGivesATime(t *testing.T) {
	for _, s := range withoutProof {
		t.Run(s.name, func(t *testing.T) {
			blocker, _, _ := strings.Cut(s.blockers, " ")
			round := firstRound(t, arranged(t, s, 13*time.Minute).snapshot(), byDefault)
			require.Equal(t, s.blockers, blockers(round))
			require.Empty(t, round.Unshown)
			require.Empty(t, newRun(arranged(t, s, day), byDefault).due())

			command := regexp.MustCompile(`topology-guard release clusters.cluster.x-k8s.io/prod .*--blockers .*--stuck-after=(10m)\n`)
			limit, err := time.ParseDuration(command.FindStringSubmatch(why.Text(round.Diagnosis, round.Tree))[1])
			require.NoError(t, err)
			require.Equal(t, blocker, names(newRun(arranged(t, s, 13*time.Minute), after(limit)).due()), "the command that why prints")
			require.Empty(t, newRun(arranged(t, s, 13*time.Minute), after(25*time.Minute)).due())
		})
	}
}

func TestOnlyAWholeWatchIsProof(t *testing.T) {
	for _, s := range withProof {
		t.Run(s.name, func(t *testing.T) {
			begin := func(options release.Options) *run { return newRun(arranged(t, s, time.Minute), options) }
			round := firstRound(t, begin(byDefault).snapshot(), byDefault)
			require.Equal(t, s.blockers, blockers(round))
			require.Contains(t, why.Text(round.Diagnosis, round.Tree), "bear this out. That orphans acme://m0, vpc-1:")

			r := begin(byDefault)
			steps := r.due()
			require.Equal(t, "AcmeMachine/m0", names(steps))
			require.Equal(t, []string{"acme://m0"}, capi.IDs(steps[0].Orphans))
			require.Len(t, r.retries, 11)
			for i, at := range r.retries {
				require.Equal(t, time.Duration(i)*time.Minute, at)
			}
			require.LessOrEqual(t, r.elapsed, settle+15*time.Second)

			refused := begin(byDefault)
			refused.retryErr = errors.New("forbidden")
			require.Empty(t, refused.due())
			require.Contains(t, refused.text(), "the retry was not made, and so proves nothing: forbidden")

			for _, options := range []release.Options{byDefault, after(0)} {
				working := begin(options)
				working.at(9*time.Minute+30*time.Second, func() {
					working.answer = func() { working.works("AcmeMachine/m0", "terminating the instance") }
				})
				require.Empty(t, working.due())
				require.NotContains(t, working.text(), "topology-guard release")
			}

			silent := begin(byDefault)
			silent.answer = func() {}
			isSeenGone := strings.Contains(s.name, "that is gone")
			require.Equal(t, isSeenGone, len(silent.due()) > 0, "Hetzner's controller answers with nothing new")
			if !isSeenGone {
				require.Regexp(t, `(?s)did not answer a retry.*release clusters.cluster.x-k8s.io/prod .*--stuck-after=10m`, silent.text())
			}
		})
	}
}

func refusedLogin(w *world) { w.logs("AcmeMachine/m0", keysRefused) }

func TestWhatGetsOnDuringTheWatchIsLeft(t *testing.T) {
	fallsSilent := func(r *run) { r.answer = func() {} }
	for name, tc := range map[string]struct {
		arrange func(*world)
		when    time.Duration
		happen  func(*run)
	}{
		"a lock-out ends":                   {refusedLogin, 90 * time.Second, fallsSilent},
		"a blip ends":                       {refusedLogin, 20 * time.Second, fallsSilent},
		"the key works just before the end": {refusedLogin, settle - time.Second, fallsSilent},
		"the password is mended, and the account stays locked": {refusedLogin, settle - time.Second, func(r *run) {
			r.get("Secret/prod-keys").meta.ResourceVersion = "2"
		}},
		"a try fails in another way": {refusedLogin, 4*time.Minute + 30*time.Second, func(r *run) {
			r.log = nil
			r.logs("AcmeMachine/m0", quota)
			r.at(5*time.Minute, func() { r.log = nil; refusedLogin(r.world) })
		}},
		"the Secret comes back, for a role that cannot look": {withProof[3].arrange, 5 * time.Second, fallsSilent},
		"the Secret comes back, and the old error stands": {withProof[0].arrange, 5 * time.Second, func(r *run) {
			r.add("Secret/prod-keys").meta.Namespace = "acme-system"
		}},
	} {
		r := newRun(arranged(t, situation{arrange: tc.arrange}, time.Hour), byDefault)
		r.at(tc.when, func() { tc.happen(r) })
		require.Empty(t, names(r.due()), name)
		require.GreaterOrEqual(t, r.elapsed, tc.when, name)
	}
}

// vSphere's controller logs other lines before each error, and a reading may come between them.
func TestATryThatIsCaughtHalfwayIsNoWork(t *testing.T) {
	r := newRun(arranged(t, situation{arrange: refusedLogin}, time.Hour), byDefault)
	r.answer = func() {
		r.log = nil
		r.works("AcmeMachine/m0", "Handling deleted VSphereVM")
		r.at(r.elapsed+4*time.Second, func() { r.log = nil; refusedLogin(r.world) })
	}
	require.Equal(t, "AcmeMachine/m0", names(r.due()))
}

func TestOldLinesAreNoAnswerToWhoeverCouldNotReadThemBefore(t *testing.T) {
	r := newRun(arranged(t, withProof[2], time.Hour), release.Options{Options: byDefault.Options})
	refusedLogin(r.world)
	r.hidden, r.answer = []string{"log"}, func() { r.hidden = nil }
	require.Empty(t, r.due())
	require.Len(t, r.retries, 1)
}

// works adds a line to the provider's log that is no error.
func (w *world) works(object, message string) {
	w.logs(object, message)
	line := &w.log[len(w.log)-1]
	line.Error, line.Last = false, now.Add(w.elapsed)
}

func TestAGroundFreesOnlyTheFinalizersOfItsController(t *testing.T) {
	r := newRun(arranged(t, withProof[0], day), byDefault)
	machine := r.get("AcmeMachine/m0")
	machine.meta.Finalizers = append(machine.meta.Finalizers, "backup.test/keep", "fleet.addons.cluster.x-k8s.io")
	steps := r.due()
	require.Len(t, steps, 1)
	require.Equal(t, []string{"acmemachine." + infrastructure}, steps[0].Finalizers)
	r.planner.Released(steps[0])
	machine.meta.Finalizers = machine.meta.Finalizers[1:]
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
		r := newRun(newWorld(t, 1), byDefault)
		r.deleteCluster(time.Second)
		r.remove("AcmeMachine")
		r.add(tc.kind+"/m0", strings.ToLower(tc.kind)+"."+infrastructure).ownedBy(r.get("Machine/m0")).deleted(time.Second)
		r.remove(tc.gone)
		r.subject = tc.kind + "/m0"
		if tc.said != "" {
			r.answer = func() { r.log = nil; r.works(r.subject, tc.said) }
			r.answer()
		}
		steps := r.due()
		require.Equal(t, tc.released, names(steps), tc)
		for _, s := range steps {
			require.Equal(t, tc.gone == "Cluster", s.Caveat == release.MayHaveMoved, tc)
		}
	}
}

func TestTheUsersTimeCountsFromWhenTheDeletionCouldGoOn(t *testing.T) {
	for name, resume := range map[string]func(*world){
		"it was unpaused":                    func(w *world) { w.get("AcmeMachine/m0").says("Paused=False", "NotPaused", "", time.Second) },
		"its controller has yet to see that": func(w *world) { w.get("AcmeMachine/m0").says("Paused=True", "Paused", "", day) },
		"its Cluster was unpaused": func(w *world) {
			w.get("Cluster/prod").meta.ManagedFields = []metav1.ManagedFieldsEntry{
				{Time: new(metav1.NewTime(now)), FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:paused":{}}}`)},
			}
		},
		"its controller came back": func(w *world) { w.managers["acme"].AvailableSince = now.Add(-time.Second) },
		"its child went":           func(w *world) { w.remove("AcmeMachine") },
	} {
		for _, options := range []release.Options{byDefault, after(time.Hour)} {
			require.Empty(t, newRun(arranged(t, situation{arrange: resume}, 3*time.Hour), options).due(), name)
		}
	}
	require.NotEmpty(t, newRun(arranged(t, situation{arrange: func(*world) {}}, 3*time.Hour), after(time.Hour)).due())
}

func TestFailedTriesDoNotRestartTheUsersTime(t *testing.T) {
	r := newRun(newWorld(t, 0), release.Options{Options: after(time.Minute).Options, Settle: 5 * time.Second})
	r.delete(30*time.Second, "Cluster", "AcmeCluster")
	r.tick = func() {
		for object, condition := range map[string]string{"Cluster/prod": "InfrastructureReady=False", "AcmeCluster/prod": "VpcReady=False"} {
			r.get(object).conditions = nil
			r.get(object).says(condition, "DeletingFailed", "DependencyViolation", time.Second-r.elapsed)
		}
		r.log = nil
		r.works("AcmeCluster/prod", fmt.Sprint("the next try is at step ", r.elapsed))
	}
	r.tick()
	require.Equal(t, "AcmeCluster/prod", names(r.due()))
	require.Equal(t, 35*time.Second, r.elapsed)
}

func TestOneWaitAndOneQuestionEndAWholeCluster(t *testing.T) {
	for name, tc := range map[string]struct {
		options      release.Options
		first, later string
		released     string
	}{
		"the login is refused":          {byDefault, keysRefused, keysRefused, "AcmeCluster/prod"},
		"the next fails in another way": {byDefault, keysRefused, quota, ""},
		"the user's time is up":         {after(2 * time.Hour), quota, quota, "AcmeCluster/prod"},
		"and the next does not fail":    {after(2 * time.Hour), quota, "", ""},
		"or the first had not failed":   {after(2 * time.Hour), "", quota, ""},
	} {
		r := newRun(newWorld(t, 1), tc.options)
		r.deleteCluster(3 * time.Hour)
		if tc.first != "" {
			r.logs("AcmeMachine/m0", tc.first)
		}
		require.Equal(t, "AcmeMachine/m0", names(r.due()), name)

		r.remove("MachineDeployment", "MachineSet", "Machine", "AcmeMachine")
		r.log = nil
		r.delete(-r.elapsed, "AcmeCluster")
		if tc.later != "" {
			r.logs("AcmeCluster/prod", tc.later)
		}
		require.Equal(t, tc.released, names(r.due()), name)
		require.Less(t, r.elapsed, settle+2*time.Minute, name)
		require.Equal(t, 1, r.questions, name)
	}
}

func TestWhatWasNotShownTakesAnotherQuestion(t *testing.T) {
	r := newRun(arranged(t, withProof[0], time.Hour), byDefault)
	r.at(time.Minute, func() { r.get("AcmeMachine/m0").spec = "{providerID: 'acme://another'}" })
	require.Equal(t, []string{"acme://another"}, capi.IDs(r.due()[0].Orphans))
	require.Equal(t, 2, r.questions)
}

func TestTheMachineOfAProvidersObjectThatHasGoneMayBeGoneToo(t *testing.T) {
	r := newRun(arranged(t, situation{arrange: func(w *world) { w.remove("AcmeMachine") }}, day), impatient)
	step := r.due()[0]
	require.Equal(t, []string{"acme://m0"}, capi.IDs(step.Orphans))
	require.Equal(t, release.MayBeGone, step.Caveat)
}

func TestAMachineWhoseVMWasListedOrphansNothingMore(t *testing.T) {
	r := newRun(newWorld(t, 1), impatient)
	r.deleteCluster(day)
	require.Equal(t, "AcmeMachine/m0", names(r.due()))
	r.remove("AcmeMachine")
	steps := r.due()
	require.Equal(t, "Machine/m0", names(steps))
	require.Empty(t, steps[0].Orphans)
}
