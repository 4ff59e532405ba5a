// Package receipt is the format that the companion and the tracker share.
package receipt

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// ExpectedLabel is "true" on a child whose delete should get a receipt.
	ExpectedLabel = "topology-guard.io/expected"
	// Label is "true" on every receipt.
	Label = "topology-guard.io/receipt"
	// Reason is the reason of every receipt.
	Reason = "CreateExpectationCleared"
)

// New returns the receipt for a deleted child. Its name is fixed, so that replicas cannot write two.
func New(owner metav1.OwnerReference, child corev1.ObjectReference) *corev1.Event {
	namespace := child.Namespace
	if namespace == "" {
		namespace = metav1.NamespaceDefault
	}
	now := metav1.Now()
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: "receipt." + string(child.UID), Labels: map[string]string{Label: "true"},
		},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: child.Namespace, Name: owner.Name, UID: owner.UID,
		},
		Related: &child,
		Type:    corev1.EventTypeNormal, Reason: Reason, Message: fmt.Sprintf("%s %s was deleted", child.Kind, child.Name),
		Source:         corev1.EventSource{Component: "topology-guard"},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
}
