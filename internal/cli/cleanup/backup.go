package cleanup

import (
	"context"
	"errors"
	"os"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/topology-guard/topology-guard/internal/cli/graph"
)

// writeBackup never overwrites a file: that of an interrupted run may be all that is left of some templates.
func (r *run) writeBackup(ctx context.Context, templates []*graph.Object) error {
	var manifests []byte
	for _, o := range templates {
		obj, err := r.Dynamic.Resource(o.GroupVersionResource).Namespace(o.Meta.Namespace).Get(ctx, o.Meta.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return err
		}
		// With an owner that has gone meanwhile, the garbage collector would delete it again at once.
		for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "ownerReferences"} {
			unstructured.RemoveNestedField(obj.Object, "metadata", field)
		}
		manifest, err := yaml.Marshal(obj)
		if err != nil {
			return err
		}
		manifests = append(append(manifests, "---\n"...), manifest...)
	}
	file, err := os.OpenFile(r.backup, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600) // Bootstrap templates can hold secrets.
	if err != nil {
		return err
	}
	_, err = file.Write(manifests)
	return errors.Join(err, file.Sync(), file.Close())
}
