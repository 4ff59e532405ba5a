package monotonic_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/topology-guard/topology-guard/pkg/monotonic"
)

// One option makes every informer of a controller-runtime manager monotonic.
func ExampleNewInformer() {
	_, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{Cache: cache.Options{NewInformer: monotonic.NewInformer}})
	if err != nil {
		panic(err)
	}
}

// With plain client-go, wrap the ListerWatcher.
func ExampleWrap() {
	server := watch.NewRaceFreeFake()
	server.Delete(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "7"}})
	pods := monotonic.Wrap(&toolscache.ListWatch{WatchFunc: func(metav1.ListOptions) (watch.Interface, error) { return server, nil }})

	w, err := toolscache.ToWatcherWithContext(pods).WatchWithContext(context.Background(), metav1.ListOptions{ResourceVersion: "42"})
	if err != nil {
		panic(err)
	}
	defer w.Stop()
	event := <-w.ResultChan()
	fmt.Println(event.Type, event.Object.(*corev1.Pod).ResourceVersion)
	// Output: DELETED 42
}
