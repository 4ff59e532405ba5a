package suite

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/plane"
)

// ownFlags are those that a command repeats in its advice, and a saved snapshot does not hold.
var ownFlags = regexp.MustCompile(` --installation=\S+`)

// Record runs why with --save, requires the same answer from the file, and returns the file's text. Under make record,
// the file is kept for test/answers.
func Record(t testing.TB, why plane.Command, name string) string {
	t.Helper()
	path := filepath.Join(cmp.Or(os.Getenv("TOPOLOGY_GUARD_RECORD"), t.TempDir()), name+".json")
	why.Args = append(why.Args, "--save="+path)
	live, err := why.Run()
	require.NoError(t, err)
	t.Log(live.Stdout, live.Stderr)

	offline := plane.Command{Program: why.Program, Args: []string{"why", "-f", path}, Env: []string{"KUBECONFIG=" + os.DevNull}}
	replayed, err := offline.Run()
	require.NoError(t, err)
	require.Equal(t, ownFlags.ReplaceAllString(live.Stdout, ""), replayed.Stdout)
	saved, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(saved)
}
