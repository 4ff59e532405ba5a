package server

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/topology-guard/topology-guard/certs"
)

const (
	// callersIdleTimeout is how long the API server keeps a connection that it does not use.
	callersIdleTimeout = 90 * time.Second
	// maxLinger is how long a stopping replica waits for the API server to drop its connections. The chart's grace period covers it.
	maxLinger = callersIdleTimeout + 10*time.Second
	// idleTimeout only rids us of a caller that has vanished.
	idleTimeout = 2 * callersIdleTimeout
)

// hookServer is a webhook.Server that is never the side to close an idle connection. The API server speaks HTTP/1.1 and does
// not retry, so a call that it sent just then would be lost, and with it an audit line. controller-runtime's server closes
// them at shutdown, and after the same 90 seconds as the API server.
type hookServer struct {
	// Server holds the routes and their metrics. It is never started.
	webhook.Server
	address string
	serving *certs.Serving
	log     logr.Logger

	listening   atomic.Bool
	connections atomic.Int64
}

func newHookServer(address string, serving *certs.Serving, log logr.Logger) *hookServer {
	routes := webhook.NewServer(webhook.Options{WebhookMux: http.NewServeMux()})
	return &hookServer{Server: routes, address: address, serving: serving, log: log}
}

// Start serves until ctx ends, and then until its callers have closed their connections.
func (s *hookServer) Start(ctx context.Context) error {
	listener, err := tls.Listen("tcp", s.address, &tls.Config{
		GetCertificate: s.serving.GetCertificate, MinVersion: tls.VersionTLS12,
		// Over HTTP/2, a large review that waits for memory would hold up the others on its connection.
		NextProtos: []string{"http/1.1"},
	})
	if err != nil {
		return err
	}
	// A caller may dial a spare connection, and first use it much later. So headers get as long as an idle connection does.
	server := &http.Server{
		Handler: s.WebhookMux(), ConnState: s.count, ConnContext: withConnection, IdleTimeout: idleTimeout, ReadHeaderTimeout: idleTimeout,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	s.listening.Store(true)
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	s.linger(context.WithoutCancel(ctx))

	// The shutdown waits for a call that has come in the last instant.
	lastCalls, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*ioTimeout)
	defer cancel()
	return server.Shutdown(lastCalls)
}

func (s *hookServer) count(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		s.connections.Add(1)
	case http.StateClosed:
		s.connections.Add(-1)
	}
}

func (s *hookServer) linger(ctx context.Context) {
	s.log.Info("Shutting down webhook server, once its callers have closed their connections", "connections", s.connections.Load())
	allClosed := func(context.Context) (bool, error) { return s.connections.Load() == 0, nil }
	if wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, maxLinger, true, allClosed) != nil {
		s.log.Info("Closing the connections that are still open", "connections", s.connections.Load())
	}
}

// StartedChecker implements webhook.Server.
func (s *hookServer) StartedChecker() healthz.Checker {
	return func(*http.Request) error {
		if !s.listening.Load() {
			return errors.New("the webhook is not listening yet")
		}
		return nil
	}
}
