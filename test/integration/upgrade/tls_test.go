//go:build upgrade

package upgrade

import (
	"testing"

	"github.com/stretchr/testify/require"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	registrationclient "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

const byHelmItself = "tls: {source: helm}"

// requireTrusted has the API server call a pod.
func requireTrusted(t *testing.T, g *suite.Guard) {
	t.Helper()
	g.AwaitTrust()
	g.RequireRestores()
}

// requireBundleStays looks at each stored version of the entries, as the injector is often too quick for a strip to tell.
func requireBundleStays(t *testing.T, g *suite.Guard, change func()) {
	t.Helper()
	configs := registrationclient.NewForConfigOrDie(g.Plane.Config).ValidatingWebhookConfigurations()
	first, err := configs.Get(ctx, g.Name, metav1.GetOptions{})
	require.NoError(t, err)
	events, err := configs.Watch(ctx, metav1.SingleObject(first.ObjectMeta))
	require.NoError(t, err)
	defer events.Stop()
	change()
	last, err := configs.Get(ctx, g.Name, metav1.GetOptions{})
	require.NoError(t, err)
	for seen := first; seen.ResourceVersion != last.ResourceVersion; {
		var ok bool
		seen, ok = (<-events.ResultChan()).Object.(*registrationv1.ValidatingWebhookConfiguration)
		require.True(t, ok, "the watch has ended")
		for _, entry := range seen.Webhooks {
			require.NotEmpty(t, entry.ClientConfig.CABundle, entry.Name)
		}
	}
}

func TestChangingTheSourceOfTheCertificate(t *testing.T) {
	t.Parallel()
	for name, program := range suite.Helms(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := suite.Prepare(t, suite.Shared)
			g.HelmProgram = program
			g.Install(values, suite.NoBackfill)
			g.AwaitTrust()
			pod := g.Start()

			// To Helm's own, and back, with no strip failing.
			s := suite.StartStreamEvery(g, pause)
			g.Upgrade(values, suite.NoBackfill, byHelmItself)
			s.Await()
			pod = s.Roll(pod)[0]
			secret, err := g.Secret()
			require.NoError(t, err)
			g.Upgrade(values, suite.NoBackfill, byHelmItself, myRule)
			again, err := g.Secret()
			require.NoError(t, err)
			require.Equal(t, secret.Data, again.Data, "an upgrade keeps it")
			requireBundleStays(t, g, func() {
				for range 2 { // Nor may the next upgrade take it out.
					g.Upgrade(values, suite.NoBackfill, myRule)
				}
			})
			g.AwaitTrust()
			s.Roll(pod)
			s.Check(suite.Never)
			require.Empty(t, s.FailedStrips)
			_, err = g.Doctor()
			require.NoError(t, err)
		})
	}

	t.Run("from Helm's own to cert-manager's", func(t *testing.T) {
		t.Parallel()
		g := suite.Install(t, byHelmItself, suite.NoBackfill)
		for range 2 { // The second upgrade must find the same Secret.
			g.Upgrade(suite.WithCertManager, suite.NoBackfill)
			g.AwaitTrust()
			secret, err := g.Secret()
			require.NoError(t, err)
			require.Equal(t, g.Name+"-tls-cert-manager", secret.Name)
		}
		g.Restart()
		requireTrusted(t, g)
	})

	// Here the bundle has to change, and Helm 4 takes it from the injector only when it is told to.
	for name, to := range map[string]string{"Helm's own": byHelmItself, "the user's Secret": "tls: {source: secret}"} {
		t.Run("from the user's issuer to "+name, func(t *testing.T) {
			t.Parallel()
			issuer := suite.Unique("corp")
			require.NoError(t, suite.Shared.Create(ctx, plane.Object(
				"{apiVersion: cert-manager.io/v1, kind: ClusterIssuer, metadata: {name: "+issuer+"}, spec: {selfSigned: {}}}")))
			g := withCertManager(t, suite.NoBackfill, "tls: {certManager: {issuerRef: {kind: ClusterIssuer, name: "+issuer+"}}}")
			g.Start()
			requireTrusted(t, g)

			args, err := g.ChartArgs(suite.Confine(g.Name), suite.NoBackfill, to)
			require.NoError(t, err)
			_, err = g.Helm("upgrade", append(args, "--force-conflicts")...)
			require.NoError(t, err)
			if to == byHelmItself {
				requireTrusted(t, g) // The old pod still is.
			}
			g.Restart()
			requireTrusted(t, g)
		})
	}
}

func TestHelmsOwnCertificateIsKeptAcrossUpgrades(t *testing.T) {
	t.Parallel()
	g := suite.Prepare(t, suite.Shared)
	g.Chart = suite.Released(t, "charts/topology-guard")
	g.Install(byHelmItself)
	g.Start()
	before, err := g.Secret()
	require.NoError(t, err)

	g.Chart = plane.Chart()
	g.Upgrade(byHelmItself, "mode: deny")
	after, err := g.Secret()
	require.NoError(t, err)
	require.Equal(t, g.Name+"-tls", after.Name)
	require.Equal(t, before.Data, after.Data)
	requireTrusted(t, g)
}
