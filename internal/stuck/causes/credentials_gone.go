package causes

import (
	"slices"
	"strings"

	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// CredentialsGone says that an identity or a Secret that the deletion needs does not exist.
const CredentialsGone Reason = "credentials-gone"

var credentialsGone = definition{word: CredentialsGone, rank: 110, check: (*Diagnosis).credentialsGone, mayGiveUp: true}

func (d *Diagnosis) credentialsGone(o *graph.Object) *Cause {
	for _, chain := range d.Chains(d.Holder(o)) {
		words := d.absences(o, chain)
		if chain.End == graph.Present || len(words) == 0 && chain.End == graph.Unknown {
			continue
		}
		c := &Cause{Reason: CredentialsGone, Message: "Its credentials are gone", Gist: chain.Last().Qualified()}
		if chain.End == graph.Unknown {
			c.Message = "Its controller says that its credentials are gone"
			c.detail(describe(chain) + ", which could not be looked up")
		} else {
			c.detail(describe(chain) + ", which does not exist")
		}
		if len(words) == 0 {
			d.quote(c, o, d.failures(o)...).detail("Its controller has not said that it needs them")
		} else {
			c.detail(d.line(o, slices.MinFunc(words, compareReports)))
		}
		if d.standsBy(o, words) {
			c.Ground = LoginFails
		} else if refused := d.credentialsRefused(o); refused != nil && refused.Ground != NoGround {
			return nil
		}
		return d.recreate(c, o, chain.Last(), chain.Holder)
	}
	return nil
}

// absences returns the reports in which a controller misses the end of the chain. If that could not be looked up, they must name it.
func (d *Diagnosis) absences(o *graph.Object, chain graph.Chain) []Report {
	return slices.DeleteFunc(slices.Clone(d.evidence.logins[d.loginOf(o)].absences), func(r Report) bool {
		needsName := chain.End == graph.Unknown || strings.Contains(r.text, `"`)
		return needsName && !strings.Contains(r.text, chain.Last().Name)
	})
}
