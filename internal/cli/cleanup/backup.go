package cleanup

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/topology-guard/topology-guard/internal/cli/output"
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
	return output.WriteFile(r.backup, manifests, false)
}
