package evidence

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

// Login is what is known of the credentials with which a provider's object is deleted.
type Login struct {
	// Chains lead from the object that names the credentials to their ends.
	Chains []graph.Chain
	// Name is the same for the objects that log in alike.
	Name string
	// Gone is nil unless an identity or a Secret does not exist, or the controller says so of one that could not be looked up.
	Gone *GoneLogin
	// Refusal is the cloud's newest refusal of the login, unless that has passed. IsRefusalOwn says that it is not only a sibling's.
	Refusal      *Report
	IsRefusalOwn bool
	// Restored is the end of a chain that the controller has missed, and that exists now. It is zero if there is none.
	Restored capi.Reference
}

// GoneLogin is a chain of credentials whose end is missing.
type GoneLogin struct {
	Loss
	Chain graph.Chain
	// Word is the clearest report in which a controller misses it, or nil.
	Word   *Report
	Ground Ground
}

func (c *Case) loginOf(o *graph.Object, losses Losses) Login {
	if o.IsCore() {
		return Login{}
	}
	key := c.loginKeyOf(o)
	login := Login{Chains: c.Chains(c.Holder(o)), Name: fmt.Sprint(key)}
	// Without its provider's cluster, a provider falls back on its manager's login. A refusal then only follows from that loss.
	if said := c.logins[key]; len(said.refusals) > 0 && !c.hasRefusalPassed(o, said) && losses.ProviderCluster == nil {
		login.Refusal, login.IsRefusalOwn = &said.refusals[0], len(c.testimony(o, LoginIsRefused)) > 0
	}
	for _, chain := range login.Chains {
		word := c.clearestAbsence(key, chain)
		isGone := chain.End == graph.Absent || chain.End == graph.Unknown && word != nil
		if isGone && login.Gone == nil {
			login.Gone = &GoneLogin{Loss: *c.lossOf(o, chain.Last()), Chain: chain, Word: word, Ground: c.absenceGround(o, chain)}
		} else if chain.End == graph.Present && word != nil {
			login.Restored = cmp.Or(login.Restored, chain.Last())
		}
	}
	// A controller that is refused still has credentials from somewhere.
	if login.Gone != nil && login.Gone.Ground == NoGround && login.IsRefusalOwn {
		login.Gone = nil
	}
	return login
}

// loginKey names the objects that log in alike: those of one Cluster and provider, with the same credentials, in the same place.
// What is said of one of them holds for the rest. Another Cluster's trouble proves nothing.
type loginKey struct {
	cluster            capi.Reference
	credentials, place string
}

func (c *Case) loginKeyOf(o *graph.Object) loginKey {
	holder := cmp.Or(c.Holder(o), o)
	key := loginKey{o.ClusterReference(), fmt.Sprint(holder.Provider, holder.Credentials), cmp.Or(o.Place, holder.Place)}
	if o.Cluster == "" || len(holder.Credentials) == 0 {
		key.credentials = holder.Reference().Qualified()
	}
	return key
}

// loginReports are the controllers' own reports on the objects of one login.
type loginReports struct {
	// refusals and absences tell of the credentials, the newest first.
	refusals, absences Reports
	// lastSuccess is the last Event that tells of no failure and no waiting. The credentials may have worked then.
	lastSuccess time.Time
}

func (c *Case) sortLogins() {
	c.logins, c.absences = map[loginKey]loginReports{}, map[absenceKey]*Report{}
	for _, o := range c.Objects {
		hasReports := len(o.Conditions) > 0 || c.events[o.Meta.UID] != nil || c.lines[o.Reference()] != nil
		if o.IsCore() || !hasReports || !o.BelongsToClusterAPI() && len(o.Credentials) == 0 {
			continue
		}
		key := c.loginKeyOf(o)
		said := c.logins[key]
		for _, r := range c.reportsOn(o).Where(Report.IsFromController) {
			switch {
			case r.tellsOfRefusal():
				said.refusals = append(said.refusals, r)
			case r.tellsOfAbsence():
				said.absences = append(said.absences, r)
			case !r.Fails && r.Medium == InEvent && !strings.Contains(r.Label, "Wait"):
				said.lastSuccess = snapshot.Latest(said.lastSuccess, r.Last)
			}
		}
		c.logins[key] = said
	}
	newestFirst := func(a, b Report) int { return cmp.Or(b.Last.Compare(a.Last), compareReports(a, b)) }
	for _, said := range c.logins {
		slices.SortFunc(said.refusals, newestFirst)
	}
}

func (r Report) tellsOfRefusal() bool { return r.Fails && r.About.TellsOfRefusal(r.Text) }

func (r Report) tellsOfAbsence() bool {
	return r.Fails && capi.TellsOfAbsence(r.Text) && capi.TellsOfCredentials(r.Text)
}

// misses reports whether it tells of the absence of the chain's end. If that could not be looked up, it must give the name.
func (r Report) misses(chain graph.Chain) bool {
	needsName := chain.End == graph.Unknown || strings.Contains(r.Text, `"`)
	return r.tellsOfAbsence() && (!needsName || capi.NamesAsMissing(r.Text, chain.Last()))
}

// hasRefusalPassed reports whether the controller has gone on since the newest refusal. A condition can outlast what it tells of.
func (c *Case) hasRefusalPassed(o *graph.Object, said loginReports) bool {
	newest := said.refusals[0].Last
	isStanding := said.refusals.Any(func(r Report) bool { return r.Medium == InCondition })
	if !isStanding && c.Now.Sub(newest) > deletes.RetriesWithin || said.lastSuccess.After(newest) {
		return true
	}
	logged := c.lines[o.Reference()]
	return len(logged) == 1 && !logged[0].Fails && logged[0].Last.Sub(newest) > time.Minute
}

// absenceKey is the end of a chain, as the controllers that share a login miss it.
type absenceKey struct {
	login     loginKey
	name      string
	isUnknown bool
}

// clearestAbsence returns the best report in which a controller misses the end of the chain, or nil. Thousands of machines may
// share a login, so each answer is kept.
func (c *Case) clearestAbsence(login loginKey, chain graph.Chain) *Report {
	key := absenceKey{login, chain.Last().Name, chain.End == graph.Unknown}
	clearest, isKnown := c.absences[key]
	if isKnown {
		return clearest
	}
	if reports := c.logins[login].absences.Where(func(r Report) bool { return r.misses(chain) }); len(reports) > 0 {
		clearest = new(slices.MinFunc(reports, compareReports))
	}
	c.absences[key] = clearest
	return clearest
}
