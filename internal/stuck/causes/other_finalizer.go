package causes

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/text"
)

// OtherFinalizer says that the only finalizers left are not those of the kind's own controller.
const OtherFinalizer Reason = "other-finalizer"

var otherFinalizer = definition{
	word: OtherFinalizer, rank: 210, check: (*Diagnosis).otherFinalizer, mayGiveUp: true, weighsItself: true,
}

func (d *Diagnosis) otherFinalizer(o *graph.Object) *Cause {
	if len(o.Claimed()) > 0 {
		return nil
	}
	return cmp.Or(d.keptForNothing(o), d.strangersFinalizer(o))
}

// keptForNothing explains a Secret that still has its provider's finalizer, though what it was kept for has gone.
func (d *Diagnosis) keptForNothing(o *graph.Object) *Cause {
	if !o.IsSecret() {
		return nil
	}
	for _, finalizer := range o.Removable() {
		keeper := capi.KeeperOf(finalizer)
		if keeper == nil {
			continue
		}
		c := &Cause{Reason: OtherFinalizer, Message: "It waits for the finalizer by which the " + keeper.Name + " provider keeps credentials"}
		c.detail("The provider removes " + finalizer + " while it deletes the object that names this Secret")
		if _, unread := d.Users(o); unread != nil {
			return c.remedy(None, "Look for that object in other namespaces. Once it has been deleted, the Secret goes by itself", "")
		}
		c.detail("No such object is left, so nothing will remove it")
		return c.remedy(Skips, "Release it. A Secret stands for nothing at the provider", d.releaseByName(o, finalizer))
	}
	return nil
}

func (d *Diagnosis) strangersFinalizer(o *graph.Object) *Cause {
	finalizers := o.Removable()
	c := &Cause{
		Reason: OtherFinalizer, Message: "It waits for a finalizer that is neither Cluster API's nor a provider's: " + text.List(finalizers, 5),
	}
	if !o.BelongsToClusterAPI() {
		d.quote(c, o, d.failuresOn(o, o)...)
	} else {
		d.quote(c, o, slices.DeleteFunc(d.failures(o), func(r Report) bool { return r.medium == inCondition })...)
	}
	for _, finalizer := range finalizers[:min(len(finalizers), 5)] {
		if manager := o.AddedBy[finalizer]; manager != "" {
			c.detail(fmt.Sprintf("%s was added by the field manager %q", finalizer, manager))
		}
	}
	m, found := d.Manager(o)
	d.quoteLog(c, o, m)
	switch {
	case !found:
		return c.remedy(None, "If whatever added it is still installed, get that to finish", "")
	case !m.Ready:
		return c.detail("Its controller seems to be "+m.String()+", which is not ready").remedy(None, "Get that running", d.describeManager(m))
	}
	c.detail("Its controller seems to be "+m.String()+", which is ready").remedy(None, "Get that to finish", d.logCommand(o))
	return c.remedy(None, thenRetry, d.retryCommand(o))
}
