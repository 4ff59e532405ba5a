package graph

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/cluster"
	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/discovery"
)

// Tree is the part of a graph beneath one object, which may be gone.
type Tree struct {
	*Graph
	// Root has only its names if it is Gone.
	Root *Object
	Gone bool
	// Beneath are the objects under the root, and Paths lead from it to each blocker.
	Beneath []*Object
	Paths   []Path
}

// Root resolves the name of an object in the session's namespace.
func (r *Reader) Root(ctx context.Context, named cluster.Named) (*Object, error) {
	resource, err := r.Resolve(ctx, named.Kind, r.Rules.Rules)
	if err != nil {
		return nil, err
	}
	root := &Object{Type: &Type{Resource: resource}, Meta: metav1.ObjectMeta{Namespace: resource.In(r.Namespace), Name: named.Name}}
	if resource.GroupResource() != discovery.Namespaces {
		root.Type = r.Add(resource)
	}
	return root, nil
}

// Tree reads the root's namespace and no other. The objects in also count as beneath it, though their owners may be gone.
func (r *Reader) Tree(ctx context.Context, root *Object, also sets.Set[types.UID]) (t *Tree, err error) {
	t = &Tree{}
	if root.GroupResource() == discovery.Namespaces {
		err = t.readNamespace(ctx, r, root)
	} else {
		err = t.readObject(ctx, r, root)
	}
	if err != nil {
		return nil, err
	}
	if t.Gone = t.Root == nil; t.Gone {
		t.Root = &Object{Type: root.Type, Meta: metav1.ObjectMeta{Namespace: root.Meta.Namespace, Name: root.Meta.Name}}
	}
	if t.Gone || root.GroupResource() == discovery.Namespaces {
		for _, o := range t.Objects {
			if t.hangsOnRoot(o) || !o.hasOwner && also.Has(o.Meta.UID) {
				t.Root.children = append(t.Root.children, o)
			}
		}
		t.settle(t.Root, map[*Object]bool{})
	}
	t.Beneath, t.Paths = t.Walk(t.Root)
	t.Beneath = t.Beneath[1:]
	return t, nil
}

// hangsOnRoot finds the children of a namespace, or of an object that is gone.
func (t *Tree) hangsOnRoot(o *Object) bool {
	switch {
	case t.Root.GroupResource() == discovery.Namespaces:
		return !o.hasOwner || clusterapi.IsTemplate(o.Kind)
	case t.Root.GroupResource() == clusterapi.Clusters && o.Cluster == t.Root.Meta.Name && !o.hasOwner:
		return true
	}
	return slices.ContainsFunc(o.Meta.OwnerReferences, func(owner metav1.OwnerReference) bool {
		version, _ := schema.ParseGroupVersion(owner.APIVersion) // The API server has checked it.
		return version.Group == t.Root.Group && owner.Kind == t.Root.Kind && owner.Name == t.Root.Meta.Name
	})
}

func (t *Tree) readObject(ctx context.Context, r *Reader, root *Object) (err error) {
	t.Graph, err = r.read(ctx, root.Meta.Namespace, func(other *Type) bool { return other.Namespaced == root.Namespaced })
	if err != nil {
		return err
	}
	for _, o := range t.byName[root.reference()] {
		if o.Type == root.Type {
			t.Root = o
		}
	}
	for _, u := range t.Unread {
		if t.Root == nil && u.What == root.GroupResource().String() {
			return errors.New(u.Error)
		}
	}
	return nil
}

// remaining finds the resources in the condition with which a terminating namespace says what it still holds.
var remaining = regexp.MustCompile(`(\S+?)\.? has \d+ resource instances`)

func (t *Tree) readNamespace(ctx context.Context, r *Reader, root *Object) error {
	result := r.Discovery.RESTClient().Get().AbsPath("/api/v1").Resource("namespaces").Name(root.Meta.Name).SetHeader("Accept", "application/json").Do(ctx)
	err := result.Error()
	if err == nil {
		raw, _ := result.Raw()
		t.Root, err = Decode(root.Type, raw)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	var unread []Unread
	if t.Root != nil {
		for _, match := range remaining.FindAllStringSubmatch(fmt.Sprint(t.Root.Conditions), -1) {
			if resource, err := r.Find(ctx, schema.ParseGroupResource(match[1])); err != nil {
				unread = append(unread, NotRead(match[1], err))
			} else {
				r.Add(resource)
			}
		}
	}
	if t.Graph, err = r.read(ctx, root.Meta.Name, func(other *Type) bool { return other.Namespaced }); err == nil {
		t.Unread = append(t.Unread, unread...)
	}
	return err
}
