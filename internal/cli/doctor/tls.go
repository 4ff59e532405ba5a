package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	certmanagerv1 "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/certs"
	"github.com/topology-guard/topology-guard/internal/discovery"
	"github.com/topology-guard/topology-guard/internal/entries"
)

// nearExpiry is the same as the alert's.
const nearExpiry = 7 * 24 * time.Hour

// host is the name that the API server verifies.
func (d *doctor) host() string {
	return d.installed.Key.Name + "." + d.installed.Key.Namespace + ".svc"
}

// injectedFrom returns the Certificate whose CA cert-manager is to inject, if there is one.
func (d *doctor) injectedFrom() (key client.ObjectKey, managed bool) {
	from, managed := d.installed.Validating.Annotations[certmanagerv1.WantInjectAnnotation]
	key.Namespace, key.Name, _ = strings.Cut(from, "/")
	return key, managed
}

// tlsFixes says, for the installation's source of certificates, what to do about each thing that can be wrong.
func (d *doctor) tlsFixes(secret client.ObjectKey) (absent, invalid, untrusted string) {
	if certificate, managed := d.injectedFrom(); managed {
		return fixCertManager(certificate), fixCertManager(certificate), fixCertManager(certificate)
	}
	source, said := d.installed.Validating.Annotations[entries.TLSSourceAnnotation]
	if source == "helm" || !said && secret.Name == d.installed.Key.Name+"-tls" {
		return d.fixReapply(), d.fixRenewHelms(secret), d.fixReapply()
	}
	return d.fixSecret(secret), d.fixSecret(secret), d.fixBundle()
}

func (d *doctor) caBundle(ctx context.Context) {
	key := client.ObjectKey{Namespace: d.deployment.Namespace}
	for _, volume := range d.deployment.Spec.Template.Spec.Volumes {
		if volume.Name == "tls" && volume.Secret != nil {
			key.Name = volume.Secret.SecretName
		}
	}
	absent, invalid, untrusted := d.tlsFixes(key)
	secret := &corev1.Secret{}
	if d.stopped(checkCABundle, d.Get(ctx, key, secret), absent) {
		return
	}
	// Against itself first, to tell a bad certificate from a bad bundle.
	chain := secret.Data[corev1.TLSCertKey]
	expiry, err := certs.Verify(chain, chain, d.host())
	if err != nil {
		d.report(checkCABundle, Failed, fmt.Sprintf("Secret %s is of no use: %v", key, err), invalid)
		return
	}
	if len(d.live) == 0 {
		d.report(checkCABundle, NotChecked, "there is no webhook entry", "")
		return
	}
	for _, e := range d.live {
		if _, err := certs.Verify(chain, e.ClientConfig.CABundle, d.host()); err != nil {
			d.report(checkCABundle, Failed, fmt.Sprintf("%s does not trust Secret %s: %v", e.Name, key, err), untrusted)
			return
		}
	}
	detail := "the CA bundle verifies Secret " + key.String()
	if _, managed := d.injectedFrom(); !managed && time.Until(expiry) < nearExpiry {
		d.report(checkCABundle, Warning, detail+", but expires at "+date(expiry), invalid)
		return
	}
	d.report(checkCABundle, OK, detail+" until "+date(expiry), "")
}

func (d *doctor) certificate(ctx context.Context) {
	key, managed := d.injectedFrom()
	if !managed {
		return
	}
	cert := &certmanagerv1.Certificate{}
	if d.stopped(checkCertificate, d.Get(ctx, key, cert), "with cert-manager installed, "+d.fixReapply()) {
		return
	}
	expiry, err := certs.Issued(cert)
	if d.stopped(checkCertificate, err, fixCertManager(key)) {
		return
	}
	// A certificate that is meant to be short-lived is always near its end, so it also has to be overdue.
	detail, due := "Certificate "+key.String()+" is Ready", cert.Status.RenewalTime
	if time.Until(expiry) < nearExpiry && (due == nil || time.Since(due.Time) > 0) {
		d.report(checkCertificate, Failed, detail+", but has not been renewed, and expires at "+date(expiry), fixCertManager(key))
		return
	}
	d.report(checkCertificate, OK, detail+" until "+date(expiry), "")
}

func date(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func (d *doctor) certManagerPresent(ctx context.Context) {
	_, err := d.Find(ctx, certmanagerv1.Resource("certificates"))
	if errors.Is(err, discovery.ErrAbsent) {
		d.report(checkCertificate, Warning, "cert-manager is not installed", fixNoCertManager())
	} else if !d.stopped(checkCertificate, err, fixTryAgain()) {
		d.report(checkCertificate, OK, "its CRDs are installed", "")
	}
}
