package causes

import (
	"time"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

// CredentialsRefused says that the provider's cloud does not accept the login.
const CredentialsRefused Reason = "credentials-refused"

var credentialsRefused = definition{word: CredentialsRefused, rank: 120, check: (*Diagnosis).credentialsRefused, mayGiveUp: true}

// stale is how old a refusal may be, and still be the controller's newest word. Its longest back-off is 17 minutes.
const stale = 20 * time.Minute

func (d *Diagnosis) credentialsRefused(o *graph.Object) *Cause {
	if o.IsCore() {
		return nil
	}
	holder := d.Holder(o)
	chains := d.Chains(holder)
	key := loginKey(o, holder, chains)
	run, known := d.evidence.refusals[key]
	if !known {
		run = readRefusal(d.evidence.byCredentials[key], d.Now)
		d.evidence.refusals[key] = run
	}
	if run.newest == nil || d.Now.Sub(run.until) > stale || run.overtaken && !run.standing {
		return nil
	}
	c := &Cause{Reason: CredentialsRefused, Message: "Its credentials are refused", Gist: key}
	c.detail(d.line(o, *run.newest))
	where := "its manager's own settings"
	for _, chain := range chains {
		c.detail("They come from " + describe(chain))
		if capi.IsCredential(chain.Last().Kind) {
			where = graph.Describe(chain.Last())
		}
	}
	if !o.IsOwn() || !o.HasKnownWords() {
		c.detail("topology-guard does not know this provider's words, so this is a guess, and no ground to give up")
	}
	// Without the Events, a success in between would go unseen. A refusal from before the delete may have been put right.
	if o.IsOwn() && o.HasKnownWords() && !run.overtaken &&
		run.until.Sub(run.since) >= provenAfter && d.Events.WasRead() && !run.until.Before(d.deletionBegan(o)) {
		c.detail("That has lasted for " + d.Age(run.since))
		d.prove(c, o, Proof{key, Report{
			medium: min(run.newest.medium, inEvent), about: run.newest.about, label: run.newest.label, text: run.newest.text,
			first: run.since, last: run.until, fails: true,
		}})
	}
	return c.remedy(None, "Put working credentials in "+where+", and the deletion finishes at the controller's next try", "")
}

// refusal is a run of reports that some credentials are not accepted.
type refusal struct {
	newest *Report
	// since and until bound the run. It lasts until now while a condition says so.
	since, until time.Time
	standing     bool
	// overtaken says that the controller has said something else since.
	overtaken bool
}

func readRefusal(reports []Report, now time.Time) (run refusal) {
	run.since = now
	for _, r := range reports {
		if !r.about.TellsOfRefusal(r.text) {
			continue
		}
		if run.newest == nil || r.last.After(run.until) || r.last.Equal(run.until) && compareReports(r, *run.newest) < 0 {
			run.newest = &r
			run.until = r.last
		}
		if r.first.Before(run.since) {
			run.since = r.first
		}
		run.standing = run.standing || r.medium == inCondition && r.fails
	}
	for _, r := range reports {
		if r.idle || r.about.TellsOfRefusal(r.text) {
			continue
		}
		run.overtaken = run.overtaken || r.last.After(run.until)
		if r.medium == inEvent { // The credentials may have worked then.
			run.since = snapshot.Latest(run.since, r.last)
		}
	}
	if run.standing {
		run.until = now
	}
	return run
}

// deletionBegan is when the highest of the object's terminating owners was deleted.
func (d *Diagnosis) deletionBegan(o *graph.Object) time.Time {
	began := o.Since()
	for _, owner := range graph.Ancestors(o) {
		if owner.Terminating() && owner.Since().Before(began) {
			began = owner.Since()
		}
	}
	return began
}
