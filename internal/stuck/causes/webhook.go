package causes

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/evidence"
	"github.com/topology-guard/topology-guard/internal/text"
)

// webhookRefuses gives way to any other trouble that is reported, as a webhook may refuse people and let the controller through.
func webhookRefuses(b evidence.Blocker) *Cause {
	in := b.Obstacle
	if in == nil || len(b.Removable) == 0 {
		return nil
	}
	isToBlame := !b.Controller.IsAbsent && (in.Unreachable || b.IsStuck)
	if isFailing(b) {
		isToBlame = in.Unreachable || in.StopsController
	}
	if !isToBlame {
		return nil
	}
	c := &Cause{Message: in.String() + " refuses the update that removes its finalizer", Obstructed: true}
	return clearWay(c.detail(in.Answer), b).remedy(None, thenRetry, retryCommand(b))
}

// noteObstacle adds to another cause that a webhook rules out a release.
func noteObstacle(b evidence.Blocker, c *Cause) {
	in := b.Obstacle
	if in == nil || c.Obstructed {
		return
	}
	c.Obstructed = true
	if in.Unreachable {
		c.detail(in.String() + " does not answer, and so refuses any release")
	} else {
		c.detail(in.String() + " refuses a release: " + in.Answer)
	}
	clearWay(c, b)
}

// clearWay adds the remedies for the blocker's obstacle.
func clearWay(c *Cause, b evidence.Blocker) *Cause {
	in := b.Obstacle
	if in.Policy {
		describe := b.Shell.Kubectl("describe", "validatingadmissionpolicy", in.Name)
		return c.remedy(None, "Meet that policy, or have its owner exempt this object", describe)
	}
	if len(in.Webhooks) == 0 {
		return c.remedy(None, "Find its configuration, and see to what is behind it",
			b.Shell.Kubectl("get", "mutatingwebhookconfigurations,validatingwebhookconfigurations", "-o", "yaml"))
	}
	service := in.Webhooks[0].Service
	var configurations []string
	for _, w := range in.Webhooks {
		configurations = append(configurations, strings.ToLower(w.Kind)+"/"+w.Configuration)
	}
	switch {
	case !in.Unreachable:
		c.remedy(None, "Meet what it asks for, or have its owner exempt this object", b.Shell.Kubectl("describe", configurations[0]))
		return c.orSkip(b.IsOverdue && len(c.Remedies) == 1, "To get it out of the way, set the operations of "+text.Safe(in.Name)+
			" to CREATE alone, and put them back afterwards. Meanwhile it checks no update", b.Shell.Kubectl("edit", configurations[0]))
	case in.IsServiceGone:
		c.detail("Its Service, " + service.String() + ", does not exist")
	case c.Reason != ControllerNotReady && service.Name != "":
		c.remedy(None, "Get that webhook running", b.Shell.Kubectl("describe", "service", service.Name, "-n", service.Namespace))
	}
	configurations = sets.List(sets.New(configurations...))
	if slices.ContainsFunc(in.Webhooks, func(w capi.Webhook) bool { return w.Mixed }) {
		return c.remedy(Skips, "If what served it is gone for good, take that webhook out. The others in its configuration call something else",
			b.Shell.Kubectl(append([]string{"edit"}, configurations...)...))
	}
	return c.remedy(Skips, "If what served it is gone for good, delete its configuration, whose checks are then skipped, and ask again",
		b.Shell.Kubectl(append([]string{"delete"}, configurations...)...))
}
