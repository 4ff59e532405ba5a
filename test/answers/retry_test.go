package answers

import (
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
	"github.com/topology-guard/topology-guard/internal/stuck/causes"
)

// run is one of release --blockers --yes.
type run struct {
	*world
	options release.Options
	memory  release.Memory
	// answer plays the controller when it is asked to try again, and tick as each second passes.
	answer, tick func()
	refusesRetry bool
}

// newRun has a controller that answers each retry by saying again what it last said.
func newRun(w *world, options release.Options) *run {
	return &run{world: w, options: options, answer: w.failAgain, tick: func() {}}
}

func (w *world) failAgain() {
	at := now.Add(w.elapsed)
	for i, line := range w.log {
		if line.Error {
			w.log[i].Last = at
		}
	}
	for i, event := range w.events {
		if now.Sub(event.Last) < time.Minute {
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
		round, memory, err := release.Next(r.snapshot(), r.options, r.memory)
		require.NoError(r.t, err)
		r.memory = memory
		for _, s := range round.Unasked {
			memory.Asked(s.Object, causes.Retry{At: round.Diagnosis.Now, Before: round.Diagnosis, Failed: r.refusesRetry})
		}
		if len(round.Unasked)+len(round.Soon) == 0 {
			return round.Due
		}
		r.elapsed += time.Second
		r.tick()
		if len(round.Unasked) > 0 {
			r.answer()
		}
	}
}

func after(limit time.Duration) release.Options {
	return release.Options{Options: causes.Options{Patience: causes.StuckAfter(limit)}, Settle: settle}
}

func TestWithoutProofABlockerIsLeftUntilTheUserGivesATime(t *testing.T) {
	for _, s := range withoutProof {
		t.Run(s.name, func(t *testing.T) {
			blocker, _, _ := strings.Cut(s.blockers, " ")
			round := firstRound(t, arranged(t, s, 13*time.Minute).snapshot(), byDefault)
			require.Equal(t, s.blockers, blockers(round))
			require.Empty(t, round.Hoped())
			require.Empty(t, newRun(arranged(t, s, day), byDefault).due())

			command := regexp.MustCompile(`topology-guard release .* --blockers .*--stuck-after=(\w+)`)
			limit, err := time.ParseDuration(command.FindStringSubmatch(why.Text(round.Diagnosis, round.Tree))[1])
			require.NoError(t, err)
			require.Equal(t, blocker, names(newRun(arranged(t, s, 13*time.Minute), after(limit)).due()), "the command that why prints")
			require.Empty(t, newRun(arranged(t, s, 13*time.Minute), after(15*time.Minute)).due())
		})
	}
}

func TestOnlyAnAnswerToTheRetryIsProof(t *testing.T) {
	for _, s := range withProof {
		t.Run(s.name, func(t *testing.T) {
			r := newRun(arranged(t, s, time.Minute), byDefault)
			round := firstRound(t, r.snapshot(), byDefault)
			require.Equal(t, s.blockers, blockers(round))
			require.Empty(t, round.Due)
			require.Contains(t, why.Text(round.Diagnosis, round.Tree), "if a retry bears this out. That orphans acme://m0, vpc-1:")
			steps := r.due()
			require.Equal(t, "AcmeMachine/m0", names(steps))
			require.Equal(t, []string{"acme://m0"}, capi.IDs(steps[0].Orphans))
			require.Equal(t, settle, r.elapsed)

			refused := newRun(arranged(t, s, time.Minute), byDefault)
			refused.refusesRetry = true
			require.Empty(t, refused.due())

			working := newRun(arranged(t, s, time.Minute), impatient)
			working.options.Settle = settle
			working.answer = func() { working.works("AcmeMachine/m0", "terminating the instance") }
			require.Empty(t, working.due())

			if !strings.HasSuffix(s.blockers, "not-ready") {
				silent := newRun(arranged(t, s, time.Minute), byDefault)
				silent.answer = func() {}
				require.Empty(t, silent.due())
			}
		})
	}
}

// works adds a line to the provider's log that is no error.
func (w *world) works(object, message string) {
	w.logs(object, message, 0)
	line := &w.log[len(w.log)-1]
	line.Error, line.First, line.Last = false, now.Add(w.elapsed), now.Add(w.elapsed)
}

func TestAGroundFreesOnlyTheFinalizersOfItsController(t *testing.T) {
	for _, lose := range []func(*world){withProof[0].arrange, func(w *world) { w.remove("Cluster") }, func(w *world) { w.remove("Machine") }} {
		r := newRun(arranged(t, situation{arrange: lose}, day), byDefault)
		r.subject = "AcmeMachine/m0"
		machine := r.get(r.subject)
		machine.meta.Finalizers = append(machine.meta.Finalizers, "backup.test/keep", "fleet.addons.cluster.x-k8s.io")
		steps := r.due()
		require.Len(t, steps, 1)
		require.Equal(t, []string{"acmemachine." + infrastructure}, steps[0].Finalizers)
		machine.meta.Finalizers = machine.meta.Finalizers[1:]
		require.Empty(t, r.due())
	}
}

func TestWhatHasLostItsClusterIsLeftWhileItIsAtWork(t *testing.T) {
	for said, released := range map[string]string{"Cluster prod does not exist": "AcmeMachine/m0", "Waiting for the VM to be deleted": ""} {
		r := newRun(newWorld(t, 1), byDefault)
		r.deleteCluster(time.Second)
		r.remove("Cluster")
		r.works("AcmeMachine/m0", said)
		r.answer = func() { r.log = nil; r.works("AcmeMachine/m0", said) }
		require.Equal(t, released, names(r.due()), said)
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
	r := newRun(newWorld(t, 0), after(time.Minute))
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
	require.Equal(t, 30*time.Second, r.elapsed)
}

func TestOneRunGoesOnFromTheMachinesToTheNetwork(t *testing.T) {
	r := newRun(newWorld(t, 1), byDefault)
	r.deleteCluster(time.Hour)
	r.logs("AcmeMachine/m0", keysRefused, 11*time.Minute)
	require.Equal(t, "AcmeMachine/m0", names(r.due()))

	r.remove("MachineDeployment", "MachineSet", "Machine", "AcmeMachine")
	r.log = nil
	r.delete(-r.elapsed, "AcmeCluster")
	r.logs("AcmeCluster/prod", keysRefused, -r.elapsed)
	steps := r.due()
	require.Equal(t, "AcmeCluster/prod", names(steps))
	require.Equal(t, []string{"vpc-1"}, capi.IDs(steps[0].Orphans))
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
