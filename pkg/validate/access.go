package validate

import (
	"context"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/topology-guard/topology-guard/internal/review"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// AccessReviewer creates SubjectAccessReviews. client-go's typed client is one.
type AccessReviewer interface {
	Create(context.Context, *authorizationv1.SubjectAccessReview, metav1.CreateOptions) (*authorizationv1.SubjectAccessReview, error)
}

// authorized asks the API server whether the user has the permission. The chart's CEL asks the same: keep the two alike.
func authorized(ctx context.Context, reviews AccessReviewer, r *review.Review, need policy.Permission) (bool, error) {
	name := ""
	if strings.Contains(need.Resource, "/") { // The permission to release can be granted for one object.
		name = r.Old.Name
	}
	return review.Authorized(ctx, reviews, r.Admission.UserInfo, need, types.NamespacedName{Namespace: r.Admission.Namespace, Name: name})
}
