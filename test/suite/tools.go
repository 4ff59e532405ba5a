package suite

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// fromMake returns a path that the Makefile provides.
func fromMake(t testing.TB, variable string) string {
	t.Helper()
	path := os.Getenv(variable)
	require.NotEmpty(t, path, "%s is not set; run the tests with make", variable)
	return path
}

// Helms returns the program of each major version of Helm, by name.
func Helms(t testing.TB) map[string]string {
	t.Helper()
	return map[string]string{"Helm 3": fromMake(t, "TOPOLOGY_GUARD_HELM3"), "Helm 4": fromMake(t, "TOPOLOGY_GUARD_HELM4")}
}

// Released returns a path in the source of the last release, which also holds its built program, topology-guard.
func Released(t testing.TB, path string) string {
	t.Helper()
	return filepath.Join(fromMake(t, "TOPOLOGY_GUARD_RELEASED"), path)
}
