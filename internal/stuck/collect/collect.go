// Package collect takes snapshots of a cluster. Its only write is a dry run.
package collect

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

// parallel is how many requests are made at once. Each holds a page in memory.
const parallel = 4

// Collector takes snapshots. It learns the kinds once.
type Collector struct {
	// Keep picks the live objects to hold of a kind that was asked for. If it is nil, all are.
	Keep func(capi.Type, *capi.Record) bool
	// DryRuns allows the dry runs that show a webhook in the way.
	DryRuns bool
	// IncludeLiveRisks adds the evidence on what would make the deletion of a live Cluster stick.
	IncludeLiveRisks bool
	// SkipBlockers leaves out the evidence on deletions, which is most of the work.
	SkipBlockers bool

	cluster *kube.Cluster
	guard   snapshot.Source[snapshot.Guard]
	skew    time.Duration

	// crds has the metadata of every CRD, by its resource.
	crds    map[schema.GroupResource]*metav1.ObjectMeta
	crdsErr error
	// kinds have no objects yet. One that cannot be listed has its failure.
	kinds []snapshot.Kind
	// others are all the namespaced resources, once every group has answered.
	others []capi.Resource
}

// New finds the kinds of Cluster API and its providers.
func New(ctx context.Context, c *kube.Cluster, guard snapshot.Source[snapshot.Guard]) *Collector {
	collector := &Collector{cluster: c, guard: guard, skew: c.Skew(ctx)}
	collector.learn(ctx)
	return collector
}

// Now is the time by the API server's clock, from which the times in its objects come.
func (c *Collector) Now() time.Time { return time.Now().Add(c.skew).UTC() }

// Scope says what to read.
type Scope struct {
	// Namespace is empty for all.
	Namespace string
	// Subject, if it has a name, narrows the search for evidence to what is beneath it, and to the objects in Also.
	Subject snapshot.Subject
	Also    sets.Set[types.UID]
}

// About returns the scope of a question about one object. What has no namespace may wait for objects in any.
func About(subject snapshot.Subject) Scope {
	if subject.Type.Is(capi.NamespaceType) {
		return Scope{Namespace: subject.Name, Subject: subject}
	}
	return Scope{Namespace: subject.Namespace, Subject: subject}
}

// Objects reads the objects, and no evidence.
func (c *Collector) Objects(ctx context.Context, scope Scope) (*snapshot.Snapshot, error) {
	if scope.Subject.Type.Is(capi.CRDType) { // It may have gone, and its kind with it.
		c.learn(ctx)
		c.askIfServed(ctx, schema.ParseGroupResource(scope.Subject.Name))
	}
	s := &snapshot.Snapshot{Namespace: scope.Namespace, Subject: scope.Subject, Guard: c.guard, CRDs: c.deletedCRDs(scope.Subject)}
	s.Namespaces = snapshot.From(c.namespaces(ctx, scope.Namespace))
	if scope.Subject.Type.Is(capi.NamespaceType) {
		if failure := s.Namespaces.Failure(); failure != nil {
			return nil, errors.New(failure.Error)
		}
		c.askForContents(ctx, s.Namespaces.OrEmpty())
	}
	s.Kinds = c.listKinds(ctx, scope.Namespace)
	s.Now = c.Now()
	for _, kind := range s.Kinds {
		if failure := kind.Objects.Failure(); failure != nil && kind.Type.Is(scope.Subject.Type) {
			return nil, errors.New(failure.Error)
		}
	}
	return s, context.Cause(ctx)
}

// Read reads the objects, and the evidence around those that are being deleted. What it cannot read is marked in the result.
func (c *Collector) Read(ctx context.Context, scope Scope) (*snapshot.Snapshot, error) {
	s, err := c.Objects(ctx, scope)
	if err != nil {
		return nil, err
	}
	r := &reading{Collector: c, scope: scope, s: s}
	r.relink()
	if !r.mayBeStuck() && !c.IncludeLiveRisks {
		return s, nil
	}
	// Each step may change who the blockers are, or where their references lead.
	for _, step := range []func(context.Context){r.readOthers, r.readControllers, r.readSecrets, r.followReferences} {
		step(ctx)
		r.relink()
	}
	r.lookUpOwners(ctx)
	r.readEvents(ctx)
	r.readNodes(ctx)
	r.readHelmReleases(ctx)
	r.readAPIServices(ctx)
	r.readLogs(ctx)
	r.tryWrites(ctx)
	s.Now = c.Now()
	return s, context.Cause(ctx)
}

// reading is a snapshot in the making.
type reading struct {
	*Collector
	scope Scope
	s     *snapshot.Snapshot

	graph *graph.Graph
	// blockers are the blockers in scope, and suspects the objects on which evidence is wanted.
	blockers, suspects []*graph.Object
	// clusters are the live Clusters in scope, and delegates stand for them.
	clusters, delegates []*graph.Object
}

func (r *reading) relink() {
	r.graph = graph.New(r.s)
	inScope := r.graph.Objects
	switch {
	case r.SkipBlockers:
	case r.scope.Subject.Name == "":
		r.blockers = graph.Where(inScope, (*graph.Object).IsBlocker)
	default:
		tree := r.graph.Tree(r.scope.Also)
		r.blockers, inScope = tree.Blockers(), []*graph.Object{tree.Root}
	}
	r.suspects, r.clusters, r.delegates = r.graph.Suspects(r.blockers), nil, nil
	if r.IncludeLiveRisks {
		r.clusters = graph.Where(inScope, (*graph.Object).IsLiveCluster)
	}
	for _, cluster := range r.clusters {
		r.delegates = append(r.delegates, r.graph.Delegates(cluster)...)
	}
}

// mayBeStuck is also true of a subject that is live or gone, as an object of another kind may be stuck beneath it.
func (r *reading) mayBeStuck() bool { return len(r.blockers) > 0 || r.scope.Subject.Name != "" }

func inParallel[T any](all []T, do func(i int, one T)) {
	var group errgroup.Group
	group.SetLimit(parallel)
	for i, one := range slices.Clone(all) {
		group.Go(func() error {
			do(i, one)
			return nil
		})
	}
	_ = group.Wait() // Nothing fails.
}
