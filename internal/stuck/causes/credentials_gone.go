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
		missed := d.absences(o, chain)
		words := missed.reports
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
			c.detail(d.line(o, missed.clearest))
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

// absence is the end of a chain, as the controllers that share a login miss it.
type absence struct {
	login   Login
	name    string
	unknown bool
}

// missing holds the reports of an absence.
type missing struct {
	reports  []Report
	clearest Report
}

// absences returns the reports in which a controller misses the end of the chain. If that could not be looked up, they must name it.
// Thousands of machines may share a login, so each answer is kept.
func (d *Diagnosis) absences(o *graph.Object, chain graph.Chain) missing {
	key := absence{login: d.loginOf(o), name: chain.Last().Name, unknown: chain.End == graph.Unknown}
	if known, isKnown := d.evidence.missing[key]; isKnown {
		return known
	}
	var found missing
	for _, r := range d.evidence.logins[key.login].absences {
		needsName := key.unknown || strings.Contains(r.text, `"`)
		if !needsName || strings.Contains(r.text, key.name) {
			found.reports = append(found.reports, r)
		}
	}
	if len(found.reports) > 0 {
		found.clearest = slices.MinFunc(found.reports, compareReports)
	}
	d.evidence.missing[key] = found
	return found
}
