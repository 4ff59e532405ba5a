package collect

import (
	"context"
	"slices"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
	"github.com/topology-guard/topology-guard/internal/webhooks"
)

// readControllers finds who should move the suspects on, and the webhooks that their writes must pass.
func (r *reading) readControllers(ctx context.Context) {
	if len(r.suspects)+len(r.delegates) == 0 {
		return
	}
	r.s.Managers = snapshot.From(r.cluster.Managers(ctx))
	if len(r.suspects) == 0 {
		return
	}
	r.s.Leases = snapshot.From(r.cluster.Leases(ctx))
	r.s.Mutating = snapshot.From(r.webhooks(ctx, capi.Mutating))
	r.s.Validating = snapshot.From(r.webhooks(ctx, capi.Validating))
	r.s.Services = snapshot.From(r.cluster.Services(ctx, slices.Concat(r.s.Mutating.OrEmpty(), r.s.Validating.OrEmpty())))
	r.relink()
	if r.s.Managers.WasRead() && slices.ContainsFunc(r.suspects, r.lacksManager) {
		r.s.Managers = snapshot.From(r.cluster.Deployments(ctx))
		r.relink()
	}
	r.dropBystanders()
}

// ReadManagers adds the managers to a snapshot that has no stuck deletion, and so lacks them.
func (c *Collector) ReadManagers(ctx context.Context, s *snapshot.Snapshot) {
	if !s.Managers.WasRead() {
		s.Managers = snapshot.From(c.cluster.Managers(ctx))
	}
}

func (r *reading) lacksManager(o *graph.Object) bool {
	_, found := r.graph.Awaited(o)
	return !found && len(o.Pending()) > 0
}

func (r *reading) webhooks(ctx context.Context, kind string) ([]capi.Webhook, error) {
	all, err := r.cluster.Webhooks(ctx, kind)
	return slices.DeleteFunc(all, func(w capi.Webhook) bool {
		return webhooks.IsOurs(w.Name) || !slices.ContainsFunc(r.suspects, func(o *graph.Object) bool { return w.Covers(o.GroupResource()) })
	}), err
}

// dropBystanders keeps the rest of the cluster's Deployments and Leases out of a file that may be shared.
func (r *reading) dropBystanders() {
	controllers := r.graph.Controllers
	var involved capi.Managers
	for _, o := range r.suspects {
		if m, found := r.graph.Manager(o); found && !slices.ContainsFunc(involved, m.Is) {
			involved = append(involved, r.graph.ManagersOf(o, o.Pending()[0])...)
		}
		if m, found := r.graph.Awaited(o); found {
			involved = append(involved, m)
		}
	}
	for _, w := range controllers.Webhooks {
		involved = append(involved, controllers.Behind(w)...)
	}
	kept := controllers.Managers.Where(func(m capi.Manager) bool { return m.Provider != "" || slices.ContainsFunc(involved, m.Is) })
	var leases []capi.Lease
	for _, m := range kept {
		if lease, found := controllers.LeaseOf(m); found {
			leases = append(leases, lease)
		}
	}
	if r.s.Managers.WasRead() {
		r.s.Managers = snapshot.Read(kept)
	}
	if r.s.Leases.WasRead() {
		r.s.Leases = snapshot.Read(leases)
	}
}
