package capi

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/topology-guard/topology-guard/internal/capi/providers"
)

// The annotations that let a Machine's deletion go on.
const (
	SkipDrainAnnotation   = "machine.cluster.x-k8s.io/exclude-node-draining"
	SkipVolumesAnnotation = "machine.cluster.x-k8s.io/exclude-wait-for-node-volume-detach"
	// OKToDeleteAnnotation is set on a Cluster once its BeforeClusterDelete hooks have passed.
	OKToDeleteAnnotation = "runtime.cluster.x-k8s.io/ok-to-delete"
)

// Hook is an annotation that holds up a Machine's deletion until its owner removes it.
type Hook struct{ Annotation, Owner string }

// Hooks returns the hooks that a terminating Machine waits for. Cluster API skips the pre-drain ones whenever it skips the drain.
func Hooks(annotations map[string]string, state State) (hooks []Hook) {
	phase := "pre-terminate"
	if state.Deleting().Reason == "WaitingForPreDrainHook" || state.unmet("PreDrainDeleteHookSucceeded").Type != "" {
		phase = "pre-drain"
	}
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if name, ok := strings.CutPrefix(key, phase+".delete.hook.machine."+Group); ok {
			hooks = append(hooks, Hook{key, cmp.Or(annotations[key], etcdHookOwner(name), "not stated")})
		}
	}
	return hooks
}

// GuardsQuorum reports whether it is the hook by which a control plane keeps a Machine until its etcd member may go.
func (h Hook) GuardsQuorum() bool {
	_, name, _ := strings.Cut(h.Annotation, "/")
	return etcdHookOwner("/"+name) != ""
}

// HasQuorumHook reports whether a Machine has that hook, whether or not it waits for it yet.
func (o *Object) HasQuorumHook() bool {
	isQuorumHook := func(key string) bool { return IsHook(key) && Hook{Annotation: key}.GuardsQuorum() }
	return slices.ContainsFunc(slices.Collect(maps.Keys(o.Meta.Annotations)), isQuorumHook)
}

// IsHook reports whether an annotation is a deletion hook.
func IsHook(annotation string) bool {
	return strings.Contains(annotation, ".delete.hook.machine."+Group)
}

// etcdHookOwner returns who removes a hook whose name has that ending, if the hook guards etcd.
func etcdHookOwner(ending string) string {
	hasHook := func(p *providers.Provider) bool { return p.EtcdHook != "" && p.EtcdHook == ending }
	if slices.ContainsFunc(providers.Known(), hasHook) {
		return "its control plane's controller"
	}
	return ""
}

// Draining returns the condition that lists the pods which a Machine waits for. It is empty if there are none.
func (s State) Draining() Condition { return s.phase("DrainingNode", "DrainingSucceeded") }

// Detaching is Draining for volumes.
func (s State) Detaching() Condition {
	return s.phase("WaitingForVolumeDetach", "VolumeDetachSucceeded")
}

// AwaitsExtension reports whether a Cluster waits for a BeforeClusterDelete hook.
func (s State) AwaitsExtension() bool { return s.Deleting().Reason == "WaitingForBeforeDeleteHook" }

// phase goes by the Deleting condition, and before Cluster API 1.9 by the phase's own.
func (s State) phase(reason, older string) Condition {
	switch deleting := s.Deleting(); deleting.Reason {
	case reason:
		return deleting
	case "":
		return s.unmet(older)
	}
	return Condition{}
}

func (s State) unmet(name string) Condition {
	for _, c := range s.Conditions {
		if c.Type == name && c.Status == "False" && s.Deleting().Type == "" {
			return c
		}
	}
	return Condition{}
}
