package output

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// WriteFile leaves the whole file or none, so that a run that is cut short can be repeated. Only its owner can read it, as bootstrap
// content can hold secrets. It fails if the file exists, unless the caller has read that as its own.
func WriteFile(path string, content []byte, isOwn bool) error {
	if _, err := os.Lstat(path); err == nil && !isOwn {
		return &fs.PathError{Op: "create", Path: path, Err: errors.New("file exists")}
	}
	draft, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(draft.Name()) }() // After the rename there is nothing to remove.
	_, err = draft.Write(content)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}
