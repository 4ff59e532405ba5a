package review_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	apiserver "k8s.io/apimachinery/pkg/util/json"

	"github.com/topology-guard/topology-guard/internal/review"
)

func FuzzTheDecoderAgreesWithTheAPIServers(f *testing.F) {
	for _, object := range []string{
		`{"metadata":{"finalizers":["a"]},"Metadata":{"finalizers":["b"]},"metaData":null}`,
		`{"metadata":{"finalizers":["a","b"],"labels":{"a":"1"}},"metadata":{"finalizers":["c"],"labels":{"b":"2","b":"3"}}}`,
		`{"metadata":{"finalizers":["a"],"finalizers":null,"name":"a","name":null}}`,
		`{"\u006detadata":{"final\u0069zers":["\ud800","\u0000\/"],"Finalizers":["b"],"final_izers":["c"]}}`,
		`{"metadata":{"name":"` + "\xff\xfe" + `","deletionTimestamp":"2026-01-02T03:04:05Z","generation":1e3}}`,
		`{"metadata":{"ownerReferences":[{"uid":"a","controller":true}],"ownerReferences":[{"name":"b"}]}} `,
		`{"metadata":{}}x`, `{"metadata":null}`, `null`,
	} {
		f.Add([]byte(object))
		f.Add([]byte(`{"request":{"uid":"1","UID":"2","userInfo":{"username":"a","extra":{"k":["v"]}},"object":` + object + `},"request":{"dryRun":true}}`))
		f.Add([]byte(`{"request":{"object" : {"metadata":{"name":"first"}},"object":` + object + `,"oldObject":` + object + `,"oldObject":[1]}}`))
		f.Add([]byte(`{"request":{"object" : {"metadata":{"name":"first"}},"object":` + object + `}}`))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var want, got admissionv1.AdmissionRequest
		body := slices.Clone(text)
		theirs, ours := apiserver.Unmarshal(text, &admissionv1.AdmissionReview{Request: &want}), review.Decode(body, &got)
		clear(body) // The server uses the buffer again.
		require.Equal(t, theirs == nil, ours == nil, "%v; %v", theirs, ours)
		if ours == nil {
			require.Equal(t, want, got)
		}

		var whole struct {
			Metadata *struct {
				metav1.ObjectMeta
				ManagedFields runtime.RawExtension `json:"managedFields"` // We skip it, whatever it holds.
			} `json:"metadata"`
		}
		theirs = apiserver.Unmarshal(text, &whole)
		meta, ours := review.Metadata(runtime.RawExtension{Raw: text})
		require.Equal(t, theirs == nil && whole.Metadata != nil, ours == nil, "%v; %v", theirs, ours)
		if ours == nil {
			require.Equal(t, whole.Metadata.ObjectMeta, *meta)
		}
	})
}
