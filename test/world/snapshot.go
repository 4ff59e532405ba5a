package world

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

// Snapshot is what a reading of all namespaces would give.
func (w *World) Snapshot() *snapshot.Snapshot {
	s := &snapshot.Snapshot{
		Now: Now.Add(w.Elapsed), Subject: w.subjectOf(), Trials: w.Trials, Searches: snapshot.Read[[]snapshot.Search](nil),
		Guard: snapshot.Read(w.Guard), Elsewhere: snapshot.Read[[]snapshot.Found](nil),
		Events: snapshot.Read(slices.Clone(w.Events)), APIServices: snapshot.Read(w.APIs),
		Nodes: snapshot.Read(w.Nodes), Validating: snapshot.Read(w.Webhooks), Services: snapshot.Read(w.Services),
		CRDs:       w.decode(capi.CRDType, w.CRDs...),
		Namespaces: w.decode(capi.NamespaceType, w.Namespace, &Part{Meta: metav1.ObjectMeta{Name: "acme-system", UID: "acme-system"}}),
		Logs:       []snapshot.Log{{Manager: w.Managers["acme"].String(), Lines: snapshot.Read(slices.Clone(w.Log))}},
	}
	w.addManagers(s)
	for _, t := range Kinds {
		if t.Provider == acme {
			t.Provider = cmp.Or(w.Provider, acme)
		}
		s.Kinds = append(s.Kinds, snapshot.Kind{Type: t, Objects: w.decode(t, w.All(t.Kind)...)})
	}
	for _, secret := range []capi.Reference{{Namespace: "acme-system", Name: "prod-keys"}, {Namespace: Home, Name: "held"}} {
		if secret.Kind = "Secret"; len(w.All("Secret/"+secret.Name)) == 0 {
			s.Lookups = append(s.Lookups, snapshot.Lookup{Reference: secret, Result: snapshot.Read[*snapshot.Found](nil)})
		}
	}
	for _, name := range w.Hidden {
		s = Hide(s, name)
	}
	return s
}

func (w *World) decode(t capi.Type, parts ...*Part) snapshot.Source[[]capi.Record] {
	var objects []capi.Record
	for _, p := range parts {
		meta, err := json.Marshal(p.Meta)
		require.NoError(w.T, err)
		conditions := w.json("[" + strings.Join(p.Conditions, ",") + "]")
		o, err := capi.Decode(t, fmt.Appendf(nil, `{"metadata":%s,"spec":%s,"status":{"conditions":%s}}`, meta, w.json(p.Spec), conditions))
		require.NoError(w.T, err)
		objects = append(objects, o)
	}
	return snapshot.Read(objects)
}

func (w *World) subjectOf() snapshot.Subject {
	switch kind, name, _ := strings.Cut(w.Subject, "/"); kind {
	case capi.NamespaceType.Kind:
		return snapshot.Subject{Type: capi.NamespaceType, Name: name}
	case capi.CRDType.Kind:
		return snapshot.Subject{Type: capi.CRDType, Name: name}
	default:
		return snapshot.Subject{Type: typeOf(kind), Namespace: typeOf(kind).API().In(Home), Name: name}
	}
}

func (w *World) addManagers(s *snapshot.Snapshot) {
	var managers capi.Managers
	var leases []capi.Lease
	for prefix, m := range w.Managers {
		managers = append(managers, *m)
		if renewed, hasLease := w.Renewed[prefix]; hasLease {
			leases = append(leases, capi.Lease{Namespace: m.Namespace, Name: "leader", Pod: m.Name + "-6d9f-k2x8q", Renewed: renewed})
		}
	}
	s.Managers = snapshot.Read(managers)
	s.Leases = snapshot.Read(leases)
}

// Sources are all that can be hidden, beside the kinds.
var Sources = []string{"guard", "crds", "namespaces", "elsewhere", "events", "managers", "leases", "log", "webhooks", "services", "apis"}

// Fail makes a source one that could not be read.
func Fail[T any](source *snapshot.Source[T]) {
	*source = snapshot.Failed[T](errors.New("it is hidden"))
}

// Hide returns a copy in which a source or a kind could not be read.
func Hide(whole *snapshot.Snapshot, name string) *snapshot.Snapshot {
	s := *whole
	s.Kinds, s.Logs, s.Lookups = slices.Clone(s.Kinds), slices.Clone(s.Logs), slices.Clone(s.Lookups)
	switch name {
	case "guard":
		Fail(&s.Guard)
	case "crds": // As if the provider had an API group of its own, which nothing else shows.
		Fail(&s.CRDs)
		s.Kinds = slices.DeleteFunc(s.Kinds, func(kind snapshot.Kind) bool { return kind.Type.Provider == acme })
	case "namespaces":
		Fail(&s.Namespaces)
	case "elsewhere":
		Fail(&s.Elsewhere)
	case "events":
		Fail(&s.Events)
	case "managers":
		Fail(&s.Managers)
	case "leases":
		Fail(&s.Leases)
	case "log":
		Fail(&s.Logs[0].Lines)
	case "webhooks":
		Fail(&s.Validating)
	case "services":
		Fail(&s.Services)
	case "apis":
		Fail(&s.APIServices)
	case "Secret":
		for i := range s.Lookups {
			Fail(&s.Lookups[i].Result)
		}
	}
	for i := range s.Kinds {
		if s.Kinds[i].Type.Kind == name {
			Fail(&s.Kinds[i].Objects)
		}
	}
	return &s
}
