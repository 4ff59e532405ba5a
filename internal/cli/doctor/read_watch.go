package doctor

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const watchTimeout = 15 * time.Second

// readDeleteVersions creates and deletes a ConfigMap.
func (r *reader) readDeleteVersions(ctx context.Context) (deleteVersions, error) {
	probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: r.options.ProbeNamespace, GenerateName: "topology-guard-probe-"}}
	// Ask first, so that a ConfigMap which could not be removed is never made.
	absent := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: probe.Namespace, Name: probe.GenerateName + "absent"}}
	if err := r.cluster.Delete(ctx, absent, client.DryRunAll); client.IgnoreNotFound(err) != nil {
		return deleteVersions{}, err
	}
	if err := r.cluster.Create(ctx, probe); err != nil {
		return deleteVersions{}, err
	}
	if err := r.cluster.Delete(context.WithoutCancel(ctx), probe); err != nil {
		return deleteVersions{}, fmt.Errorf("ConfigMap %s is left behind: %w", client.ObjectKeyFromObject(probe), err)
	}

	ctx, cancel := context.WithTimeout(ctx, watchTimeout)
	defer cancel()
	events, err := r.cluster.Watch(ctx, &corev1.ConfigMapList{},
		client.InNamespace(probe.Namespace), client.MatchingFields{"metadata.name": probe.Name},
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: probe.ResourceVersion}})
	if err != nil {
		return deleteVersions{}, err
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		if obj, ok := event.Object.(*corev1.ConfigMap); ok && event.Type == watch.Deleted {
			return deleteVersions{created: probe.ResourceVersion, deleted: obj.ResourceVersion}, nil
		}
	}
	return deleteVersions{}, errors.New("the watch ended with no DELETED event")
}
