package causes

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/webhooks"
)

// trials are the answers to the dry runs. An empty one means that the write went through.
type trials struct {
	byObject map[types.UID]string
	// byKind stands for the objects that were not tried. It has a refusal only if all that were tried met one.
	byKind map[schema.GroupResource]string
}

func (d *Diagnosis) gatherTrials() {
	d.trials = trials{map[types.UID]string{}, map[schema.GroupResource]string{}}
	for _, trial := range d.Trials {
		answer, made := trial.Refusal.Get()
		o := d.ByUID(trial.Object)
		if !made || o == nil {
			continue
		}
		d.trials.byObject[o.Meta.UID] = answer
		if before, tried := d.trials.byKind[o.GroupResource()]; !tried || answer < before {
			d.trials.byKind[o.GroupResource()] = answer
		}
	}
}

// obstacle is what stops the removal of a finalizer, whoever asks for it.
type obstacle struct {
	capi.Refusal
	// answer is the API server's, if the write was tried.
	answer string
	// webhooks are the one that refuses, and any others that are as dead. There are none if they could not be read.
	webhooks []capi.Webhook
}

// obstacleTo goes by a dry run, or else by what the controller says, or else by webhooks that have nothing behind them.
func (d *Diagnosis) obstacleTo(o *graph.Object) (obstacle, bool) {
	answer, tried := d.trials.byObject[o.Meta.UID]
	if !tried {
		answer, tried = d.trials.byKind[o.GroupResource()]
	}
	if !tried {
		answer = d.reportedRefusal(o)
	}
	found := obstacle{answer: answer}
	refusal, refused := capi.ReadRefusal(answer)
	if tried && !refused {
		return found, false
	}
	found.Refusal = refusal
	for _, w := range d.Controllers.Webhooks {
		switch {
		case !w.Covers(o.GroupResource()) || webhooks.IsOurs(w.Name):
		case w.Name == refusal.Name && (!refusal.Unreachable || strings.Contains(answer, w.Service.Name)):
			found.webhooks = slices.Insert(found.webhooks, 0, w)
		case w.Unavoidable && d.isDead(w):
			found.webhooks = append(found.webhooks, w)
		}
	}
	if !refused && len(found.webhooks) > 0 {
		found.Refusal = capi.Refusal{Name: found.webhooks[0].Name, Unreachable: true}
	}
	return found, found.Name != ""
}

// reportedRefusal returns the error in which the controller says that a webhook on this kind has stopped it, or "".
func (d *Diagnosis) reportedRefusal(o *graph.Object) string {
	for _, r := range d.failuresOn(o, o) {
		refusal, found := capi.ReadRefusal(r.text)
		isOnKind := func(w capi.Webhook) bool { return w.Name == refusal.Name && w.Covers(o.GroupResource()) }
		if found && r.isFromController() && !webhooks.IsOurs(refusal.Name) && slices.ContainsFunc(d.Controllers.Webhooks, isOnKind) {
			return r.text
		}
	}
	return ""
}

func (d *Diagnosis) isDead(w capi.Webhook) bool {
	service, _ := d.Controllers.ServiceOf(w)
	behind := d.Controllers.Behind(w)
	return service.Gone || len(behind) > 0 && len(behind.Ready()) == 0
}

func (in obstacle) who() string {
	switch {
	case in.Policy:
		return "The ValidatingAdmissionPolicy " + in.Name
	case len(in.webhooks) > 0:
		return "The webhook " + in.webhooks[0].String()
	}
	return "The webhook " + in.Name
}

// noteObstacle adds to another cause that a webhook rules out a release.
func (d *Diagnosis) noteObstacle(o *graph.Object, c *Cause) {
	in, found := d.obstacleTo(o)
	if !found || c.Obstructed {
		return
	}
	c.Obstructed = true
	if in.Unreachable {
		c.detail(in.who() + " does not answer, and so refuses any release")
	} else {
		c.detail(in.who() + " refuses a release: " + in.answer)
	}
	d.clearWay(c, in)
}

// clearWay adds the remedies for an obstacle.
func (d *Diagnosis) clearWay(c *Cause, in obstacle) *Cause {
	if in.Policy {
		describe := d.Shell.Kubectl("describe", "validatingadmissionpolicy", in.Name)
		return c.remedy(None, "Meet that policy, or have its owner exempt this object", describe)
	}
	if len(in.webhooks) == 0 {
		return c.remedy(None, "Find its configuration, and see to what is behind it",
			d.Shell.Kubectl("get", "mutatingwebhookconfigurations,validatingwebhookconfigurations", "-o", "yaml"))
	}
	first := in.webhooks[0]
	var configurations []string
	for _, w := range in.webhooks {
		configurations = append(configurations, strings.ToLower(w.Kind)+"/"+w.Configuration)
	}
	service, _ := d.Controllers.ServiceOf(first)
	switch {
	case !in.Unreachable:
		return c.remedy(None, "Meet what it asks for, or have its owner exempt this object", d.Shell.Kubectl("describe", configurations[0]))
	case service.Gone:
		c.detail("Its Service, " + first.Service.String() + ", does not exist")
	case c.Reason != ControllerNotReady && first.Service.Name != "":
		c.remedy(None, "Get that webhook running", d.Shell.Kubectl("describe", "service", first.Service.Name, "-n", first.Service.Namespace))
	}
	slices.Sort(configurations)
	configurations = slices.Compact(configurations)
	if slices.ContainsFunc(in.webhooks, func(w capi.Webhook) bool { return w.Mixed }) {
		return c.remedy(Skips, "If what served it is gone for good, take that webhook out. The others in its configuration call something else",
			d.Shell.Kubectl(append([]string{"edit"}, configurations...)...))
	}
	return c.remedy(Skips, "If what served it is gone for good, delete its configuration, whose checks are then skipped, and ask again",
		d.Shell.Kubectl(append([]string{"delete"}, configurations...)...))
}
