package podset

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
)

// PodSet asks for a number of pods.
type PodSet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	Spec              Spec `json:"spec"`
}

// Spec says how many pods, and what they run.
type Spec struct {
	Replicas int    `json:"replicas"`
	Image    string `json:"image"`
}

// List is a list of PodSets.
type List struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []PodSet `json:"items"`
}

// AddToScheme adds PodSets and the built-in kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	version := schema.GroupVersion{Group: "example.topology-guard.io", Version: "v1"}
	scheme.AddKnownTypes(version, &PodSet{})
	scheme.AddKnownTypeWithName(version.WithKind("PodSetList"), &List{})
	metav1.AddToGroupVersion(scheme, version)
	return clientgoscheme.AddToScheme(scheme)
}

// DeepCopyObject implements runtime.Object.
func (s *PodSet) DeepCopyObject() runtime.Object {
	return &PodSet{TypeMeta: s.TypeMeta, ObjectMeta: *s.DeepCopy(), Spec: s.Spec}
}

// DeepCopyObject implements runtime.Object.
func (l *List) DeepCopyObject() runtime.Object {
	out := &List{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		out.Items = append(out.Items, *l.Items[i].DeepCopyObject().(*PodSet))
	}
	return out
}
