// Package why explains what a deletion waits for.
package why

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/topology-guard/topology-guard/internal/cli/connection"
	"github.com/topology-guard/topology-guard/internal/cli/output"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/internal/stuck/collect"
	"github.com/topology-guard/topology-guard/internal/stuck/evidence"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

type run struct {
	cmd        *cobra.Command
	conn       *connection.Flags
	stuckAfter *StuckAfter
	files      *[]string
	save       string
}

// NewCommand returns the why command.
func NewCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why KIND/NAME",
		Short: "Show what a deletion waits for, its cause, and the way out",
		Long: "Show what a deletion waits for, its cause, and the way out. It takes any object, a namespace, or a Cluster that is gone.\n" +
			"Of a live Cluster it says what a delete would take, whether it is protected, and what would make it stick.\n" +
			"It changes nothing, as its only write is a dry run, and it needs no installation.",
		Example: `  topology-guard why cluster/prod -n prod
  topology-guard why namespace/prod -o json --save=prod.json
  topology-guard why -f prod.json`,
	}
	r := &run{cmd: cmd, conn: connection.AddFlags(cmd), files: AddFiles(cmd)}
	r.conn.CompleteClusters()
	r.stuckAfter = AddStuckAfter(cmd, evidence.DefaultPatience.Stuck,
		"when a deletion is called stuck; if given, it also answers as release --blockers would with it")
	cmd.Flags().StringVar(&r.save, "save", "", "also write what was read to this file, for -f or a bug report; it holds no Secret's data")
	cmd.RunE = func(_ *cobra.Command, args []string) error { return r.answer(args) }
	return cmd
}

func (r *run) answer(args []string) error {
	patience, err := r.stuckAfter.Patience()
	if err != nil {
		return err
	}
	s, err := r.snapshot(args)
	if err != nil {
		return err
	}
	d, err := causes.New(s, evidence.Options{Patience: patience, Shell: r.conn.Shell()})
	if err != nil {
		return err
	}
	tree := d.Tree(nil)
	if err := NotFound(tree); err != nil {
		return err
	}
	if *r.conn.Format == output.JSON {
		err = output.PrintJSON(r.cmd.OutOrStdout(), NewReport(d, tree), "  ")
	} else {
		_, err = fmt.Fprint(r.cmd.OutOrStdout(), Text(d, tree))
	}
	return errors.Join(err, r.saveTo(s), Incomplete(d.Graph, r.conn.Note))
}

func (r *run) snapshot(args []string) (*snapshot.Snapshot, error) {
	names, ok := kube.ParseNames(args)
	fromFiles := len(*r.files) > 0
	if isNamed := ok && len(names) == 1; !isNamed && (len(args) > 0 || !fromFiles) {
		return nil, errors.New("name one object, as KIND/NAME; topology-guard scan -A finds those that are stuck")
	}
	if !fromFiles {
		return r.collect(r.cmd.Context(), names[0])
	}
	s, err := Load(r.cmd, r.conn, *r.files)
	if err != nil {
		return nil, err
	}
	s.Subject, err = subjectIn(s, names, r.conn.NamespaceFlag())
	return s, err
}

func (r *run) collect(ctx context.Context, named kube.Named) (*snapshot.Snapshot, error) {
	session, err := r.conn.Open()
	if err != nil {
		return nil, err
	}
	collector, scope, err := Prepare(ctx, session, named)
	if err != nil {
		return nil, err
	}
	collector.IncludeLiveRisks = true
	return collector.Read(ctx, scope)
}

// Prepare resolves the name of an object in the session's namespace, and returns what reads all about it.
func Prepare(ctx context.Context, session *connection.Session, named kube.Named) (*collect.Collector, collect.Scope, error) {
	resource, err := session.Resolve(ctx, named.Kind, session.Rules.Rules)
	if err != nil {
		return nil, collect.Scope{}, err
	}
	collector := Collector(ctx, session)
	collector.DryRuns = true
	return collector, collect.About(collector.Subject(resource, session.Namespace, named.Name)), nil
}

func (r *run) saveTo(s *snapshot.Snapshot) error {
	if r.save == "" {
		return nil
	}
	var content bytes.Buffer
	if err := s.Save(&content); err != nil {
		return err
	}
	if err := os.WriteFile(r.save, content.Bytes(), 0o600); err != nil {
		return fmt.Errorf("--save: %w", err)
	}
	return nil
}

// NotFound returns an error if there is no trace of the tree's root.
func NotFound(t *graph.Tree) error {
	if t.Gone && t.MayLackObjects() {
		unread := t.Hidden()[len(t.Hidden())-1]
		return fmt.Errorf("%s is not in what could be read, and may be in %s: %s", t.Root, unread.What, unread.Error)
	}
	if !t.Gone || len(t.Beneath) > 0 || len(t.Unread()) > 0 && !t.Dump {
		return nil
	}
	where := ""
	if t.Root.Meta.Namespace != "" {
		where = " in namespace " + t.Root.Meta.Namespace
	}
	if t.Dump {
		return fmt.Errorf("the files do not have %s%s", t.Root, where)
	}
	return fmt.Errorf("%s was not found%s, and nothing of it is left there", t.Root, where)
}
