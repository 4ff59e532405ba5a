package capi

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	fastjson "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/topology-guard/topology-guard/internal/capi/providers"
	"github.com/topology-guard/topology-guard/internal/text"
)

// Decode reads an object's JSON, or that of its metadata alone. Of a Secret it takes only the metadata.
func Decode(t Type, raw []byte) (Record, error) {
	var whole struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     jsontext.Value    `json:"spec,omitzero"`
		Status   jsontext.Value    `json:"status,omitzero"`
	}
	// Most of an object is its metadata. This decoder is the quicker, and Kubernetes' own keeps the integers of the rest exact.
	if err := fastjson.Unmarshal(raw, &whole, Lenient); err != nil {
		return Record{}, err
	}
	r := FromMeta(&whole.Metadata)
	if t.Namespaced {
		r.ClusterName = r.Meta.Labels[ClusterNameLabel]
	}
	if t.IsSecret() {
		return r, nil
	}
	body := fmt.Appendf(nil, `{"spec":%s,"status":%s}`, orNull(whole.Spec), orNull(whole.Status))
	var object providers.Fields // The shape of these two is each provider's own.
	if err := json.Unmarshal(body, (*map[string]any)(&object)); err != nil {
		return Record{}, err
	}
	object["metadata"] = metadataFields(&whole.Metadata)
	r.State = ReadState(body)
	r.Conditions = telling(r.Conditions, r.Terminating())
	if t.Is(CRDType) {
		r.Defines = definedBy(&whole.Metadata, object.Object("spec"))
	}
	if t.BelongsToClusterAPI() {
		r.References = References(object.Object("spec"), r.Meta.Namespace)
	}
	if t.IsCore() {
		r.readCore(t, object.Object("spec"))
	} else {
		r.readNeeds(t, object)
		r.readHoldings(t, object)
	}
	return r, nil
}

// Lenient lets a JSON decoder take whatever Kubernetes' own would.
var Lenient = fastjson.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

func orNull(value jsontext.Value) jsontext.Value {
	if value == nil {
		return jsontext.Value("null")
	}
	return value
}

func definedBy(meta *metav1.ObjectMeta, spec providers.Fields) *Type {
	t := TypeOfCRD(meta)
	t.Kind, t.Namespaced = spec.First("names.kind"), spec.Text("scope") == "Namespaced"
	for _, version := range spec.Values("versions") {
		isServed, isStored := version.Object.First("served") == "true", version.Object.First("storage") == "true"
		if isServed && (isStored || t.Version == "") {
			t.Version = version.Object.Text("name")
		}
	}
	return &t
}

// metadataFields has as much of the metadata as a provider's facts may lead to.
func metadataFields(meta *metav1.ObjectMeta) map[string]any {
	annotations := make(map[string]any, len(meta.Annotations))
	for key, value := range meta.Annotations {
		annotations[key] = value
	}
	return map[string]any{"name": meta.Name, "annotations": annotations}
}

func (r *Record) readCore(t Type, spec providers.Fields) {
	r.ClusterName = cmp.Or(spec.Text("clusterName"), r.ClusterName)
	switch t.GroupResource() {
	case Clusters:
		r.ClusterName = r.Meta.Name
		r.Paused = spec.First("paused") == "true"
		r.Infrastructure = r.beside(spec.Object("infrastructureRef"))
		r.ControlPlane = r.beside(spec.Object("controlPlaneRef"))
		r.ClusterClass = classOf(spec.Object("topology"), r.Meta.Namespace)
	case ClusterClasses:
		// A class may hold a template inline. What that names, such as an identity, is needed by the Clusters and not by the class.
		r.References = slices.DeleteFunc(r.References, func(to Reference) bool { return !IsTemplate(to.Kind) })
	case MachineDeployments, MachinePools, MachineSets:
		r.IsScaledToZero = spec.First("replicas") == "0"
	case Machines:
		r.Needs = failureDomainOf(spec, r.Meta.Namespace)
	}
}

// classOf reads a Cluster's topology in either API version. It is zero if there is none.
func classOf(topology providers.Fields, namespace string) Reference {
	name := cmp.Or(topology.First("classRef.name"), topology.Text("class"))
	if name == "" {
		return Reference{}
	}
	namespace = cmp.Or(topology.First("classRef.namespace"), topology.Text("classNamespace"), namespace)
	return Reference{Namespace: namespace, Kind: ClusterClassKind, Name: name}
}

func (r *Record) beside(reference providers.Fields) Reference {
	if reference.Text("name") == "" {
		return Reference{}
	}
	return Reference{Namespace: r.Meta.Namespace, Kind: reference.Text("kind"), Name: reference.Text("name")}
}

// failureDomainOf returns the object that a Machine's failureDomain names, if its provider needs that to delete it.
func failureDomainOf(spec providers.Fields, namespace string) []Reference {
	machine := spec.Object("infrastructureRef")
	versionsGroup, _, _ := strings.Cut(machine.Text("apiVersion"), "/")
	_, facts := providers.Of(cmp.Or(machine.Text("apiGroup"), versionsGroup), machine.Text("kind"), "")
	if facts.FailureDomain == "" || spec.Text("failureDomain") == "" {
		return nil
	}
	return []Reference{{Namespace: namespace, Kind: facts.FailureDomain, Name: spec.Text("failureDomain")}}
}

func (r *Record) readNeeds(t Type, object providers.Fields) {
	_, facts := t.Facts()
	credentials := providers.Follow(facts.Credentials, object)
	if facts.IsGuess && t.MayNeed() {
		credentials = providers.GuessCredentials(t.Kind, object.Object("spec"))
	}
	r.Credentials = r.referencesTo(credentials)
	r.Needs = r.referencesTo(providers.Follow(facts.Needs, object))
	if facts.Fallback != "" && len(credentials) == 0 {
		r.Fallbacks = r.referencesTo([]providers.Target{{Kind: SecretKind, Name: facts.Fallback}})
	}

	r.Managed = IsManagedControlPlane(t.Kind) || object.First("status.externalManagedControlPlane") == "true"
}

// referencesTo leaves out what could not be a name, as that may be the secret itself.
func (r *Record) referencesTo(targets []providers.Target) (all []Reference) {
	for _, target := range targets {
		if IsNeeded(target.Kind) && len(validation.IsDNS1123Subdomain(target.Name)) == 0 {
			all = append(all, Reference{Namespace: cmp.Or(target.Namespace, r.Meta.Namespace), Kind: target.Kind, Name: target.Name})
		}
	}
	return sorted(all)
}

func (r *Record) readHoldings(t Type, object providers.Fields) {
	_, facts := t.Facts()
	r.Place, r.Mark = object.First(facts.Place), object.First(facts.Mark)
	var found []Holding
	if len(r.ProviderIDs) == 0 {
		for _, machine := range facts.MachineID.In(object) {
			found = append(found, Holding{ID: machine.ID, Type: facts.StandsFor, Machine: true})
		}
	}
	for _, held := range facts.Holds {
		found = append(found, held.In(object)...)
	}
	if facts.IsGuess && (IsProviderCluster(t.Kind) || IsControlPlane(t.Kind)) {
		found = providers.GuessHoldings(object)
	}
	for i := range found { // The address of a BMC may have a password in it.
		found[i].ID = text.Mask(found[i].ID)
	}
	r.HoldingDetails = Distinct(found)
	r.Holdings = IDs(r.HoldingDetails)
}

// FromMeta returns the record of an object of which only the metadata is known.
func FromMeta(meta *metav1.ObjectMeta) Record {
	r := Record{Meta: *meta}
	r.Meta.ManagedFields = nil
	r.Meta.Annotations = make(map[string]string, len(meta.Annotations))
	for key, value := range meta.Annotations {
		if key == AnywayAnnotation && !IsReason(value) { // Without its value, it would seem to let a delete through.
			continue
		}
		r.Meta.Annotations[key] = ""
		if IsHook(key) || key == certificateAnnotation || slices.Contains(applierAnnotations, key) {
			r.Meta.Annotations[key] = text.Cut(value, maxOwner)
		}
	}
	if r.Terminating() {
		r.AddedBy = fieldManagers(meta)
	}
	r.PauseWritten = pauseWritten(meta)
	return r
}

const (
	// maxOwner is enough of an annotation's value to name a hook's owner.
	maxOwner = 200
	// maxMessage is room for a drain's list of pods, or a namespace's of kinds.
	maxMessage = 4000
	// maxFinalizers bounds the search for field managers.
	maxFinalizers = 100
)

// telling keeps all conditions of a terminating object. Of a live one it keeps the bad ones, Paused, and the newest of the rest.
func telling(all []Condition, terminating bool) (kept []Condition) {
	var newest Condition
	for _, c := range all {
		c.Message = text.Cut(c.Message, maxMessage)
		if terminating || c.Fails() || c.Unhealthy() || c.Type == pausedCondition {
			kept = append(kept, c)
		} else if c.Time().After(newest.Time()) {
			newest = c
		}
	}
	if newest.Type != "" {
		kept = append(kept, newest)
	}
	return kept
}

func fieldManagers(meta *metav1.ObjectMeta) map[string]string {
	managers := map[string]string{}
	for _, finalizer := range meta.Finalizers[:min(len(meta.Finalizers), maxFinalizers)] {
		key := []byte(strconv.Quote("v:" + strconv.Quote(finalizer)))
		for _, entry := range meta.ManagedFields {
			if entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), key) {
				managers[finalizer] = entry.Manager
			}
		}
	}
	return managers
}

// pauseWritten returns the last write by any field manager that owns spec.paused. The field itself was written no later.
func pauseWritten(meta *metav1.ObjectMeta) (last time.Time) {
	key := []byte(`"f:paused"`)
	for _, entry := range meta.ManagedFields {
		if entry.Time != nil && entry.Time.After(last) && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), key) {
			last = entry.Time.UTC()
		}
	}
	return last
}
