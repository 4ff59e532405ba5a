package causes

import (
	"fmt"
	"slices"
	"time"

	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// CredentialsRefused says that the provider's cloud does not accept the login.
const CredentialsRefused Reason = "credentials-refused"

var credentialsRefused = definition{word: CredentialsRefused, rank: 120, check: (*Diagnosis).credentialsRefused, mayGiveUp: true}

// stale is how old a refusal may be, and still be the controller's newest word. Its longest back-off is 17 minutes.
const stale = 20 * time.Minute

func (d *Diagnosis) credentialsRefused(o *graph.Object) *Cause {
	refusals := d.evidence.logins[d.loginOf(o)].refusals
	if o.IsCore() || len(refusals) == 0 || d.hasPassed(o, refusals) {
		return nil
	}
	if d.providerClusterMissing(o) != nil { // The provider then falls back on its manager's login, so the refusal follows from that.
		return nil
	}
	c := &Cause{Reason: CredentialsRefused, Message: "Its credentials are refused", Gist: fmt.Sprint(d.loginOf(o))}
	c.detail(d.line(o, refusals[0]))
	where := "its manager's own settings"
	for _, chain := range d.Chains(d.Holder(o)) {
		c.detail("They come from " + describe(chain))
		if chain.Last().IsSecret() {
			where = graph.Describe(chain.Last())
		}
	}
	if !o.HasKnownWords() {
		c.detail("topology-guard does not know this provider's words, so this is a guess, and release does not act on it")
	} else if len(d.testimony(o, LoginIsRefused)) > 0 {
		c.Ground = LoginIsRefused
	}
	return c.remedy(None, "Put working credentials in "+where+". "+thenRetry, d.retryCommand(o))
}

// hasPassed reports whether the controller has gone on since the newest refusal. A condition can outlast what it tells of.
func (d *Diagnosis) hasPassed(o *graph.Object, refusals []Report) bool {
	newest := refusals[0].last
	isStanding := slices.ContainsFunc(refusals, func(r Report) bool { return r.medium == inCondition })
	if !isStanding && d.Now.Sub(newest) > stale || d.evidence.logins[d.loginOf(o)].lastSuccess.After(newest) {
		return true
	}
	own := slices.DeleteFunc(slices.Clone(d.reportsOn(o)), func(r Report) bool { return r.medium != inLog })
	return len(own) == 1 && !own[0].fails && own[0].last.Sub(newest) > time.Minute
}
