package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"time"

	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// CA is a throwaway certificate authority for local runs. Its key never leaves memory.
type CA struct {
	// PEM is the CA's certificate.
	PEM []byte

	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// Pair is a PEM certificate and its key.
type Pair struct{ Cert, Key []byte }

// NewCA makes a CA.
func NewCA() (*CA, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	cert, err := certutil.NewSelfSignedCACert(certutil.Config{CommonName: "topology-guard local CA"}, key)
	if err != nil {
		return nil, err
	}
	encoded, err := certutil.EncodeCertificates(cert)
	return &CA{PEM: encoded, cert: cert, key: key}, err
}

// Issue makes a serving certificate for DNS names and IP addresses. notAfter may be in the past.
func (ca *CA) Issue(notAfter time.Time, hosts ...string) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "topology-guard local server"},
		NotBefore: time.Now().Add(-24 * time.Hour), NotAfter: notAfter,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, ca.cert, key.Public(), ca.key)
	if err != nil {
		return Pair{}, err
	}
	var pair Pair
	if pair.Cert, err = certutil.EncodeCertificates(&x509.Certificate{Raw: der}); err != nil {
		return Pair{}, err
	}
	pair.Key, err = keyutil.MarshalPrivateKeyToPEM(key)
	return pair, err
}
