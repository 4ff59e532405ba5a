package deletes

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// convertedCRD stores v1, and prefers v2. So each read by the service needs the webhook.
const convertedCRD = `---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: slowclusters.infrastructure.cluster.x-k8s.io}
spec:
  group: infrastructure.cluster.x-k8s.io
  names: {kind: SlowCluster, plural: slowclusters}
  scope: Namespaced
  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: %q, caBundle: %s}}}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
    - {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

// converter is a provider's conversion webhook.
type converter struct{ hangs, resets atomic.Bool }

func (c *converter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review apiextensionsv1.ConversionReview
	if json.NewDecoder(r.Body).Decode(&review) != nil {
		return
	}
	if c.hangs.Load() {
		<-r.Context().Done()
		return
	}
	if c.resets.Load() {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			tcp := conn.(*tls.Conn).NetConn().(*net.TCPConn)
			_ = errors.Join(tcp.SetLinger(0), tcp.Close())
		}
		return
	}
	review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
	for _, stored := range review.Request.Objects {
		obj := plane.Object(string(stored.Raw))
		obj.SetAPIVersion(review.Request.DesiredAPIVersion)
		review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, runtime.RawExtension{Object: obj})
	}
	_ = json.NewEncoder(w).Encode(review)
}

func installConverted(t *testing.T, p *plane.Plane) *converter {
	pair, err := p.CA.Issue(time.Now().Add(time.Hour), "127.0.0.1")
	require.NoError(t, err)
	certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
	require.NoError(t, err)
	c := &converter{}
	server := httptest.NewUnstartedServer(c)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.StartTLS()
	t.Cleanup(func() { _ = server.Config.Close() })
	require.NoError(t, errors.Join(p.ApplyYAML(fmt.Sprintf(convertedCRD, server.URL, base64.StdEncoding.EncodeToString(p.CA.PEM))), p.AwaitCRDs()))
	return c
}

func TestAProvidersConversionWebhookFails(t *testing.T) {
	t.Parallel()
	p := ownPlane(t)
	webhook := installConverted(t, p)
	f := newFleetOn(t, p)
	f.create(`{apiVersion: %s/v1, kind: SlowCluster, metadata: {namespace: %s, name: slow, finalizers: [slowcluster.%[1]s]},
		spec: {secretRef: {name: slow}}}`, infrastructure, f.Name)
	needed := f.addSecret(f.Name, "slow", "Opaque")
	f.awaitRefusal(needed, "is still needed by SlowCluster")

	const tool = "system:serviceaccount:flux-system:kustomize-controller"
	require.NoError(t, p.Grant(tool, `{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}`))
	flux := once(t, p, tool)
	suite.Await(t, func() error { return flux.Get(ctx, client.ObjectKeyFromObject(needed), needed) })
	webhook.hangs.Store(true)
	for range 3 {
		require.ErrorContains(t, flux.Delete(ctx, needed), "is still needed by SlowCluster")
	}

	webhook.hangs.Store(false)
	webhook.resets.Store(true)
	_, err := p.Kubectl("annotate", "slowclusters.v1."+infrastructure, "slow", "-n", f.Name, "changed=now")
	require.NoError(t, err)
	suite.Await(t, func() error {
		unrelated := f.addSecret(f.Name, suite.Unique("unrelated"), "Opaque")
		require.NoError(t, flux.Delete(ctx, unrelated))
		if len(f.Decisions(unrelated)) == 0 {
			return errors.New("the service has not yet lost its watch")
		}
		return nil
	})
	require.ErrorContains(t, flux.Delete(ctx, needed), "is still needed by SlowCluster")
}
