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

// credentialsGone gives way to a proven refusal if it is itself only a lead.
func (d *Diagnosis) credentialsGone(o *graph.Object) *Cause {
	gone, refused := d.missingCredentials(o), d.credentialsRefused(o)
	if gone != nil && gone.Proof.Key == "" && refused != nil && refused.Proof.Key != "" {
		return nil
	}
	return gone
}

// missingCredentials needs both halves for proof: the object is not there, and the controller says that it needs it.
func (d *Diagnosis) missingCredentials(o *graph.Object) *Cause {
	failures := d.failures(o)
	for _, chain := range d.Chains(d.Holder(o)) {
		if chain.End == graph.Present {
			continue
		}
		word := d.absence(chain)
		if word == nil && (chain.End == graph.Unknown || slices.ContainsFunc(failures, Report.isOwn)) {
			continue
		}
		c := &Cause{Reason: CredentialsGone, Message: "Its credentials are gone"}
		switch {
		case word == nil:
			c.detail(describe(chain)+", which does not exist", "Its controller was not seen to say so, so this is a lead and no proof")
		case chain.End == graph.Unknown:
			c.Message = "Its controller says that its credentials are gone"
			c.detail(describe(chain)+", which could not be looked up, so this is no proof", d.line(o, *word))
		default:
			c.detail(describe(chain)+", which does not exist", d.line(o, *word))
			d.prove(c, o, Proof{endKey(chain), *word})
		}
		c.Gist = endKey(chain)
		return d.recreate(c, chain.Last(), chain.Holder)
	}
	return nil
}

// absence returns the report in which a controller misses the end of the chain, or nil.
func (d *Diagnosis) absence(chain graph.Chain) *Report {
	key := endKey(chain)
	if word, known := d.evidence.absences[key]; known {
		return word
	}
	var found *Report
	for _, r := range d.evidence.byCredentials[key] {
		namesAnother := strings.Contains(r.text, `"`) && !strings.Contains(r.text, chain.Last().Name)
		isWord := r.fails && capi.TellsOfAbsence(r.text) && capi.TellsOfCredentials(r.text) && !namesAnother
		if isWord && (found == nil || compareReports(r, *found) < 0) {
			found = &r
		}
	}
	d.evidence.absences[key] = found
	return found
}
