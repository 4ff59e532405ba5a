// Package certs keeps the serving certificate healthy, reads cert-manager's view of it, and makes local CAs.
package certs

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/certwatcher"
)

// pollInterval backs up the file watch, which misses a file that is removed and only later written again.
const pollInterval = 5 * time.Second

// Serving is the key pair in a directory, reloaded as it changes.
type Serving struct {
	watcher *certwatcher.CertWatcher
	log     logr.Logger

	mu      sync.Mutex
	current *tls.Certificate
	refused *tls.Certificate // so that each refusal is logged once
}

// NewServing loads tls.crt and tls.key from dir.
func NewServing(dir string, log logr.Logger) (*Serving, error) {
	watcher, err := certwatcher.New(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
	if err != nil {
		return nil, fmt.Errorf("serving certificate in %s: %w", dir, err)
	}
	s := &Serving{watcher: watcher.WithWatchInterval(pollInterval), log: log}
	s.pick()
	return s, nil
}

// Start reloads the files until ctx ends.
func (s *Serving) Start(ctx context.Context) error { return s.watcher.Start(ctx) }

// GetCertificate returns the pair in use. It fits tls.Config.GetCertificate.
func (s *Serving) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return s.pick(), nil
}

// NotAfter is when the certificate in use expires.
func (s *Serving) NotAfter() time.Time { return s.pick().Leaf.NotAfter }

// Check fails if the certificate in use is not valid now.
func (s *Serving) Check() error { return validNow(s.pick().Leaf) }

// pick returns the newest pair that is valid now. The watcher already keeps out a pair that does not parse.
func (s *Serving) pick() *tls.Certificate {
	s.mu.Lock()
	defer s.mu.Unlock()
	newest, _ := s.watcher.GetCertificate(nil) // It never fails.
	if newest == s.current {
		return s.current
	}
	if err := validNow(newest.Leaf); err == nil || s.current == nil || validNow(s.current.Leaf) != nil {
		s.current = newest
	} else if s.refused != newest {
		s.refused = newest
		s.log.Error(err, "Keeping the working certificate in place of the one on disk")
	}
	return s.current
}

func validNow(cert *x509.Certificate) error {
	switch now := time.Now(); {
	case now.After(cert.NotAfter):
		return fmt.Errorf("serving certificate expired at %s", cert.NotAfter.UTC().Format(time.RFC3339))
	case now.Before(cert.NotBefore):
		return fmt.Errorf("serving certificate is not valid until %s", cert.NotBefore.UTC().Format(time.RFC3339))
	}
	return nil
}
