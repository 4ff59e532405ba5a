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

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/text"
)

const (
	// savedKind tells a saved snapshot from an object.
	savedKind = "TopologyGuardSnapshot"
	// savedVersion goes up when an older program would misread a file. Every earlier version must still load.
	savedVersion = 1
	// maxBytes is the most that Load reads. YAML takes some thirty times its size in memory.
	maxBytes = 128 << 20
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
	case len(l.items) == 0 && len(l.skipped) > 0:
		return nil, fmt.Errorf("%s: %s", l.skipped[0].Name, l.skipped[0].Error)
	case len(l.items) == 0:
		return nil, fmt.Errorf("%s: it holds no object; give what why --save or kubectl get -o yaml wrote", all)
	}
	s, err := fromDump(l.items)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", all, err)
	}
	s.Skipped = l.skipped
	return s, nil
}

type loader struct {
	room      int64
	snapshots []*Snapshot
	items     []item
	skipped   []SkippedFile
}

func (l *loader) readPath(stdin io.Reader, path string) error {
	if path == "-" {
		return l.read("standard input", stdin, false)
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return l.readFile(path, false)
	}
	return fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))) {
			return err
		}
		return l.readFile(filepath.Join(path, name), true)
	})
}

func (l *loader) readFile(path string, isOneOfMany bool) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	return l.read(path, file, isOneOfMany)
}

// read passes over a file of a folder that it cannot make sense of, and notes that.
func (l *loader) read(name string, r io.Reader, isOneOfMany bool) error {
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), l.room+1))
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if l.room -= int64(len(content)); l.room < 0 {
		return fmt.Errorf("%s: there is more than %d MiB to read; dump one namespace, or use why --save", name, maxBytes>>20)
	}
	err = eachDocument(content, func(document json.RawMessage) error { return l.add(document, header{}) })
	switch {
	case err == nil:
	case isOneOfMany:
		mayMatter := bytes.Contains(content, []byte(capi.Group)) || bytes.Contains(content, []byte("deletionTimestamp"))
		l.skipped = append(l.skipped, SkippedFile{Name: name, Error: text.Line(err.Error(), 400), MayMatter: mayMatter})
	default:
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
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

// add takes a document, or an item of a list. The API server leaves the kind out of the items of a typed list.
func (l *loader) add(document json.RawMessage, implied header) error {
	if len(document) == 0 || string(document) == "null" {
		return nil
	}
	var items []json.RawMessage
	if json.Unmarshal(document, &items) == nil {
		return l.addAll(items, implied)
	}
	h := implied
	err := json.Unmarshal(document, &h)
	switch {
	case err == nil && h.Kind == savedKind:
		return l.addSaved(document)
	case err == nil && h.Kind == "" && h.Items != nil:
		return errors.New("it is cut short: its list of items has no kind, which kubectl writes last")
	case err != nil || h.Kind == "" || h.APIVersion == "":
		return errors.New("it is neither a saved snapshot nor Kubernetes objects, which have an apiVersion and a kind")
	case h.Items != nil || strings.HasSuffix(h.Kind, "List") && h.Metadata.Name == "": // An empty list's items may be null.
		return l.addAll(h.Items, header{APIVersion: h.APIVersion, Kind: strings.TrimSuffix(h.Kind, "List")})
	}
	one, err := newItem(h, document)
	if err == nil {
		l.items = append(l.items, one)
	}
	return err
}

func (l *loader) addAll(items []json.RawMessage, implied header) error {
	for _, one := range items {
		if err := l.add(one, implied); err != nil {
			return err
		}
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
