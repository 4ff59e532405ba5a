package answers

import (
	"bytes"
	"encoding/json"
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
	"github.com/topology-guard/topology-guard/test/world"
)

// twists are what can happen to a cluster. Each is given one of its objects.
var twists = []func(*world.World, world.Dice, *world.Part){
	func(_ *world.World, d world.Dice, p *world.Part) { p.Deleted(d.Age()) },
	func(w *world.World, d world.Dice, p *world.Part) { w.Delete(d.Age(), p.Kind) },
	func(w *world.World, _ world.Dice, p *world.Part) { w.Remove(p.String()) },
	func(w *world.World, _ world.Dice, p *world.Part) { w.Remove(p.Kind) },
	func(w *world.World, _ world.Dice, _ *world.Part) { w.Remove("Secret/prod-keys") },
	func(w *world.World, _ world.Dice, _ *world.Part) {
		w.Remove("MachineDeployment", "MachineSet", "Machine", "AcmeMachine")
	},
	func(_ *world.World, _ world.Dice, p *world.Part) { p.Meta.OwnerReferences = nil },
	func(w *world.World, d world.Dice, p *world.Part) { p.OwnedBy(world.Pick(d, w.Parts...)) },
	func(w *world.World, d world.Dice, p *world.Part) { p.OwnedBy(world.Pick(d, w.Parts...).OwnedBy(p)) },
	func(w *world.World, d world.Dice, _ *world.Part) { w.AddMachine(fmt.Sprint("stray", d.Int())) },
	func(w *world.World, d world.Dice, _ *world.Part) { // As Cluster API leaves it when the workers have gone.
		w.Remove("MachineDeployment", "MachineSet", "Machine/m0", "Machine/m1", "Machine/m2")
		w.Delete(d.Age(), "Cluster", "KubeadmControlPlane")
		w.AddMachine(fmt.Sprint("stray", d.Int()))
	},
	func(_ *world.World, _ world.Dice, p *world.Part) {
		p.Meta.Finalizers = append(p.Meta.Finalizers, "backup.test/keep")
	},
	func(_ *world.World, d world.Dice, p *world.Part) {
		p.Annotated(world.Pick(d, capi.PausedAnnotation, capi.MoveAnnotation, world.KCPHook))
	},
	func(_ *world.World, d world.Dice, p *world.Part) {
		p.Says(world.Pick(d, "Ready=False", "CredentialsReady=False", "Deleting=True"), world.Pick(d, "Failed", "Deleting", "DrainingNode"), d.Message(), d.Age())
	},
	func(w *world.World, d world.Dice, p *world.Part) {
		last := d.Age()
		w.Event(p.String(), d.Message(), last).Author = world.Pick(d, "acme-controller", "acmemachine-controller", "kyverno")
	},
	func(w *world.World, d world.Dice, p *world.Part) { w.Logs(p.String(), d.Message()) },
	func(w *world.World, d world.Dice, _ *world.Part) {
		w.Stop(world.Pick(d, "capi", "acme", "kcp"), d.Age())
	},
	func(w *world.World, d world.Dice, _ *world.Part) {
		w.Managers[world.Pick(d, "acme", "kcp")].Provider = ""
	},
	func(w *world.World, d world.Dice, p *world.Part) {
		w.Add(fmt.Sprint("Disk/d", d.Int()), "operator.acme.test/disk").OwnedBy(p).Deleted(d.Age())
	},
	func(w *world.World, d world.Dice, _ *world.Part) {
		w.Namespace.Deleted(d.Age())
		w.Subject = "Namespace/" + world.Home
	},
}

// generate returns a world of which most are being deleted.
func generate(t *testing.T, seed uint64) (*world.World, world.Dice) {
	d := world.Dice{Rand: rand.New(rand.NewPCG(seed, 17))}
	w := world.New(t, d.IntN(4))
	if d.IntN(3) == 0 {
		w.AddControlPlane("a", "b")
	}
	if d.IntN(4) > 0 {
		w.DeleteCluster(d.Age())
	}
	for range d.IntN(8) {
		if len(w.Parts) > 0 {
			world.Pick(d, twists...)(w, d, world.Pick(d, w.Parts...))
		}
	}
	// A Secret has no grace period, so the API server removes it at once unless a finalizer holds it.
	w.Parts = slices.DeleteFunc(w.Parts, func(p *world.Part) bool {
		return p.Kind == "Secret" && p.Meta.DeletionTimestamp != nil && len(p.Meta.Finalizers) == 0
	})
	return w, d
}

// forSeeds tries a property on many worlds. It reports whether a world put it to the test, and enough of them must.
func forSeeds(t *testing.T, seeds uint64, property func(*testing.T, *world.World, world.Dice) bool) {
	t.Parallel()
	seeds *= *world.Effort
	var telling uint64
	for seed := range seeds {
		if try(t, seed, property) {
			telling++
		}
	}
	require.Greater(t, telling, seeds/5)
}

func try(t *testing.T, seed uint64, property func(*testing.T, *world.World, world.Dice) bool) bool {
	w, d := generate(t, seed)
	defer func() {
		if t.Failed() {
			t.Logf("the seed is %d, and its objects are:", seed)
			for _, p := range w.Parts {
				var owners []types.UID
				for _, owner := range p.Meta.OwnerReferences {
					owners = append(owners, owner.UID)
				}
				t.Log(p, p.Meta.DeletionTimestamp, p.Meta.Finalizers, p.Meta.Annotations, owners, p.Conditions)
			}
			t.Logf("Events: %+v\nlog: %+v\nLeases: %v\nhidden: %v\nsubject: %s", w.Events, w.Log, w.Renewed, w.Hidden, w.Subject)
		}
	}()
	return property(t, w, d)
}

func planned(t *testing.T, s *snapshot.Snapshot, options release.Options) sets.Set[string] {
	round, all := world.FirstRound(t, s, options), sets.New[string]()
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
	hideable := slices.Clone(world.Sources)
	for _, kind := range world.Kinds {
		hideable = append(hideable, kind.Kind)
	}
	forSeeds(t, 1500, func(t *testing.T, w *world.World, d world.Dice) (telling bool) {
		options := world.Pick(d, world.ByDefault, world.ByDefault, world.Impatient)
		if len(w.All("Secret/prod-keys")) > 0 { // A role that may not look takes the controller's word that it is gone.
			forget(w, world.KeysMissing)
		}
		w.Hidden = world.Pick(d, nil, nil, []string{world.Pick(d, hideable...)})
		whole := w.Snapshot()
		before := planned(t, whole, options)
		for _, name := range hideable {
			after := planned(t, world.Hide(whole, name), options)
			require.Empty(t, sets.List(after.Difference(before)), "with %s hidden", name)
			telling = telling || len(after) < len(before)
		}
		return telling
	})
}

func forget(w *world.World, words string) {
	w.Log = slices.DeleteFunc(w.Log, func(line snapshot.LogLine) bool { return line.Text == words })
	w.Events = slices.DeleteFunc(w.Events, func(event snapshot.Event) bool { return event.Message == words })
	for _, p := range w.Parts {
		p.Conditions = slices.DeleteFunc(p.Conditions, func(c string) bool { return strings.Contains(c, strconv.Quote(words)) })
	}
}

// TestNoSafeStepLetsADeletionBegin holds for any cause of a Cluster whose machines are all untouched.
func TestNoSafeStepLetsADeletionBegin(t *testing.T) {
	for name, halt := range map[string]func(*world.World, *world.Part){
		"a pause":        func(_ *world.World, cluster *world.Part) { cluster.Spec = "{paused: true}" },
		"the annotation": func(_ *world.World, cluster *world.Part) { cluster.Annotated(capi.PausedAnnotation) },
		"no manager":     func(w *world.World, _ *world.Part) { w.Stop("capi", time.Hour) },
		"a failure": func(_ *world.World, cluster *world.Part) {
			cluster.Says("Deleting=True", "InternalError", "failed", time.Hour)
		},
		"an extension": func(_ *world.World, cluster *world.Part) {
			cluster.Says("Deleting=True", "WaitingForBeforeDeleteHook", "", time.Hour)
		},
	} {
		w := world.New(t, 2)
		halt(w, w.Get("Cluster/prod").Deleted(time.Hour))
		round := world.FirstRound(t, w.Snapshot(), world.ByDefault)
		cause := why.NewReport(round.Diagnosis, round.Tree).Blockers[0].Cause
		require.Regexp(t, `has not begun.*destroys 2 machines: at the provider, acme://m0, acme://m1, vpc-1`, fmt.Sprint(cause), name)
		require.Contains(t, cause.Fix, "deleted-by-mistake.md", name)
		require.Contains(t, fmt.Sprint(cause.Remedies), "topology-guard undelete cluster/prod -n team", name)
		require.True(t, slices.ContainsFunc(cause.Remedies, func(r causes.Remedy) bool { return r.Risk == causes.Destroys }), name)
		require.NotRegexp(t, "patch|annotate|undelete", cause.Command, name)
		world.RequireHonestRisks(t, cause)
	}
}

// waitsInTruth goes by the world as it was made, and not by the product's graph.
func waitsInTruth(w *world.World, p *world.Part) bool {
	for _, other := range w.Parts {
		isChild := other != p && slices.ContainsFunc(other.Meta.OwnerReferences, p.IsNamedBy)
		isCredential := capi.IsCredential(other.Kind) // It waits for its owner.
		isMachine := other.Kind == "Machine" || other.Kind == "AcmeMachine"
		switch {
		case isChild && !isCredential && other.Meta.DeletionTimestamp != nil:
			return true
		case isMachine && slices.Contains([]string{"Cluster", "AcmeCluster", "KubeadmControlPlane"}, p.Kind):
			return true
		case other.Kind == "AcmeCluster" && p.Kind == "AcmeClusterIdentity":
			return true
		}
	}
	return p.Kind == "Secret" && len(w.All("AcmeCluster")) > 0 && len(w.All("AcmeClusterIdentity")) > 0
}

func TestNothingThatWaitsForAnotherObjectIsInAPlan(t *testing.T) {
	forSeeds(t, 2000, func(t *testing.T, w *world.World, _ world.Dice) bool {
		round := world.FirstRound(t, w.Snapshot(), world.Impatient)
		for _, step := range round.Unshown {
			require.True(t, step.Terminating(), step)
			require.False(t, waitsInTruth(w, w.Get(step.String())), step)
			world.RequireHonestRisks(t, round.Diagnosis.Explain(step.Object))
		}
		return len(round.Unshown) > 0
	})
}

// answer is all that the commands say about a snapshot.
func answer(t *testing.T, s *snapshot.Snapshot) string {
	d, err := causes.New(s, world.ByDefault.Options)
	require.NoError(t, err)
	tree := d.Tree(nil)
	report, err := json.MarshalIndent(why.NewReport(d, tree), "", " ")
	require.NoError(t, err)
	return fmt.Sprintln(why.Text(d, tree), string(report), d.Stuck(), sets.List(planned(t, s, world.ByDefault)))
}

func shuffle[T any](d world.Dice, list []T) {
	d.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
}

func TestTheOrderOfObjectsChangesNothing(t *testing.T) {
	forSeeds(t, 600, func(t *testing.T, w *world.World, d world.Dice) bool {
		before := answer(t, w.Snapshot())
		shuffle(d, w.Parts)
		shuffle(d, w.Events)
		shuffle(d, w.Log)
		s := w.Snapshot()
		shuffle(d, s.Kinds)
		require.Equal(t, before, answer(t, s))
		return len(w.Parts) > 2
	})
}

func TestSavingAndLoadingChangesNothing(t *testing.T) {
	forSeeds(t, 400, func(t *testing.T, w *world.World, d world.Dice) bool {
		w.Hidden = []string{world.Pick(d, world.Sources...)}
		s := w.Snapshot()
		var file bytes.Buffer
		require.NoError(t, s.Save(&file))
		loaded, err := snapshot.Load(&file, "-")
		require.NoError(t, err)
		require.Equal(t, answer(t, s), answer(t, loaded))
		return len(w.Parts) > 2
	})
}
