package snapshot

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/utils/ptr"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/capi/providers"
)

var errNotInFiles = errors.New("the files have none")

// item is one object of kubectl's output.
type item struct {
	schema.GroupVersionKind
	meta metav1.ObjectMeta
	raw  []byte
	file string
}

func newItem(h header, raw []byte) (item, error) {
	var partial metav1.PartialObjectMetadata
	if json.Unmarshal(raw, &partial) != nil {
		raw = quoteMetadata(raw)
	}
	if err := json.Unmarshal(raw, &partial); err != nil {
		return item{}, fmt.Errorf("an object of kind %s: %w", h.Kind, err)
	}
	if partial.Name == "" {
		return item{}, fmt.Errorf("an object of kind %s has no name; the file may be cut short", h.Kind)
	}
	return item{GroupVersionKind: schema.FromAPIVersionAndKind(h.APIVersion, h.Kind), meta: partial.ObjectMeta, raw: raw}, nil
}

// quoteMetadata makes text of each label and annotation. Some tools write YAML that loses the quotes around a number.
func quoteMetadata(raw []byte) []byte {
	var whole providers.Fields
	_ = json.Unmarshal(raw, (*map[string]any)(&whole)) // Its header has been read.
	for _, field := range []string{"labels", "annotations"} {
		values := whole.Object("metadata").Object(field)
		for key, value := range values {
			values[key] = fmt.Sprint(value)
		}
	}
	quoted, _ := json.Marshal(whole) // It came from JSON.
	return quoted
}

func (i item) key() string {
	return i.GroupKind().String() + "/" + i.meta.Namespace + "/" + i.meta.Name
}

// dump builds a snapshot from kubectl's output. A kind counts as read if one of its objects is there, or its CRD.
type dump struct {
	Snapshot
	kinds map[schema.GroupKind]*Kind
}

func fromDump(items []item) (*Snapshot, error) {
	d := &dump{kinds: map[schema.GroupKind]*Kind{}}
	d.Snapshot = Snapshot{
		Dump: true, Elsewhere: Read[[]Found](nil), CRDs: Failed[[]capi.Record](errNotInFiles),
		Events: Failed[[]Event](errNotInFiles), Managers: Failed[capi.Managers](errNotInFiles),
	}
	items = lastOfEach(items)
	for _, add := range []func(item) error{d.addCRD, d.addEvidence} {
		for _, one := range items {
			if err := add(one); err != nil {
				d.Skipped = append(d.Skipped, newSkipped(one.file, one.raw, fmt.Errorf("%s/%s: %w", one.Kind, one.meta.Name, err)))
			}
		}
	}
	if d.Now.IsZero() {
		return nil, errors.New("its objects have no times, so they are manifests; give what kubectl get -o yaml wrote")
	}
	d.addMissingKinds()
	for _, kind := range d.kinds {
		d.Kinds = append(d.Kinds, *kind)
	}
	slices.SortFunc(d.Kinds, CompareKinds)
	d.Searches = From(d.search(items))
	return &d.Snapshot, nil
}

// lastOfEach lets files overlap.
func lastOfEach(items []item) (distinct []item) {
	byKey := map[string]item{}
	for _, one := range items {
		byKey[one.key()] = one
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		distinct = append(distinct, byKey[key])
	}
	return distinct
}

func add[T any, List ~[]T](source *Source[List], more ...T) {
	*source = Read(append(source.OrEmpty(), more...))
}

func (d *dump) saw(times ...time.Time) { d.Now = Latest(append(times, d.Now)...).UTC() }

func (d *dump) addCRD(one item) error {
	if one.Kind != capi.CRDType.Kind {
		return nil
	}
	var crd struct {
		Spec struct {
			Scope string `json:"scope"`
			Names struct {
				Kind string `json:"kind"`
			} `json:"names"`
		} `json:"spec"`
	}
	if err := json.Unmarshal(one.raw, &crd); err != nil {
		return err
	}
	t := capi.TypeOfCRD(&one.meta)
	t.Kind = crd.Spec.Names.Kind
	t.Namespaced = crd.Spec.Scope != "Cluster"
	d.kinds[schema.GroupKind{Group: t.Group, Kind: t.Kind}] = &Kind{t, Read[[]capi.Record](nil)}
	add(&d.CRDs)
	if one.meta.DeletionTimestamp != nil {
		add(&d.CRDs, capi.FromMeta(&one.meta))
	}
	return nil
}

// guessType is for a kind whose CRD is not in the files.
func guessType(kind schema.GroupVersionKind, namespaced bool) capi.Type {
	plural, _ := meta.UnsafeGuessKindToResource(kind)
	t := capi.TypeOfCRD(&metav1.ObjectMeta{Name: plural.GroupResource().String()})
	t.Kind = kind.Kind
	t.Namespaced = namespaced
	return t
}

func decodeThen[T any](one item, use func(*T)) error {
	var typed T
	if err := json.Unmarshal(one.raw, &typed); err != nil {
		return err
	}
	use(&typed)
	return nil
}

func (d *dump) addEvidence(one item) error {
	d.saw(one.meta.CreationTimestamp.Time)
	if deleted := one.meta.DeletionTimestamp; deleted != nil { // It lies ahead by the grace period.
		d.saw(deleted.Add(-time.Duration(ptr.Deref(one.meta.DeletionGracePeriodSeconds, 0)) * time.Second))
	}
	switch one.GroupKind().String() {
	case "CustomResourceDefinition.apiextensions.k8s.io":
		return nil
	case "Node":
		add(&d.Nodes, capi.ReadState(one.raw).ProviderIDs...)
		return nil
	case "Event":
		return decodeThen(one, func(e *corev1.Event) {
			add(&d.Events, NewEvent(e))
			d.saw(NewEvent(e).Last)
		})
	case "Lease.coordination.k8s.io":
		return decodeThen(one, func(lease *coordinationv1.Lease) {
			add(&d.Leases, capi.NewLease(lease))
			d.saw(capi.NewLease(lease).Renewed)
		})
	case "Deployment.apps":
		return decodeThen(one, func(deployment *appsv1.Deployment) { add(&d.Managers, capi.NewManager(deployment)) })
	case "MutatingWebhookConfiguration.admissionregistration.k8s.io":
		return addWebhooks(&d.Mutating, one)
	case "ValidatingWebhookConfiguration.admissionregistration.k8s.io":
		return addWebhooks(&d.Validating, one)
	case "APIService.apiregistration.k8s.io":
		unavailable, err := AppendAPIService(nil, one.raw)
		add(&d.APIServices, unavailable...)
		return err
	case "Namespace":
		namespace, err := capi.Decode(capi.NamespaceType, one.raw)
		add(&d.Namespaces, namespace)
		d.saw(namespace.Changed())
		return err
	case "Service":
		name := capi.ServiceName{Namespace: one.meta.Namespace, Name: one.meta.Name}
		if err := decodeThen(one, func(s *corev1.Service) {
			add(&d.Services, capi.Service{ServiceName: name, Selector: s.Spec.Selector})
		}); err != nil {
			return err
		}
	}
	return d.addObject(one)
}

func addWebhooks(to *Source[[]capi.Webhook], one item) error {
	entries, err := capi.ReadWebhooks(one.Kind, one.raw)
	add(to, entries...)
	return err
}

func (d *dump) addObject(one item) error {
	kind := d.kinds[one.GroupKind()]
	if kind == nil {
		kind = &Kind{Type: guessType(one.GroupVersionKind, one.meta.Namespace != "")}
		d.kinds[one.GroupKind()] = kind
	}
	kind.Type.Version = one.Version
	o, err := capi.Decode(kind.Type, one.raw)
	if o.Meta.UID == "" { // Someone has tidied it away.
		o.Meta.UID = types.UID(one.key())
	}
	add(&kind.Objects, o)
	d.saw(o.Changed())
	return err
}

// addMissingKinds marks as not read the kinds that the cluster must have: Cluster API's own, and those that they refer to.
func (d *dump) addMissingKinds() {
	present := map[string]bool{}
	needed := map[schema.GroupKind]bool{}
	for name, kind := range d.kinds {
		if kind.Type.Role != capi.Own {
			continue
		}
		present[name.Kind] = true
		for _, core := range []string{capi.ClusterKind, capi.MachineKind} {
			needed[schema.GroupKind{Group: capi.Group, Kind: core}] = true
		}
		for _, o := range kind.Objects.OrEmpty() {
			for _, reference := range o.References {
				if kind.Type.IsCore() && !capi.IsTemplate(reference.Kind) {
					needed[schema.GroupKind{Kind: reference.Kind}] = true
				}
			}
		}
	}
	for name := range needed {
		if !present[name.Kind] {
			t := guessType(name.WithVersion(""), true)
			t.Role = capi.Own
			d.kinds[name] = &Kind{t, Failed[[]capi.Record](errNotInFiles)}
		}
	}
}

func (d *dump) search(items []item) ([]Search, error) {
	templates := Templates{}
	for _, one := range items {
		if _, owned := one.meta.Labels[capi.OwnedLabel]; owned && capi.IsTemplate(one.Kind) {
			templates.Add(capi.Reference{Namespace: one.meta.Namespace, Kind: one.Kind, Name: one.meta.Name})
		}
	}
	if len(templates) == 0 {
		return nil, nil
	}
	var all []Use
	for _, one := range items {
		if one.Group == "" { // An Event about a template is no use of it.
			continue
		}
		uses, err := templates.UsesIn(one.Kind, one.raw)
		if err != nil {
			return nil, err
		}
		all = append(all, uses...)
	}
	return []Search{{"the files", Read(all)}}, nil
}
