package why

import (
	"time"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// Report is the JSON.
type Report struct {
	Object graph.ID `json:"object"` // The object that was asked about.
	// State is live, deleting or gone.
	State    string    `json:"state"`
	Blockers []Blocker `json:"blockers"` // The terminating objects that it waits for, and that wait for no other.
	// Troubles are what is wrong with a live Cluster now, whether or not anything is being deleted.
	Troubles []causes.Cause `json:"troubles,omitempty"`
	// BeforeDelete is there for a live Cluster.
	BeforeDelete *causes.Outlook `json:"beforeDelete,omitempty"`
	// Left are the objects that a gone one has left behind.
	Left    []graph.ID     `json:"left"`
	NotRead []graph.Unread `json:"notRead"` // What makes the answer incomplete.
	// WentWithout is the further evidence that could not be had.
	WentWithout []graph.Unread `json:"wentWithout"`
}

// Blocker is a terminating object that waits for no other.
type Blocker struct {
	graph.ID
	Since       time.Time `json:"since"`       // When it was deleted.
	Finalizers  []string  `json:"finalizers"`  // The finalizers that it still has.
	ProviderIDs []string  `json:"providerIDs"` // What it stands for at its provider.
	// Holdings has the type and place of each ID, and what to look for where there is no ID.
	Holdings []capi.Holding `json:"holdings,omitempty"`
	Cause    causes.Cause   `json:"cause"` // Why it stays.
	// Path leads from the object that was asked about to this one. A long one keeps eight at either end.
	Path        []graph.ID `json:"path"`
	PathOmitted int        `json:"pathOmitted,omitempty"` // How many are cut from the middle of the path.
}

func ids(objects []*graph.Object) []graph.ID {
	ids := []graph.ID{}
	for _, o := range objects {
		ids = append(ids, o.ID())
	}
	return ids
}

// NewReport is the answer for programs. Its blockers are in the order of the text.
func NewReport(d *causes.Diagnosis, t *graph.Tree) Report {
	r := Report{Object: t.Root.ID(), State: "live", Blockers: []Blocker{}, Left: ids(nil), NotRead: t.Unread(), WentWithout: t.Unseen()}
	switch {
	case t.Gone:
		r.State, r.Left = "gone", ids(t.Beneath)
	case t.Root.Terminating():
		r.State = "deleting"
	case t.Root.IsLiveCluster():
		r.BeforeDelete = new(d.Outlook(t.Root))
	}
	r.Troubles = d.Troubles(t.Root)
	given := causes.Given{}
	for _, g := range groups(d, t) {
		for i, path := range g.paths {
			o := path.Blocker()
			atRisk := capi.Located(graph.AtRisk(o), d.Relatives(o))
			r.Blockers = append(r.Blockers, Blocker{
				ID: o.ID(), Since: o.Since(), Finalizers: append([]string{}, o.Meta.Finalizers...),
				ProviderIDs: append([]string{}, capi.IDs(atRisk)...), Holdings: atRisk,
				Cause: given.Once(d.WithGiveUp(g.causes[i], t.Root, o, o), o), Path: ids(path.Objects), PathOmitted: path.Omitted,
			})
		}
	}
	return r
}
