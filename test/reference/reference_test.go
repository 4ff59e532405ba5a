// Package reference writes docs/reference.md from the code, and fails while the two differ.
package reference

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/internal/cli"
	auditcommand "github.com/topology-guard/topology-guard/internal/cli/audit"
	"github.com/topology-guard/topology-guard/internal/cli/cleanup"
	"github.com/topology-guard/topology-guard/internal/cli/doctor"
	"github.com/topology-guard/topology-guard/internal/cli/output"
	"github.com/topology-guard/topology-guard/internal/cli/release"
	"github.com/topology-guard/topology-guard/internal/cli/scan"
	"github.com/topology-guard/topology-guard/internal/cli/undelete"
	"github.com/topology-guard/topology-guard/internal/cli/why"
	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/pkg/audit"
)

const root = "../../"

var update = flag.Bool("update", false, "write the page")

// outputs are what each command prints with -o json.
var outputs = map[string]reflect.Type{
	"audit":    reflect.TypeFor[output.Items[auditcommand.Offender]](),
	"cleanup":  reflect.TypeFor[output.Items[cleanup.Result]](),
	"doctor":   reflect.TypeFor[output.Items[doctor.Result]](),
	"release":  reflect.TypeFor[release.Report](),
	"scan":     reflect.TypeFor[scan.Report](),
	"status":   reflect.TypeFor[scan.Fleet](),
	"undelete": reflect.TypeFor[undelete.Report](),
	"why":      reflect.TypeFor[why.Report](),
}

const head = `# Reference

Every flag but kubectl's own, with its default, and every field of ` + "`-o json`" + `. ` + "`make reference`" + ` writes this page from the code. [Commands](commands.md) says
what each is for, and [the audit log](audit-log.md) has the fields of a record. A field with a question mark is left out when it is empty.
`

func TestThePageIsUpToDate(t *testing.T) {
	var commands []*cobra.Command
	for _, command := range cli.NewCommand().Commands() {
		if command.HasFlags() {
			commands = append(commands, command)
		}
	}
	sharers := sharersOf(commands)
	page := head + "\n## Flags of several commands\n" + sharedTable(sharers, len(commands)-1)
	shapes := &shapes{t: t}
	for _, command := range commands {
		page += fmt.Sprintf("\n## %s\n\n`%s`: %s.\n", command.Name(), strings.TrimSuffix(command.UseLine(), " [flags]"), command.Short)
		page += flagTable(command, func(f *pflag.Flag) bool { return len(sharers[describe(f)]) == 1 })
		if command.Flags().Lookup("output") != nil {
			require.Contains(t, outputs, command.Name())
			page += shapes.table(outputs[command.Name()])
		}
	}
	page += "\n## Objects within those\n" + shapes.rest()

	const path = root + "docs/reference.md"
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(page), 0o644))
	}
	stored, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, page, string(stored), "run make reference")
}

// kubectls are the flags that mean what they do in kubectl.
var kubectls = []string{"as", "as-group", "cluster", "context", "kubeconfig", "user"}

// sharersOf returns the commands that have each flag, by its description.
func sharersOf(commands []*cobra.Command) map[string][]string {
	sharers := map[string][]string{}
	for _, command := range commands {
		command.Flags().VisitAll(func(f *pflag.Flag) {
			if !f.Hidden && !slices.Contains(kubectls, f.Name) || command.Name() == "audit" && f.Name == "user" {
				sharers[describe(f)] = append(sharers[describe(f)], command.Name())
			}
		})
	}
	return sharers
}

func sharedTable(sharers map[string][]string, allButServe int) string {
	table := "\n| Flag | Meaning | Commands |\n|---|---|---|\n"
	for _, description := range slices.Sorted(maps.Keys(sharers)) {
		names := strings.Join(sharers[description], ", ")
		if len(sharers[description]) == allButServe {
			names = "all but serve"
		}
		if len(sharers[description]) > 1 {
			table += strings.TrimSuffix(description, "\n") + " " + names + " |\n"
		}
	}
	return table
}

func flagTable(command *cobra.Command, wanted func(*pflag.Flag) bool) string {
	var table string
	command.Flags().VisitAll(func(f *pflag.Flag) {
		if !f.Hidden && wanted(f) {
			table += describe(f)
		}
	})
	if table == "" {
		return ""
	}
	return "\n| Flag | Meaning |\n|---|---|\n" + table
}

func describe(f *pflag.Flag) string {
	name := "`--" + f.Name + "`"
	if f.Shorthand != "" {
		name = "`-" + f.Shorthand + "`, " + name
	}
	if value := strings.Trim(f.DefValue, "[]"); value != "" && value != "false" {
		name = strings.TrimSuffix(name, "`") + "=" + value + "`"
	}
	return row(name, f.Usage)
}

func row(cells ...string) string {
	for i, cell := range cells {
		cells[i] = strings.ReplaceAll(strings.Join(strings.Fields(cell), " "), "|", `\|`)
	}
	return "| " + strings.Join(cells, " | ") + " |\n"
}

func TestTheTableOfCausesIsUpToDate(t *testing.T) {
	const path, heading = root + "docs/stuck-deletions.md", "| `reason` in JSON | The blocker | `--blockers` |\n|---|---|---|\n"
	table := heading
	for _, def := range causes.List {
		released := ""
		if def.HasWayOut() {
			released = "Never"
		}
		table += row("`"+string(def.Reason)+"`", def.Meaning, released)
	}
	stored, err := os.ReadFile(path)
	require.NoError(t, err)
	before, rest, _ := strings.Cut(string(stored), heading)
	_, after, _ := strings.Cut(rest, "\n\n")
	page := before + table + "\n" + after
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(page), 0o644))
		return
	}
	require.Equal(t, page, string(stored), "run make reference")
}

func TestTheAuditLogsPageHasEveryField(t *testing.T) {
	page, err := os.ReadFile(root + "docs/audit-log.md")
	require.NoError(t, err)
	for field := range reflect.TypeFor[audit.Record]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		require.Regexp(t, "(?m)^\\|[^|]*`"+name+"`", string(page))
	}
}
