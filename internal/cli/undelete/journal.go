package undelete

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/cli/output"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

const (
	journalKind = "TopologyGuardJournal"
	// journalVersion goes up when an older program would misread a file. Every earlier version must still load.
	journalVersion = 1
	// maxJournal is in MiB, and is room for some 20,000 Machines.
	maxJournal = 256
)

// journal is the only record of an object between its release and its copy. It holds no Secret's data, but a control plane's spec
// may have bootstrap content.
type journal struct {
	Kind    string `json:"kind"`
	Version int    `json:"version"`
	// Mark is the value of markAnnotation, and ties the file to one deletion.
	Mark string `json:"mark"`
	// Objects are those that are replaced, as they were.
	Objects []*unstructured.Unstructured `json:"objects"`
	// Held are all else that a run pauses or detaches, for whoever must put that right by hand.
	Held []heldObject `json:"held"`

	isOnDisk bool
}

type heldObject struct {
	graph.ID
	Owners []metav1.OwnerReference `json:"owners,omitempty"`
}

// loadJournal returns an error that wraps fs.ErrNotExist if there is no such file.
func loadJournal(path string) (*journal, error) {
	content, err := text.ReadFile(path, maxJournal)
	if err != nil {
		return nil, err
	}
	j := &journal{isOnDisk: true}
	err = json.Unmarshal(content, j)
	switch {
	case j.Kind == journalKind && j.Version > journalVersion:
		return nil, fmt.Errorf("%s is a journal of version %d, and this program reads up to %d; use a later topology-guard",
			path, j.Version, journalVersion)
	case err != nil, j.Kind != journalKind, j.Version < 1, slices.Contains(j.Objects, nil):
		return nil, fmt.Errorf("%s exists, and is not a whole journal; name another file with --journal", path)
	}
	return j, nil
}

// openJournal reads the journal of an unfinished run, or begins one in memory.
func (r *run) openJournal(mark string, found *inventory) (err error) {
	r.journalPath = cmp.Or(r.journalPath, "undelete-"+strings.ReplaceAll(mark, "/", "-")+".json")
	r.journal, err = loadJournal(r.journalPath)
	// The Cluster is the first to be released. While it is there, no object lives in a journal alone.
	cluster := found.cluster(r.name)
	isUntouched := cluster != nil && mark == r.name+"/"+string(cluster.Meta.UID)
	switch {
	case errors.Is(err, fs.ErrNotExist) && isUntouched:
		r.journal = &journal{Kind: journalKind, Version: journalVersion, Mark: mark}
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("an earlier run did not finish, and its journal, %s, is not here. "+
			"Go to the folder in which that run was made, or name the file with --journal", r.journalPath)
	case err != nil:
		return err
	case r.journal.Mark != mark:
		return fmt.Errorf("%s is the journal of another deletion; name another file with --journal", r.journalPath)
	}
	r.report.Journal = r.journalPath
	return nil
}

// saveJournal adds what this run will touch, and returns once that is on the disk.
func (w *writer) saveJournal(p plan, holds []held) error {
	j := w.journal
	replaced, known := sets.New[capi.Reference](), sets.New[types.UID]()
	for _, o := range p.replaced {
		replaced.Insert(o.Reference())
		known.Insert(o.Meta.UID)
	}
	j.Objects = slices.DeleteFunc(j.Objects, func(older *unstructured.Unstructured) bool {
		return replaced.Has(capi.Reference{Namespace: w.namespace, Kind: older.GetKind(), Name: older.GetName()})
	})
	for _, o := range p.replaced {
		j.Objects = append(j.Objects, w.stored[o.Meta.UID])
	}
	for _, h := range j.Held {
		known.Insert(h.UID)
	}
	for _, h := range holds {
		if !known.Has(h.Meta.UID) {
			j.Held = append(j.Held, heldObject{h.ID(), h.Meta.OwnerReferences})
		}
	}
	content, err := json.Marshal(j)
	if err == nil {
		err = output.WriteFile(w.journalPath, content, j.isOnDisk)
	}
	if err != nil {
		return fmt.Errorf("the journal could not be written, so this run has replaced nothing; name another file with --journal: %w", err)
	}
	w.report.Journal = w.journalPath
	return nil
}
