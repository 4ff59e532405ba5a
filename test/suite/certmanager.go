package suite

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	certutil "k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/certs"
	"github.com/topology-guard/topology-guard/test/plane"
)

// WithCertManager is the chart's default, which the harness otherwise overrides.
const WithCertManager = "tls: {source: certManager}"

// StartCertManager runs the real cert-manager until the test ends.
func StartCertManager(t testing.TB, p *plane.Plane) *plane.Process {
	t.Helper()
	process, err := p.StartCertManager()
	require.NoError(t, err)
	t.Cleanup(func() {
		process.Kill()
		if log := process.Stderr(); t.Failed() {
			t.Logf("the end of cert-manager's log:\n%s", log[max(0, len(log)-2000):])
		}
	})
	return process
}

// Secret returns the one that the Deployment mounts.
func (g *Guard) Secret() (*corev1.Secret, error) {
	deployment, secret := &appsv1.Deployment{}, &corev1.Secret{}
	if err := g.Plane.Get(ctx, g.Key(), deployment); err != nil {
		return nil, err
	}
	name := deployment.Spec.Template.Spec.Volumes[1].Secret.SecretName
	return secret, g.Plane.Get(ctx, client.ObjectKey{Namespace: g.Name, Name: name}, secret)
}

// Entries returns the name and clientConfig of each entry in both configurations, dormant ones too.
func (g *Guard) Entries() map[string]registrationv1.WebhookClientConfig {
	g.t.Helper()
	mutating, validating := &registrationv1.MutatingWebhookConfiguration{}, &registrationv1.ValidatingWebhookConfiguration{}
	require.NoError(g.t, g.Plane.Get(ctx, client.ObjectKey{Name: g.Name}, mutating))
	require.NoError(g.t, g.Plane.Get(ctx, client.ObjectKey{Name: g.Name}, validating))
	all := map[string]registrationv1.WebhookClientConfig{}
	for _, entry := range mutating.Webhooks {
		all[entry.Name] = entry.ClientConfig
	}
	for _, entry := range validating.Webhooks {
		all[entry.Name] = entry.ClientConfig
	}
	return all
}

// AwaitTrust waits until the Secret is there, and the API server trusts its certificate at every entry.
func (g *Guard) AwaitTrust() {
	g.t.Helper()
	Await(g.t, func() error {
		secret, err := g.Secret()
		if err != nil {
			return err
		}
		for name, entry := range g.Entries() {
			if _, err := certs.Verify(secret.Data[corev1.TLSCertKey], entry.CABundle, g.Host()); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
		return nil
	})
	require.NoError(g.t, g.Plane.AwaitWebhooks())
}

// Renew has cert-manager issue a new certificate, as cmctl renew does, and returns it.
func (g *Guard) Renew() []byte {
	g.t.Helper()
	secret, err := g.Secret()
	require.NoError(g.t, err)
	old := secret.Data[corev1.TLSCertKey]
	_, err = g.Plane.Kubectl("patch", "certificate", g.Name, "-n", g.Name, "--subresource=status", "--type=json", "-p", fmt.Sprintf(
		`[{"op":"add","path":"/status/conditions/-","value":{"type":"Issuing","status":"True","reason":"ManuallyTriggered","lastTransitionTime":%q}}]`,
		time.Now().UTC().Format(time.RFC3339)))
	require.NoError(g.t, err)
	AwaitEqual(g.t, false, func() bool {
		secret, err = g.Secret()
		require.NoError(g.t, err)
		return bytes.Equal(old, secret.Data[corev1.TLSCertKey])
	})
	return secret.Data[corev1.TLSCertKey]
}

// AwaitServed waits until the pod at the address serves the certificate.
func (g *Guard) AwaitServed(address string, certPEM []byte) {
	g.t.Helper()
	secret, err := g.Secret()
	require.NoError(g.t, err)
	roots, err := certutil.NewPoolFromBytes(secret.Data["ca.crt"])
	require.NoError(g.t, err)
	want, err := certutil.ParseCertsPEM(certPEM)
	require.NoError(g.t, err)
	AwaitEqual(g.t, want[0].SerialNumber.String(), func() string {
		conn, err := tls.DialWithDialer(&net.Dialer{Timeout: plane.Patience}, "tcp", address, &tls.Config{RootCAs: roots, ServerName: g.Host()})
		require.NoError(g.t, err)
		defer func() { _ = conn.Close() }()
		return conn.ConnectionState().PeerCertificates[0].SerialNumber.String()
	})
}
