package undelete

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

const (
	// atOnce is how many requests are made at the same time.
	atOnce = 16
	// poll is how often the objects are read while the controllers come to a halt.
	poll = 300 * time.Millisecond
	// silence is how long nothing must change, if some controller has not said that it has paused. Its manager may be down.
	silence = 3 * time.Second
)

// inventory is every object in the namespace, of whatever kind. The garbage collector would delete a child that was left out.
type inventory struct {
	*graph.Graph
	// stored has each object as the API server gave it. Of other kinds than Cluster API's and its providers', that is the metadata.
	stored map[types.UID]*unstructured.Unstructured
	// released are the objects that exist only in the journal.
	released         sets.Set[types.UID]
	isNamespaceGoing bool
}

func (v *inventory) cluster(name string) *graph.Object {
	cluster, _ := v.Find(capi.Reference{Namespace: v.Namespace, Kind: capi.ClusterKind, Name: name})
	return cluster
}

func (v *inventory) annotation(o *graph.Object, key string) string {
	value, _, _ := unstructured.NestedString(v.stored[o.Meta.UID].Object, "metadata", "annotations", key)
	return value
}

// markOf returns the mark of an unfinished run on the Cluster, or else of the run that a terminating Cluster needs, or else "".
func (v *inventory) markOf(name string) string {
	for _, o := range v.Objects {
		if mark := v.annotation(o, markAnnotation); strings.HasPrefix(mark, name+"/") {
			return mark
		}
	}
	if cluster := v.cluster(name); cluster != nil && cluster.Terminating() {
		return name + "/" + string(cluster.Meta.UID)
	}
	return ""
}

// addReleased adds the objects that an earlier run has released, and has not created again.
func (v *inventory) addReleased(journalled []*unstructured.Unstructured) {
	for _, obj := range journalled {
		kind := obj.GroupVersionKind().GroupKind()
		i := slices.IndexFunc(v.Kinds, func(k snapshot.Kind) bool { return k.Type.Group == kind.Group && k.Type.Kind == kind.Kind })
		existing, _ := v.Find(capi.Reference{Namespace: v.Namespace, Kind: kind.Kind, Name: obj.GetName()})
		if i < 0 || existing != nil {
			continue
		}
		raw, _ := obj.MarshalJSON()                    // It came from JSON,
		record, _ := capi.Decode(v.Kinds[i].Type, raw) // which has been decoded before.
		v.Kinds[i].Objects = snapshot.Read(append(v.Kinds[i].Objects.OrEmpty(), record))
		v.stored[obj.GetUID()] = obj
		v.released.Insert(obj.GetUID())
	}
	v.Graph = graph.New(v.Snapshot)
}

func (r *run) discover(ctx context.Context) error {
	resources, failed, err := r.api.Deletable()
	if err != nil {
		return err
	}
	for group, err := range failed {
		if !capi.StoresNothing(group) {
			return fmt.Errorf("the API group %s does not answer, and may hold objects that the Cluster owns: %w", group, err)
		}
	}
	defined := map[schema.GroupResource]capi.Type{}
	err = r.api.EachCRD(ctx, func(crd *metav1.ObjectMeta) {
		t := capi.TypeOfCRD(crd)
		defined[t.GroupResource()] = t
	})
	for _, resource := range resources {
		crd := defined[resource.GroupResource()]
		t := capi.NewType(resource, cmp.Or(crd.Role, capi.Other))
		t.Provider = crd.Provider
		r.kinds = append(r.kinds, t)
	}
	return err
}

func (r *run) read(ctx context.Context) (*inventory, error) {
	found, err := r.list(ctx, r.kinds)
	if err != nil {
		return nil, err
	}
	namespace, err := r.api.Record(ctx, capi.NamespaceType, "", r.namespace)
	found.isNamespaceGoing = namespace == nil || namespace.Terminating()
	return found, err
}

func (r *run) list(ctx context.Context, kinds []capi.Type) (*inventory, error) {
	s := &snapshot.Snapshot{Namespace: r.namespace, Kinds: make([]snapshot.Kind, len(kinds))}
	found := &inventory{stored: map[types.UID]*unstructured.Unstructured{}, released: sets.New[types.UID]()}
	var mu sync.Mutex
	err := inParallel(ctx, kinds, func(i int, t capi.Type) error {
		var records []capi.Record
		err := r.api.Each(ctx, kube.Query{Resource: t.API(), Namespace: r.namespace, Whole: t.BelongsToClusterAPI()}, func(raw []byte) error {
			obj := &unstructured.Unstructured{}
			record, err := capi.Decode(t, raw)
			records = append(records, record)
			mu.Lock()
			found.stored[record.Meta.UID] = obj
			mu.Unlock()
			return errors.Join(err, utiljson.Unmarshal(raw, &obj.Object))
		})
		s.Kinds[i] = snapshot.Kind{Type: t, Objects: snapshot.Read(records)}
		if err != nil {
			return fmt.Errorf("the Cluster may own %s, which could not be read: %w", t.GroupResource(), err)
		}
		return nil
	})
	found.Graph = graph.New(s)
	return found, err
}

// awaitQuiet waits until the reconciles that were under way at the pause have stopped deleting.
func (r *run) awaitQuiet(ctx context.Context) error {
	own := slices.DeleteFunc(slices.Clone(r.kinds), func(t capi.Type) bool { return !t.BelongsToClusterAPI() })
	var before activity
	for changed := time.Now(); ; time.Sleep(poll) {
		found, err := r.list(ctx, own)
		if err != nil {
			return err
		}
		now := activityOf(found, r.name)
		if now != before {
			before, changed = now, time.Now()
		} else if now.unconfirmed == 0 || time.Since(changed) >= silence {
			return nil
		}
	}
}

// activity counts a Cluster's objects. It stays the same once no controller is deleting any more.
type activity struct {
	all, terminating int
	// unconfirmed are terminating, and their controller has yet to say that it has paused.
	unconfirmed int
}

func activityOf(found *inventory, cluster string) (a activity) {
	for _, o := range graph.Where(found.Objects, func(o *graph.Object) bool { return o.Cluster == cluster }) {
		a.all++
		if o.Terminating() {
			a.terminating++
		}
		if o.Terminating() && isReplaceable(o) && o.Pause().Status != "True" {
			a.unconfirmed++
		}
	}
	return a
}

// inParallel begins no more once one has failed, or the user has interrupted. It waits for those that have begun.
func inParallel[T any](ctx context.Context, all []T, do func(i int, one T) error) error {
	group, going := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i, one := range all {
		group.Go(func() error {
			if going.Err() != nil {
				return context.Cause(going)
			}
			return do(i, one)
		})
	}
	return group.Wait()
}
