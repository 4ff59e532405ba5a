package why

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
	"github.com/topology-guard/topology-guard/internal/text"
)

// shortNames are the short names of kinds, which a file lacks and discovery would have given.
var shortNames = map[string]string{
	"cl": "cluster", "md": "machinedeployment", "ms": "machineset", "ma": "machine", "mp": "machinepool", "kcp": "kubeadmcontrolplane",
	"ns": "namespace", "crd": "customresourcedefinition",
}

// subjectIn finds the object to explain in a file: the one that is named, or that was saved, or the only one that fits.
func subjectIn(s *snapshot.Snapshot, names []kube.Named, namespace string) (snapshot.Subject, error) {
	if namespace != "" && s.Namespace != "" && namespace != s.Namespace {
		return snapshot.Subject{}, fmt.Errorf("the snapshot is of namespace %s, not %s", s.Namespace, namespace)
	}
	if len(names) == 0 && s.Subject.Name != "" {
		return s.Subject, nil
	}
	objects := graph.Where(graph.New(s).Objects, func(o *graph.Object) bool {
		return namespace == "" || !o.Namespaced || o.Meta.Namespace == namespace
	})
	if len(names) == 0 {
		return onlySubject(objects)
	}
	t, err := typeIn(s, names[0].Kind)
	subject := snapshot.Subject{Type: t, Name: names[0].Name}
	if err != nil || !t.Namespaced {
		return subject, err
	}
	homes := sets.New[string]()
	for _, o := range objects {
		if o.Is(t) && o.Meta.Name == subject.Name || t.IsCluster() && o.Cluster == subject.Name {
			homes.Insert(o.Meta.Namespace)
		}
	}
	if len(homes) > 1 {
		return subject, fmt.Errorf("the files have that name in several namespaces; pick one with -n: %s", text.List(sets.List(homes), 10))
	}
	home, _ := homes.PopAny()
	subject.Namespace = cmp.Or(home, namespace, s.Namespace)
	return subject, nil
}

func onlySubject(objects []*graph.Object) (snapshot.Subject, error) {
	for _, fits := range []func(*graph.Object) bool{(*graph.Object).IsContainer, (*graph.Object).IsCluster} {
		if found := graph.Where(objects, fits); len(found) == 1 {
			return snapshot.Subject{Type: *found[0].Type, Namespace: found[0].Meta.Namespace, Name: found[0].Meta.Name}, nil
		}
	}
	return snapshot.Subject{}, errors.New("name one object in the files, as KIND/NAME; scan -f finds those that are stuck")
}

func typeIn(s *snapshot.Snapshot, name string) (capi.Type, error) {
	kind, group, _ := strings.Cut(strings.ToLower(name), ".")
	kind = cmp.Or(shortNames[kind], kind)
	types := []capi.Type{capi.NamespaceType, capi.CRDType}
	for _, k := range s.Kinds {
		if !k.Objects.WasRead() {
			continue
		}
		if k.Type.Role == capi.Own { // Where two groups have a kind, Cluster API's wins.
			types = slices.Insert(types, 0, k.Type)
		} else {
			types = append(types, k.Type)
		}
	}
	for _, t := range types {
		if (kind == t.Resource || kind == strings.ToLower(t.Kind)) && (group == "" || group == t.Group) {
			return t, nil
		}
	}
	return capi.Type{}, fmt.Errorf("the files have no resource type %q", name)
}
