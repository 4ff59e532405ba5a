package causes_test

import (
	"testing"
	"time"

	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
	"github.com/topology-guard/topology-guard/test/world"
)

var webhookCases = []example{
	{"an old webhook's Service is gone", func(w *world.World) {
		w.DeleteCluster(time.Hour)
		w.AddWebhook("default.old.test", "old")
		w.Services[0].Gone = true
	}, "AcmeMachine/m0 webhook-refuses", `(?s)default.old.test of ValidatingWebhookConfiguration/old-webhooks.*old-system/old-webhook, does not exist`},

	{"a healthy webhook refuses", func(w *world.World) {
		w.DeleteCluster(time.Hour)
		w.AddWebhook("policy.test", "policy")
		w.Trials = []snapshot.Trial{{Object: "AcmeMachine/m0", Refusal: snapshot.Read(`admission webhook "policy.test" denied the request: no owner tag`)}}
	}, "AcmeMachine/m0 webhook-refuses", `(?s)policy.test of ValidatingWebhookConfiguration/policy-webhooks.*no owner tag`},
}

func TestWebhookCauses(t *testing.T) { try(t, webhookCases) }
