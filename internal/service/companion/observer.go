package companion

import (
	"context"
	"fmt"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/topology-guard/topology-guard/internal/receipt"
	"github.com/topology-guard/topology-guard/internal/review"
)

// Handle is the delete observer. It queues the child and allows the request at once.
func (c *Companion) Handle(_ context.Context, req admission.Request) admission.Response {
	resource := schema.GroupResource{Group: req.Resource.Group, Resource: req.Resource.Resource}
	if req.Operation != admissionv1.Delete || (req.DryRun != nil && *req.DryRun) || !slices.Contains(c.Children, resource) {
		return admission.Allowed("")
	}
	child, err := review.Metadata(req.OldObject)
	if err != nil {
		return review.Failed(true, fmt.Errorf("oldObject: %w", err))
	}
	owner := metav1.GetControllerOf(child)
	if owner != nil && child.Labels[receipt.ExpectedLabel] == "true" && time.Since(child.CreationTimestamp.Time) <= c.Window {
		c.enqueue(deletion{child: review.NewRecord(&req, child), owner: *owner, admitted: time.Now()})
	}
	return admission.Allowed("")
}
