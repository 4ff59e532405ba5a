package cleanup

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// writeBackup saves the templates. It never overwrites a file, as the backup of an interrupted run may be all that is left of some.
func (r *run) writeBackup(ctx context.Context, templates []*graph.Object) error {
	var manifests []byte
	for _, o := range templates {
		obj, err := r.Dynamic.Resource(o.API().GroupVersionResource).Namespace(o.Meta.Namespace).Get(ctx, o.Meta.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return err
		}
		// Owner references go too. If the owner has gone, the garbage collector would delete the restored template at once.
		for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "ownerReferences"} {
			unstructured.RemoveNestedField(obj.Object, "metadata", field)
		}
		manifest, err := yaml.Marshal(obj)
		if err != nil {
			return err
		}
		manifests = append(append(manifests, "---\n"...), manifest...)
	}
	return writeNew(r.backup, manifests)
}

// writeNew leaves the whole file or none, so that a run that is cut short can be repeated. Only its owner can read it, as
// bootstrap templates can hold secrets.
func writeNew(path string, content []byte) error {
	if _, err := os.Lstat(path); err == nil {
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
