package server

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestACallerThatHasHungUpIsNotWaitingThoughItsRequestIsNotYetCancelled(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	apiServer, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	accepted, err := listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { _ = accepted.Close() })

	ctx := withConnection(context.Background(), tls.Server(accepted, nil))
	c := callerOf(httptest.NewRequestWithContext(ctx, http.MethodPost, "/?timeout=1h", nil))
	require.True(t, c.IsWaiting())
	require.NoError(t, apiServer.Close())
	require.Eventually(t, func() bool { return !c.IsWaiting() }, 10*time.Second, time.Millisecond)
}
