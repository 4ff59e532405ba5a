package answers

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

// snapshot is what a reading of all namespaces would give.
func (w *world) snapshot() *snapshot.Snapshot {
	s := &snapshot.Snapshot{
		Now: now.Add(w.elapsed), Subject: w.subjectOf(), Trials: w.trials, Searches: snapshot.Read[[]snapshot.Search](nil),
		Guard: snapshot.Read(snapshot.Guard{}), Elsewhere: snapshot.Read[[]snapshot.Found](nil),
		Events: snapshot.Read(slices.Clone(w.events)), APIServices: snapshot.Read(w.apis),
		Validating: snapshot.Read(w.webhooks), Services: snapshot.Read(w.services),
		CRDs:       w.decode(capi.CRDType, w.crds...),
		Namespaces: w.decode(capi.NamespaceType, w.namespace, &part{meta: metav1.ObjectMeta{Name: "acme-system", UID: "acme-system"}}),
		Logs:       []snapshot.Log{{Manager: w.managers["acme"].String(), Lines: snapshot.Read(slices.Clone(w.log))}},
	}
	w.addManagers(s)
	for _, t := range kinds {
		if t.Provider == acme {
			t.Provider = cmp.Or(w.provider, acme)
		}
		s.Kinds = append(s.Kinds, snapshot.Kind{Type: t, Objects: w.decode(t, w.all(t.Kind)...)})
	}
	for _, secret := range []capi.Reference{{Namespace: "acme-system", Name: "prod-keys"}, {Namespace: home, Name: "held"}} {
		if secret.Kind = "Secret"; len(w.all("Secret/"+secret.Name)) == 0 {
			s.Lookups = append(s.Lookups, snapshot.Lookup{Reference: secret, Result: snapshot.Read[*snapshot.Found](nil)})
		}
	}
	for _, name := range w.hidden {
		s = hide(s, name)
	}
	return s
}

func (w *world) decode(t capi.Type, parts ...*part) snapshot.Source[[]capi.Record] {
	var objects []capi.Record
	for _, p := range parts {
		meta, err := json.Marshal(p.meta)
		require.NoError(w.t, err)
		conditions := w.json("[" + strings.Join(p.conditions, ",") + "]")
		o, err := capi.Decode(t, fmt.Appendf(nil, `{"metadata":%s,"spec":%s,"status":{"conditions":%s}}`, meta, w.json(p.spec), conditions))
		require.NoError(w.t, err)
		objects = append(objects, o)
	}
	return snapshot.Read(objects)
}

func (w *world) subjectOf() snapshot.Subject {
	switch kind, name, _ := strings.Cut(w.subject, "/"); kind {
	case capi.NamespaceType.Kind:
		return snapshot.Subject{Type: capi.NamespaceType, Name: name}
	case capi.CRDType.Kind:
		return snapshot.Subject{Type: capi.CRDType, Name: name}
	default:
		return snapshot.Subject{Type: typeOf(kind), Namespace: typeOf(kind).API().In(home), Name: name}
	}
}

func (w *world) addManagers(s *snapshot.Snapshot) {
	var managers capi.Managers
	var leases []capi.Lease
	for prefix, m := range w.managers {
		managers = append(managers, *m)
		if renewed, hasLease := w.renewed[prefix]; hasLease {
			leases = append(leases, capi.Lease{Namespace: m.Namespace, Name: "leader", Pod: m.Name + "-6d9f-k2x8q", Renewed: renewed})
		}
	}
	s.Managers = snapshot.Read(managers)
	s.Leases = snapshot.Read(leases)
}

// sources are all that can be hidden, beside the kinds.
var sources = []string{"guard", "crds", "namespaces", "elsewhere", "events", "managers", "leases", "log", "webhooks", "services", "apis"}

func fail[T any](source *snapshot.Source[T]) {
	*source = snapshot.Failed[T](errors.New("it is hidden"))
}

// hide returns a copy in which a source or a kind could not be read.
func hide(whole *snapshot.Snapshot, name string) *snapshot.Snapshot {
	s := *whole
	s.Kinds, s.Logs, s.Lookups = slices.Clone(s.Kinds), slices.Clone(s.Logs), slices.Clone(s.Lookups)
	switch name {
	case "guard":
		fail(&s.Guard)
	case "crds": // As if the provider had an API group of its own, which nothing else shows.
		fail(&s.CRDs)
		s.Kinds = slices.DeleteFunc(s.Kinds, func(kind snapshot.Kind) bool { return kind.Type.Provider == acme })
	case "namespaces":
		fail(&s.Namespaces)
	case "elsewhere":
		fail(&s.Elsewhere)
	case "events":
		fail(&s.Events)
	case "managers":
		fail(&s.Managers)
	case "leases":
		fail(&s.Leases)
	case "log":
		fail(&s.Logs[0].Lines)
	case "webhooks":
		fail(&s.Validating)
	case "services":
		fail(&s.Services)
	case "apis":
		fail(&s.APIServices)
	case "Secret":
		for i := range s.Lookups {
			fail(&s.Lookups[i].Result)
		}
	}
	for i := range s.Kinds {
		if s.Kinds[i].Type.Kind == name {
			fail(&s.Kinds[i].Objects)
		}
	}
	return &s
}
