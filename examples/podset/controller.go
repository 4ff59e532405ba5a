// Package podset is a small controller that keeps a number of pods, each with an index, and shows how to use pkg/expectations.
package podset

import (
	"context"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/pkg/expectations"
)

// IndexLabel holds a pod's index. A set has one pod for each, from zero.
const IndexLabel = "example.topology-guard.io/index"

// Setup adds the controller to a manager whose scheme has had AddToScheme.
func Setup(mgr ctrl.Manager, opts ...expectations.Option) error {
	pods, err := expectations.New(mgr, &corev1.Pod{}, opts...)
	if err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).
		For(&PodSet{}).
		Owns(&corev1.Pod{}).
		WatchesRawSource(pods.Receipts(&PodSet{})).
		Complete(&reconciler{sets: mgr.GetClient(), pods: pods})
}

type reconciler struct {
	sets client.Reader
	pods *expectations.Tracker[*corev1.Pod]
}

func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	set := &PodSet{}
	if err := r.sets.Get(ctx, req.NamespacedName, set); err != nil || set.DeletionTimestamp != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	view, err := r.pods.Observe(ctx, set)
	if err != nil {
		return ctrl.Result{}, err
	}

	// A pod that the cache does not show yet holds its index too.
	taken := map[int]bool{}
	for _, pod := range slices.Concat(view.Active, view.Unlisted) {
		index, err := strconv.Atoi(pod.Labels[IndexLabel])
		if err == nil && index >= 0 && index < set.Spec.Replicas && !taken[index] {
			taken[index] = true
		} else if err := r.pods.Delete(ctx, set, pod); err != nil {
			return ctrl.Result{}, err
		}
	}
	for index := range set.Spec.Replicas {
		if taken[index] {
			continue
		}
		pod := NewPod(set)
		pod.Labels = map[string]string{IndexLabel: strconv.Itoa(index)}
		if err := r.pods.Create(ctx, set, pod); err != nil {
			return ctrl.Result{}, err
		}
	}
	return ctrl.Result{}, nil
}

// NewPod returns a pod for the set.
func NewPod(set *PodSet) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, GenerateName: set.Name + "-"},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: set.Spec.Image}}},
	}
}
