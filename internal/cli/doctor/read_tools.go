package doctor

import (
	"context"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/review"
	"github.com/topology-guard/topology-guard/internal/users"
)

// readTools asks, as the webhooks would, whether each manager that the config does not name is a tool.
func (r *reader) readTools(ctx context.Context) {
	r.tools = map[string]reading[bool]{}
	for _, m := range r.managers.value {
		if r.config.Users.RoleOf(m.User()) == users.ToolOrController {
			// A binding in the manager's own namespace counts too, as that is where a hosted control plane keeps its objects.
			r.tools[m.User()] = readingOf(review.IsTool(ctx, accessReviews{r.cluster}, accountOf(m), m.Namespace))
		}
	}
}

// accountOf is the manager as the API server would know it.
func accountOf(m capi.Manager) authenticationv1.UserInfo {
	return authenticationv1.UserInfo{
		Username: m.User(), Groups: []string{"system:serviceaccounts", "system:serviceaccounts:" + m.Namespace, "system:authenticated"},
	}
}

// accessReviews is a review.AccessReviewer.
type accessReviews struct{ writer client.Writer }

func (a accessReviews) Create(
	ctx context.Context, asked *authorizationv1.SubjectAccessReview, _ metav1.CreateOptions,
) (*authorizationv1.SubjectAccessReview, error) {
	return asked, a.writer.Create(ctx, asked)
}
