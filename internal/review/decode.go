package review

import (
	"errors"
	"io"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// asTheAPIServer makes the decoder agree with the API server's, which a fuzz test holds it to. Keys are case-sensitive:
// otherwise a "Metadata" field in a schemaless object could pass for the real one. It stops at the first error, and so
// needs one pass where the API server's takes two.
var asTheAPIServer = json.JoinOptions(
	jsonv1.DefaultOptionsV1(), json.MatchCaseInsensitiveNames(false), jsonv1.ReportErrorsWithLegacySemantics(false))

// Decode reads an AdmissionReview, and keeps no part of the body.
func Decode(body []byte, into *admissionv1.AdmissionRequest) error {
	return json.Unmarshal(body, &admissionv1.AdmissionReview{Request: into}, asTheAPIServer)
}

// Encode writes an answer.
func Encode(w io.Writer, answer *admissionv1.AdmissionReview) error {
	return json.MarshalWrite(w, answer, asTheAPIServer)
}

// Metadata returns an object's metadata, less its managedFields.
func Metadata(raw runtime.RawExtension) (*metav1.ObjectMeta, error) {
	if len(raw.Raw) == 0 {
		return nil, errors.New("missing from the review")
	}
	var obj struct {
		Metadata *struct {
			metav1.ObjectMeta
			ManagedFields ignored `json:"managedFields"`
		} `json:"metadata"`
	}
	if err := json.Unmarshal(raw.Raw, &obj, asTheAPIServer); err != nil {
		return nil, err
	}
	if obj.Metadata == nil {
		return nil, errors.New("has no metadata")
	}
	return &obj.Metadata.ObjectMeta, nil
}

type ignored struct{}

func (*ignored) UnmarshalJSON([]byte) error { return nil }
