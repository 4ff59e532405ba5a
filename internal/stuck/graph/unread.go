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
}

type unreadList []Unread

func (l *unreadList) add(what string, failure *snapshot.Failure) {
	if failure != nil {
		*l = append(*l, Unread{what, failure.Error})
	}
}

func (l *unreadList) addKinds(g *Graph, role capi.Role) {
	for _, kind := range g.UnreadKinds(role) {
		l.add(kind.Type.GroupResource().String(), kind.Objects.Failure())
	}
}

func (l *unreadList) addControllers(g *Graph) {
	l.add("the controllers' Deployments", g.Managers.Failure())
	l.add("Events", g.Events.Failure())
}

// UnreadKinds returns those of a role that were asked for in vain.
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
	var others unreadList
	others.addKinds(g, capi.Other)
	list = append(list, summed(others, "other kind")...)
	var lookups unreadList
	for _, lookup := range g.Lookups {
		lookups.add(Describe(lookup.Reference), lookup.Result.Failure())
	}
	list = append(list, summed(lookups, "reference")...)
	list.add("the users of credentials in other namespaces", g.Elsewhere.Failure())
	list.add("namespaces", g.Namespaces.Failure())
	list.add("Leases", g.Leases.Failure())
	list.add("mutating webhook configurations", g.Mutating.Failure())
	list.add("validating webhook configurations", g.Validating.Failure())
	list.add("the Services of webhooks", g.Services.Failure())
	list.add("APIServices", g.APIServices.Failure())
	for _, log := range g.Logs {
		list.add("the log of "+log.Manager, log.Lines.Failure())
	}
	if i := slices.IndexFunc(g.Trials, func(trial snapshot.Trial) bool { return trial.Refusal.Failure() != nil }); i >= 0 {
		list.add("the answer to a dry run, which would show a webhook in the way", g.Trials[i].Refusal.Failure())
	}
	return list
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
	return []Unread{{text.Count(len(names), noun) + " (" + text.List(names, 3) + ")", byName[names[0]]}}
}
