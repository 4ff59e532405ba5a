package doctor

import (
	"errors"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/certs"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/webhooks"
)

// nearExpiry is the threshold of the alert TopologyGuardCertificateExpiring too.
const nearExpiry = 7 * 24 * time.Hour

// tlsFixes says, for the installation's source of certificates, what to do about each thing that can be wrong.
func (d *doctor) tlsFixes(secret client.ObjectKey) (absent, invalid, untrusted string) {
	if certificate, managed := d.injectedFrom(); managed {
		return fixCertManager(certificate), fixCertManager(certificate), fixCertManager(certificate)
	}
	if d.installed.Validating.Annotations[webhooks.TLSSourceAnnotation] == "helm" {
		return d.fixReapply(), d.fixRenewHelms(secret), d.fixReapply()
	}
	return d.fixSecret(secret), d.fixSecret(secret), d.fixBundle()
}

func (d *doctor) caBundle() {
	if d.deployment.err != nil {
		d.report(checkCABundle, NotChecked, "the Deployment, which names the Secret, is unknown", "")
		return
	}
	key, chain := d.servingSecret(), d.chain.value
	absent, invalid, untrusted := d.tlsFixes(key)
	if d.stopped(checkCABundle, d.chain.err, absent) {
		return
	}
	// The chain is verified against itself first, to tell a bad certificate from a bad bundle.
	expiry, err := certs.Verify(chain, chain, d.host())
	if err != nil {
		d.report(checkCABundle, Failed, fmt.Sprintf("Secret %s is of no use: %v", key, err), invalid)
		return
	}
	if len(d.entries.value) == 0 {
		d.report(checkCABundle, NotChecked, "there is no webhook", "")
		return
	}
	for _, e := range d.entries.value {
		if _, err := certs.Verify(chain, e.ClientConfig.CABundle, d.host()); err != nil {
			d.report(checkCABundle, Failed, fmt.Sprintf("%s does not trust Secret %s: %v", e.Name, key, err), untrusted)
			return
		}
	}
	detail := "the CA bundle verifies Secret " + key.String()
	if _, managed := d.injectedFrom(); !managed && expiry.Sub(d.now) < nearExpiry {
		d.report(checkCABundle, Warning, detail+", but expires at "+date(expiry), invalid)
		return
	}
	d.report(checkCABundle, OK, detail+" until "+date(expiry), "")
}

func (d *doctor) certManager() {
	key, managed := d.injectedFrom()
	if !managed {
		return
	}
	cert := d.certificate.value
	if d.stopped(checkCertificate, d.certificate.err, "with cert-manager installed, "+d.fixReapply()) {
		return
	}
	expiry, err := certs.Issued(cert)
	if d.stopped(checkCertificate, err, fixCertManager(key)) {
		return
	}
	// A certificate that is meant to be short-lived is always near its end, so it also has to be overdue.
	detail, due := "Certificate "+key.String()+" is Ready", cert.Status.RenewalTime
	if expiry.Sub(d.now) < nearExpiry && (due == nil || d.now.After(due.Time)) {
		d.report(checkCertificate, Failed, detail+", but has not been renewed, and expires at "+date(expiry), fixCertManager(key))
		return
	}
	d.report(checkCertificate, OK, detail+" until "+date(expiry), "")
}

func date(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func (d *doctor) certManagerPresent() {
	if errors.Is(d.certManagerErr, kube.ErrAbsent) {
		d.report(checkCertificate, Warning, "cert-manager is not installed", fixNoCertManager())
	} else if !d.stopped(checkCertificate, d.certManagerErr, fixTryAgain()) {
		d.report(checkCertificate, OK, "its CRDs are installed", "")
	}
}
