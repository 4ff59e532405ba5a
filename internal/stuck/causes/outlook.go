package causes

import (
	"slices"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// Outlook is what a delete of a live Cluster would do.
type Outlook struct {
	Protected bool `json:"protected"` // Its delete is refused.
	// Protection says why it is, or is not.
	Protection string `json:"protection"`
	Machines   int    `json:"machines"` // How many Machines and MachinePools it has.
	// Takes is what the delete would destroy at the provider.
	Takes []capi.Holding `json:"takes"`
	// Risks are what would make the deletion stick.
	Risks []Cause `json:"risks"`
}

// Outlook returns that of a live Cluster.
func (d *Diagnosis) Outlook(cluster *graph.Object) Outlook {
	atStake := graph.Where(d.Members(cluster), graph.StandsForSomething)
	outlook := Outlook{
		Machines: d.MachinesOf(cluster),
		Takes:    append([]capi.Holding{}, graph.AtRisk(atStake...)...), Risks: append([]Cause{}, d.Risks(cluster)...),
	}
	standing := d.StandingOf(cluster)
	outlook.Protected, outlook.Protection = standing == config.Protected, d.describe(standing)
	return outlook
}

// MachinesOf counts a Cluster's Machines and MachinePools.
func (d *Diagnosis) MachinesOf(cluster *graph.Object) int {
	return len(graph.Where(d.Machines(cluster), func(o *graph.Object) bool { return o.IsCore() }))
}

// AtRisk returns all that a survey has against a live Cluster. To host itself is no fault in one that is protected.
func (d *Diagnosis) AtRisk(cluster *graph.Object) []Cause {
	return slices.DeleteFunc(slices.Concat(d.Troubles(cluster), d.Risks(cluster)), func(c Cause) bool {
		return c.Reason == SelfHosted && d.StandingOf(cluster) == config.Protected
	})
}

func (d *Diagnosis) describe(standing config.Standing) string {
	switch standing {
	case config.NotRead:
		return "Whether it is protected is not known, as the webhook's config was not read"
	case config.Unchecked:
		return "It is not protected: no webhook checks its delete"
	case config.Unselected:
		return "It is not protected, as its labels do not match " + deletes.DescribeProtection(d.Rules.Protection)
	case config.Moving:
		return "It is not protected, as it is paused and has the mark of clusterctl move"
	case config.Audited:
		return "It is not protected: in mode audit its delete only gets a warning"
	case config.MayBeProtected:
		return "Whether it is protected is not known: its labels match, but " + scopeUnknown
	default:
		return "It is protected, so its delete is refused"
	}
}

// Risks returns what would make the deletion of a live Cluster stick, once for each cause.
func (d *Diagnosis) Risks(cluster *graph.Object) (risks []Cause) {
	if c := d.hosting(cluster); c != nil {
		risks = append(risks, *c)
	}
	if cluster.Paused {
		risks = append(risks, Cause{Reason: ClusterPaused, Message: "It is paused, so its deletion would not begin"})
	}
	for _, o := range d.Delegates(cluster) {
		b := d.Foresee(o)
		for _, def := range List {
			if !def.is(foreseeable) {
				continue
			}
			c := d.check(def, b)
			if c == nil {
				continue
			}
			c.Message = o.String() + ": " + c.Message
			isSame := func(known Cause) bool {
				return known.Reason == c.Reason && slices.Equal(known.Details, c.Details) || known.Gist != "" && known.Gist == c.Gist
			}
			if !slices.ContainsFunc(risks, isSame) {
				c.sumUp()
				risks = append(risks, *c)
			}
		}
	}
	return risks
}

// DeleteAnyway is the reason of a live object that has that annotation.
const DeleteAnyway Reason = "delete-anyway"

// LeftOpen returns the cause of a live object whose next delete would not be checked, or nil.
func (d *Diagnosis) LeftOpen(o *graph.Object) *Cause {
	if o.Terminating() || !o.Has(capi.AnywayAnnotation) {
		return nil
	}
	c := &Cause{Reason: DeleteAnyway, Message: "It has the annotation " + capi.AnywayAnnotation + ", which lets any later delete through"}
	c.remedy(None, "Take that off", kubectl(d.Shell, "annotate", o, capi.AnywayAnnotation+"-")).sumUp()
	return c
}
