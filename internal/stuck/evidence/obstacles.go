package evidence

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

func (c *Case) sortTrials() {
	c.trials = trials{map[types.UID]string{}, map[schema.GroupResource]string{}}
	for _, trial := range c.Trials {
		answer, made := trial.Refusal.Get()
		o := c.ByUID(trial.Object)
		if !made || o == nil {
			continue
		}
		c.trials.byObject[o.Meta.UID] = answer
		if before, tried := c.trials.byKind[o.GroupResource()]; !tried || answer < before {
			c.trials.byKind[o.GroupResource()] = answer
		}
	}
}

// Obstacle is what stops the removal of a finalizer, whoever asks for it.
type Obstacle struct {
	capi.Refusal
	// Answer is the API server's, if the write was tried.
	Answer string
	// Webhooks are the one that refuses, and any others that are as dead. There are none if they could not be read.
	Webhooks []capi.Webhook
	// IsServiceGone says that the first of those calls a Service which does not exist.
	IsServiceGone bool
	// StopsController says that the controller itself has reported such a refusal.
	StopsController bool
}

// String begins a sentence about it.
func (in *Obstacle) String() string {
	switch {
	case in.Policy:
		return "The ValidatingAdmissionPolicy " + in.Name
	case len(in.Webhooks) > 0:
		return "The webhook " + in.Webhooks[0].String()
	}
	return "The webhook " + in.Name
}

// obstacleTo goes by a dry run, or else by what the controller says, or else by webhooks that have nothing behind them.
func (c *Case) obstacleTo(o *graph.Object, said Said) *Obstacle {
	reported := c.reportedRefusal(o, said)
	answer, tried := c.trials.byObject[o.Meta.UID]
	if !tried {
		answer, tried = c.trials.byKind[o.GroupResource()]
	}
	if !tried {
		answer = reported
	}
	refusal, isRefused := capi.ReadRefusal(answer)
	if tried && !isRefused {
		return nil
	}
	in := &Obstacle{Refusal: refusal, Answer: answer, StopsController: reported != ""}
	for _, w := range c.Controllers.Webhooks {
		switch {
		case !w.Covers(o.GroupResource()) || webhooks.IsOurs(w.Name):
		case w.Name == refusal.Name && (!refusal.Unreachable || strings.Contains(answer, w.Service.Name)):
			in.Webhooks = slices.Insert(in.Webhooks, 0, w)
		case w.Unavoidable && c.isDead(w):
			in.Webhooks = append(in.Webhooks, w)
		}
	}
	if len(in.Webhooks) == 0 && !isRefused {
		return nil
	}
	if !isRefused {
		in.Refusal = capi.Refusal{Name: in.Webhooks[0].Name, Unreachable: true}
	}
	if len(in.Webhooks) > 0 {
		service, _ := c.Controllers.ServiceOf(in.Webhooks[0])
		in.IsServiceGone = service.Gone
	}
	return in
}

// reportedRefusal returns the error in which the controller says that a webhook on this kind has stopped it, or "".
func (c *Case) reportedRefusal(o *graph.Object, said Said) string {
	for _, r := range said.OwnFailures.Where(Report.IsFromController) {
		refusal, found := capi.ReadRefusal(r.Text)
		isOnKind := func(w capi.Webhook) bool { return w.Name == refusal.Name && w.Covers(o.GroupResource()) }
		if found && !webhooks.IsOurs(refusal.Name) && slices.ContainsFunc(c.Controllers.Webhooks, isOnKind) {
			return r.Text
		}
	}
	return ""
}

func (c *Case) isDead(w capi.Webhook) bool {
	service, _ := c.Controllers.ServiceOf(w)
	behind := c.Controllers.Behind(w)
	return service.Gone || len(behind) > 0 && len(behind.Ready()) == 0
}
