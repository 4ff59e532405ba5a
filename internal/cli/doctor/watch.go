package doctor

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const probeTimeout = 15 * time.Second

// probeWatch tests whether a DELETED event carries the delete's own resourceVersion.
func (d *doctor) probeWatch(ctx context.Context) {
	created, deleted, err := d.deleteVersions(ctx)
	fix := fixWatches()
	if apierrors.IsNotFound(err) {
		fix = fixWatchNamespace()
	}
	if d.stopped(checkWatch, err, fix) {
		return
	}
	detail := fmt.Sprintf("created at version %s, and DELETED carried %s", created, deleted)
	switch order, err := resourceversion.CompareResourceVersion(deleted, created); {
	case err != nil:
		d.report(checkWatch, NotChecked, detail+", which are not numbers", "")
	case order <= 0:
		d.report(checkWatch, Failed, detail+", so informers can replay history", fix)
	default:
		d.report(checkWatch, OK, detail, "")
	}
}

func (d *doctor) deleteVersions(ctx context.Context) (created, deleted string, err error) {
	probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: d.ProbeNamespace, GenerateName: "topology-guard-probe-"}}
	// Ask first, so that a ConfigMap which could not be removed is never made.
	absent := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: probe.Namespace, Name: probe.GenerateName + "absent"}}
	if err := d.Delete(ctx, absent, client.DryRunAll); client.IgnoreNotFound(err) != nil {
		return "", "", err
	}
	if err := d.Create(ctx, probe); err != nil {
		return "", "", err
	}
	if err := d.Delete(context.WithoutCancel(ctx), probe); err != nil {
		return "", "", fmt.Errorf("ConfigMap %s is left behind: %w", client.ObjectKeyFromObject(probe), err)
	}

	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	events, err := d.Watch(ctx, &corev1.ConfigMapList{}, client.InNamespace(probe.Namespace), client.MatchingFields{"metadata.name": probe.Name},
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: probe.ResourceVersion}})
	if err != nil {
		return "", "", err
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		if obj, ok := event.Object.(*corev1.ConfigMap); ok && event.Type == watch.Deleted {
			return probe.ResourceVersion, obj.ResourceVersion, nil
		}
	}
	return "", "", errors.New("the watch ended with no DELETED event")
}
