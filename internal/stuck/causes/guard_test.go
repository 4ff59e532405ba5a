package causes_test

import (
	"testing"
	"time"

	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/users"
	"github.com/topology-guard/topology-guard/internal/webhooks"
	"github.com/topology-guard/topology-guard/test/world"
)

var guardCases = []example{
	{"a protected Cluster's namespace is being deleted", func(w *world.World) {
		w.Install(`{deletionOrder: {mode: deny}, protection: {selector: {matchLabels: {cluster.x-k8s.io/cluster-name: prod}}}}`)
		w.Subject = "Namespace/" + world.Home
		w.Namespace.Deleted(time.Hour)
	}, "Namespace/team protected", `(?s)holds the protected Cluster/prod.*clusterctl move.*Risk \(destroys\)`},
	{"our rule has refused the provider", func(w *world.World) {
		w.Install("{}")
		w.DeleteCluster(time.Hour)
		w.Refuses("AcmeMachine/m0", webhooks.RemovalDenied, w.Managers["acme"].User())
	}, "AcmeMachine/m0 guard-refuses", "Add it to controllers"},
	{"the garbage collector is refused a child", func(w *world.World) {
		owner := w.Get("AcmeMachine/m0").Deleted(time.Hour)
		owner.Meta.Finalizers = []string{"foregroundDeletion"}
		w.Add("Secret/prod-ca").OwnedBy(owner)
		refusal := w.Refuses("Secret/prod-ca", webhooks.DeleteRefused, users.GarbageCollector)
		refusal.Ground, refusal.NeededBy = deletes.InUse, []string{"Cluster team/prod"}
	}, "AcmeMachine/m0 in-use", `(?s)Secret team/prod-ca is still needed by Cluster team/prod.*Detach them`},
}

func TestGuardCauses(t *testing.T) { try(t, guardCases) }
