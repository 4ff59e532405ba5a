// Package logs finds a manager's last word on some objects in its log, which is in klog's text form, zap's console form or JSON.
package logs

import (
	"bytes"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
	"github.com/topology-guard/topology-guard/internal/text"
)

const (
	// passed is how long after its last error a controller must have gone on for that error to be history.
	passed = time.Minute
	// maxText keeps a stack trace or a request's body out of a snapshot.
	maxText = 1000
	// conflict is the error of a write that lost a race, which the next try wins.
	conflict = "the object has been modified"
)

// Digest holds the last word on each of the objects.
type Digest struct {
	// wanted has each object under its kind in lower case, as some managers write that.
	wanted map[capi.Reference]capi.Reference
	// start is the time of the first line, and isUnderstood says that some line had a form that is known.
	start        time.Time
	isUnderstood bool
	names        [][]byte
	words        map[capi.Reference]lastWord
}

// lastWord is the last error about an object, and the last other line if that came from a later try.
type lastWord struct {
	failure, later snapshot.LogLine
	// try is the ID of the reconcile that failed.
	try string
}

// NewDigest returns an empty one.
func NewDigest(wanted sets.Set[capi.Reference]) *Digest {
	// A line about an object has its namespace, or else its name. That is much quicker to find than the line is to parse.
	names := sets.New[string]()
	for object := range wanted {
		if object.Namespace != "" {
			names.Insert(object.Namespace)
		} else {
			names.Insert(object.Name)
		}
	}
	d := &Digest{wanted: map[capi.Reference]capi.Reference{}, words: map[capi.Reference]lastWord{}}
	for object := range wanted {
		d.wanted[folded(object)] = object
	}
	for name := range names {
		d.names = append(d.names, []byte(name+`"`), []byte(name+"/"))
	}
	return d
}

func folded(object capi.Reference) capi.Reference {
	object.Kind = strings.ToLower(object.Kind)
	return object
}

var firstWord = regexp.MustCompile(`^\S+`)

// Gap says why the log may lack what was written since a time, or is empty if it does not.
func (d *Digest) Gap(since time.Time) string {
	switch {
	case d.start.IsZero():
		return "it is empty"
	case !d.isUnderstood:
		return "its form is not known"
	case d.start.After(since.Add(time.Second)): // The time of a deletion is cut to the second.
		return "it starts at " + d.start.Format(time.RFC3339) + ", after the deletion did"
	}
	return ""
}

// Read takes a log in which the kubelet has put the time before each line. It may overlap what was read before.
func (d *Digest) Read(log []byte) {
	if first, err := time.Parse(time.RFC3339Nano, string(firstWord.Find(log))); err == nil && (d.start.IsZero() || first.Before(d.start)) {
		d.start = first.UTC()
	}
	for at, record := range records(log) {
		d.isUnderstood = d.isUnderstood || knownForm.Match(record)
		if !slices.ContainsFunc(d.names, func(name []byte) bool { return bytes.Contains(record, name) }) {
			continue
		}
		e := parse(record)
		written, err := time.Parse(time.RFC3339Nano, string(at))
		if err != nil || strings.Contains(e.err, conflict) {
			continue
		}
		for _, subject := range e.subjects() {
			if object, isWanted := d.wanted[folded(subject)]; isWanted {
				kept := snapshot.LogLine{Object: object, Text: text.Cut(e.text(), maxText), Error: e.failed, Last: written.UTC()}
				d.add(kept, e.values["reconcileID"])
			}
		}
	}
}

func (d *Digest) add(line snapshot.LogLine, try string) {
	word := d.words[line.Object]
	isOfFailedTry := try != "" && try == word.try
	if line.Last.Before(snapshot.Latest(word.failure.Last, word.later.Last)) || !line.Error && isOfFailedTry {
		return
	}
	if line.Error {
		word.failure, word.later, word.try = line, snapshot.LogLine{}, try
	} else {
		word.later = line
	}
	d.words[line.Object] = word
}

// Lines returns, for each object that the log speaks of, its last error unless that has passed, and any later line.
func (d *Digest) Lines() (lines []snapshot.LogLine) {
	for _, object := range slices.SortedFunc(maps.Keys(d.words), capi.Reference.Compare) {
		word := d.words[object]
		if word.failure.Error && word.later.Last.Sub(word.failure.Last) < passed {
			lines = append(lines, word.failure)
		}
		if !word.later.Last.IsZero() {
			lines = append(lines, word.later)
		}
	}
	return lines
}
