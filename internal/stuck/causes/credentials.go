package causes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

// Login names the objects that log in alike: those of one Cluster and provider, with the same credentials, in the same place.
// What is said of one of them holds for the rest. Another Cluster's trouble proves nothing.
type Login struct {
	cluster            capi.Reference
	credentials, place string
}

func (d *Diagnosis) loginOf(o *graph.Object) Login {
	holder := cmp.Or(d.Holder(o), o)
	login := Login{o.ClusterReference(), fmt.Sprint(holder.Provider, holder.Credentials), cmp.Or(o.Place, holder.Place)}
	if o.Cluster == "" || len(holder.Credentials) == 0 {
		login.credentials = holder.Reference().Qualified()
	}
	return login
}

// loginReports are the controllers' own reports on the objects of one Login.
type loginReports struct {
	// refusals and absences tell of the credentials, the newest first.
	refusals, absences []Report
	// lastSuccess is the last Event that tells of no failure and no waiting. The credentials may have worked then.
	lastSuccess time.Time
}

func (d *Diagnosis) gatherLogins() {
	for _, o := range d.Objects {
		hasReports := len(o.Conditions) > 0 || d.evidence.events[o.Meta.UID] != nil || d.evidence.lines[o.Reference()] != nil
		if o.IsCore() || !hasReports || !o.BelongsToClusterAPI() && len(o.Credentials) == 0 {
			continue
		}
		login := d.loginOf(o)
		said := d.evidence.logins[login]
		for _, r := range d.reportsOn(o) {
			switch {
			case !r.isFromController():
			case r.fails && o.TellsOfRefusal(r.text):
				said.refusals = append(said.refusals, r)
			case r.fails && capi.TellsOfAbsence(r.text) && capi.TellsOfCredentials(r.text):
				said.absences = append(said.absences, r)
			case !r.fails && r.medium == inEvent && !strings.Contains(r.label, "Wait"):
				said.lastSuccess = snapshot.Latest(said.lastSuccess, r.last)
			}
		}
		d.evidence.logins[login] = said
	}
	newestFirst := func(a, b Report) int { return cmp.Or(b.last.Compare(a.last), compareReports(a, b)) }
	for _, said := range d.evidence.logins {
		slices.SortFunc(said.refusals, newestFirst)
		slices.SortFunc(said.absences, newestFirst)
	}
}

// sameTry is how far apart the reports of one try may be.
const sameTry = 5 * time.Second

// standsBy reports whether one of the reports is the controller's last word on a blocker. After a retry, that must be an answer.
func (d *Diagnosis) standsBy(o *graph.Object, reports []Report) bool {
	retry, asked := d.Retries[o.Meta.UID]
	if !asked {
		return len(reports) > 0
	}
	own := d.answerOn(o, retry)
	if slices.ContainsFunc(own.others, func(r Report) bool { return r.medium != inCondition }) {
		return false
	}
	return slices.ContainsFunc(reports, func(r Report) bool {
		isOvertaken := own.failure != nil && r.medium != inCondition && own.failure.last.Sub(r.last) > sameTry
		return !isOvertaken && retry.isAnswer(r)
	})
}

func describe(chain graph.Chain) string {
	steps := []string{chain.Holder.String()}
	for _, hop := range chain.Hops {
		steps = append(steps, graph.Describe(hop))
	}
	return strings.Join(steps, " → ")
}
