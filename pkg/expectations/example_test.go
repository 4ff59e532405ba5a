package expectations_test

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/topology-guard/topology-guard/pkg/expectations"
)

// A controller that scales up. It needs a cluster; examples/podset is a whole one, which the tests run.
func Example() {
	mgr := must(ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{}))
	pods := must(expectations.New(mgr, &corev1.Pod{}))

	scale := func(ctx context.Context, set *appsv1.ReplicaSet) (ctrl.Result, error) {
		view, err := pods.Observe(ctx, set)
		for n := len(view.Active) + view.Pending; err == nil && n < int(*set.Spec.Replicas); n++ {
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: set.Name + "-"}, Spec: set.Spec.Template.Spec}
			err = pods.Create(ctx, set, pod)
		}
		return ctrl.Result{}, err
	}
	must(ctrl.NewControllerManagedBy(mgr).
		For(&appsv1.ReplicaSet{}).
		Owns(&corev1.Pod{}).
		WatchesRawSource(pods.Receipts(&appsv1.ReplicaSet{})).
		Build(reconcile.AsReconciler(mgr.GetClient(), reconcileFunc(scale))))
	if err := mgr.Start(ctrl.SetupSignalHandler()); err != nil {
		panic(err)
	}
}

// Children need no Go type.
func ExampleNew_unstructured() {
	mgr := must(ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{}))
	machine := &unstructured.Unstructured{}
	machine.SetGroupVersionKind(schema.GroupVersionKind{Group: "cluster.x-k8s.io", Version: "v1beta2", Kind: "Machine"})
	must(expectations.New(mgr, machine, expectations.WithNamespaces("fleet")))
}

type reconcileFunc func(context.Context, *appsv1.ReplicaSet) (ctrl.Result, error)

func (f reconcileFunc) Reconcile(ctx context.Context, set *appsv1.ReplicaSet) (ctrl.Result, error) {
	return f(ctx, set)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
