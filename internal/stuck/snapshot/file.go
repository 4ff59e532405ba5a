package snapshot

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/capi/providers"
	"github.com/topology-guard/topology-guard/internal/text"
)

const (
	// savedKind tells a saved snapshot from an object.
	savedKind = "TopologyGuardSnapshot"
	// savedVersion goes up when an older program would misread a file. Every earlier version must still load.
	savedVersion = 1
	// maxBytes is the most that Load reads. YAML takes some thirty times its size in memory.
	maxBytes = 128 << 20
	// maxDepth bounds the lists within lists, as each is a copy of all that it holds.
	maxDepth = 4
	maxError = 400
)

type saved struct {
	Kind    string `json:"kind"`
	Version int    `json:"version"`
	*Snapshot
}

// Save writes a snapshot as JSON, with the credentials masked that a controller may have quoted.
func (s *Snapshot) Save(w io.Writer) error {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", " ")
	encoder.SetEscapeHTML(false) // Or Mask would not see the & in a query.
	if err := encoder.Encode(saved{savedKind, savedVersion, s}); err != nil {
		return err
	}
	_, err := io.WriteString(w, text.Mask(encoded.String()))
	return err
}

// Load reads a saved snapshot, or else kubectl's output as YAML or JSON. Each path is a file, a folder, or "-" for stdin.
func Load(stdin io.Reader, paths ...string) (*Snapshot, error) {
	l := &loader{room: maxBytes}
	for _, path := range paths {
		if err := l.readPath(stdin, path); err != nil {
			return nil, err
		}
	}
	all := strings.Join(paths, ", ")
	switch {
	case len(l.snapshots) == 1 && len(l.items) == 0:
		return l.snapshots[0], nil
	case len(l.snapshots) > 0:
		return nil, fmt.Errorf("%s: a saved snapshot must be read alone", all)
	case len(l.items) == 0 && len(l.skipped) == 0:
		return nil, fmt.Errorf("%s: it holds no object; give what why --save or kubectl get -o yaml wrote", all)
	}
	s, err := fromDump(l.items)
	if err != nil && len(l.skipped) > 0 { // Too little is left, and this is why.
		return nil, fmt.Errorf("%s: %s", l.skipped[0].Name, l.skipped[0].Error)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", all, err)
	}
	// One fault may be in each of a file's objects.
	s.Skipped = slices.CompactFunc(append(l.skipped, s.Skipped...), func(a, b SkippedFile) bool {
		return a.Name == b.Name && a.MayMatter == b.MayMatter
	})
	return s, nil
}

type loader struct {
	// room is how many more bytes may be read.
	room      int
	snapshots []*Snapshot
	items     []item
	skipped   []SkippedFile
}

func (l *loader) readPath(stdin io.Reader, path string) error {
	if path == "-" {
		return l.read("standard input", stdin)
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return l.readFile(path)
	}
	return fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		name = filepath.Join(path, name)
		if err == nil && !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))) {
			err = l.readFile(name)
		}
		if _, cannotOpen := errors.AsType[*fs.PathError](err); cannotOpen {
			l.skipped = append(l.skipped, SkippedFile{Name: name, Error: text.Line(err.Error(), maxError), MayMatter: true})
			return nil
		}
		return err
	})
}

func (l *loader) readFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	return l.read(path, file)
}

// read notes what it cannot make sense of, and keeps the rest.
func (l *loader) read(name string, r io.Reader) error {
	content, err := text.Read(r, l.room)
	if errors.Is(err, text.ErrTooLong) {
		return fmt.Errorf("%s: there is more than %d MiB to read; dump one namespace, or use why --save", name, maxBytes>>20)
	} else if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	l.room -= len(content)
	err = eachDocument(content, func(document json.RawMessage) { l.add(place{file: name}, document) })
	if err != nil {
		l.skipped = append(l.skipped, newSkipped(name, content, err))
	}
	return nil
}

func newSkipped(file string, content []byte, err error) SkippedFile {
	isTelling := func(word string) bool { return bytes.Contains(content, []byte(word)) }
	mayMatter := slices.ContainsFunc([]string{capi.Group, "deletionTimestamp", capi.SecretKind}, isTelling)
	return SkippedFile{Name: file, Error: text.Line(err.Error(), maxError), MayMatter: mayMatter}
}

// header is what tells documents apart.
type header struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Items      []json.RawMessage `json:"items"`
	Metadata   struct {
		Name string `json:"name"`
	} `json:"metadata"`
}

// place is where a document stands.
type place struct {
	file string
	// depth counts the lists around it, and implied has their kind. The API server leaves that out of the items of a typed list.
	depth   int
	implied header
}

func (l *loader) add(at place, document json.RawMessage) {
	if err := l.tryToAdd(at, document); err != nil {
		l.skipped = append(l.skipped, newSkipped(at.file, document, err))
	}
}

func (l *loader) tryToAdd(at place, document json.RawMessage) error {
	if len(document) == 0 || string(document) == "null" {
		return nil
	}
	var items []json.RawMessage
	if json.Unmarshal(document, &items) == nil {
		return l.addAll(at, items)
	}
	h := at.implied
	err := json.Unmarshal(document, &h)
	if h.Kind == "" && isCRD(document) {
		h.APIVersion, h.Kind = capi.CRDType.Group+"/v1", capi.CRDType.Kind
	}
	switch {
	case err == nil && h.Kind == savedKind:
		return l.addSaved(document)
	case err == nil && h.Kind == "" && h.Items != nil && h.APIVersion == "v1":
		return errors.New("it is cut short: its list of items has no kind, which kubectl writes last")
	case err == nil && (h.Items != nil || strings.HasSuffix(h.Kind, "List") && h.Metadata.Name == ""): // An empty list's may be null.
		at.implied = header{APIVersion: h.APIVersion, Kind: strings.TrimSuffix(h.Kind, "List")}
		return l.addAll(at, h.Items)
	case err != nil || h.Kind == "" || h.APIVersion == "":
		return errors.New("it is neither a saved snapshot nor Kubernetes objects, which have an apiVersion and a kind")
	}
	one, err := newItem(h, document)
	if err == nil {
		one.file = at.file
		l.items = append(l.items, one)
	}
	return err
}

// isCRD goes by the shape. A support bundle writes its list of them with no kind anywhere.
func isCRD(document json.RawMessage) bool {
	var object providers.Fields
	return json.Unmarshal(document, (*map[string]any)(&object)) == nil && object.First("spec.names.plural") != ""
}

func (l *loader) addAll(at place, items []json.RawMessage) error {
	if at.depth++; at.depth > maxDepth {
		return fmt.Errorf("its lists are nested more than %d deep", maxDepth)
	}
	for _, one := range items {
		l.add(at, one)
	}
	return nil
}

func (l *loader) addSaved(document json.RawMessage) error {
	file := saved{Snapshot: &Snapshot{}}
	err := json.Unmarshal(document, &file)
	switch {
	case file.Version > savedVersion:
		const tooNew = "it is a snapshot of version %d, and this program reads up to %d; use a later topology-guard"
		return fmt.Errorf(tooNew, file.Version, savedVersion)
	case err != nil:
		return fmt.Errorf("the snapshot is damaged: %w", err)
	case file.Version < 1 || file.Now.IsZero():
		return errors.New("the snapshot is damaged: it has no version, or no time")
	}
	l.snapshots = append(l.snapshots, file.Snapshot)
	return nil
}
