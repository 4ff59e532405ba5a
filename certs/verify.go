package certs

import (
	"crypto/x509"
	"fmt"
	"time"

	certmanagerv1 "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"
)

// Verify checks a PEM chain as the API server would, and returns when its first certificate expires.
func Verify(chainPEM, caBundle []byte, host string) (time.Time, error) {
	chain, err := certutil.ParseCertsPEM(chainPEM)
	if err != nil {
		return time.Time{}, fmt.Errorf("serving certificate: %w", err)
	}
	roots, err := certutil.NewPoolFromBytes(caBundle)
	if err != nil {
		return time.Time{}, fmt.Errorf("CA bundle: %w", err)
	}
	intermediates := x509.NewCertPool()
	for _, cert := range chain[1:] {
		intermediates.AddCert(cert)
	}
	_, err = chain[0].Verify(x509.VerifyOptions{DNSName: host, Roots: roots, Intermediates: intermediates})
	return chain[0].NotAfter, err
}

// Issued returns when cert-manager says that the certificate expires, or why it is not Ready.
func Issued(cert *certmanagerv1.Certificate) (time.Time, error) {
	for _, condition := range cert.Status.Conditions {
		if condition.Type != certmanagerv1.CertificateConditionReady {
			continue
		}
		if condition.Status != cmmeta.ConditionTrue || cert.Status.NotAfter == nil {
			return time.Time{}, fmt.Errorf("certificate %s is not Ready: %s: %s", cert.Name, condition.Reason, condition.Message)
		}
		return cert.Status.NotAfter.Time, nil
	}
	return time.Time{}, fmt.Errorf("certificate %s is not Ready: cert-manager has not seen it", cert.Name)
}
