//go:build soak

package soak

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	toolscache "k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/policy"
	"github.com/topology-guard/topology-guard/test/cases"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// outcome is what the sender of a removal was told.
type outcome string

const (
	restored     outcome = "restored"
	denied       outcome = "denied"
	released     outcome = "released"
	failedClosed outcome = "failed closed"
)

// load takes objects through their lives, and remembers what it was told.
type load struct {
	*suite.Guard
	t      *testing.T
	person client.Client
	sent   atomic.Int64
	stop   func()

	mu sync.Mutex
	// outcomes are by the request's field manager.
	outcomes map[string]outcome
	// exposed has those that were under way while the API server could be calling a replica that was not ready.
	exposed map[string]bool
	// faultEdges counts the starts and ends of such times, and so is odd within one.
	faultEdges atomic.Int64
	// releasing holds the objects whose controller has been told to finish, and gone those whose end the watch has seen.
	releasing, gone map[types.UID]bool
	versions        int
	// refusals counts the deletes of the protected Cluster's parts that a replica has answered, and shutOut those that none has.
	refusals, shutOut atomic.Int64
}

func startLoad(t *testing.T, g *suite.Guard) *load {
	l := &load{
		Guard: g, t: t, person: suite.Shared,
		outcomes: map[string]outcome{}, exposed: map[string]bool{},
		releasing: map[types.UID]bool{}, gone: map[types.UID]bool{},
	}
	l.watch("cluster.x-k8s.io", "machinesets", suite.Finalizer)
	l.watch("infrastructure.cluster.x-k8s.io", "acmemachines", cases.ProvidersVM)
	running, cancel := context.WithCancel(t.Context())
	var group sync.WaitGroup
	l.stop = func() { cancel(); group.Wait() }
	t.Cleanup(l.stop)
	manager, provider := suite.As(t, plane.Manager), suite.As(t, cases.Provider)
	strippers := []client.Client{l.person, suite.As(t, cases.Flux)}
	protected := l.addProtectedCluster()
	for i := range 8 {
		stripper := strippers[i%len(strippers)]
		group.Go(func() {
			for life := 0; running.Err() == nil && !t.Failed(); life++ {
				l.tryToDelete(stripper, protected[life%len(protected)])
				if life%8 == 0 { // These cost the API server the most.
					l.live("MachineSet", suite.Finalizer, stripper, manager)
				} else {
					l.live("AcmeMachine", cases.ProvidersVM, stripper, provider)
				}
			}
		})
	}
	return l
}

// live creates an object, and sends it updates, strips, a delete, a forced delete and its controller's release.
func (l *load) live(kind, finalizer string, stripper, controller client.Client) {
	obj, err := l.Plane.AddPart(l.Name, kind, suite.Unique("soak"), "finalizer="+finalizer)
	if l.sent.Add(1); !l.passes(err) {
		return
	}
	for i := range 3 {
		// A strip races an update, which must pass whatever becomes of the strip.
		var race sync.WaitGroup
		race.Go(func() {
			l.sent.Add(1)
			l.passes(l.person.Patch(ctx, obj.DeepCopy(), suite.Merge(fmt.Sprintf(`{"spec":{"replicas":%d}}`, i))))
		})
		l.remove(stripper, obj, restored)
		race.Wait()
	}
	l.sent.Add(1)
	l.passes(suite.Shared.Terminate(obj))
	assert.NotEqual(l.t, restored, l.remove(stripper, obj, restored), "a forced delete has passed")
	l.mu.Lock()
	l.releasing[obj.GetUID()] = true
	l.mu.Unlock()
	assert.Equal(l.t, released, l.remove(controller, obj, released), "a controller was held up")
}

func (l *load) addProtectedCluster() []*unstructured.Unstructured {
	return []*unstructured.Unstructured{
		l.Add("Cluster", protectedName, "label="+deletes.ProtectLabel),
		l.Add("AcmeCluster", protectedName, "owner=Cluster/"+protectedName),
	}
}

const protectedName = "protected"

// tryToDelete must be refused, whatever state the replicas are in.
func (l *load) tryToDelete(by client.Client, obj *unstructured.Unstructured) {
	l.sent.Add(1)
	edges := l.faultEdges.Load()
	switch err := by.Delete(ctx, obj.DeepCopy()); {
	case err != nil && strings.Contains(err.Error(), "failed calling webhook"):
		assert.True(l.t, edges%2 == 1 || l.faultEdges.Load() != edges, "each replica that it could meet was ready: %v", err)
		l.shutOut.Add(1)
	case apierrors.IsForbidden(err):
		l.refusals.Add(1)
	default:
		l.t.Errorf("the delete of a protected %s was answered with: %v", obj.GetKind(), err)
	}
}

func (l *load) beginFault() (end func()) {
	l.faultEdges.Add(1)
	return func() { l.faultEdges.Add(1) }
}

// passes is for the senders, which are not the test's own goroutine.
func (l *load) passes(err error) bool { return assert.NoError(l.t, err) }

func (l *load) remove(by client.Client, obj *unstructured.Unstructured, ifPassed outcome) outcome {
	l.sent.Add(1)
	id, told := suite.Unique("removal"), ifPassed
	edges := l.faultEdges.Load()
	switch err := by.Patch(ctx, obj.DeepCopy(), suite.Strip, client.FieldOwner(id)); {
	case err == nil:
	case strings.Contains(err.Error(), "denied the request"):
		told = denied
	case strings.Contains(err.Error(), "failed calling webhook"):
		told = failedClosed
	default:
		l.passes(err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.outcomes[id] = told
	l.exposed[id] = edges%2 == 1 || l.faultEdges.Load() != edges
	return told
}

// watch checks every version that is stored. It resumes where it was cut, and fails if it cannot.
func (l *load) watch(group, resource, finalizer string) {
	objects := metadata.NewForConfigOrDie(l.Plane.Config).Resource(schema.GroupVersionResource{Group: group, Version: "v1beta2", Resource: resource}).Namespace(l.Name)
	list, err := objects.List(ctx, metav1.ListOptions{})
	require.NoError(l.t, err)
	events, err := watchtools.NewRetryWatcherWithContext(l.t.Context(), list.ResourceVersion, &toolscache.ListWatch{WatchFuncWithContext: objects.Watch})
	require.NoError(l.t, err)
	go func() {
		for event := range events.ResultChan() {
			obj, ok := event.Object.(*metav1.PartialObjectMetadata)
			if !assert.True(l.t, ok, "the watch has ended: %v", event.Object) {
				return
			}
			l.mu.Lock()
			if l.versions++; event.Type == watch.Deleted {
				assert.True(l.t, l.releasing[obj.UID], "%s went before its controller had finished", obj.Name)
				l.gone[obj.UID] = true
			} else {
				assert.Contains(l.t, obj.Finalizers, finalizer, "version %s of %s", obj.ResourceVersion, obj.Name)
			}
			l.mu.Unlock()
		}
	}()
}

// check holds the audit log against what each sender was told, in both directions.
func (l *load) check(records []audit.Record) {
	suite.AwaitEqual(l.t, true, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return len(l.gone) == len(l.releasing)
	})
	logged := map[string][]outcome{}
	var refusalLines int64
	for _, r := range records {
		if r.Name == protectedName {
			require.Equal(l.t, policy.Denied, r.Decision)
			refusalLines++
			continue
		}
		told, sent := l.outcomes[r.FieldManager]
		require.True(l.t, sent && r.Enforced && l.releasing[r.UID], "a line for no removal: %v", r)
		require.Equal(l.t, told == released, r.Decision == policy.Released, "%v", r)
		logged[r.FieldManager] = append(logged[r.FieldManager], outcome(r.Decision))
	}
	counts, unlogged := map[outcome]int{}, 0
	for id, told := range l.outcomes {
		counts[told]++
		switch {
		case told == failedClosed:
			require.True(l.t, l.exposed[id], "%s failed, though each replica that it could meet was ready", id)
		case told == released && logged[id] == nil && l.exposed[id]: // The price of never blocking a controller.
			unlogged++
		default:
			require.Contains(l.t, logged[id], told, "%s has no audit line", id)
		}
	}
	require.Positive(l.t, l.refusals.Load())
	require.GreaterOrEqual(l.t, refusalLines, l.refusals.Load(), "a refused delete has no audit line")
	l.t.Logf("deletes of a protected Cluster: %d refused, %d failed closed, none passed", l.refusals.Load(), l.shutOut.Load())
	require.Len(l.t, counts, 4, "each outcome must have come about: %v", counts)
	l.t.Logf("%d writes, %d stored versions, %d audit lines; removals: %v; %d releases met no ready replica, and have no line",
		l.sent.Load(), l.versions, len(records), counts, unlogged)
}
