package chart

import (
	"testing"
	"time"

	certmanagerv1 "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/test/suite"
)

func certManagerClient(t *testing.T) client.Client {
	t.Helper()
	scheme := runtime.NewScheme()
	require.NoError(t, certmanagerv1.AddToScheme(scheme))
	c, err := client.New(suite.Shared.Config, client.Options{Scheme: scheme})
	require.NoError(t, err)
	return c
}

// The test plays cert-manager, going only by what the chart asked of it. So a restore shows that the DNS names, the
// Secret and the injection annotation agree with the Service and the Deployment.
func TestCertManager(t *testing.T) {
	t.Parallel()
	g, cm := suite.InstallOn(t, suite.Shared, "tls: {source: certManager}"), certManagerClient(t)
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

	results, err := g.Doctor()
	require.Error(t, err)
	suite.RequireResult(t, results, "ca-bundle failed .*not found")
	suite.RequireResult(t, results, "cert-manager failed .*not Ready")

	require.Len(t, cert.Spec.DNSNames, 1)
	require.NoError(t, suite.Shared.Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: g.Name, Name: cert.Spec.SecretName}, Data: suite.Issue(t, cert.Spec.Duration.Duration, cert.Spec.DNSNames[0]),
	}))
	for _, configuration := range suite.Configurations(g.Name) {
		require.NoError(t, suite.Shared.Get(ctx, client.ObjectKeyFromObject(configuration), configuration))
		require.Equal(t, g.Key().String(), configuration.GetAnnotations()[certmanagerv1.WantInjectAnnotation])
	}
	g.InjectCA(suite.Shared.CA.PEM)
	g.Start()
	require.Equal(t, []string{suite.Finalizer}, g.MachineSet().GetFinalizers())

	for life, want := range map[time.Duration]string{60 * suite.Day: "cert-manager ok", 2 * suite.Day: "cert-manager failed .*expires at"} {
		cert.Status.NotAfter = &metav1.Time{Time: time.Now().Add(life)}
		cert.Status.Conditions = []certmanagerv1.CertificateCondition{{Type: certmanagerv1.CertificateConditionReady, Status: cmmeta.ConditionTrue}}
		require.NoError(t, cm.Status().Update(ctx, cert))
		results, _ = g.Doctor()
		suite.RequireResult(t, results, want)
	}

	g.Upgrade("tls: {source: certManager, certManager: {issuerRef: {name: corp, kind: ClusterIssuer}}}", "mode: deny")
	require.NoError(t, cm.Get(ctx, g.Key(), cert))
	require.Equal(t, cmmeta.IssuerReference{Name: "corp", Kind: "ClusterIssuer"}, cmmeta.IssuerReference{Name: cert.Spec.IssuerRef.Name, Kind: cert.Spec.IssuerRef.Kind})
	issuers := &certmanagerv1.IssuerList{}
	require.NoError(t, cm.List(ctx, issuers, client.InNamespace(g.Name)))
	require.Empty(t, issuers.Items)
	require.Equal(t, []string{suite.Finalizer}, g.MachineSet().GetFinalizers(), "an upgrade keeps the injected CA")
}

func TestHelmsOwnCertificateIsKeptAcrossUpgrades(t *testing.T) {
	t.Parallel()
	g := suite.Install(t, "tls: {source: helm}")
	data := func() map[string][]byte {
		secret := &corev1.Secret{}
		require.NoError(t, suite.Shared.Get(ctx, client.ObjectKey{Namespace: g.Name, Name: g.Name + "-tls"}, secret))
		return secret.Data
	}
	before := data()
	g.Upgrade("tls: {source: helm}", "mode: deny")
	require.Equal(t, before, data())
	require.Equal(t, []string{suite.Finalizer}, g.MachineSet().GetFinalizers(), "the old pod is still trusted")
}
