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

// Release is the commit of one.
type Release string

// The releases, against which the tests hold today's code.
const (
	V010 Release = "45f5a69"
	V020 Release = "7a1d482"
)

// Releases has each by its version.
var Releases = map[string]Release{"0.1.0": V010, "0.2.0": V020}

// Path returns a path in its source.
func (r Release) Path(t testing.TB, path string) string {
	t.Helper()
	return filepath.Join(fromMake(t, "TOPOLOGY_GUARD_RELEASED"), string(r), path)
}

// Chart returns its chart.
func (r Release) Chart(t testing.TB) string { return r.Path(t, "charts/topology-guard") }

// Binary returns its program.
func (r Release) Binary(t testing.TB) string { return r.Path(t, "topology-guard") }
