package audit

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/policy"
	"github.com/topology-guard/topology-guard/test/world"
)

func TestFiltersAndOrder(t *testing.T) {
	at := func(hour int) time.Time { return time.Date(2026, 1, 1, hour, 0, 0, 0, time.UTC) }
	var log bytes.Buffer
	for _, r := range []audit.Record{
		{Time: at(5), Decision: policy.Restored, User: "argo", Namespace: "a", Name: "latest"},
		{Time: at(1), Decision: policy.Restored, User: "argo", Namespace: "b", Name: "earliest"},
		{Time: at(3), Decision: policy.Denied, User: "alice", Namespace: "a", Name: "x"},
		{Time: at(3), Decision: policy.Denied, User: "alice", Namespace: "a", Name: "x", DryRun: true},
		{Time: at(4), Decision: policy.Injected, User: "capi", Namespace: "a", Name: "x"},
	} {
		require.NoError(t, audit.NewWriter(&log).Write(r))
	}
	strips := []policy.Decision{policy.Restored, policy.Denied}
	for want, filter := range map[string]Filter{
		"argo 2 1-5 a/latest; alice 1 3-3 a/x; ":   {Decisions: strips},
		"alice 1 3-3 a/x; argo 1 5-5 a/latest; ":   {Decisions: strips, Since: at(2)},
		"alice 2 3-3 a/x; ":                        {Decisions: strips, User: "alice", DryRuns: true},
		"argo 1 1-1 b/earliest; ":                  {Decisions: strips, Namespace: "b"},
		"alice 1 3-3 a/x; argo 1 1-1 b/earliest; ": {Decisions: strips, Until: at(5)},
		"capi 1 4-4 a/x; ":                         {Decisions: []policy.Decision{policy.Injected}},
	} {
		tally, got := &Tally{}, ""
		records, err := filter.Read(audit.NewReader(bytes.NewReader(log.Bytes())), func(r audit.Record) error { tally.Add(r); return nil })
		require.NoError(t, err)
		require.Equal(t, 5, records)
		for _, o := range tally.Sorted() {
			got += fmt.Sprintf("%s %d %d-%d %s; ", o.User, o.Count, o.First.Hour(), o.Last.Hour(), o.LastObject)
		}
		require.Equal(t, want, got)
	}
}

func TestOnlyKnownManagersAreFolded(t *testing.T) {
	const capi, capa, argo = "system:serviceaccount:capi:manager", "system:serviceaccount:capa:manager", "system:serviceaccount:argocd:argo"
	table := func(known ...string) (lines []string) {
		tally := &Tally{ForPeople: true, Fold: true, Managers: sets.New(known...)}
		for i, user := range []string{capi, capi, capi, capa, capa, argo} {
			tally.Add(audit.Record{Decision: policy.Released, Reason: policy.ReasonReleaser, User: user, Resource: fmt.Sprint("r", i), Name: "m"})
		}
		for _, o := range tally.Sorted() {
			cells := o.Cells()
			lines = append(lines, strings.TrimSpace(strings.Join([]string{cells[0], cells[1], cells[4], cells[5]}, " ")))
		}
		return lines
	}
	require.Equal(t, []string{"1 " + argo + " r5 m", "5 <controllers>"}, table(capi, capa))
	require.Equal(t, []string{"3 " + capi + " r2 m", "2 " + capa + " r4 m", "1 " + argo + " r5 m"}, table())
}

func TestMemoryDoesNotGrowWithTheLog(t *testing.T) {
	const lines = 50_000
	reader, pipe := io.Pipe()
	go func() {
		writer := audit.NewWriter(pipe)
		for i := range lines {
			_ = writer.Write(audit.Record{Decision: policy.Restored, User: fmt.Sprint(i % 3), Name: fmt.Sprint(i)})
		}
		_ = pipe.Close()
	}()
	var heap []int64
	tally, seen := &Tally{}, 0
	_, err := Filter{Decisions: []policy.Decision{policy.Restored}}.Read(audit.NewReader(reader), func(r audit.Record) error {
		tally.Add(r)
		if seen++; seen == 1000 || seen == lines {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			heap = append(heap, int64(stats.HeapAlloc))
		}
		return nil
	})
	require.NoError(t, err)
	require.Len(t, tally.Sorted(), 3)
	require.Less(t, heap[1]-heap[0], int64(10*lines), "bytes kept for %d lines", lines)
}

func TestEndlessVarietyIsCountedAndNotHeld(t *testing.T) {
	const records = 50_000
	tally, past, counted := &Tally{ForPeople: true}, &history{}, 0
	for i := range records {
		r := audit.Record{Time: time.Unix(int64(records-i), 0), User: "alice", Note: fmt.Sprint(i)}
		tally.Add(r)
		past.add(r)
	}
	for _, o := range tally.Sorted() {
		counted += o.Count
	}
	require.Equal(t, []int{records, records}, []int{counted, len(past.entries) + past.dropped})
	require.Less(t, max(len(tally.groups), len(past.entries)), records/2)
	require.Equal(t, "0", past.sorted()[len(past.entries)-1].Note, "the latest is kept")
}

func answerFor(t *testing.T, log []byte, args ...string) (stdout, stderr string) {
	file := filepath.Join(t.TempDir(), "log")
	require.NoError(t, os.WriteFile(file, log, 0o600))
	stdout, stderr, err := world.Execute(NewCommand(), "", append(args, file)...)
	require.NoError(t, err)
	return stdout, stderr
}

func TestEachDeletedClusterIsNamedAndEachRefusalExplained(t *testing.T) {
	var log bytes.Buffer
	write := func(name string, decision policy.Decision, reason policy.Reason, neededBy ...string) {
		require.NoError(t, audit.NewWriter(&log).Write(audit.Record{
			Decision: decision, Reason: reason, Enforced: true, Rule: deletes.Rule, Operation: "DELETE", User: "alice",
			Group: "cluster.x-k8s.io", Kind: "Cluster", Resource: "clusters", Namespace: "a", Name: name, NeededBy: neededBy,
		}))
	}
	write("one", audit.Deleted, deletes.Requested)
	write("two", audit.Deleted, deletes.Requested)
	write("prod", policy.Denied, deletes.IsProtected, "Cluster a/prod")
	write("slow", policy.Denied, deletes.Unchecked)
	table, _ := answerFor(t, log.Bytes())
	require.Regexp(t, `(?s)deleted +clusters +a/one .*deleted +clusters +a/two .*Cluster a/prod is protected.*Cluster a/slow could not be checked`, table)
	history, _ := answerFor(t, log.Bytes(), "--name=prod")
	require.Contains(t, history, "Cluster a/prod is protected")
}

func TestAnExportWithKibanasDates(t *testing.T) {
	_, notes := answerFor(t, []byte("ts,decision,user\n\"Dec 26, 2026 @ 12:00:00.000\",denied,alice\n"))
	require.Regexp(t, `"Dec 26, 2026 @ 12:00:00.000", is not in RFC 3339. Export the log line itself`, notes)
}

func TestAnEmptyStandardInputIsAnError(t *testing.T) {
	_, _, err := world.Execute(NewCommand(), "")
	require.ErrorContains(t, err, "standard input is empty")
}

func TestWhatWasLeftBehindMayHaveMoved(t *testing.T) {
	var log bytes.Buffer
	require.NoError(t, audit.NewWriter(&log).Write(audit.Record{
		Decision: policy.Released, Reason: policy.ReasonStated, Enforced: true, Rule: "cluster-api", User: "alice", ProviderIDs: []string{"i-1"},
	}))
	table, notes := answerFor(t, log.Bytes())
	require.Contains(t, table, "i-1")
	require.Contains(t, notes, "has not moved")
}
