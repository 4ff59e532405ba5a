package suite

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/plane"
)

var (
	shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")
	comment    = regexp.MustCompile(` +# .*`)
)

// DocCommands returns the commands in a page's sh blocks, in order.
func DocCommands(t testing.TB, page string) (commands []string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(plane.Root(), page))
	require.NoError(t, err)
	for _, block := range shellBlock.FindAllStringSubmatch(string(text), -1) {
		for line := range strings.Lines(strings.ReplaceAll(block[1], "\\\n", "")) {
			if command := strings.TrimSpace(comment.ReplaceAllString(line, "")); command != "" {
				commands = append(commands, command)
			}
		}
	}
	return commands
}

// ReadmeCommand returns the one in the README that starts so, for that image.
func ReadmeCommand(t testing.TB, start, image string) string {
	t.Helper()
	for _, command := range DocCommands(t, "README.md") {
		if strings.HasPrefix(command, start) {
			return strings.ReplaceAll(command, "registry.example.com/topology-guard", image)
		}
	}
	require.Fail(t, "the README has no such command", start)
	return ""
}
