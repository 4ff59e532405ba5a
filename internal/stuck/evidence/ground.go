package evidence

import (
	"slices"
	"strings"
	"time"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// Ground is why a deletion cannot finish.
type Ground int

// The grounds.
const (
	NoGround Ground = iota
	// LoginIsGone is seen by our own read. LoginIsMissed is the same where only the controller can look.
	LoginIsGone
	LoginIsMissed
	LoginIsRefused
	OwnerIsGone
)

// NeedsAnswers reports whether only the controller's answers to a retry can bear it out.
func (g Ground) NeedsAnswers() bool { return g == LoginIsMissed || g == LoginIsRefused }

// absenceGround takes our own read only with the controller's latest word, as a controller may still hold a session.
func (c *Case) absenceGround(o *graph.Object, chain graph.Chain) Ground {
	said := c.testimony(o, LoginIsGone)
	if len(said) == 0 {
		return NoGround
	}
	if chain.End == graph.Unknown {
		return LoginIsMissed
	}
	newest := slices.MaxFunc(said, func(a, b Report) int { return a.Last.Compare(b.Last) })
	overtakes := func(r Report) bool {
		return r.IsFromController() && r.Medium != InCondition && r.isFromLaterTry(newest) && (r.Fails || capi.TellsOfProgress(r.Text))
	}
	if c.reportsOn(o).Any(overtakes) {
		return NoGround
	}
	return LoginIsGone
}

// isFromLaterTry allows for the few seconds by which the reports of one try may be apart.
func (r Report) isFromLaterTry(other Report) bool { return r.Last.Sub(other.Last) > 5*time.Second }

// testimony returns the controller's reports that state a ground. They are on the blocker, or on its provider's cluster if that
// logs in alike, as AWS's are. What is said of a sibling proves nothing.
func (c *Case) testimony(o *graph.Object, ground Ground) (reports Reports) {
	states := Report.tellsOfRefusal
	switch ground {
	case NoGround, OwnerIsGone:
		return nil
	case LoginIsGone, LoginIsMissed:
		chains := c.Chains(c.Holder(o))
		states = func(r Report) bool {
			return slices.ContainsFunc(chains, func(chain graph.Chain) bool { return chain.End != graph.Present && r.misses(chain) })
		}
	case LoginIsRefused:
	}
	logsInAlike := func(part *graph.Object) bool {
		return part != o && o.SharesProvider(part) && c.loginKeyOf(part) == c.loginKeyOf(o)
	}
	for _, witness := range append(graph.Where(c.Parts(o), logsInAlike), o) {
		reports = append(reports, c.reportsOn(witness).Where(Report.IsFromController).Where(states)...)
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
func (c *Case) TroubleOf(o *graph.Object, ground Ground) Trouble {
	switch {
	case ground == OwnerIsGone:
		return Trouble{ground: ground}
	case ground == NoGround && (o.Provider == "" || len(o.Claimed) == 0):
		return Trouble{ground, o.ClusterReference(), strings.Join(o.Pending(), " ")}
	case ground == NoGround:
		return Trouble{ground, o.ClusterReference(), o.Provider}
	}
	source := c.loginKeyOf(o).credentials
	for _, chain := range c.Chains(c.Holder(o)) {
		if secret, _ := c.Find(chain.Last()); secret != nil && secret.IsSecret() {
			source += " " + secret.Meta.ResourceVersion
		}
	}
	return Trouble{ground, o.ClusterReference(), source}
}
