package audit_test

import (
	"bytes"
	"compress/gzip"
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
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(two, "\n", "\r\n"))
		require.NoError(t, err)
		return text
	}
	wrapped, err := json.Marshal(map[string]string{"log": line, "stream": "stdout"})
	require.NoError(t, err)

	const cri = "2026-01-02T03:04:05.1Z "
	bare := strings.TrimSpace(line)
	copied := `{"text":` + quote(line) + `,"json":` + bare + "}"
	header := "resource.type,p.ts,p.decision,p.reason,p.enforced,p.dryRun,p.rule,p.operation,p.group,p.version,p.kind,p.resource," +
		"p.namespace,p.name,p.uid,p.finalizers,p.user,p.fieldManager,p.requestUID,p.note\n"
	row := "k8s,2026-01-02 03:04:05.000000006 UTC,released,stated-reason,TRUE,true,machinesets,UPDATE,cluster.x-k8s.io,v1beta2,MachineSet," +
		"machinesets,prod,workers,u1," + cell(`["a","b"]`) + ",zoë,kubectl-patch,r1," + cell(sample.Note) + "\n"

	for name, tc := range map[string]struct {
		log        string
		unreadable int
	}{
		"clean":                 {log: two},
		"no last newline":       {log: strings.TrimSpace(two)},
		"CRLF and blank lines":  {log: "\r\n" + strings.ReplaceAll(two, "\n", "\r\n\r\n")},
		"CR":                    {log: strings.ReplaceAll(two, "\n", "\r")},
		"a BOM on each file":    {log: "\ufeff" + line + "\ufeff" + line},
		"UTF-16LE":              {log: utf16(unicode.LittleEndian)},
		"UTF-16BE":              {log: utf16(unicode.BigEndian)},
		"prefix and timestamps": {log: strings.Repeat("[pod/guard-1/webhook] 2026-01-02T03:04:05.1Z "+line, 2)},
		"wrapped by Docker":     {log: line + string(wrapped)},
		"other lines":           {log: line + "plain {text}\n" + `{"level":"info","ts":1,"msg":"hi"}` + "\n" + line},
		"a cut last line":       {log: two + line[:80], unreadable: 1},
		"cut in its first key":  {log: two + line[:5], unreadable: 1},
		"a cut first line":      {log: line[80:] + two, unreadable: 1},
		"a field of wrong type": {log: two + strings.Replace(line, "true", `"yes"`, 1), unreadable: 1},
		"a bad time":            {log: two + strings.Replace(line, "2026-01", "2026-91", 1), unreadable: 1},
		"an endless line":       {log: line + strings.Repeat("x", 5<<20) + "\n" + line},
		"gzip":                  {log: zipped(t, line) + zipped(t, line)},
		"a prefix with braces":  {log: strings.Repeat(`2026-01-02T03:04:05Z {pod="guard-0"} `+line, 2)},
		"a stray quote":         {log: strings.Repeat(`it said "{ `+line, 2)},
		"a suffix":              {log: strings.Repeat(bare+" (repeated)\n", 2)},
		"a string at any depth": {log: strings.Repeat(`{"labels":{},"a":[{"b":`+quote(line)+"}]}\n", 2)},
		"wrapped three times":   {log: strings.Repeat(`{"a":`+quote(`{"b":`+quote(`x {"c":`+quote(line)+"}")+"}")+"}\n", 2)},
		"logfmt":                {log: strings.Repeat("level=info msg="+quote(bare)+"\n", 2)},
		"an indented array":     {log: indented(t, `[{"jsonPayload":`+bare+`},{"jsonPayload":`+bare+`}]`)},
		"a long compact array":  {log: "[" + bare + "," + strings.Repeat(`{"msg":"other"},`, 400_000) + bare + "]"},
		"merged with others":    {log: strings.Repeat(`{"kubernetes":{"pod":"a"},"level":"info",`+line[1:], 2)},
		"copied into one line":  {log: strings.Repeat(`{"log":`+quote(line)+","+line[1:], 2)},
		"copied when indented":  {log: indented(t, "["+copied+","+copied+"]")},
		"CRI parts":             {log: strings.Repeat(cri+"stdout P "+bare[:9]+"\n"+cri+"stderr F hi\n"+cri+"stdout P "+bare[9:99]+"\n"+cri+"stdout F "+line[99:], 2)},
		"Docker's parts":        {log: strings.Repeat(`{"log":`+quote(line[:50])+"}\n"+`{"log":`+quote(line[50:99])+"}\n"+`{"log":`+quote(line[99:])+"}\n", 2)},
		"a cell of a table":     {log: "time,message\n" + strings.Repeat("now,"+cell(bare)+"\n", 2)},
		"a wrapped cell":        {log: strings.Repeat(`"now";`+cell(string(wrapped))+";"+cell(bare)+"\r\n", 2)},
		"an indented cell":      {log: strings.Repeat("now,"+cell(indented(t, bare))+"\n", 2)},
		"a column for each":     {log: "Export\n" + header + strings.Repeat(row, 2)},
		"columns with tabs": {log: strings.ToUpper(strings.NewReplacer(",", "\t", "UID", "_UID").Replace(header)) +
			strings.Repeat(strings.NewReplacer(`"",""`, `"",""`, ",", "\t").Replace(row), 2)},
		"Markdown": {log: "| time | message |\n|---|---|\n" + strings.Repeat("| now | "+bare+" |\n", 2)},
		"other times": {log: strings.Replace(line, "02T03", "02 03", 1) +
			strings.Replace(line, "T03:04:05.000000006Z", "T05:04:05.000000006+0200", 1)},
		"the output of --records":  {log: strings.ReplaceAll(two, `"logger":"audit",`, "")},
		"the service's own errors": {log: two + `{"level":"error","logger":"audit","msg":"Failed","requestUID":"r"}`},
		"joined to a cut line":     {log: line[:100] + two, unreadable: 1},
		"a cut string":             {log: two + string(wrapped[:90]), unreadable: 1},
		"parts with no end":        {log: line + `{"log":` + quote(line[:50]) + "}\n" + `{"log":"x"}` + "\n" + string(wrapped), unreadable: 1},
		"cut before a forged note": {log: two + `"requestUID":"r","note":` + quote(line) + "}", unreadable: 1},
		"a long indented export":   {log: "{\n \"hits\": [\n  " + bare + ",\n" + strings.Repeat(`  {"msg": "requestUID"},`+"\n", 500_000) + "  " + bare + "]}"},
		"a string with no end":     {log: line + `"` + strings.Repeat("x", 9<<20) + "\n" + line},
		"braces with no end":       {log: line + strings.Repeat("{", 9<<20) + "\n" + line},
	} {
		t.Run(name, func(t *testing.T) {
			records, unreadable := readAll(t, tc.log)
			require.Equal(t, []audit.Record{sample, sample}, records)
			require.Equal(t, tc.unreadable, unreadable)
		})
	}
}

func TestAnUnclosedQuoteCostsAtMostItsOwnRow(t *testing.T) {
	bare := strings.TrimSpace(stored(t))
	for name, tc := range map[string]struct {
		header, row, fourth string
		records, unreadable int
	}{
		"bare columns":           {"decision,user,note\n", "denied,a,why\n", "denied,a,\"why\n", 99, 1},
		"quoted columns":         {"decision,user,note\n", `"denied","a","why"` + "\n", `"denied","a,"why"` + "\n", 99, 1},
		"before the decision":    {"ts,decision,user\n", ",denied,a\n", "\",denied,a\n", 99, 1},
		"notes of two lines":     {"decision,user,note\n", "denied,a,\"w\nhy\"\n", "denied,a,\"why\n", 99, 1},
		"a cell with the record": {"time,message\n", "now," + cell(bare) + "\n", "now," + strings.TrimSuffix(cell(bare), `"`) + "\n", 100, 0},
		"a cell that is cut":     {"time,message\n", "now," + cell(bare) + "\n", "now," + cell(bare)[:99] + "\n", 99, 1},
	} {
		records, unreadable := readAll(t, tc.header+strings.Repeat(tc.row, 3)+tc.fourth+strings.Repeat(tc.row, 96))
		require.Equal(t, []int{tc.records, tc.unreadable}, []int{len(records), unreadable}, name)
	}
}

func TestTheWriterEscapesWhatATerminalWouldActOn(t *testing.T) {
	record := sample
	record.Note, record.User = "a\x7f\u009b\u202e\U000e0041ë", "\u0085"
	var out strings.Builder
	require.NoError(t, audit.NewWriter(&out).Write(record))
	require.Contains(t, out.String(), `"user":"\u0085"`)
	require.Contains(t, out.String(), `"note":"a\u007f\u009b\u202e\udb40\udc41ë"`)
	records, _ := readAll(t, out.String())
	require.Equal(t, []audit.Record{record}, records)
}

func quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

func cell(text string) string { return `"` + strings.ReplaceAll(text, `"`, `""`) + `"` }

// indented also sorts the keys, as many tools do.
func indented(t *testing.T, text string) string {
	var value any
	require.NoError(t, json.Unmarshal([]byte(text), &value))
	out, err := json.MarshalIndent(value, "", "  ")
	require.NoError(t, err)
	return string(out)
}

func zipped(t *testing.T, text string) string {
	var out strings.Builder
	writer := gzip.NewWriter(&out)
	_, err := io.WriteString(writer, text)
	require.NoError(t, errors.Join(err, writer.Close()))
	return out.String()
}

// Whatever a user writes in a reason, the record comes back alone and whole, in any wrapping.
func FuzzAReasonStaysText(f *testing.F) {
	forged, _ := os.ReadFile("testdata/record.log")
	for _, note := range []string{string(forged), `"}`, "{", `\`, `""`, " stdout P ", "a,decision,user", strings.Repeat("\x01", 250<<10)} {
		f.Add(note)
	}
	f.Fuzz(func(t *testing.T, note string) {
		want := sample
		want.Note = strings.ToValidUTF8(note, "")
		var out strings.Builder
		require.NoError(t, audit.NewWriter(&out).Write(want))
		line := out.String()
		for _, log := range []string{line, indented(t, line), `{"log":` + quote(line) + "}", "now," + cell(line)} {
			records, unreadable := readAll(t, log)
			require.Equal(t, []audit.Record{want}, records, log[:min(len(log), 1000)])
			require.Zero(t, unreadable)
		}
		readAll(t, "x"+note) // It must not panic, or hang.
	})
}
