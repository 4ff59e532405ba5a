package suite

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/test/plane"
)

// Lag is how long a Race keeps the API server from hearing that a connection was closed.
const Lag = 3 * time.Second

// Race aims writes at connections that a replica may be closing.
type Race struct {
	*Guard
	terminating *unstructured.Unstructured
	manager     *User
}

// NewRace starts one replica.
func NewRace(t testing.TB) *Race {
	g := InstallOn(t, Shared, NoBackfill, "{webhook: {timeoutSeconds: 10}, selfTest: {enabled: false}}")
	r := &Race{Guard: g, terminating: g.Terminating(), manager: As(t, plane.Manager)}
	g.Start()
	return r
}

// Send makes a forced delete and a controller's release at once, as dry runs. It returns what went wrong with them.
func (r *Race) Send() (faults []string) {
	forced, released := Unique("forced"), Unique("released")
	var denial, failure error
	var both sync.WaitGroup
	both.Go(func() {
		denial = Shared.Patch(ctx, r.terminating.DeepCopy(), Strip, client.DryRunAll, client.FieldOwner(forced))
	})
	both.Go(func() {
		failure = r.manager.Patch(ctx, r.terminating.DeepCopy(), Strip, client.DryRunAll, client.FieldOwner(released))
	})
	both.Wait()
	require.NoError(r.t, failure)
	require.Error(r.t, denial)
	if !strings.Contains(denial.Error(), "denied the request") {
		faults = append(faults, "a strip failed closed")
	}
	if !slices.ContainsFunc(r.Audit(), func(record audit.Record) bool { return record.FieldManager == released }) {
		faults = append(faults, "a release has no audit line")
	}
	return faults
}

// WhileBusy runs do while calls to the first replica come so thick that it keeps its connections.
func (r *Race) WhileBusy(do func()) {
	caller := &http.Client{Transport: &http.Transport{TLSClientConfig: r.Pods[0].TLS()}, Timeout: plane.Patience}
	defer caller.CloseIdleConnections()
	busy, stop := context.WithTimeout(ctx, plane.Patience)
	var calls sync.WaitGroup
	defer calls.Wait()
	defer stop()
	var kept atomic.Int64
	calls.Go(func() {
		for busy.Err() == nil {
			resp, err := caller.Post(r.Pods[0].Webhook+"/observe", "application/json", strings.NewReader(`{"request":{"uid":"1"}}`))
			if err != nil {
				return
			}
			_, _ = io.Copy(io.Discard, resp.Body)
			_ = resp.Body.Close()
			if !resp.Close {
				kept.Add(1)
			}
		}
	})
	AwaitEqual(r.t, true, func() bool { return kept.Load() > 200 })
	do()
}

// BothFaults is what Send returns when both of its writes meet a connection as it closes.
var BothFaults = []string{"a strip failed closed", "a release has no audit line"}
