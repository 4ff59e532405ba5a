package suite

import (
	"strings"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// Receipts counts receipts by their result.
const Receipts = "topology_guard_receipts_total"

// NewChild returns a pod as a controller in any language would make it.
func (g *Guard) NewChild(name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: g.Name, Name: name, Labels: map[string]string{"topology-guard.io/expected": "true"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "owner", UID: "owner-uid", Controller: new(true)}},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "c"}}},
	}
}

// Child creates a NewChild, after the changes.
func (g *Guard) Child(name string, changes ...func(*corev1.Pod)) *corev1.Pod {
	g.t.Helper()
	pod := g.NewChild(name)
	for _, change := range changes {
		change(pod)
	}
	require.NoError(g.t, g.Plane.Create(ctx, pod))
	return pod
}

// Receipts returns those in the namespace.
func (g *Guard) Receipts() []corev1.Event {
	g.t.Helper()
	events := &corev1.EventList{}
	require.NoError(g.t, g.Plane.List(ctx, events, client.InNamespace(g.Name), client.MatchingLabels{"topology-guard.io/receipt": "true"}))
	return events.Items
}

// RefuseDeletes adds a webhook that refuses to delete any pod whose name starts with "set-".
func (g *Guard) RefuseDeletes() {
	g.t.Helper()
	g.Register("Validating", ServeWebhook(g.t, func(req admission.Request) admission.Response {
		return admission.ValidationResponse(!strings.HasPrefix(req.Name, "set-"), "refused")
	}), "rules: [{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [DELETE]}]")
}
