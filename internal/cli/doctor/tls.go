package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	certmanagerv1 "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/certs"
	"github.com/topology-guard/topology-guard/internal/discovery"
)

// nearExpiry is the same as the alert's. With the chart's defaults, renewal is three weeks overdue by then.
const nearExpiry = 7 * 24 * time.Hour

func (d *doctor) caBundle(ctx context.Context, deployment *appsv1.Deployment, entries []entry) {
	key := client.ObjectKey{Namespace: deployment.Namespace}
	for _, volume := range deployment.Spec.Template.Spec.Volumes {
		if volume.Name == "tls" && volume.Secret != nil {
			key.Name = volume.Secret.SecretName
		}
	}
	secret := &corev1.Secret{}
	if d.stopped(checkCABundle, d.Get(ctx, key, secret), "create the Secret, or see why cert-manager has not") {
		return
	}
	if len(entries) == 0 {
		d.report(checkCABundle, NotChecked, "there is no webhook entry", "")
		return
	}
	host := d.installed.Key.Name + "." + d.installed.Key.Namespace + ".svc"
	var expiry time.Time
	for _, e := range entries {
		var err error
		if expiry, err = certs.Verify(secret.Data[corev1.TLSCertKey], e.ClientConfig.CABundle, host); err != nil {
			d.report(checkCABundle, Failed, fmt.Sprintf("%s does not trust Secret %s: %v", e.Name, key, err),
				"the Secret needs a valid certificate for "+host+", and tls.caBundle, or cert-manager's CA injector, must supply its CA")
			return
		}
	}
	d.reportExpiry(checkCABundle, Warning, "the CA bundle verifies Secret "+key.String(), expiry, "renew the certificate in the Secret")
}

func (d *doctor) certificate(ctx context.Context) {
	from, managed := d.installed.Validating.Annotations[certmanagerv1.WantInjectAnnotation]
	if !managed {
		return
	}
	var key client.ObjectKey
	key.Namespace, key.Name, _ = strings.Cut(from, "/")
	cert := &certmanagerv1.Certificate{}
	if d.stopped(checkCertificate, d.Get(ctx, key, cert), "install cert-manager, and "+reinstall) {
		return
	}
	fix := fmt.Sprintf("see kubectl describe certificate -n %s %s, and check that cert-manager is running", key.Namespace, key.Name)
	if expiry, err := certs.Issued(cert); !d.stopped(checkCertificate, err, fix) {
		d.reportExpiry(checkCertificate, Failed, "Certificate "+from+" is Ready", expiry, fix)
	}
}

func (d *doctor) reportExpiry(check Check, ifNear Status, detail string, expiry time.Time, fix string) {
	date := expiry.UTC().Format(time.RFC3339)
	if time.Until(expiry) < nearExpiry {
		d.report(check, ifNear, detail+", but expires at "+date, fix)
		return
	}
	d.report(check, OK, detail+" until "+date, "")
}

func (d *doctor) certManagerPresent(ctx context.Context) {
	_, err := d.Find(ctx, certmanagerv1.Resource("certificates"))
	if errors.Is(err, discovery.ErrAbsent) {
		d.report(checkCertificate, Warning, "cert-manager is not installed", "install it, or set tls.source to helm or secret")
	} else if !d.stopped(checkCertificate, err, "try again") {
		d.report(checkCertificate, OK, "its CRDs are installed", "")
	}
}
