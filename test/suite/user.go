package suite

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/test/plane"
)

// User is a client that keeps the warnings that it gets from the guard.
type User struct {
	client.WithWatch
	mu       sync.Mutex
	warnings []string
}

// As impersonates a user.
func As(t testing.TB, name string, groups ...string) *User {
	t.Helper()
	u, config := &User{}, Shared.As(name, groups...)
	config.WarningHandlerWithContext = u
	impersonating, err := plane.NewClient(config)
	require.NoError(t, err)
	u.WithWatch = paced(impersonating)
	return u
}

// HandleWarningHeaderWithContext implements rest.WarningHandlerWithContext.
func (u *User) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if strings.HasPrefix(text, "topology-guard") {
		u.warnings = append(u.warnings, text)
	}
}

// Heard returns the warnings since it was last called.
func (u *User) Heard() []string {
	u.mu.Lock()
	defer u.mu.Unlock()
	warnings := slices.Clone(u.warnings)
	u.warnings = nil
	return warnings
}
