package causes_test

import (
	"testing"
	"time"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
	"github.com/topology-guard/topology-guard/test/world"
)

var kubernetesCases = []example{
	{"a dead APIService keeps an empty namespace", func(w *world.World) {
		w.Parts, w.Subject = nil, "Namespace/"+world.Home
		w.Namespace.Deleted(time.Hour).Says("NamespaceDeletionDiscoveryFailure=True", "DiscoveryFailed", "metrics.test/v1: stale", time.Hour)
		w.APIs = []snapshot.APIService{
			{Name: "v1.metrics.test", Service: capi.ServiceName{Namespace: "metrics", Name: "server"}, Message: "no endpoints"},
		}
	}, "Namespace/team api-unavailable", "APIService/v1.metrics.test → Service metrics/server: no endpoints"},

	{"the namespace was forced out", func(w *world.World) {
		w.DeleteCluster(time.Hour)
		w.Namespace.Meta.Name = "another"
	}, "AcmeMachine/m0 namespace-gone", `Its namespace, team, was forced out(?s).*kubectl create namespace team`},
	{"a namespace has something left", func(w *world.World) {
		w.Parts, w.Subject = nil, "Namespace/"+world.Home
		w.Namespace.Deleted(time.Hour).Says("NamespaceContentRemaining=True", "SomeResourcesRemain", "pods. has 1 resource instances", time.Hour)
	}, "Namespace/team namespace-content", `(?s)pods. has 1 resource instances.*Do not call /finalize`},
	{"only the garbage collector is left", func(w *world.World) {
		w.Get("AcmeMachine/m0").Deleted(time.Hour).Meta.Finalizers = []string{"foregroundDeletion"}
	}, "AcmeMachine/m0 kubernetes", "It waits for the garbage collector"},
	{"the provider's machines cannot be read", func(w *world.World) {
		w.DeleteCluster(time.Hour)
		w.Hidden = []string{"AcmeMachine"}
	}, "Machine/m0 not-read", "It may wait for acmemachines"},
}

func TestKubernetesCauses(t *testing.T) { try(t, kubernetesCases) }
