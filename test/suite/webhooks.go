package suite

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/topology-guard/topology-guard/test/plane"
)

// ServeWebhook runs someone else's webhook on loopback, and returns the clientConfig that reaches it.
func ServeWebhook(t testing.TB, handle func(admission.Request) admission.Response) string {
	t.Helper()
	server := httptest.NewUnstartedServer(&admission.Webhook{
		Handler: admission.HandlerFunc(func(_ context.Context, req admission.Request) admission.Response { return handle(req) }),
	})
	pair := Issue(t, time.Hour, "127.0.0.1")
	cert, err := tls.X509KeyPair(pair["tls.crt"], pair["tls.key"])
	require.NoError(t, err)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{cert}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return fmt.Sprintf("{url: %q, caBundle: %s}", server.URL, base64.StdEncoding.EncodeToString(Shared.CA.PEM))
}

// Register adds a webhook, ordered after ours, to the guard's namespace.
func (g *Guard) Register(kind, clientConfig, rest string) {
	g.t.Helper()
	configuration := plane.Object(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: %sWebhookConfiguration,
		metadata: {name: %s}, webhooks: [{name: other.webhook.test, admissionReviewVersions: [v1], sideEffects: None,
		namespaceSelector: {matchLabels: {guard: %s}}, clientConfig: %s, %s}]}`, kind, Unique("zz"), g.Name, clientConfig, rest))
	require.NoError(g.t, Shared.Create(ctx, configuration))
	g.t.Cleanup(func() { require.NoError(g.t, Shared.Delete(ctx, configuration)) })
	require.NoError(g.t, Shared.AwaitWebhooks())
}

// Issue returns the files of a serving certificate from the shared plane's CA.
func Issue(t testing.TB, life time.Duration, host string) map[string][]byte {
	t.Helper()
	pair, err := Shared.CA.Issue(time.Now().Add(life), host)
	require.NoError(t, err)
	return map[string][]byte{"tls.crt": pair.Cert, "tls.key": pair.Key}
}

// Day is a unit for the life of a certificate.
const Day = 24 * time.Hour
