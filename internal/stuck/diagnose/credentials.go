package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

// stale is how old a refusal may be, and still be the controller's newest word. Its longest back-off is 17 minutes.
const stale = 20 * time.Minute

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

// credentials puts a proof of either kind before a mere lead.
func (d *Diagnosis) credentials(o *graph.Object, failures []Report) *Cause {
	gone, refused := d.credentialsGone(o, failures), d.credentialsRefused(o)
	if gone != nil && gone.Proof.Key == "" && refused != nil && refused.Proof.Key != "" {
		return refused
	}
	return cmp.Or(gone, refused)
}

// credentialsGone needs both halves for proof: the object is not there, and the controller says that it needs it.
func (d *Diagnosis) credentialsGone(o *graph.Object, failures []Report) *Cause {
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

// absence returns the report in which a controller misses the end of the chain, or nil.
func (d *Diagnosis) absence(chain graph.Chain) *Report {
	key := endKey(chain)
	if word, known := d.evidence.absences[key]; known {
		return word
	}
	var found *Report
	for _, r := range d.evidence.byCredentials[key] {
		namesAnother := strings.Contains(r.text, `"`) && !strings.Contains(r.text, chain.Last().Name)
		isWord := r.fails && clusterapi.TellsOfAbsence(r.text) && clusterapi.TellsOfCredentials(r.text) && !namesAnother
		if isWord && (found == nil || compareReports(r, *found) < 0) {
			found = &r
		}
	}
	d.evidence.absences[key] = found
	return found
}

func describe(chain graph.Chain) string {
	steps := []string{chain.Holder.String()}
	for _, hop := range chain.Hops {
		steps = append(steps, graph.Describe(hop))
	}
	return strings.Join(steps, " → ")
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
		if !clusterapi.TellsOfRefusal(r.text) {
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
		if r.idle || clusterapi.TellsOfRefusal(r.text) {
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
	where := "its manager's own"
	for _, chain := range chains {
		c.detail("They come from " + describe(chain))
		if clusterapi.IsCredential(chain.Last().Kind) {
			where = "those of " + graph.Describe(chain.Last())
		}
	}
	// Without the Events, a success in between would go unseen. A refusal from before the delete may have been put right.
	if !run.overtaken && run.until.Sub(run.since) >= provenAfter && d.Events.WasRead() && !run.until.Before(d.deletionBegan(o)) {
		c.detail("That has lasted for " + d.Age(run.since))
		d.prove(c, o, Proof{key, Report{
			medium: min(run.newest.medium, inEvent), about: run.newest.about, label: run.newest.label, text: run.newest.text,
			first: run.since, last: run.until, fails: true,
		}})
	}
	return c.remedy(None, "Make "+where+" work again, and the deletion finishes at the controller's next try", "")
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
