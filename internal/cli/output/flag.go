package output

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// AddFlag adds --output to a command, with the formats Table and JSON, and any more.
func AddFlag(cmd *cobra.Command, more ...Format) *Format {
	f := &flag{format: Table}
	for _, format := range append([]Format{Table, JSON}, more...) {
		f.choices = append(f.choices, string(format))
	}
	cmd.Flags().VarP(f, "output", "o", strings.Join(f.choices, " or "))
	Complete(cmd, "output", func() []string { return f.choices })
	return &f.format
}

type flag struct {
	format  Format
	choices []string
}

func (f *flag) Set(value string) error {
	if f.format = Format(value); !slices.Contains(f.choices, value) {
		return errors.New("want " + strings.Join(f.choices, " or "))
	}
	return nil
}

func (f *flag) String() string { return string(f.format) }
func (*flag) Type() string     { return "format" }

// ExitError ends the program with a code of its own, and no message.
type ExitError int

func (e ExitError) Error() string { return fmt.Sprint("exit status ", int(e)) }

// Complete offers the choices when a shell completes the flag.
func Complete(cmd *cobra.Command, flag string, choices func() []string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		return choices(), cobra.ShellCompDirectiveNoFileComp
	}))
}
