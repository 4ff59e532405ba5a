package causes

import (
	"fmt"
	"slices"
	"strings"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/evidence"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
	"github.com/topology-guard/topology-guard/internal/text"
)

// This file has the causes that lie with Kubernetes itself.

func namespaceGone(b evidence.Blocker) *Cause {
	if !b.Losses.Namespace {
		return nil
	}
	c := found("Its namespace, " + b.Meta.Namespace + ", was forced out. Kubernetes lets nobody change it until that exists again")
	c.remedy(None, "Create the namespace again, and the deletion can go on", b.Shell.Kubectl("create", "namespace", b.Meta.Namespace))
	return c.remedy(None, thenRetry, retryCommand(b))
}

// apiUnavailable finds the APIServices that a namespace complains of. It cannot go until it has asked each API for its objects.
func apiUnavailable(b evidence.Blocker) *Cause {
	complaints := strings.Join(b.Complaints(), " ")
	dead := slices.DeleteFunc(slices.Clone(b.DeadAPIs), func(api snapshot.APIService) bool {
		version, group, _ := strings.Cut(api.Name, ".")
		return !strings.Contains(complaints, group+"/"+version)
	})
	if len(dead) == 0 {
		return nil
	}
	slices.SortFunc(dead, func(a, b snapshot.APIService) int { return strings.Compare(a.Name, b.Name) })
	c := found("Kubernetes cannot tell whether it is empty, as an API does not answer")
	var names []string
	for _, api := range dead {
		c.detail(fmt.Sprintf("APIService/%s → Service %s: %s", api.Name, api.Service, api.Message))
		names = append(names, "apiservice/"+api.Name)
	}
	c.remedy(None, "Get what is behind that Service running, and the deletion finishes by itself",
		b.Shell.Kubectl(append([]string{"describe"}, names...)...))
	return c.remedy(Orphans, "If that was uninstalled for good, delete its APIService. Whatever it stored for the namespace stays",
		b.Shell.Kubectl(append([]string{"delete"}, names...)...))
}

func namespaceContent(b evidence.Blocker) *Cause {
	if b.Class != capi.Namespace {
		return nil
	}
	c := found("Kubernetes has not finished emptying it").detail(b.Complaints()...)
	if len(b.Meta.Finalizers) > 0 {
		c.detail("It has finalizers of its own: " + text.List(b.Meta.Finalizers, 5))
	}
	describe := kubectl(b.Shell, "describe", b.Object)
	return c.remedy(None, "Put right what its conditions name. Do not call /finalize: that leaves the objects behind", describe)
}

func kubernetes(b evidence.Blocker) *Cause {
	if len(b.Removable) > 0 {
		return nil
	}
	message, fix := "It waits for Kubernetes itself", "Check that kube-controller-manager runs, and what still uses the object"
	switch {
	case len(b.Meta.Finalizers) == 0:
		message = "It has no finalizer, and waits out its grace period"
		fix = "If that has passed, check the kubelet of its node"
	case len(b.Finalizers()) == 0:
		message = "It waits for the garbage collector"
		fix = "Look for a dead conversion webhook or APIService, which stalls the collector"
	}
	return found(message).remedy(None, fix, kubectl(b.Shell, "describe", b.Object))
}

// notKnown keeps an object from being blamed when it is likely to wait for one that was not read.
func notKnown(b evidence.Blocker) *Cause {
	if kind := b.Unread.Kind; kind != nil {
		c := found("It may wait for " + kind.Type.GroupResource().String() + ", which could not be read").detail(kind.Objects.Failure().Error)
		if b.Unread.IsFromFiles {
			return c.remedy(None, "Add them to the files, or their CRD if there are none", "")
		}
		return c.remedy(None, "Put that right first. If it is a conversion webhook, Cluster API is held up by it too", "")
	}
	if reference := b.Unread.UnknownKind; reference != nil {
		c := found("It may wait for " + graph.Describe(*reference) + ", whose kind could not be found").detail(b.Unread.CRDs.Error)
		return c.remedy(None, "Ask again as a user who may list CRDs", "")
	}
	return nil
}
