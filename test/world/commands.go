package world

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/internal/cli/release"
	"github.com/topology-guard/topology-guard/internal/cli/scan"
	"github.com/topology-guard/topology-guard/internal/cli/why"
	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

// Execute runs a command in this process.
func Execute(cmd *cobra.Command, stdin string, args ...string) (stdout, stderr string, err error) {
	var out, notes strings.Builder
	cmd.SetIn(strings.NewReader(stdin))
	cmd.SetOut(&out)
	cmd.SetErr(&notes)
	cmd.SetArgs(args)
	cmd.SilenceUsage = true
	err = cmd.Execute()
	return out.String(), notes.String(), err
}

// Saved returns what why --save would write.
func Saved(t testing.TB, s *snapshot.Snapshot) string {
	var file strings.Builder
	require.NoError(t, s.Save(&file))
	return file.String()
}

// RequireHonestRisks requires that no command which gives up, or takes the control plane's hook, passes for safe.
func RequireHonestRisks(t *testing.T, cause causes.Cause) {
	t.Helper()
	isLastMember := strings.Contains(fmt.Sprint(cause.Details), "no other member")
	for _, remedy := range cause.Remedies {
		if strings.Contains(remedy.Command, KCPHook) && !isLastMember {
			require.Equal(t, causes.Destroys, remedy.Risk)
		}
		if strings.Contains(remedy.Command, "topology-guard release") || strings.Contains(remedy.Command, "kubectl delete") {
			require.NotEqual(t, causes.None, remedy.Risk, remedy.Command)
		}
		require.False(t, remedy.Risk != causes.None && remedy.Command != "" && remedy.Command == cause.Command, cause.Command)
	}
}

// Answer returns what why prints, and the blockers in its JSON.
func Answer(round release.Round) (string, []why.Blocker) {
	return why.Text(round.Diagnosis, round.Tree), why.NewReport(round.Diagnosis, round.Tree).Blockers
}

// Scanned returns the name of each blocker that scan finds, however young.
func Scanned(t testing.TB, s *snapshot.Snapshot) string {
	names, _, _ := Execute(scan.NewCommand(), Saved(t, s), "-f", "-", "-A", "-o", "name", "--stuck-after=0s") // It may be incomplete.
	return names
}
