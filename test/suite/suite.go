package suite

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/test/plane"
)

// Names and values that most tests need.
const (
	Finalizer  = plane.MachineSetFinalizer
	NoBackfill = "backfill: {enabled: false}"
	Injecting  = "rules: {machinesets: {inject: true}, machinedeployments: {inject: true}}"
	Calls      = "controller_runtime_webhook_requests_total"
)

var (
	ctx = context.Background()
	// Serial counts up across the tests.
	Serial atomic.Int64
	// Strip removes every finalizer.
	Strip = Merge(`{"metadata":{"finalizers":null}}`)
)

// Unique returns a name that no other test has.
func Unique(prefix string) string { return fmt.Sprint(prefix, "-", Serial.Add(1)) }

// Merge returns a merge patch.
func Merge(patch string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(patch)) }

// OwnPlane is for a test that needs a cluster with nothing in it, or breaks it.
func OwnPlane(t testing.TB, apiArgs ...string) *plane.Plane {
	t.Helper()
	p, err := plane.Start(apiArgs...)
	require.NoError(t, err)
	t.Cleanup(p.Stop)
	return p
}

// Await fails the test if check does not come to pass.
func Await(t testing.TB, check func() error) {
	t.Helper()
	require.NoError(t, plane.Await(check))
}

// AwaitEqual fails the test if get does not come to return want.
func AwaitEqual[T comparable](t testing.TB, want T, get func() T) {
	t.Helper()
	Await(t, func() error {
		if got := get(); got != want {
			return fmt.Errorf("got %v, want %v", got, want)
		}
		return nil
	})
}

// NewProxy starts a proxy to the shared plane.
func NewProxy(t testing.TB) *plane.Proxy {
	t.Helper()
	proxy, err := Shared.NewProxy()
	require.NoError(t, err)
	t.Cleanup(proxy.Close)
	return proxy
}

// CLI returns a command of the real binary.
func CLI(t testing.TB, p *plane.Plane, args ...string) plane.Command {
	t.Helper()
	binary, err := plane.Binary()
	require.NoError(t, err)
	return p.Command(binary, args...)
}

// InParallel calls do for 0 to n-1, from eight goroutines.
func InParallel(t testing.TB, n int, do func(i int) error) {
	t.Helper()
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i := 0; i < n && failed.Err() == nil; i++ {
		group.Go(func() error { return do(i) })
	}
	require.NoError(t, group.Wait())
}

// Awkward would change the meaning of CEL, a regular expression, YAML or a template, if it were not kept as text.
const Awkward = `o'b"ri.en\ (a|b)+ {{ .x }} <é>: #$`
