package audit

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

var errOtherLine = errors.New("not an audit line")

var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), json.MatchCaseInsensitiveNames(true))

// parse reads an object that has the keys of a record.
func parse(object []byte) (Record, error) {
	var entry struct {
		Record
		Time string `json:"ts"`
		// Msg marks a line of the service's own log.
		Msg jsontext.Value `json:"msg"`
	}
	err := json.Unmarshal(object, &entry, lenient)
	switch {
	case entry.Decision == "" && entry.Msg != nil:
		return Record{}, errOtherLine
	case err != nil:
		return Record{}, err
	case entry.Decision == "":
		return Record{}, errors.New("it has no decision")
	}
	entry.Record.Time, err = parseTime(entry.Time)
	return entry.Record, err
}

// parseTime takes RFC 3339 as log tools rewrite it. With no offset it is in UTC, as it was written.
func parseTime(text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if parsed, err := time.Parse(time.RFC3339, text); err == nil {
		return parsed.UTC(), nil
	}
	given := text
	text = strings.TrimSuffix(strings.ToUpper(strings.TrimSpace(text)), " UTC")
	if !strings.Contains(text, "T") {
		text = strings.Replace(text, " ", "T", 1)
	}
	text = strings.ReplaceAll(text, " ", "")
	for _, offset := range []string{"Z07:00", "Z0700", "Z07", ""} {
		if parsed, err := time.Parse("2006-01-02T15:04:05"+offset, text); err == nil {
			return parsed.UTC(), nil
		}
	}
	const advice = "Export the log line itself, or set Kibana's dateFormat to ISO 8601"
	return time.Time{}, fmt.Errorf("its time, %.40q, is not in RFC 3339. %s", given, advice)
}

// isCopyOf reports whether two records are of one decision. It allows for a log shipper that has rounded the time of its copy.
func (r Record) isCopyOf(other Record) bool {
	return r.RequestUID == other.RequestUID && r.Decision == other.Decision && r.Rule == other.Rule && r.UID == other.UID &&
		r.Name == other.Name && r.User == other.User && r.Time.Sub(other.Time).Abs() < time.Second
}
