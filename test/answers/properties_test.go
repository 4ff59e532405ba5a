package answers

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/cli/release"
	"github.com/topology-guard/topology-guard/internal/cli/why"
	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

var effort = flag.Uint64("effort", 1, "try the properties on this many times as many seeds")

// dice makes the choices of one seed.
type dice struct{ *rand.Rand }

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

func (d dice) age() time.Duration {
	return pick(d, time.Second, time.Minute, 9*time.Minute, 11*time.Minute, time.Hour, 3*time.Hour, day)
}

func (d dice) message() string {
	return pick(d, keysMissing, keysRefused, "DependencyViolation", "failed to delete", "under way", `AcmeClusterIdentity "prod" not found`)
}

// twists are what can happen to a cluster. Each is given one of its objects.
var twists = []func(*world, dice, *part){
	func(_ *world, d dice, p *part) { p.deleted(d.age()) },
	func(w *world, d dice, p *part) { w.delete(d.age(), p.kind) },
	func(w *world, _ dice, p *part) { w.remove(p.String()) },
	func(w *world, _ dice, p *part) { w.remove(p.kind) },
	func(w *world, _ dice, _ *part) { w.remove("Secret/prod-keys") },
	func(w *world, _ dice, _ *part) { w.remove("MachineDeployment", "MachineSet", "Machine", "AcmeMachine") },
	func(_ *world, _ dice, p *part) { p.meta.OwnerReferences = nil },
	func(w *world, d dice, p *part) { p.ownedBy(pick(d, w.parts...)) },
	func(w *world, d dice, p *part) { p.ownedBy(pick(d, w.parts...).ownedBy(p)) },
	func(w *world, d dice, _ *part) { w.addMachine(fmt.Sprint("stray", d.Int())) },
	func(w *world, d dice, _ *part) { // As Cluster API leaves it when the workers have gone.
		w.remove("MachineDeployment", "MachineSet", "Machine/m0", "Machine/m1", "Machine/m2")
		w.delete(d.age(), "Cluster", "KubeadmControlPlane")
		w.addMachine(fmt.Sprint("stray", d.Int()))
	},
	func(_ *world, _ dice, p *part) { p.meta.Finalizers = append(p.meta.Finalizers, "backup.test/keep") },
	func(_ *world, d dice, p *part) {
		p.annotated(pick(d, capi.PausedAnnotation, capi.MoveAnnotation, kcpHook))
	},
	func(_ *world, d dice, p *part) {
		p.says(pick(d, "Ready=False", "CredentialsReady=False", "Deleting=True"), pick(d, "Failed", "Deleting", "DrainingNode"), d.message(), d.age())
	},
	func(w *world, d dice, p *part) {
		last := d.age()
		w.event(p.String(), d.message(), last).Author = pick(d, "acme-controller", "acmemachine-controller", "kyverno")
	},
	func(w *world, d dice, p *part) { w.logs(p.String(), d.message()) },
	func(w *world, d dice, _ *part) { w.stop(pick(d, "capi", "acme", "kcp"), d.age()) },
	func(w *world, d dice, _ *part) { w.managers[pick(d, "acme", "kcp")].Provider = "" },
	func(w *world, d dice, p *part) {
		w.add(fmt.Sprint("Disk/d", d.Int()), "operator.acme.test/disk").ownedBy(p).deleted(d.age())
	},
	func(w *world, d dice, _ *part) { w.namespace.deleted(d.age()); w.subject = "Namespace/" + home },
}

// generate returns a world of which most are being deleted.
func generate(t *testing.T, seed uint64) (*world, dice) {
	d := dice{rand.New(rand.NewPCG(seed, 17))}
	w := newWorld(t, d.IntN(4))
	if d.IntN(3) == 0 {
		w.addControlPlane("a", "b")
	}
	if d.IntN(4) > 0 {
		w.deleteCluster(d.age())
	}
	for range d.IntN(8) {
		if len(w.parts) > 0 {
			pick(d, twists...)(w, d, pick(d, w.parts...))
		}
	}
	// A Secret has no grace period, so the API server removes it at once unless a finalizer holds it.
	w.parts = slices.DeleteFunc(w.parts, func(p *part) bool {
		return p.kind == "Secret" && p.meta.DeletionTimestamp != nil && len(p.meta.Finalizers) == 0
	})
	return w, d
}

// forSeeds tries a property on many worlds. It reports whether a world put it to the test, and enough of them must.
func forSeeds(t *testing.T, seeds uint64, property func(*testing.T, *world, dice) bool) {
	t.Parallel()
	seeds *= *effort
	var telling uint64
	for seed := range seeds {
		if try(t, seed, property) {
			telling++
		}
	}
	require.Greater(t, telling, seeds/5)
}

func try(t *testing.T, seed uint64, property func(*testing.T, *world, dice) bool) bool {
	w, d := generate(t, seed)
	defer func() {
		if t.Failed() {
			t.Logf("the seed is %d, and its objects are:", seed)
			for _, p := range w.parts {
				var owners []types.UID
				for _, owner := range p.meta.OwnerReferences {
					owners = append(owners, owner.UID)
				}
				t.Log(p, p.meta.DeletionTimestamp, p.meta.Finalizers, p.meta.Annotations, owners, p.conditions)
			}
			t.Logf("Events: %+v\nlog: %+v\nLeases: %v\nhidden: %v\nsubject: %s", w.events, w.log, w.renewed, w.hidden, w.subject)
		}
	}()
	return property(t, w, d)
}

func planned(t *testing.T, s *snapshot.Snapshot, options release.Options) sets.Set[string] {
	round, all := firstRound(t, s, options), sets.New[string]()
	for _, step := range round.Unshown {
		for _, finalizer := range step.Finalizers {
			all.Insert(step.String() + " " + finalizer)
		}
	}
	return all
}

// The worlds have no webhook in the way: one that is hidden is not foreseen, but refuses the write all the same. Nor have
// they a child of a kind that is no provider's, which the rule lets a role do without.
func TestHidingASourceNeverMakesMoreReleasable(t *testing.T) {
	hideable := slices.Clone(sources)
	for _, kind := range kinds {
		hideable = append(hideable, kind.Kind)
	}
	forSeeds(t, 1500, func(t *testing.T, w *world, d dice) (telling bool) {
		options := pick(d, byDefault, byDefault, impatient)
		if len(w.all("Secret/prod-keys")) > 0 { // A role that may not look takes the controller's word that it is gone.
			w.forget(keysMissing)
		}
		w.hidden = pick(d, nil, nil, []string{pick(d, hideable...)})
		whole := w.snapshot()
		before := planned(t, whole, options)
		for _, name := range hideable {
			after := planned(t, hide(whole, name), options)
			require.Empty(t, sets.List(after.Difference(before)), "with %s hidden", name)
			telling = telling || len(after) < len(before)
		}
		return telling
	})
}

func (w *world) forget(words string) {
	w.log = slices.DeleteFunc(w.log, func(line snapshot.LogLine) bool { return line.Text == words })
	w.events = slices.DeleteFunc(w.events, func(event snapshot.Event) bool { return event.Message == words })
	for _, p := range w.parts {
		p.conditions = slices.DeleteFunc(p.conditions, func(c string) bool { return strings.Contains(c, strconv.Quote(words)) })
	}
}

// TestNoSafeStepLetsADeletionBegin holds for any cause of a Cluster whose machines are all untouched.
func TestNoSafeStepLetsADeletionBegin(t *testing.T) {
	for name, halt := range map[string]func(*world, *part){
		"a pause":        func(_ *world, cluster *part) { cluster.spec = "{paused: true}" },
		"the annotation": func(_ *world, cluster *part) { cluster.annotated(capi.PausedAnnotation) },
		"no manager":     func(w *world, _ *part) { w.stop("capi", time.Hour) },
		"a failure":      func(_ *world, cluster *part) { cluster.says("Deleting=True", "InternalError", "failed", time.Hour) },
		"an extension": func(_ *world, cluster *part) {
			cluster.says("Deleting=True", "WaitingForBeforeDeleteHook", "", time.Hour)
		},
	} {
		w := newWorld(t, 2)
		halt(w, w.get("Cluster/prod").deleted(time.Hour))
		round := firstRound(t, w.snapshot(), byDefault)
		cause := why.NewReport(round.Diagnosis, round.Tree).Blockers[0].Cause
		require.Regexp(t, `has not begun.*destroys 2 machines: at the provider, acme://m0, acme://m1, vpc-1`, fmt.Sprint(cause), name)
		require.Contains(t, cause.Fix, "deleted-by-mistake.md", name)
		require.True(t, slices.ContainsFunc(cause.Remedies, func(r causes.Remedy) bool { return r.Risk == causes.Destroys }), name)
		require.NotRegexp(t, "patch|annotate", cause.Command, name)
		requireHonestRisks(t, cause)
	}
}

// waitsInTruth goes by the world as it was made, and not by the product's graph.
func (w *world) waitsInTruth(p *part) bool {
	for _, other := range w.parts {
		isChild := other != p && slices.ContainsFunc(other.meta.OwnerReferences, p.isNamedBy)
		isCredential := capi.IsCredential(other.kind) // It waits for its owner.
		isMachine := other.kind == "Machine" || other.kind == "AcmeMachine"
		switch {
		case isChild && !isCredential && other.meta.DeletionTimestamp != nil:
			return true
		case isMachine && slices.Contains([]string{"Cluster", "AcmeCluster", "KubeadmControlPlane"}, p.kind):
			return true
		case other.kind == "AcmeCluster" && p.kind == "AcmeClusterIdentity":
			return true
		}
	}
	return p.kind == "Secret" && len(w.all("AcmeCluster")) > 0 && len(w.all("AcmeClusterIdentity")) > 0
}

func TestNothingThatWaitsForAnotherObjectIsInAPlan(t *testing.T) {
	forSeeds(t, 2000, func(t *testing.T, w *world, _ dice) bool {
		round := firstRound(t, w.snapshot(), impatient)
		for _, step := range round.Unshown {
			require.True(t, step.Terminating(), step)
			require.False(t, w.waitsInTruth(w.get(step.String())), step)
			requireHonestRisks(t, round.Diagnosis.Explain(step.Object))
		}
		return len(round.Unshown) > 0
	})
}

// answer is all that the commands say about a snapshot.
func answer(t *testing.T, s *snapshot.Snapshot) string {
	d, err := causes.New(s, byDefault.Options)
	require.NoError(t, err)
	tree := d.Tree(nil)
	report, err := json.MarshalIndent(why.NewReport(d, tree), "", " ")
	require.NoError(t, err)
	return fmt.Sprintln(why.Text(d, tree), string(report), d.Stuck(), sets.List(planned(t, s, byDefault)))
}

func shuffle[T any](d dice, list []T) {
	d.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
}

func TestTheOrderOfObjectsChangesNothing(t *testing.T) {
	forSeeds(t, 600, func(t *testing.T, w *world, d dice) bool {
		before := answer(t, w.snapshot())
		shuffle(d, w.parts)
		shuffle(d, w.events)
		shuffle(d, w.log)
		s := w.snapshot()
		shuffle(d, s.Kinds)
		require.Equal(t, before, answer(t, s))
		return len(w.parts) > 2
	})
}

func TestSavingAndLoadingChangesNothing(t *testing.T) {
	forSeeds(t, 400, func(t *testing.T, w *world, d dice) bool {
		w.hidden = []string{pick(d, sources...)}
		s := w.snapshot()
		var file bytes.Buffer
		require.NoError(t, s.Save(&file))
		loaded, err := snapshot.Load(&file, "-")
		require.NoError(t, err)
		require.Equal(t, answer(t, s), answer(t, loaded))
		return len(w.parts) > 2
	})
}
