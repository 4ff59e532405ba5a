// Package podset is a small controller that keeps a number of pods, and shows how to use pkg/expectations.
package podset

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/pkg/expectations"
)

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

	have := len(view.Active) + view.Pending
	for ; have < set.Spec.Replicas; have++ {
		if err := r.pods.Create(ctx, set, NewPod(set)); err != nil {
			return ctrl.Result{}, err
		}
	}
	// A pending pod may turn out to be gone, so only the active ones can be too many.
	for _, pod := range view.Active[min(set.Spec.Replicas, len(view.Active)):] {
		if err := r.pods.Delete(ctx, set, pod); err != nil {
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
