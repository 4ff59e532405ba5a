// Package patch builds the one write that topology-guard makes to other people's objects.
package patch

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/pkg/policy"
)

// Finalizers returns a merge patch that sets the finalizers, and meets a conflict if the object has changed.
// A reason, if given, makes it a release.
func Finalizers(obj *metav1.ObjectMeta, finalizers []string, reason string) []byte {
	var body struct {
		Metadata struct {
			ResourceVersion string            `json:"resourceVersion"`
			Annotations     map[string]string `json:"annotations,omitempty"`
			Finalizers      []string          `json:"finalizers"`
		} `json:"metadata"`
	}
	body.Metadata.ResourceVersion, body.Metadata.Finalizers = obj.ResourceVersion, finalizers
	if reason != "" {
		body.Metadata.Annotations = map[string]string{policy.ReleaseAnnotation: reason}
	}
	text, _ := json.Marshal(body) // Strings always encode.
	return text
}
