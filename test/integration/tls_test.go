package integration

import (
	"encoding/base64"
	"fmt"
	"testing"
	"time"

	certmanagerv1 "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/test/plane"
)

func certManagerClient(t *testing.T) client.Client {
	t.Helper()
	scheme := runtime.NewScheme()
	require.NoError(t, certmanagerv1.AddToScheme(scheme))
	c, err := client.New(shared.Config, client.Options{Scheme: scheme})
	require.NoError(t, err)
	return c
}

// The test plays cert-manager, going only by what the chart asked of it. So a restore shows that the DNS names, the
// Secret and the injection annotation agree with the Service and the Deployment.
func TestCertManager(t *testing.T) {
	t.Parallel()
	g, cm := installOn(t, shared, "tls: {source: certManager}"), certManagerClient(t)
	cert := &certmanagerv1.Certificate{}
	require.NoError(t, cm.Get(ctx, g.Key(), cert))

	in := func(name string) client.ObjectKey { return client.ObjectKey{Namespace: g.Name, Name: name} }
	issuer, ca, root := &certmanagerv1.Issuer{}, &certmanagerv1.Certificate{}, &certmanagerv1.Issuer{}
	require.NoError(t, cm.Get(ctx, in(cert.Spec.IssuerRef.Name), issuer))
	require.NoError(t, cm.Get(ctx, in(g.Name+"-ca"), ca))
	require.NoError(t, cm.Get(ctx, in(ca.Spec.IssuerRef.Name), root))
	require.Equal(t, ca.Spec.SecretName, issuer.Spec.CA.SecretName)
	require.True(t, ca.Spec.IsCA)
	require.NotNil(t, root.Spec.SelfSigned)

	results, err := g.doctor()
	require.Error(t, err)
	requireResult(t, results, "ca-bundle failed .*not found")
	requireResult(t, results, "cert-manager failed .*not Ready")

	require.Len(t, cert.Spec.DNSNames, 1)
	require.NoError(t, shared.Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: g.Name, Name: cert.Spec.SecretName}, Data: issue(t, cert.Spec.Duration.Duration, cert.Spec.DNSNames[0]),
	}))
	for _, configuration := range configurations(g.Name) {
		require.NoError(t, shared.Get(ctx, client.ObjectKeyFromObject(configuration), configuration))
		require.Equal(t, g.Key().String(), configuration.GetAnnotations()[certmanagerv1.WantInjectAnnotation])
	}
	g.injectCA(shared.CA.PEM)
	g.start()
	require.Equal(t, []string{finalizer}, g.machineSet().GetFinalizers())

	for life, want := range map[time.Duration]string{60 * day: "cert-manager ok", 2 * day: "cert-manager failed .*expires at"} {
		cert.Status.NotAfter = &metav1.Time{Time: time.Now().Add(life)}
		cert.Status.Conditions = []certmanagerv1.CertificateCondition{{Type: certmanagerv1.CertificateConditionReady, Status: cmmeta.ConditionTrue}}
		require.NoError(t, cm.Status().Update(ctx, cert))
		results, _ = g.doctor()
		requireResult(t, results, want)
	}

	g.upgrade("tls: {source: certManager, certManager: {issuerRef: {name: corp, kind: ClusterIssuer}}}", "mode: deny")
	require.NoError(t, cm.Get(ctx, g.Key(), cert))
	require.Equal(t, cmmeta.IssuerReference{Name: "corp", Kind: "ClusterIssuer"}, cmmeta.IssuerReference{Name: cert.Spec.IssuerRef.Name, Kind: cert.Spec.IssuerRef.Kind})
	issuers := &certmanagerv1.IssuerList{}
	require.NoError(t, cm.List(ctx, issuers, client.InNamespace(g.Name)))
	require.Empty(t, issuers.Items)
	require.Equal(t, []string{finalizer}, g.machineSet().GetFinalizers(), "an upgrade keeps the injected CA")
}

// injectCA sets the bundle of every entry, as cert-manager's injector does.
func (g *guard) injectCA(pem []byte) {
	g.t.Helper()
	for kind, count := range map[string]int{"Mutating": 2, "Validating": 5} {
		configuration := plane.Object("{apiVersion: admissionregistration.k8s.io/v1, kind: " + kind + "WebhookConfiguration, metadata: {name: " + g.Name + "}}")
		for i := range count {
			require.NoError(g.t, shared.Patch(ctx, configuration, client.RawPatch(types.JSONPatchType, fmt.Appendf(nil,
				`[{"op":"add","path":"/webhooks/%d/clientConfig/caBundle","value":%q}]`, i, base64.StdEncoding.EncodeToString(pem)))))
		}
	}
	require.NoError(g.t, shared.AwaitWebhooks())
}

func TestHelmsOwnCertificateIsKeptAcrossUpgrades(t *testing.T) {
	t.Parallel()
	g := install(t, "tls: {source: helm}")
	data := func() map[string][]byte {
		secret := &corev1.Secret{}
		require.NoError(t, shared.Get(ctx, client.ObjectKey{Namespace: g.Name, Name: g.Name + "-tls"}, secret))
		return secret.Data
	}
	before := data()
	g.upgrade("tls: {source: helm}", "mode: deny")
	require.Equal(t, before, data())
	require.Equal(t, []string{finalizer}, g.machineSet().GetFinalizers(), "the old pod is still trusted")
}
