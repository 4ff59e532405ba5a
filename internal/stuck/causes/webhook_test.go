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

	{"a webhook has refused another operator for hours", func(w *world.World) {
		w.Get("AcmeMachine/m0").Deleted(world.Day).Meta.Finalizers = []string{"backup.test/keep"}
		w.Add("Backup/b", "backup.test/keep").OwnedBy(w.Get("AcmeMachine/m0")).Deleted(world.Day)
		w.AddWebhook("policy.test", "policy")
		w.Webhooks[0].Updates[0].APIGroups, w.Webhooks[0].Updates[0].Resources = []string{"*"}, []string{"*"}
		w.Trials = []snapshot.Trial{{Object: "Backup/b", Refusal: snapshot.Read(`admission webhook "policy.test" denied the request: no`)}}
	}, "Backup/b webhook-refuses", `request: no\n  Risk \(skips\): To get it out of the way.*\n +kubectl edit validatingwebhookconfiguration/policy-webhooks`},

	{"a healthy webhook refuses", func(w *world.World) {
		w.DeleteCluster(time.Hour)
		w.AddWebhook("policy.test", "policy")
		w.Trials = []snapshot.Trial{{Object: "AcmeMachine/m0", Refusal: snapshot.Read(`admission webhook "policy.test" denied the request: no owner tag`)}}
	}, "AcmeMachine/m0 webhook-refuses", `(?s)policy.test of ValidatingWebhookConfiguration/policy-webhooks.*no owner tag`},
}

func TestWebhookCauses(t *testing.T) { try(t, webhookCases) }
