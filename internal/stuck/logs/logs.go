// Package logs finds a manager's last word on some objects in its log, which is in klog's text form or in JSON.
package logs

import (
	"bytes"
	"maps"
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
	wanted sets.Set[capi.Reference]
	names  [][]byte
	lines  map[capi.Reference]snapshot.LogLine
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
	d := &Digest{wanted: wanted, lines: map[capi.Reference]snapshot.LogLine{}}
	for name := range names {
		d.names = append(d.names, []byte(name+`"`), []byte(name+"/"))
	}
	return d
}

// Read takes a log in which the kubelet has put the time before each line. It may overlap what was read before.
func (d *Digest) Read(log []byte) {
	for at, record := range records(log) {
		if !slices.ContainsFunc(d.names, func(name []byte) bool { return bytes.Contains(record, name) }) {
			continue
		}
		e := parse(record)
		written, err := time.Parse(time.RFC3339Nano, string(at))
		if err != nil || strings.Contains(e.err, conflict) {
			continue
		}
		for _, object := range e.subjects() {
			if d.wanted.Has(object) {
				at := written.UTC()
				d.add(snapshot.LogLine{Object: object, Text: text.Cut(e.text(), maxText), Error: e.failed, First: at, Last: at})
			}
		}
	}
}

func (d *Digest) add(line snapshot.LogLine) {
	before, of := d.lines[line.Object], capi.InfrastructureType(line.Object.Kind)
	switch {
	case line.Last.Before(before.Last):
		return
	case before.Error && !line.Error && line.Last.Sub(before.Last) < passed:
		return
	case before.Error && line.Error && of.TellsOfRefusal(before.Text) == of.TellsOfRefusal(line.Text):
		line.First = before.First
	}
	d.lines[line.Object] = line
}

// Lines returns one for each object that the log speaks of.
func (d *Digest) Lines() []snapshot.LogLine {
	return slices.SortedFunc(maps.Values(d.lines), func(a, b snapshot.LogLine) int { return a.Object.Compare(b.Object) })
}
