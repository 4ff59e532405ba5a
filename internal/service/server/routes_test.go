package server

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/service/companion"
	"github.com/topology-guard/topology-guard/internal/service/telemetry"
	"github.com/topology-guard/topology-guard/pkg/audit"
)

const (
	protected = `{"metadata":{"name":"a","labels":{"topology.cluster.x-k8s.io/owned":""},"finalizers":["machineset.topology.cluster.x-k8s.io"]}}`
	stripped  = `{"metadata":{"name":"a","labels":{"topology.cluster.x-k8s.io/owned":""}}}`
	released  = `{"metadata":{"name":"a","annotations":{"topology-guard.io/release":"why"}}}`
	expected  = `{"metadata":{"uid":"c","labels":{"topology-guard.io/expected":"true"},"ownerReferences":[{"controller":true}]}}`
)

func reviewOf(operation, old, updated string) string {
	return `{"request":{"uid":"1","operation":"` + operation + `","resource":{"group":"cluster.x-k8s.io","resource":"machinesets"},` +
		`"oldObject":` + old + `,"object":` + updated + `}}`
}

type brokenReviews struct{}

func (brokenReviews) Create(context.Context, *authorizationv1.SubjectAccessReview, metav1.CreateOptions) (*authorizationv1.SubjectAccessReview, error) {
	return &authorizationv1.SubjectAccessReview{Status: authorizationv1.SubjectAccessReviewStatus{Allowed: true}}, errors.New("broken")
}

// guards is how many of a fixture's paths enforce.
const guards = 3

type fixture struct {
	mux      *http.ServeMux
	registry *prometheus.Registry
	// paths has the guards, which may deny, first.
	paths []string
}

func newFixture(t testing.TB, auditLog io.Writer, change func(*Routes)) *fixture {
	c, err := config.Load("")
	require.NoError(t, err)
	f := &fixture{mux: http.NewServeMux(), registry: prometheus.NewRegistry(), paths: []string{
		"/validate/machinesets." + c.Digest + ".enforce", "/validate/machinesets.other.enforce", "/validate/other.other.enforce",
		"/validate/machinesets.other.audit", "/mutate/machinesets", "/witness/machinesets/" + c.Digest + ".enforce",
		"/witness/other/other.enforce", "/observe",
	}}
	routes := Routes{Config: c, Reviews: brokenReviews{}, Errors: telemetry.NewErrors(logr.Discard(), f.registry)}
	routes.Recorder = telemetry.NewRecorder(auditLog, c.Rules, nil, routes.Errors, f.registry)
	routes.Observer = companion.New(companion.Options{Children: c.Children, Window: math.MaxInt64, Registry: f.registry})
	change(&routes)
	routes.Register(f.mux.Handle)
	return f
}

// post returns nil for an HTTP error.
func (f *fixture) post(t testing.TB, path, body string) *admissionv1.AdmissionResponse {
	w := httptest.NewRecorder()
	f.mux.ServeHTTP(w, httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)))
	if w.Code != http.StatusOK {
		return nil
	}
	var answer admissionv1.AdmissionReview
	require.NoError(t, json.Unmarshal(w.Body.Bytes(), &answer))
	require.NotEmpty(t, answer.Response.UID)
	return answer.Response
}

func (f *fixture) errors(t *testing.T) (total int) {
	families, err := f.registry.Gather()
	require.NoError(t, err)
	for _, family := range families {
		if family.GetName() == "topology_guard_errors_total" {
			for _, metric := range family.GetMetric() {
				total += int(metric.GetCounter().GetValue())
			}
		}
	}
	return total
}

func TestAPanicDeniesOnlyAtTheGuardAndIsCounted(t *testing.T) {
	f := newFixture(t, io.Discard, func(r *Routes) {
		r.Recorder = audit.RecorderFunc(func(audit.Record) { panic("boom") })
		r.Observer = admission.HandlerFunc(func(context.Context, admission.Request) admission.Response { panic("boom") })
	})
	for i, path := range f.paths {
		body := reviewOf("UPDATE", protected, stripped)
		if strings.HasPrefix(path, "/witness/machinesets") { // It records only what is permitted.
			body = strings.Replace(reviewOf("UPDATE", protected, `{"metadata":{}}`), `"uid":"1"`,
				`"uid":"1","userInfo":{"username":"system:serviceaccount:capi-system:capi-manager"}`, 1)
		}
		resp := f.post(t, path, body)
		require.Contains(t, resp.Result.Message, "panic: boom", path)
		require.Equal(t, i >= guards, resp.Allowed, path)
		require.Equal(t, i+1, f.errors(t), path)
	}
}

func TestAnUnreadableObjectDeniesOnlyAtTheGuardAndIsCounted(t *testing.T) {
	f := newFixture(t, io.Discard, func(*Routes) {})
	for i, path := range f.paths {
		operation := map[bool]string{true: "DELETE", false: "UPDATE"}[path == "/observe"]
		require.Equal(t, i >= guards, f.post(t, path, reviewOf(operation, `{"metadata":{"finalizers":7}}`, stripped)).Allowed, path)
		require.Equal(t, i+1, f.errors(t), path)
	}
}

func TestAKeyInAnotherCaseCannotPassForMetadata(t *testing.T) {
	decoy := strings.TrimSuffix(stripped, "}") + `,"Metadata":{"finalizers":["machineset.topology.cluster.x-k8s.io"]}}`
	f := newFixture(t, io.Discard, func(*Routes) {})
	require.False(t, f.post(t, f.paths[0], reviewOf("UPDATE", protected, decoy)).Allowed)
}

func TestAPathWithNoStampIsNotServed(t *testing.T) {
	f := newFixture(t, io.Discard, func(*Routes) {})
	for _, path := range []string{"/validate/machinesets", "/validate/machinesets.digest", "/witness/machinesets/digest"} {
		require.Nil(t, f.post(t, path, reviewOf("UPDATE", protected, stripped)), path)
	}
}

func TestALostAuditLineIsCounted(t *testing.T) {
	reader, writer := io.Pipe()
	require.NoError(t, reader.Close())
	f := newFixture(t, writer, func(*Routes) {})
	require.NotEmpty(t, f.post(t, "/mutate/machinesets", reviewOf("UPDATE", protected, stripped)).Patch)
	require.Equal(t, 1, f.errors(t))
}

func FuzzHandlers(f *testing.F) {
	for _, seed := range []string{
		reviewOf("UPDATE", protected, stripped), reviewOf("UPDATE", protected, released), reviewOf("CREATE", "null", stripped),
		reviewOf("DELETE", expected, "null"), reviewOf("UPDATE", "null", "[]"), `{"request":null}`, `{`, ``,
	} {
		f.Add(seed)
	}
	var log bytes.Buffer
	fix := newFixture(f, &log, func(*Routes) {})
	f.Fuzz(func(t *testing.T, body string) {
		for i, path := range fix.paths {
			log.Reset()
			resp := fix.post(t, path, body)
			if resp == nil {
				continue
			}
			require.False(t, strings.HasPrefix(resp.Result.Message, "topology-guard: panic"), resp.Result.Message)
			require.True(t, resp.Allowed || i < guards, "%s denied", path)
			if i < guards { // Every access review fails here.
				require.NotContains(t, []string{"stated-reason", "handover"}, resp.AuditAnnotations["reason"])
			}
			if resp.Patch != nil {
				var patch []struct{ Path string }
				require.NoError(t, json.Unmarshal(resp.Patch, &patch))
				require.Equal(t, []struct{ Path string }{{"/metadata/finalizers"}}, patch)
				require.NotZero(t, log.Len(), "a patch has no audit line")
			}
			for line := range bytes.Lines(log.Bytes()) {
				require.True(t, json.Valid(line), "%s", line)
			}
		}
	})
}
