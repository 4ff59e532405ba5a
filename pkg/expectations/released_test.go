package expectations_test

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/topology-guard/topology-guard/pkg/expectations"
)

// The generic API of the last release, which apidiff cannot compare. This file stops compiling if it breaks.
type releasedTracker interface {
	Observe(context.Context, client.Object, ...client.ListOption) (expectations.View[*corev1.Pod], error)
	Create(context.Context, client.Object, *corev1.Pod, ...client.CreateOption) error
	Delete(context.Context, client.Object, *corev1.Pod, ...client.DeleteOption) error
	Expect(client.Object, *corev1.Pod) error
	Forget(client.Object, ...*corev1.Pod)
	Receipts(client.Object) source.Source
}

type releasedNew = func(cluster.Cluster, *corev1.Pod, ...expectations.Option) (*expectations.Tracker[*corev1.Pod], error)

var (
	_ releasedTracker = (*expectations.Tracker[*corev1.Pod])(nil)
	_ releasedNew     = expectations.New[*corev1.Pod]

	_ = expectations.View[*corev1.Pod]{Active: []*corev1.Pod{}, Terminating: []*corev1.Pod{}, Unlisted: []*corev1.Pod{}, Pending: int(0)}
)
