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

// login names the objects that log in alike: those of one Cluster and provider, with the same credentials, in the same place.
// What is said of one of them holds for the rest. Another Cluster's trouble proves nothing.
type login struct {
	cluster            capi.Reference
	credentials, place string
}

func (d *Diagnosis) loginOf(o *graph.Object) login {
	holder := cmp.Or(d.Holder(o), o)
	l := login{o.ClusterReference(), fmt.Sprint(holder.Provider, holder.Credentials), cmp.Or(o.Place, holder.Place)}
	if o.Cluster == "" || len(holder.Credentials) == 0 {
		l.credentials = holder.Reference().Qualified()
	}
	return l
}

// loginReports are the controllers' own reports on the objects of one login.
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
		key := d.loginOf(o)
		said := d.evidence.logins[key]
		for _, r := range d.reportsOn(o) {
			switch {
			case !r.isFromController():
			case r.tellsOfRefusal():
				said.refusals = append(said.refusals, r)
			case r.tellsOfAbsence():
				said.absences = append(said.absences, r)
			case !r.fails && r.medium == inEvent && !strings.Contains(r.label, "Wait"):
				said.lastSuccess = snapshot.Latest(said.lastSuccess, r.last)
			}
		}
		d.evidence.logins[key] = said
	}
	newestFirst := func(a, b Report) int { return cmp.Or(b.last.Compare(a.last), compareReports(a, b)) }
	for _, said := range d.evidence.logins {
		slices.SortFunc(said.refusals, newestFirst)
		slices.SortFunc(said.absences, newestFirst)
	}
}

func (r Report) tellsOfRefusal() bool { return r.fails && r.about.TellsOfRefusal(r.text) }

func (r Report) tellsOfAbsence() bool {
	return r.fails && capi.TellsOfAbsence(r.text) && capi.TellsOfCredentials(r.text)
}

// isAfter reports whether it is from a later try. The reports of one try may be a few seconds apart.
func (r Report) isAfter(other Report) bool { return r.last.Sub(other.last) > 5*time.Second }

// testimony returns the controller's reports that state a ground. They are on the blocker, or on its provider's cluster if that
// logs in alike, as AWS's are. What is said of a sibling proves nothing.
func (d *Diagnosis) testimony(o *graph.Object, ground Ground) (reports []Report) {
	states := Report.tellsOfRefusal
	switch ground {
	case NoGround, OwnerIsGone:
		return nil
	case LoginIsGone, LoginIsMissed:
		chains := d.Chains(d.Holder(o))
		states = func(r Report) bool {
			return slices.ContainsFunc(chains, func(chain graph.Chain) bool { return chain.End != graph.Present && r.misses(chain) })
		}
	case LoginIsRefused:
	}
	logsInAlike := func(part *graph.Object) bool {
		return part != o && o.SharesProvider(part) && d.loginOf(part) == d.loginOf(o)
	}
	for _, witness := range append(graph.Where(d.Parts(o), logsInAlike), o) {
		for _, r := range d.reportsOn(witness) {
			if r.isFromController() && states(r) {
				reports = append(reports, r)
			}
		}
	}
	return reports
}

// Trouble is the same for the blockers that are stuck for one reason: one login, or one controller in one Cluster.
type Trouble struct {
	ground  Ground
	cluster capi.Reference
	source  string
}

// TroubleOf returns a blocker's. That of a login changes when its Secret does.
func (d *Diagnosis) TroubleOf(o *graph.Object, ground Ground) Trouble {
	switch {
	case ground == OwnerIsGone:
		return Trouble{ground: ground}
	case ground == NoGround && (o.Provider == "" || len(o.Claimed()) == 0):
		return Trouble{ground, o.ClusterReference(), fmt.Sprint(o.Pending())}
	case ground == NoGround:
		return Trouble{ground, o.ClusterReference(), o.Provider}
	}
	source := d.loginOf(o).credentials
	for _, chain := range d.Chains(d.Holder(o)) {
		if secret, _ := d.Find(chain.Last()); secret != nil && secret.IsSecret() {
			source += " " + secret.Meta.ResourceVersion
		}
	}
	return Trouble{ground, o.ClusterReference(), source}
}

func describe(chain graph.Chain) string {
	steps := []string{chain.Holder.String()}
	for _, hop := range chain.Hops {
		steps = append(steps, graph.Describe(hop))
	}
	return strings.Join(steps, " → ")
}
