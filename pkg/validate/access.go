package validate

import (
	"context"
	"fmt"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/review"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// accessTimeout leaves time to answer within the chart's default webhook timeout of five seconds.
const accessTimeout = 3 * time.Second

// AccessReviewer creates SubjectAccessReviews. client-go's typed client is one.
type AccessReviewer interface {
	Create(context.Context, *authorizationv1.SubjectAccessReview, metav1.CreateOptions) (*authorizationv1.SubjectAccessReview, error)
}

// authorized asks what the chart's CEL asks: keep the two alike.
func authorized(ctx context.Context, reviews AccessReviewer, r *review.Review, need policy.Permission) (bool, error) {
	user := r.Admission.UserInfo
	attributes := &authorizationv1.ResourceAttributes{Namespace: r.Admission.Namespace, Verb: need.Verb, Group: need.Group}
	attributes.Resource, attributes.Subresource, _ = strings.Cut(need.Resource, "/")
	if attributes.Subresource != "" { // The right to release can be granted for one object.
		attributes.Name = r.Old.Name
	}
	spec := authorizationv1.SubjectAccessReviewSpec{
		ResourceAttributes: attributes, User: user.Username, UID: user.UID, Groups: user.Groups,
		Extra: make(map[string]authorizationv1.ExtraValue, len(user.Extra)),
	}
	for key, values := range user.Extra {
		spec.Extra[key] = authorizationv1.ExtraValue(values)
	}

	ctx, cancel := context.WithTimeout(ctx, accessTimeout)
	defer cancel()
	answer, err := reviews.Create(ctx, &authorizationv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
	if err != nil {
		return false, fmt.Errorf("SubjectAccessReview: %w", err)
	}
	return answer.Status.Allowed, nil
}
