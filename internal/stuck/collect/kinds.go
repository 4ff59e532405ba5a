package collect

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/discovery"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

var errNotServed = errors.New("its CRD is there, but no version of it is served")

func (c *Collector) learn(ctx context.Context) {
	c.crds = map[schema.GroupResource]*metav1.ObjectMeta{}
	c.crdsErr = c.cluster.EachCRD(ctx, func(crd *metav1.ObjectMeta) {
		trimmed := snapshot.FromMeta(crd).Meta
		c.crds[schema.ParseGroupResource(crd.Name)] = &trimmed
	})
	if c.crdsErr != nil {
		c.guessCRDs(ctx)
	}
	c.kinds = c.customKinds(ctx, func(t snapshot.Type) bool { return t.Role == snapshot.Own })
}

// guessCRDs goes by discovery, which anyone may read. It misses a provider that has an API group of its own.
func (c *Collector) guessCRDs(ctx context.Context) {
	groups, err := c.cluster.Discovery.ServerGroups()
	if err != nil {
		return
	}
	for _, group := range groups.Groups {
		if !strings.HasSuffix(group.Name, clusterapi.Group) {
			continue
		}
		resources, _ := discovery.Group(ctx, c.cluster.Discovery, group.Name) // The result is known to be incomplete anyway.
		for _, resource := range resources {
			c.crds[resource.GroupResource()] = &metav1.ObjectMeta{Name: resource.GroupResource().String()}
		}
	}
}

// customKinds finds how the wanted CRDs are served.
func (c *Collector) customKinds(ctx context.Context, wanted func(snapshot.Type) bool) (kinds []snapshot.Kind) {
	served, failed := map[string][]discovery.Resource{}, map[string]error{}
	byName := func(a, b *metav1.ObjectMeta) int { return strings.Compare(a.Name, b.Name) }
	for _, crd := range slices.SortedFunc(maps.Values(c.crds), byName) {
		kind := snapshot.Kind{Type: snapshot.TypeOfCRD(crd)}
		if !wanted(kind.Type) {
			continue
		}
		group := kind.Type.Group
		if _, asked := served[group]; !asked {
			served[group], failed[group] = discovery.Group(ctx, c.cluster.Discovery, group)
		}
		i := slices.IndexFunc(served[group], func(r discovery.Resource) bool { return r.Resource == kind.Type.Resource })
		switch {
		case i >= 0:
			kind.Type = c.typeOf(served[group][i], kind.Type.Role)
		case failed[group] != nil:
			kind.Objects = snapshot.Failed[[]snapshot.Object](failed[group])
		default:
			kind.Objects = snapshot.Failed[[]snapshot.Object](errNotServed)
		}
		kinds = append(kinds, kind)
	}
	return kinds
}

func (c *Collector) typeOf(resource discovery.Resource, role snapshot.Role) snapshot.Type {
	t := snapshot.NewType(resource, role)
	if crd := c.crds[resource.GroupResource()]; crd != nil {
		t.Provider = snapshot.TypeOfCRD(crd).Provider
	}
	return t
}

func (c *Collector) known(resource schema.GroupResource) (snapshot.Type, bool) {
	for _, kind := range c.kinds {
		if kind.Type.GroupResource() == resource {
			return kind.Type, true
		}
	}
	return snapshot.Type{}, false
}

// Subject names an object, and makes its kind part of the snapshots that are taken from now on.
func (c *Collector) Subject(resource discovery.Resource, namespace, name string) snapshot.Subject {
	t := snapshot.NewType(resource, snapshot.Asked)
	if !t.Is(snapshot.NamespaceType) && !t.Is(snapshot.CRDType) {
		t = c.add(resource)
	}
	return snapshot.Subject{Type: t, Namespace: resource.In(namespace), Name: name}
}

func (c *Collector) add(resource discovery.Resource) snapshot.Type {
	t, known := c.known(resource.GroupResource())
	if !known {
		t = c.typeOf(resource, snapshot.Asked)
		c.kinds = append(c.kinds, snapshot.Kind{Type: t})
	}
	return t
}

// Ask makes a resource part of the snapshots that are taken from now on. It fails only with discovery.ErrAbsent.
func (c *Collector) Ask(ctx context.Context, name schema.GroupResource) error {
	if _, known := c.known(name); known {
		return nil
	}
	resource, err := c.cluster.Find(ctx, name)
	switch {
	case errors.Is(err, discovery.ErrAbsent):
		return err
	case err != nil:
		t := snapshot.Type{Group: name.Group, Resource: name.Resource, Role: snapshot.Asked}
		c.kinds = append(c.kinds, snapshot.Kind{Type: t, Objects: snapshot.Failed[[]snapshot.Object](err)})
	default:
		c.add(resource)
	}
	return nil
}

func (c *Collector) askIfServed(ctx context.Context, name schema.GroupResource) {
	_ = c.Ask(ctx, name) // What is not served has no objects.
}

// remaining finds the resources in the condition with which a terminating namespace says what it still holds.
var remaining = regexp.MustCompile(`(\S+?)\.? has \d+ resource instances`)

func (c *Collector) askForContents(ctx context.Context, namespaces []snapshot.Object) {
	for _, namespace := range namespaces {
		for _, match := range remaining.FindAllStringSubmatch(fmt.Sprint(namespace.Conditions), -1) {
			c.askIfServed(ctx, schema.ParseGroupResource(match[1]))
		}
	}
}

func (c *Collector) deletedCRDs(subject snapshot.Subject) snapshot.Source[[]snapshot.Object] {
	var found []snapshot.Object
	for _, crd := range c.crds {
		isSubject := subject.Type.Is(snapshot.CRDType) && subject.Name == crd.Name
		if isSubject || crd.DeletionTimestamp != nil && snapshot.TypeOfCRD(crd).Role == snapshot.Own {
			found = append(found, snapshot.FromMeta(crd))
		}
	}
	slices.SortFunc(found, func(a, b snapshot.Object) int { return strings.Compare(a.Meta.Name, b.Meta.Name) })
	return snapshot.From(found, c.crdsErr)
}
