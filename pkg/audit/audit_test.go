package audit_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// sample is what testdata/record.log holds. Users keep logs, so that file must stay readable as it is.
var sample = audit.Record{
	Time: time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC), Decision: policy.Released, Reason: policy.ReasonStated, Enforced: true,
	DryRun: true, Rule: "machinesets", Operation: "UPDATE", Group: "cluster.x-k8s.io", Version: "v1beta2", Kind: "MachineSet",
	Resource: "machinesets", Namespace: "prod", Name: "workers", UID: "u1", Finalizers: []string{"a", "b"}, User: "zoë",
	FieldManager: "kubectl-patch", RequestUID: "r1", Note: "two\nlines \"quoted\" \x1b[2J",
}

func stored(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile("testdata/record.log")
	require.NoError(t, err)
	return string(text)
}

func readAll(t *testing.T, log string) (records []audit.Record, unreadable int) {
	t.Helper()
	for reader := audit.NewReader(strings.NewReader(log)); ; {
		record, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return records, reader.Unreadable()
		}
		require.NoError(t, err)
		records = append(records, record)
	}
}

func TestTheWriterKeepsTheFormat(t *testing.T) {
	var out bytes.Buffer
	require.NoError(t, audit.NewWriter(&out).Write(sample))
	require.Equal(t, stored(t), out.String())
}

func TestTheWriterReportsAFailedWrite(t *testing.T) {
	reader, writer := io.Pipe()
	require.NoError(t, reader.Close())
	require.ErrorIs(t, audit.NewWriter(writer).Write(sample), io.ErrClosedPipe)
}

func TestTheReaderTakesLogsAsPeopleHaveThem(t *testing.T) {
	line := stored(t)
	two := line + line
	utf16 := func(order unicode.Endianness, bom unicode.BOMPolicy) string {
		text, err := unicode.UTF16(order, bom).NewEncoder().String(strings.ReplaceAll(two, "\n", "\r\n"))
		require.NoError(t, err)
		return text
	}
	wrapped, err := json.Marshal(map[string]string{"log": line, "stream": "stdout"})
	require.NoError(t, err)

	for name, tc := range map[string]struct {
		log        string
		unreadable int
	}{
		"clean":                 {log: two},
		"no last newline":       {log: strings.TrimSpace(two)},
		"CRLF and blank lines":  {log: "\r\n" + strings.ReplaceAll(two, "\n", "\r\n\r\n")},
		"CR":                    {log: strings.ReplaceAll(two, "\n", "\r")},
		"a BOM on each file":    {log: "\ufeff" + line + "\ufeff" + line},
		"UTF-16LE":              {log: utf16(unicode.LittleEndian, unicode.UseBOM)},
		"UTF-16BE":              {log: utf16(unicode.BigEndian, unicode.UseBOM)},
		"UTF-16 with no BOM":    {log: utf16(unicode.LittleEndian, unicode.IgnoreBOM)},
		"prefix and timestamps": {log: strings.Repeat("[pod/guard-1/webhook] 2026-01-02T03:04:05.1Z "+line, 2)},
		"wrapped by Docker":     {log: line + string(wrapped)},
		"other lines":           {log: line + "plain {text}\n" + `{"level":"info","ts":1,"msg":"hi"}` + "\n" + line},
		"a cut last line":       {log: two + line[:80], unreadable: 1},
		"cut in its first key":  {log: two + line[:5], unreadable: 1},
		"a cut first line":      {log: line[80:] + two, unreadable: 1},
		"a field of wrong type": {log: two + strings.Replace(line, "true", `"yes"`, 1), unreadable: 1},
		"a bad time":            {log: two + strings.Replace(line, "2026-01", "2026-91", 1), unreadable: 1},
		"an endless line":       {log: line + strings.Repeat("x", 5<<20) + "\n" + line, unreadable: 1},
	} {
		t.Run(name, func(t *testing.T) {
			records, unreadable := readAll(t, tc.log)
			require.Equal(t, []audit.Record{sample, sample}, records)
			require.Equal(t, tc.unreadable, unreadable)
		})
	}
}
