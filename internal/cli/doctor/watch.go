package doctor

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// watchVersions checks that a DELETED event carries the delete's own resourceVersion.
func (d *doctor) watchVersions() {
	fix := fixWatches()
	if apierrors.IsNotFound(d.watch.err) {
		fix = fixWatchNamespace()
	}
	if d.stopped(checkWatch, d.watch.err, fix) {
		return
	}
	versions := d.watch.value
	detail := fmt.Sprintf("created at version %s, and DELETED carried %s", versions.created, versions.deleted)
	switch order, err := resourceversion.CompareResourceVersion(versions.deleted, versions.created); {
	case err != nil:
		d.report(checkWatch, NotChecked, detail+", which are not numbers", "")
	case order <= 0:
		d.report(checkWatch, Failed, detail+", so informers can replay history", fix)
	default:
		d.report(checkWatch, OK, detail, "")
	}
}
