// Package audit answers who removed what, when and why, from audit records.
package audit

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// Filter picks records. A zero field other than Decisions and DryRuns picks all.
type Filter struct {
	Since, Until          time.Time
	Decisions             []policy.Decision
	User, Namespace, Name string
	// Resource is a plural or a kind, with or without its group.
	Resource string
	DryRuns  bool
}

func (f Filter) picks(r audit.Record) bool {
	is := func(want, got string) bool { return want == "" || want == got }
	resource, group, _ := strings.Cut(strings.ToLower(f.Resource), ".")
	return !r.Time.Before(f.Since) && (f.Until.IsZero() || r.Time.Before(f.Until)) &&
		slices.Contains(f.Decisions, r.Decision) && (f.DryRuns || !r.DryRun) &&
		is(f.User, r.User) && is(f.Namespace, r.Namespace) && is(f.Name, r.Name) &&
		(is(resource, r.Resource) || strings.EqualFold(resource, r.Kind)) && is(group, r.Group)
}

// Read visits the records in a log that the filter picks. It returns how many records it met.
func (f Filter) Read(reader *audit.Reader, visit func(audit.Record) error) (records int, err error) {
	for err == nil {
		var r audit.Record
		if r, err = reader.Read(); err != nil {
			break
		}
		if records++; f.picks(r) {
			err = visit(r)
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return records, err
}

func parseTime(flag, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if age, err := time.ParseDuration(text); err == nil && age >= 0 {
		return time.Now().Add(-age), nil
	}
	if age, err := model.ParseDuration(text); err == nil { // This parser knows days and weeks.
		return time.Now().Add(-time.Duration(age)), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05", time.DateOnly} {
		if at, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil {
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("%s: %q is not a duration, a date or an RFC 3339 time", flag, text)
}
