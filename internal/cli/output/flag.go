package output

import "github.com/spf13/cobra"

// AddFlag adds --output to a command.
func AddFlag(cmd *cobra.Command) *Format {
	format := Table
	cmd.Flags().VarP(&format, "output", "o", "table or json")
	Complete(cmd, "output", func() []string { return []string{string(Table), string(JSON)} })
	return &format
}

// Complete offers the choices when a shell completes the flag.
func Complete(cmd *cobra.Command, flag string, choices func() []string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		return choices(), cobra.ShellCompDirectiveNoFileComp
	}))
}
