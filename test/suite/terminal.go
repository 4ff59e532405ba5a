package suite

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/plane"
)

// OnTerminal starts a command of the real binary. until returns what it prints up to the next such text.
func OnTerminal(t *testing.T, args ...string) (cmd *exec.Cmd, until func(text string) string, terminal *os.File) {
	t.Helper()
	spec := CLI(t, Shared, args...)
	limited, cancel := context.WithTimeout(ctx, plane.Patience)
	cmd = exec.CommandContext(limited, spec.Program, spec.Args...)
	cmd.Env = spec.Env
	terminal, err := pty.Start(cmd)
	require.NoError(t, err)
	t.Cleanup(func() { cancel(); _ = terminal.Close() })
	screen := bufio.NewReader(terminal)
	return cmd, func(text string) (seen string) {
		t.Helper()
		for !strings.HasSuffix(seen, text) {
			next, _, err := screen.ReadRune()
			require.NoError(t, err, seen)
			seen += string(next)
		}
		return seen
	}, terminal
}
