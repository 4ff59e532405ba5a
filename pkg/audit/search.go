package audit

import (
	"bytes"
	"regexp"
	"slices"
)

// copies is how many of an item's records are remembered, so that a second copy is recognised.
const copies = 8

// search takes the records out of the entries of a log, or out of the text of one string, and counts the damaged records.
type search struct {
	yield *yield
	// wraps is how many strings deep the searched text is.
	wraps   int
	decoder decoder

	// An item is an entry, or an element of an array. A shipper may put one record into it twice.
	recent []Record
	// damaged says that the item has what looked like a record, and was none.
	damaged bool
	// starts and ends count the two marks of a record in the item's text that is part of no value.
	starts, ends int

	split splitRecord
}

// entry searches one whole entry.
func (s *search) entry(text []byte) {
	if trimmed := bytes.TrimSpace(text); len(trimmed) > 1 && bytes.HasPrefix([]byte(firstKey), trimmed) {
		s.damaged = true
	}
	s.text(text, len(text))
	s.endItem()
}

// text searches the values that start before the limit, and returns how far that took it.
func (s *search) text(text []byte, limit int) int {
	s.yield.work += len(text)
	if !mayHoldRecord(text) && !s.split.isOpen() {
		return limit
	}
	all := values{text: text, decoder: &s.decoder}
	searched := 0
	for v, ok := all.next(limit); ok; v, ok = all.next(limit) {
		s.countMarks(text[searched:v.start])
		searched = v.end
		if text[v.start] == '"' {
			s.quoted(keyOf(text, v), text[v.start:v.end])
			continue
		}
		s.object(text[v.start:v.end])
		if bytes.HasPrefix(text[v.end:], []byte(",")) {
			s.endItem()
		}
	}
	end := min(all.at, len(text))
	s.countMarks(text[searched:end])
	s.yield.work += all.wasted
	return end
}

// firstKey is how a record starts, as it was written.
const firstKey = `{"logger":"` + loggerName

// mayHoldRecord is asked of every line. It looks for requestUID from its third letter, as a search that starts with a rare one is quicker.
func mayHoldRecord(text []byte) bool {
	return bytes.Contains(text, []byte("questUID")) || bytes.Contains(text, []byte(loggerName)) && bytes.Contains(text, []byte("logger"))
}

// A record that was cut still has one of these, with however many backslashes its wrapping adds.
var (
	startMark = regexp.MustCompile(`logger\\*"\s*:\s*\\*"` + loggerName)
	endMark   = regexp.MustCompile(`requestUID\\*"`)
)

func (s *search) countMarks(leftOver []byte) {
	if mayHoldRecord(leftOver) {
		s.starts += len(startMark.FindAllIndex(leftOver, -1))
		s.ends += len(endMark.FindAllIndex(leftOver, -1))
	}
}

func (s *search) add(r Record) {
	if slices.ContainsFunc(s.recent, r.isCopyOf) {
		return
	}
	s.yield.records = append(s.yield.records, r)
	s.recent = append(s.recent[max(0, len(s.recent)-copies):], r)
}

// endItem counts the records of the item that were lost. A damaged copy is no loss beside a whole one.
func (s *search) endItem() {
	lost := max(s.starts, s.ends)
	if s.damaged && len(s.recent) == 0 {
		lost = max(lost, 1)
	}
	s.yield.unreadable += lost
	s.recent = s.recent[:0]
	s.damaged = false
	s.starts, s.ends = 0, 0
}

// finish settles what is still open at the end of the log.
func (s *search) finish() {
	s.endItem()
	s.endSplit()
}
