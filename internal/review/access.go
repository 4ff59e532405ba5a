package review

import (
	"context"
	"fmt"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	authorizationv1client "k8s.io/client-go/kubernetes/typed/authorization/v1"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// accessTimeout leaves time to answer within the chart's default webhook timeout of five seconds.
const accessTimeout = 3 * time.Second

// AccessReviewer creates SubjectAccessReviews.
type AccessReviewer = authorizationv1client.SubjectAccessReviewInterface

// IsTool reports whether a ServiceAccount that the config does not name is a tool. The chart's CEL asks the same.
func IsTool(ctx context.Context, reviews AccessReviewer, user authenticationv1.UserInfo, namespace string) (bool, error) {
	deleteAnything := policy.Permission{Verb: "delete", Group: capi.Group, Resource: policy.Any}
	return Authorized(ctx, reviews, user, deleteAnything, types.NamespacedName{Namespace: namespace})
}

// Identify finds out whether the requester is a tool. It returns an error only if the decision depends on the answer, and
// then takes the requester for one. With no reviewer, nobody is a tool.
func (r *Review) Identify(ctx context.Context, reviews AccessReviewer) (err error) {
	if reviews == nil || !r.Rule.MayBeTool(r.Request) {
		return nil
	}
	if r.Tool, err = IsTool(ctx, reviews, r.Admission.UserInfo, r.Admission.Namespace); err == nil {
		return nil
	}
	asTool := r.Request
	asTool.Tool = true
	if r.Rule.Decide(asTool).Decision == r.Rule.Decide(r.Request).Decision {
		return nil
	}
	r.Tool = true
	return err
}

// Authorized asks the API server whether a user has a permission on an object, or with no name on a whole namespace.
func Authorized(
	ctx context.Context, reviews AccessReviewer, user authenticationv1.UserInfo, need policy.Permission, on types.NamespacedName,
) (bool, error) {
	attributes := &authorizationv1.ResourceAttributes{Namespace: on.Namespace, Name: on.Name, Verb: need.Verb, Group: need.Group}
	attributes.Resource, attributes.Subresource, _ = strings.Cut(need.Resource, "/")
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
