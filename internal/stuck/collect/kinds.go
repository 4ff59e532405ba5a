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

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

var errNotServed = errors.New("its CRD is there, but no version of it is served")

func (c *Collector) learn(ctx context.Context) {
	c.crds = map[schema.GroupResource]*metav1.ObjectMeta{}
	c.crdsErr = c.cluster.EachCRD(ctx, func(crd *metav1.ObjectMeta) {
		trimmed := capi.FromMeta(crd).Meta
		c.crds[schema.ParseGroupResource(crd.Name)] = &trimmed
	})
	if c.crdsErr != nil {
		c.guessCRDs(ctx)
	}
	c.kinds = c.customKinds(ctx, func(t capi.Type) bool { return t.Role == capi.Own })
}

// guessCRDs goes by discovery, which anyone may read. It misses a provider that has an API group of its own.
func (c *Collector) guessCRDs(ctx context.Context) {
	groups, err := c.cluster.Discovery.ServerGroups()
	if err != nil {
		return
	}
	for _, group := range groups.Groups {
		if !capi.IsInDomain(group.Name) {
			continue
		}
		resources, _ := kube.Served(ctx, c.cluster.Discovery, group.Name) // The result is known to be incomplete anyway.
		for _, resource := range resources {
			c.crds[resource.GroupResource()] = &metav1.ObjectMeta{Name: resource.GroupResource().String()}
		}
	}
}

// customKinds finds how the wanted CRDs are served.
func (c *Collector) customKinds(ctx context.Context, wanted func(capi.Type) bool) (kinds []snapshot.Kind) {
	served, failed := map[string][]capi.Resource{}, map[string]error{}
	byName := func(a, b *metav1.ObjectMeta) int { return strings.Compare(a.Name, b.Name) }
	for _, crd := range slices.SortedFunc(maps.Values(c.crds), byName) {
		kind := snapshot.Kind{Type: capi.TypeOfCRD(crd)}
		if !wanted(kind.Type) {
			continue
		}
		group := kind.Type.Group
		if _, asked := served[group]; !asked {
			served[group], failed[group] = kube.Served(ctx, c.cluster.Discovery, group)
		}
		i := slices.IndexFunc(served[group], func(r capi.Resource) bool { return r.Resource == kind.Type.Resource })
		switch {
		case i >= 0:
			kind.Type = c.typeOf(served[group][i], kind.Type.Role)
		case failed[group] != nil:
			kind.Objects = snapshot.Failed[[]capi.Record](failed[group])
		default:
			kind.Objects = snapshot.Failed[[]capi.Record](errNotServed)
		}
		kinds = append(kinds, kind)
	}
	return kinds
}

func (c *Collector) typeOf(resource capi.Resource, role capi.Role) capi.Type {
	t := capi.NewType(resource, role)
	if crd := c.crds[resource.GroupResource()]; crd != nil {
		stated := capi.TypeOfCRD(crd)
		t.Provider, t.Home = stated.Provider, stated.Home
	}
	return t
}

func (c *Collector) known(resource schema.GroupResource) (capi.Type, bool) {
	for _, kind := range c.kinds {
		if kind.Type.GroupResource() == resource {
			return kind.Type, true
		}
	}
	return capi.Type{}, false
}

// Subject names an object, and makes its kind part of the snapshots that are taken from now on.
func (c *Collector) Subject(resource capi.Resource, namespace, name string) snapshot.Subject {
	t := capi.NewType(resource, capi.Asked)
	if !t.Is(capi.NamespaceType) && !t.Is(capi.CRDType) {
		t = c.add(resource)
	}
	return snapshot.Subject{Type: t, Namespace: resource.In(namespace), Name: name}
}

func (c *Collector) add(resource capi.Resource) capi.Type {
	t, known := c.known(resource.GroupResource())
	if !known {
		t = c.typeOf(resource, capi.Asked)
		c.kinds = append(c.kinds, snapshot.Kind{Type: t})
	}
	return t
}

// Ask makes a resource part of the snapshots that are taken from now on. It fails only with kube.ErrAbsent.
func (c *Collector) Ask(ctx context.Context, name schema.GroupResource) error {
	if _, known := c.known(name); known {
		return nil
	}
	resource, err := c.cluster.Find(ctx, name)
	switch {
	case errors.Is(err, kube.ErrAbsent):
		return err
	case err != nil:
		t := capi.Type{Group: name.Group, Resource: name.Resource, Role: capi.Asked}
		c.kinds = append(c.kinds, snapshot.Kind{Type: t, Objects: snapshot.Failed[[]capi.Record](err)})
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

func (c *Collector) askForContents(ctx context.Context, namespaces []capi.Record) {
	for _, namespace := range namespaces {
		for _, match := range remaining.FindAllStringSubmatch(fmt.Sprint(namespace.Conditions), -1) {
			c.askIfServed(ctx, schema.ParseGroupResource(match[1]))
		}
	}
}

func (c *Collector) deletedCRDs(subject snapshot.Subject) snapshot.Source[[]capi.Record] {
	var found []capi.Record
	for _, crd := range c.crds {
		isSubject := subject.Type.Is(capi.CRDType) && subject.Name == crd.Name
		if isSubject || crd.DeletionTimestamp != nil && capi.TypeOfCRD(crd).Role == capi.Own {
			found = append(found, capi.Record{Meta: *crd})
		}
	}
	slices.SortFunc(found, func(a, b capi.Record) int { return strings.Compare(a.Meta.Name, b.Meta.Name) })
	return snapshot.From(found, c.crdsErr)
}
