package causes

import (
	"slices"
	"strings"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/users"
	"github.com/topology-guard/topology-guard/internal/webhooks"
)

// refusalsFor returns our refusals of the deletes that a blocker waits for.
func (d *Diagnosis) refusalsFor(o *graph.Object) []deletes.Quote {
	quotes := namespaceComplaints(o)
	for _, r := range d.failuresOn(o, o) {
		quotes = append(quotes, r.text)
	}
	refusals := d.refusalsInEvents(o)
	for _, quote := range quotes {
		if strings.Contains(quote, webhooks.Open) || strings.Contains(quote, webhooks.Closed) {
			refusals = append(refusals, deletes.ReadQuotes(quote)...)
		}
	}
	slices.SortFunc(refusals, func(a, b deletes.Quote) int { return a.Compare(b.Reference) })
	refusals = slices.CompactFunc(refusals, func(a, b deletes.Quote) bool { return a.Reference == b.Reference })
	return slices.DeleteFunc(refusals, func(r deletes.Quote) bool { // That delete has gone through since.
		refused, presence := d.Find(r.Reference)
		return presence == graph.Absent || refused != nil && refused.Terminating()
	})
}

func (d *Diagnosis) refusalsInEvents(o *graph.Object) (refusals []deletes.Quote) {
	for _, e := range d.evidence.refusedDeletes {
		user := deletes.RefusedUser(e.Message)
		if user == "" || e.Last.Before(o.Since()) || d.Now.Sub(e.Last) > stale {
			continue
		}
		for _, refusal := range deletes.ReadQuotes(e.Message) {
			if d.deletesFor(o, user, refusal) {
				refusals = append(refusals, refusal)
			}
		}
	}
	return refusals
}

// deletesFor reports whether a user who was refused is the one that must finish with the blocker.
func (d *Diagnosis) deletesFor(o *graph.Object, user string, refusal deletes.Quote) bool {
	role := d.Rules.Users.RoleOf(user)
	refused, presence := d.Find(refusal.Reference)
	isChild := refused != nil && refused.IsOwnedBy(&o.Object)
	isBeside := refusal.Namespace == o.Meta.Namespace
	// Whose child a Secret is may not have been read, and then its namespace has to do.
	mayBeChild := isChild || presence == graph.Unknown && capi.IsCredential(refusal.Kind) && isBeside
	if len(o.Finalizers()) == 0 {
		return len(o.Meta.Finalizers) > 0 && role.Overlaps(users.Collector) && mayBeChild
	}
	if m, found := d.Manager(o); found {
		return m.User() == user && isBeside
	}
	isKubernetes := role.Overlaps(users.Collector | users.Sweeper)
	return len(o.Claimed()) == 0 && users.IsServiceAccount(user) && !isKubernetes && mayBeChild
}
