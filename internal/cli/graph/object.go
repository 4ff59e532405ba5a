// Package graph is what why, scan, release and cleanup share: the objects of Cluster API and its providers, what each
// deletion waits for, and the cause at the bottom. It only reads.
package graph

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/discovery"
	"github.com/topology-guard/topology-guard/internal/text"
)

// Type is a resource in the graph.
type Type struct {
	discovery.Resource
	// CRD is nil for one that is neither Cluster API's nor a provider's. Only its metadata is read.
	CRD *clusterapi.CRD
}

// Object is as much of one as the commands need.
type Object struct {
	*Type
	Meta metav1.ObjectMeta
	// Cluster names the one that it belongs to, if any.
	Cluster string
	clusterapi.State

	paused     bool // by its spec
	references []clusterapi.Reference
	// setBy has the field manager of each finalizer.
	setBy map[string]string
	// children are the objects that its deletion may wait for.
	children []*Object
	hasOwner bool
}

// maxAnnotation is enough of a value to name a hook's owner.
const maxAnnotation = 200

// Decode reads an object's JSON.
func Decode(t *Type, raw []byte) (*Object, error) {
	var whole struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     any               `json:"spec"` // Its shape is each provider's own.
	}
	if err := json.Unmarshal(raw, &whole); err != nil {
		return nil, err
	}
	o := &Object{Type: t, Meta: whole.Metadata}
	for key, value := range o.Meta.Annotations {
		o.Meta.Annotations[key] = strings.Clone(value[:min(len(value), maxAnnotation)])
	}
	o.Meta.ManagedFields = nil
	if o.State = clusterapi.ReadState(raw); !o.Terminating() {
		o.Conditions = nil
	} else {
		o.setBy = managersOf(&whole.Metadata)
	}
	if t.CRD == nil {
		return o, nil
	}
	spec, _ := whole.Spec.(map[string]any)
	named, _ := spec["clusterName"].(string)
	switch {
	case t.GroupResource() == clusterapi.Clusters:
		o.Cluster, o.paused = o.Meta.Name, spec["paused"] == true
	case t.Group == clusterapi.Group: // A provider's field of that name may mean something else.
		o.Cluster = cmp.Or(o.Meta.Labels[clusterapi.ClusterNameLabel], named)
	default:
		o.Cluster = o.Meta.Labels[clusterapi.ClusterNameLabel]
	}
	o.references = clusterapi.References(whole.Spec, o.Meta.Namespace)
	return o, nil
}

func managersOf(meta *metav1.ObjectMeta) map[string]string {
	managers := map[string]string{}
	for _, finalizer := range meta.Finalizers[:min(len(meta.Finalizers), 100)] {
		for _, entry := range meta.ManagedFields {
			if entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(strconv.Quote("v:"+strconv.Quote(finalizer)))) {
				managers[finalizer] = entry.Manager
			}
		}
	}
	return managers
}

// Terminating reports whether it is being deleted.
func (o *Object) Terminating() bool { return o.Meta.DeletionTimestamp != nil }

// Since is when it was deleted, or else created.
func (o *Object) Since() time.Time {
	return cmp.Or(o.Meta.DeletionTimestamp, &o.Meta.CreationTimestamp).Time
}

func (o *Object) String() string { return text.Safe(o.Kind + "/" + o.Meta.Name) }

// Args name it to kubectl or topology-guard.
func (o *Object) Args() []string {
	args := []string{o.GroupResource().String() + "/" + o.Meta.Name}
	if o.Meta.Namespace != "" {
		args = append(args, "-n", o.Meta.Namespace)
	}
	return args
}

// Finalizers leaves out those of the garbage collector, which removes them by itself.
func Finalizers(meta *metav1.ObjectMeta) []string {
	return slices.DeleteFunc(slices.Clone(meta.Finalizers), func(name string) bool {
		return name == metav1.FinalizerOrphanDependents || name == metav1.FinalizerDeleteDependents
	})
}

// ID names an object in JSON.
type ID struct {
	Group     string    `json:"group"`
	Resource  string    `json:"resource"`
	Kind      string    `json:"kind"`
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
}

// ID returns its ID.
func (o *Object) ID() ID {
	return ID{o.Group, o.Resource.Resource, o.Kind, o.Meta.Namespace, o.Meta.Name, o.Meta.UID}
}

func (o *Object) reference() clusterapi.Reference {
	return clusterapi.Reference{Namespace: o.Meta.Namespace, Kind: o.Kind, Name: o.Meta.Name}
}
