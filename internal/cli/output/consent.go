package output

import (
	"bufio"
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Consent holds the flags --dry-run and --yes.
type Consent struct {
	DryRun bool
	yes    bool
	cmd    *cobra.Command
}

// AddConsent adds --dry-run and --yes to a command.
func AddConsent(cmd *cobra.Command) *Consent {
	f := &Consent{cmd: cmd}
	const dryRunUsage = "ask the server, but store nothing; kubectl's =server and =client do the same"
	cmd.Flags().VarPF((*dryRun)(&f.DryRun), "dry-run", "", dryRunUsage).NoOptDefVal = "server"
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "carry out the plan without asking")
	return f
}

// DryRunOption returns the dryRun option of a request to the API server.
func (f *Consent) DryRunOption() []string {
	if f.DryRun {
		return []string{metav1.DryRunAll}
	}
	return nil
}

// Ask returns an error unless the user agrees to the plan that has just been shown.
func (f *Consent) Ask(ctx context.Context, question string) error {
	if f.yes || f.DryRun {
		return nil
	}
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return errors.New("there is no terminal to ask on: pass --yes to carry out the plan, or --dry-run")
	}
	f.cmd.PrintErr(question, " [y/N] ")
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n') // The end of the input is a no.
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case word := <-answer:
		if word != "y" && word != "yes" {
			return errors.New("stopped, as the plan was not accepted")
		}
		return nil
	}
}

type dryRun bool

func (d *dryRun) Set(value string) error {
	if *d = dryRun(slices.Contains([]string{"server", "client", "true"}, value)); !*d && value != "none" && value != "false" {
		return errors.New("--dry-run must be server, client or none")
	}
	return nil
}

func (d *dryRun) String() string {
	if *d {
		return "server"
	}
	return "none"
}

func (*dryRun) Type() string { return "string" }
