package audit

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestBytesBecomeText(t *testing.T) {
	for name, log := range map[string]string{
		"UTF-8": "aë", "with a mark": "\ufeffaë", "UTF-16LE": "\xff\xfea\x00\xeb\x00", "UTF-16BE": "\xfe\xff\x00a\x00\xeb",
	} {
		text, err := decode(strings.NewReader(log))
		require.NoError(t, err, name)
		require.NoError(t, iotest.TestReader(text, []byte("aë")), name)
	}
	_, err := decode(strings.NewReader("\x1f\x8bnot gzip at all"))
	require.ErrorContains(t, err, "gzip")
}

func linesOf(text io.Reader) (all []string) {
	for l := newLines(text); ; {
		next, err := l.next()
		if err != nil {
			return all
		}
		all = append(all, string(next.text)+map[bool]string{true: "+"}[next.goesOn])
	}
}

func TestTextBecomesLines(t *testing.T) {
	for text, want := range map[string][]string{
		"a\nb\r\n\r\nc\rd": {"a", "b", "", "c", "d"},
		"t stdout P a\nt stderr F x\nt stdout F b\nt stdout F c\n": {"t stderr F x", "ab", "t stdout F c"},
		"t stdout P never\nt stdout P  ended":                      {"never ended"},
		`{"note":" stdout P "}` + "\nb":                            {`{"note":" stdout P "}`, "b"},
	} {
		require.Equal(t, want, linesOf(strings.NewReader(text)))
		require.Equal(t, want, linesOf(iotest.OneByteReader(strings.NewReader(text))))
	}
	long := strings.Repeat("x", maxHeld)
	require.Equal(t, []string{long + "+", "y", "z"}, linesOf(strings.NewReader(long+"y\nz")))
}

func TestLinesBecomeRows(t *testing.T) {
	for text, want := range map[string]string{
		"a,\"b\n\nc\",d\ne":      `["a" "b\n\nc" "d"] ["e"]`,
		`a, 5" disk ,b`:          `["a" "5\" disk" "b"]`,
		"a,\"b\nc\n\"d\ne\",f":   `broken ["c"] ["d\ne" "f"]`,
		"a,\"b\nc,d\ne,f":        `broken ["c" "d"] ["e" "f"]`,
		"\"a\",\"b\n\"c\",\"d\"": `broken ["c" "d"]`,
	} {
		var got []string
		r := &rows{comma: ',', more: newLines(strings.NewReader(text)), yield: &yield{}}
		for first, err := r.more.next(); err == nil; first, err = r.more.next() {
			for _, one := range r.from(first) {
				got = append(got, map[bool]string{true: "broken", false: fmt.Sprintf("%q", one.cells)}[one.broken])
			}
		}
		require.Equal(t, want, strings.Join(got, " "), text)
	}
}

func TestWhichLinesAreOneEntry(t *testing.T) {
	for text, want := range map[string]string{
		"whole":                      "",
		"{\n  \"a\": 1\n}":           "{\n  \"a\": 1\n}\n",
		"{\n\"a\": 1,\n\"b\": 2":     "{\n\"a\": 1,\n\"b\": 2\n",
		"{\"cut\":1,\n{":             "{\n",
		"x,\"{\n  \"\"a\"\": 1\n}\"": "x,\"{\n  \"a\": 1\n}\"\n",
		"[\n  1\n\"next\"":           "",
	} {
		e := &entries{search: &search{yield: &yield{}}}
		for _, one := range strings.Split(text, "\n") {
			e.add(line{text: []byte(one)})
		}
		require.Equal(t, want, string(e.held), text)
	}
}

func TestAnEntryBecomesValues(t *testing.T) {
	for text, want := range map[string][]string{
		`{pod} {"a":{"b":1}} tail`:       {`{"a":{"b":1}}`},
		`it said "{ {"a":1}`:             {`{"a":1}`},
		`{"cut":"of{"a":1}`:              {`{"a":1}`},
		`{"list":[{"a":1},{"b":2},{"c":`: {`{"a":1}`, `{"b":2}`},
		`plain="x" msg="a \"b\" \x1b"`:   {`"a \"b\" \x1b"`},
	} {
		var got []string
		all := values{text: []byte(text), decoder: &decoder{}}
		for v, ok := all.next(len(text)); ok; v, ok = all.next(len(text)) {
			got = append(got, text[v.start:v.end])
		}
		require.Equal(t, want, got, text)
	}
}

func TestAValueIsUnwrapped(t *testing.T) {
	const record = `{"logger":"audit","decision":"denied"}`
	wrap := func(times int, key string) string {
		text := record
		for range times {
			text = fmt.Sprintf(`{%q:%q}`, key, text+"\n")
		}
		return text
	}
	for text, want := range map[string][2]int{
		wrap(maxWraps, "log"):                   {1, 0},
		wrap(maxWraps+1, "log"):                 {0, 1},
		wrap(1, "note"):                         {0, 0},
		`{"a":[{"b":` + record + `}]}`:          {1, 0},
		`{"logger":"audit","a":` + record + `}`: {1, 0},
		`{"logger":"audit","msg":"Failed"}`:     {0, 0},
		`{"logger":"audit"}`:                    {0, 1},
	} {
		s := &search{yield: &yield{}}
		s.object([]byte(text))
		s.finish()
		require.Equal(t, want, [2]int{len(s.yield.records), s.yield.unreadable}, text)
	}
}

// shapes are a start, and a part that is then repeated.
var shapes = map[string][2]string{
	"a cell that is never closed":   {`now,"{""logger"":""audit"",` + "\n", `  ""key"": ""value"",` + "\n"},
	"the same in a table":           {"decision,user,note\ndenied,a,\"open\n", "  indented\n"},
	"a quote in each row":           {"decision,user,note\n", "denied,a,\"open\n"},
	"rows that close and open":      {"decision,user\n\"", "a\",\"\n"},
	"a split record with no end":    {`{"log":"{\"logger\":\"audit\",\"note\":\""}` + "\n", `{"log":"` + strings.Repeat("x", 200) + `}"}` + "\n"},
	"the same by the runtime":       {`t stdout P {"logger":"audit","note":"` + "\n", "t stdout P " + strings.Repeat("x", 200) + "\n"},
	"objects that never close":      {"", `{"requestUID":`},
	"records within records":        {"", strings.Repeat(`{"logger":"audit","a":`, 2000) + "1" + strings.Repeat("}", 2000)},
	"escaped quotes with no end":    {`requestUID "`, `\"`},
	"stray quotes and braces":       {"requestUID", `"{ `},
	"cut records, and bare returns": {"", `{"logger":"audit","ts":` + "\r"},
}

func readShape(start, part string, size int) (work, length int) {
	log := start + strings.Repeat(part, size/max(1, len(part)))
	reader := NewReader(strings.NewReader(log))
	for {
		if _, err := reader.Read(); err != nil {
			return reader.yield.work, len(log)
		}
	}
}

func FuzzWorkIsLinear(f *testing.F) {
	for _, shape := range shapes {
		f.Add(shape[0], shape[1])
	}
	f.Fuzz(func(t *testing.T, start, part string) {
		work, length := readShape(start, part, 256<<10)
		require.LessOrEqual(t, work, (maxWraps+1)*2*(rereads+4)*length)
	})
}

// BenchmarkOddShapes fails if ten times the log takes over fifteen times as long.
func BenchmarkOddShapes(b *testing.B) {
	for name, shape := range shapes {
		b.Run(name, func(b *testing.B) {
			timed := func(size int) time.Duration {
				start := time.Now()
				readShape(shape[0], shape[1], size)
				return time.Since(start)
			}
			// The two take turns, and read as much in all, so that both meet the same noise.
			var small, large time.Duration
			for range 2 {
				for range 10 {
					small += timed(1<<20) / 20
				}
				large += timed(10<<20) / 2
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(small.Seconds()*1000, "ms-per-MB")
			b.ReportMetric(large.Seconds()/small.Seconds(), "x-for-10x")
			require.Less(b, large, 15*small)
		})
	}
}
