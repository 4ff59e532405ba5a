package causes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// Proof is a controller's word on some credentials. It holds for every object that shares them.
type Proof struct {
	// Key names the credentials. It is empty if nothing is proven.
	Key    string
	report Report
}

// loginKey names the credentials that an object is deleted with. Two roles that are reached with one Secret differ.
func loginKey(o, holder *graph.Object, chains []graph.Chain) string {
	switch {
	case len(chains) > 0:
		return fmt.Sprint("login ", chains[0].Hops[0])
	case holder != nil:
		return fmt.Sprint("login ", holder.Reference())
	}
	return fmt.Sprint("login ", o.Reference())
}

func endKey(chain graph.Chain) string { return fmt.Sprint("end ", chain.Last()) }

func (d *Diagnosis) shareByCredentials() {
	shared := d.evidence.byCredentials
	for _, proof := range d.Proofs {
		if d.ByUID(proof.report.about.Meta.UID) == nil { // An object that is still there speaks for itself.
			shared[proof.Key] = append(shared[proof.Key], proof.report)
		}
	}
	for _, o := range d.Objects {
		hasReports := len(o.Conditions) > 0 || d.evidence.events[o.Meta.UID] != nil || d.evidence.lines[o.Reference()] != nil
		if !o.IsOwn() || o.IsCore() || !hasReports {
			continue
		}
		own := slices.DeleteFunc(slices.Clone(d.reportsOn(o)), func(r Report) bool { return !r.isOwn() })
		holder := d.Holder(o)
		chains := d.Chains(holder)
		login := loginKey(o, holder, chains)
		shared[login] = append(shared[login], own...)
		for _, chain := range chains {
			shared[endKey(chain)] = append(shared[endKey(chain)], own...)
		}
	}
}

// prove takes a controller's word, unless that controller may be down unseen. A restart is how new credentials reach it.
func (d *Diagnosis) prove(c *Cause, o *graph.Object, proof Proof) {
	_, found := d.Manager(o)
	unread := cmp.Or(d.Managers.Failure(), d.Leases.Failure(), d.Mutating.Failure(), d.Validating.Failure(), d.Services.Failure())
	if !found && unread != nil {
		c.detail("Whether its controller still runs could not be read, so this is no proof")
		return
	}
	c.Proof = proof
}

func describe(chain graph.Chain) string {
	steps := []string{chain.Holder.String()}
	for _, hop := range chain.Hops {
		steps = append(steps, graph.Describe(hop))
	}
	return strings.Join(steps, " → ")
}
