package review

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// asTheAPIServer makes the decoder agree with the API server's, which a fuzz test holds it to. Keys are case-sensitive:
// otherwise a "Metadata" field in a schemaless object could pass for the real one. It stops at the first error, and so
// needs one pass where the API server's takes two.
var asTheAPIServer = json.JoinOptions(jsonv1.DefaultOptionsV1(), json.MatchCaseInsensitiveNames(false), jsonv1.ReportErrorsWithLegacySemantics(false))

// withMetadata reads each object's metadata in the same pass as the review.
var withMetadata = json.JoinOptions(asTheAPIServer, json.WithUnmarshalers(json.UnmarshalFromFunc(decodeObject)))

func decodeObject(decoder *jsontext.Decoder, raw *runtime.RawExtension) error {
	switch decoder.PeekKind() {
	case '{':
	case 'n':
		return decoder.SkipValue()
	default:
		return errors.New("not an object")
	}
	var obj object
	rest, start := decoder.UnreadBuffer(), decoder.InputOffset() // The decoder reads the body in place, so that is all of it.
	if err := json.UnmarshalDecode(decoder, &obj); err != nil {
		return err
	}
	if *raw = (runtime.RawExtension{Raw: bytes.TrimLeft(rest[:decoder.InputOffset()-start], ": \t\r\n")}); obj.Metadata != nil {
		raw.Object = &metav1.PartialObjectMetadata{ObjectMeta: obj.Metadata.ObjectMeta}
	}
	return nil
}

// Decode reads an AdmissionReview, and keeps hold of the body.
func Decode(body []byte, into *admissionv1.AdmissionRequest) error {
	if json.Unmarshal(body, &admissionv1.AdmissionReview{Request: into}, withMetadata) == nil {
		return nil
	}
	// If it is only an object that is malformed, its handler says so.
	*into = admissionv1.AdmissionRequest{}
	return json.Unmarshal(body, &admissionv1.AdmissionReview{Request: into}, asTheAPIServer)
}

// Encode writes an answer.
func Encode(w io.Writer, answer *admissionv1.AdmissionReview) error {
	return json.MarshalWrite(w, answer, asTheAPIServer)
}

type object struct {
	Metadata *struct {
		metav1.ObjectMeta
		ManagedFields ignored `json:"managedFields"`
	} `json:"metadata"`
}

// Metadata returns an object's metadata, less its managedFields.
func Metadata(raw runtime.RawExtension) (*metav1.ObjectMeta, error) {
	if decoded, ok := raw.Object.(*metav1.PartialObjectMetadata); ok {
		return &decoded.ObjectMeta, nil
	}
	if len(raw.Raw) == 0 {
		return nil, errors.New("missing from the review")
	}
	var obj object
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
