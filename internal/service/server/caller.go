package server

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"time"
)

// caller is the deletecheck.Caller of one request.
type caller struct {
	req     *http.Request
	arrived time.Time
	timeout time.Duration
}

// callerOf goes by the timeout that the API server has sent.
func callerOf(req *http.Request) caller {
	timeout, err := time.ParseDuration(req.URL.Query().Get("timeout"))
	if err != nil {
		timeout = ioTimeout
	}
	return caller{req: req, arrived: time.Now(), timeout: timeout}
}

// Patience is what is left of three quarters of the timeout.
func (c caller) Patience() time.Duration {
	return min(c.timeout, ioTimeout)*3/4 - time.Since(c.arrived)
}

// IsWaiting leaves a tenth of the timeout for the connection's setup, which the API server counts too. The request may also
// have lain unread while the process hung, and then only the closed connection shows that it is too late.
func (c caller) IsWaiting() bool {
	isInTime := time.Since(c.arrived) < c.timeout*9/10
	return isInTime && c.isConnected()
}

// isConnected does not go by the request's context alone. That is cancelled by another goroutine, which may not have run yet in a
// process that has just woken.
func (c caller) isConnected() bool {
	ctx := c.req.Context()
	if conn, ok := ctx.Value(connectionKey{}).(*tls.Conn); ok && hasHungUp(conn) {
		return false
	}
	return ctx.Err() == nil
}

type connectionKey struct{}

// withConnection lets each request find the connection that it came by.
func withConnection(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connectionKey{}, conn)
}
