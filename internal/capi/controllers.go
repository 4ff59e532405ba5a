package capi

import (
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

// Lease says which pod of a manager leads, and when it last said so.
type Lease struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Pod is empty if the leader gave the Lease up as it stopped.
	Pod      string    `json:"pod"`
	Renewed  time.Time `json:"renewed,omitzero"`
	Acquired time.Time `json:"acquired,omitzero"`
}

// NewLease reads one. Its holder is the pod's name, an underscore and a random part.
func NewLease(l *coordinationv1.Lease) Lease {
	lease := Lease{Namespace: l.Namespace, Name: l.Name}
	lease.Pod, _, _ = strings.Cut(ptr.Deref(l.Spec.HolderIdentity, ""), "_")
	if l.Spec.RenewTime != nil {
		lease.Renewed = l.Spec.RenewTime.UTC()
	}
	if l.Spec.AcquireTime != nil {
		lease.Acquired = l.Spec.AcquireTime.UTC()
	}
	return lease
}

// Controllers is all that tells who runs a kind's controller. What was not read is empty, and so leads nowhere.
type Controllers struct {
	Managers Managers
	Leases   []Lease
	Webhooks []Webhook
	Services []Service
}

// Job is the removal of one finalizer from one kind.
type Job struct {
	CRD
	Kind, Finalizer string
	// FieldManager is who added the finalizer, if that is known.
	FieldManager string
}

// Of finds the managers that do a job: by clusterctl's label, or else by the kind's own webhooks, or else by name.
func (c Controllers) Of(job Job) Managers {
	if labelled := c.Managers.Of(job.CRD, job.Finalizer); len(labelled) > 0 {
		return labelled
	}
	for _, webhook := range c.Webhooks {
		if !webhook.Covers(job.GroupResource) || !webhook.isWrittenFor(job.Kind) {
			continue
		}
		if behind := c.Behind(webhook); len(behind) > 0 {
			return behind
		}
	}
	if named := c.Named(job.FieldManager); named != nil {
		return named
	}
	// One that has never started has left no other trace.
	if _, name, isLabelled := strings.Cut(job.Provider, "infrastructure-"); isLabelled {
		return c.Named("provider-" + name)
	}
	return nil
}

// Named returns the one manager whose Deployment or Lease is named after a field manager. Most are called "manager",
// which says nothing.
func (c Controllers) Named(fieldManager string) Managers {
	name := strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(fieldManager), "-manager"), "-controller")
	if slices.Contains([]string{"", "manager", "controller", "operator", "helm"}, name) {
		return nil
	}
	hasName := func(whole string) bool {
		return strings.Contains("-"+strings.ReplaceAll(whole, ".", "-")+"-", "-"+strings.ReplaceAll(name, ".", "-")+"-")
	}
	found := c.Managers.Where(func(m Manager) bool {
		lease, _ := c.LeaseOf(m)
		return hasName(m.Name) || hasName(lease.Name)
	})
	if len(found) != 1 {
		return nil
	}
	return found
}

// LeaseOf returns the manager's most recently renewed Lease.
func (c Controllers) LeaseOf(m Manager) (newest Lease, found bool) {
	for _, lease := range c.Leases {
		if lease.Namespace != m.Namespace || found && !lease.Renewed.After(newest.Renewed) {
			continue
		}
		if m.HasPod(lease.Pod) || c.mayOnlyBeOf(m, lease) {
			newest, found = lease, true
		}
	}
	return newest, found
}

// mayOnlyBeOf reports whether a Lease that names no pod can be no other manager's.
func (c Controllers) mayOnlyBeOf(m Manager, lease Lease) bool {
	others := c.managersIn(m.Namespace).Where(func(other Manager) bool { return !other.Is(m) })
	if lease.Pod == "" {
		return len(others) == 0
	}
	mayHold := func(other Manager) bool { return other.HostNetwork || other.HasPod(lease.Pod) }
	return m.HostNetwork && !slices.ContainsFunc(others, mayHold)
}

func (c Controllers) managersIn(namespace string) Managers {
	return c.Managers.Where(func(m Manager) bool { return m.Namespace == namespace })
}

// ServiceOf returns the Service that a webhook calls, if that was looked up.
func (c Controllers) ServiceOf(w Webhook) (Service, bool) {
	i := slices.IndexFunc(c.Services, func(s Service) bool { return s.ServiceName == w.Service })
	if i < 0 {
		return Service{}, false
	}
	return c.Services[i], true
}

// Behind returns the managers that serve a webhook: by its Service's selector, or else by its provider's label.
func (c Controllers) Behind(w Webhook) Managers {
	service, known := c.ServiceOf(w)
	return c.managersIn(w.Service.Namespace).Where(func(m Manager) bool {
		if !known {
			return w.Provider != "" && m.Provider == w.Provider
		}
		return len(service.Selector) > 0 && labels.SelectorFromSet(service.Selector).Matches(labels.Set(m.PodLabels))
	})
}
