package review

import (
	"encoding/json"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/pkg/policy"
)

// orphansAnnotation tells the audit log of identifiers that a release leaves behind, and that the object does not hold.
const orphansAnnotation = "topology-guard.io/orphans"

// FinalizersPatch returns a merge patch that sets the finalizers, and meets a conflict if the object has changed since its
// resourceVersion. A reason, if given, makes it a release.
func FinalizersPatch(obj *metav1.ObjectMeta, finalizers []string, reason string, orphans ...string) []byte {
	var body struct {
		Metadata struct {
			ResourceVersion string            `json:"resourceVersion,omitempty"`
			Annotations     map[string]string `json:"annotations,omitempty"`
			Finalizers      []string          `json:"finalizers"`
		} `json:"metadata"`
	}
	body.Metadata.ResourceVersion = obj.ResourceVersion
	body.Metadata.Finalizers = finalizers
	body.Metadata.Annotations = map[string]string{}
	if reason != "" {
		body.Metadata.Annotations[policy.ReleaseAnnotation] = reason
	}
	if len(orphans) > 0 {
		body.Metadata.Annotations[orphansAnnotation] = strings.Join(orphans, "\n")
	}
	text, _ := json.Marshal(body) // Strings always encode.
	return text
}

// statedOrphans returns the identifiers that FinalizersPatch put on the object.
func statedOrphans(obj *metav1.ObjectMeta) []string {
	return strings.FieldsFunc(obj.Annotations[orphansAnnotation], func(r rune) bool { return r == '\n' })
}
