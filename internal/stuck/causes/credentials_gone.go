package causes

import (
	"slices"
	"strings"

	"github.com/topology-guard/topology-guard/internal/capi"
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
		c.Ground = d.absenceGround(o, chain)
		if c.Ground == NoGround && len(d.testimony(o, LoginIsRefused)) > 0 && d.credentialsRefused(o) != nil {
			return nil
		}
		return d.recreate(c, o, chain.Last(), chain.Holder)
	}
	return nil
}

// absenceGround takes our own read only with the controller's latest word, as a controller may still hold a session.
func (d *Diagnosis) absenceGround(o *graph.Object, chain graph.Chain) Ground {
	said := d.testimony(o, LoginIsGone)
	if len(said) == 0 {
		return NoGround
	}
	if chain.End == graph.Unknown {
		return LoginIsMissed
	}
	newest := slices.MaxFunc(said, func(a, b Report) int { return a.last.Compare(b.last) })
	overtakes := func(r Report) bool {
		return r.isFromController() && r.medium != inCondition && r.isAfter(newest) && (r.fails || capi.TellsOfProgress(r.text))
	}
	if slices.ContainsFunc(d.reportsOn(o), overtakes) {
		return NoGround
	}
	return LoginIsGone
}

// misses reports whether it tells of the absence of the chain's end. If that could not be looked up, it must give the name.
func (r Report) misses(chain graph.Chain) bool {
	needsName := chain.End == graph.Unknown || strings.Contains(r.text, `"`)
	return r.tellsOfAbsence() && (!needsName || capi.NamesAsMissing(r.text, chain.Last()))
}

// absence is the end of a chain, as the controllers that share a login miss it.
type absence struct {
	login   login
	name    string
	unknown bool
}

// missing holds the reports of an absence.
type missing struct {
	reports  []Report
	clearest Report
}

// absences returns the reports in which a controller misses the end of the chain.
// Thousands of machines may share a login, so each answer is kept.
func (d *Diagnosis) absences(o *graph.Object, chain graph.Chain) missing {
	key := absence{login: d.loginOf(o), name: chain.Last().Name, unknown: chain.End == graph.Unknown}
	if known, isKnown := d.evidence.missing[key]; isKnown {
		return known
	}
	var found missing
	for _, r := range d.evidence.logins[key.login].absences {
		if r.misses(chain) {
			found.reports = append(found.reports, r)
		}
	}
	if len(found.reports) > 0 {
		found.clearest = slices.MinFunc(found.reports, compareReports)
	}
	d.evidence.missing[key] = found
	return found
}
