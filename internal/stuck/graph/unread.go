package graph

import (
	"maps"
	"slices"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
	"github.com/topology-guard/topology-guard/internal/text"
)

// Unread is something that could not be read.
type Unread struct {
	What  string `json:"what"`  // The kind or the source.
	Error string `json:"error"` // Why not.
	// IsRoutine says that the user's role never covers it, so that it is not worth a note each time.
	IsRoutine bool `json:"-"`
}

type unreadList []Unread

func (l *unreadList) add(what string, failure *snapshot.Failure) {
	if failure != nil {
		*l = append(*l, Unread{What: what, Error: failure.Error})
	}
}

func (l *unreadList) addKinds(g *Graph, role capi.Role) {
	for _, kind := range g.UnreadKinds(role) {
		l.add(kind.Type.GroupResource().String(), kind.Objects.Failure())
	}
}

func (l *unreadList) addFiles(g *Graph, mayMatter bool) {
	for _, file := range g.Skipped {
		if file.MayMatter == mayMatter {
			*l = append(*l, Unread{What: "the file " + file.Name, Error: file.Error})
		}
	}
}

func (l *unreadList) addControllers(g *Graph) {
	l.add("the controllers' Deployments", g.Managers.Failure())
	l.add("Events", g.Events.Failure())
}

// UnreadKinds returns the kinds of a role that could not be read.
func (g *Graph) UnreadKinds(role capi.Role) (kinds []snapshot.Kind) {
	for _, kind := range g.Kinds {
		if kind.Type.Role == role && kind.Objects.Failure() != nil {
			kinds = append(kinds, kind)
		}
	}
	slices.SortFunc(kinds, snapshot.CompareKinds)
	return kinds
}

// Hidden returns what may hide an object of Cluster API or a provider.
func (g *Graph) Hidden() []Unread {
	var list unreadList
	list.add("the list of CRDs", g.CRDs.Failure())
	list.addKinds(g, capi.Own)
	list.addFiles(g, true)
	return list
}

// Unread returns all without which an answer is incomplete.
func (g *Graph) Unread() []Unread {
	list := unreadList{}
	list.add("the installed rules", g.Guard.Failure())
	list = append(list, g.Hidden()...)
	list.addKinds(g, capi.Asked)
	if !g.Dump {
		list.addControllers(g)
	}
	return list
}

// Unseen returns the further evidence that could not be had. An answer stands without it, but may name a cause less well.
func (g *Graph) Unseen() []Unread {
	list := unreadList{}
	if g.Dump {
		list.addControllers(g)
	}
	var files unreadList
	files.addFiles(g, false)
	list = append(list, summed(files, "file")...)
	list = append(list, g.unseenKinds()...)
	var lookups unreadList
	for _, lookup := range g.Lookups {
		lookups.add(Describe(lookup.Reference), lookup.Result.Failure())
	}
	list = append(list, summed(lookups, "reference")...)
	list.add("the users of credentials in other namespaces", g.Elsewhere.Failure())
	list.add("namespaces", g.Namespaces.Failure())
	if failure := g.Nodes.Failure(); failure != nil {
		list = append(list, Unread{What: "this cluster's own Nodes", Error: failure.Error, IsRoutine: failure.Forbidden})
	}
	list.add("Helm's releases", g.Uninstalling.Failure())
	list.add("Leases", g.Leases.Failure())
	list.add("mutating webhook configurations", g.Mutating.Failure())
	list.add("validating webhook configurations", g.Validating.Failure())
	list.add("the Services of webhooks", g.Services.Failure())
	list.add("APIServices", g.APIServices.Failure())
	for _, log := range g.Logs {
		list.add("the log of "+log.Manager, log.Lines.Failure())
		if log.Gap != "" {
			list = append(list, Unread{What: "part of the log of " + log.Manager, Error: log.Gap})
		}
	}
	if i := slices.IndexFunc(g.Trials, func(trial snapshot.Trial) bool { return trial.Refusal.Failure() != nil }); i >= 0 {
		list.add("the answer to a dry run, which would show a webhook in the way", g.Trials[i].Refusal.Failure())
	}
	return list
}

// unseenKinds returns the kinds that the user's role leaves out. Only a namespace waits for objects of every kind.
func (g *Graph) unseenKinds() []Unread {
	var failed, forbidden unreadList
	for _, kind := range g.UnreadKinds(capi.Other) {
		list := &failed
		if kind.Objects.Failure().Forbidden {
			list = &forbidden
		}
		list.add(kind.Type.GroupResource().String(), kind.Objects.Failure())
	}
	leftOut := summed(forbidden, "other kind")
	for i := range leftOut {
		leftOut[i].IsRoutine = !g.Subject.Type.Is(capi.NamespaceType)
	}
	return append(summed(failed, "other kind"), leftOut...)
}

// summed makes one entry of many, as a narrow role is refused dozens of kinds.
func summed(list []Unread, noun string) []Unread {
	if len(list) < 2 {
		return list
	}
	byName := map[string]string{}
	for _, u := range list {
		byName[u.What] = u.Error
	}
	names := slices.Sorted(maps.Keys(byName))
	return []Unread{{What: text.Count(len(names), noun) + " (" + text.List(names, 3) + ")", Error: byName[names[0]]}}
}
