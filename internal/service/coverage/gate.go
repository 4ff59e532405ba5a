package coverage

import (
	"context"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/topology-guard/topology-guard/internal/webhooks"
)

// gatePoll is how often a paused backfill looks again.
const gatePoll = 2 * time.Second

var configurations = registrationv1.SchemeGroupVersion.WithResource("validatingwebhookconfigurations")

// awaitInForce waits until this replica's config is the one that the API server enforces. So the off switch stops
// backfill, and a replica that an upgrade has yet to replace does not add what is no longer wanted. It asks each time:
// a cache could still say yes to the strip that follows the off switch.
func (b *Backfill) awaitInForce(ctx context.Context) error {
	if b.Config.Installation == "" {
		return nil
	}
	paused := ""
	return wait.PollUntilContextCancel(ctx, gatePoll, true, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		var why string
		switch live, err := b.Metadata.Resource(configurations).Get(ctx, b.Config.Installation, metav1.GetOptions{}); {
		case apierrors.IsNotFound(err):
			why = "the webhook configuration has been deleted; helm upgrade puts it back"
		case err != nil:
			return false, err
		case live.Annotations[webhooks.DigestAnnotation] != b.Config.Digest:
			why = "the webhook configuration was rendered from another config than this replica's"
		}
		if why != paused && why != "" {
			b.Log.Info("Paused", "reason", why)
		} else if why != paused {
			b.Log.Info("Resumed")
		}
		paused = why
		return why == "", nil
	})
}
