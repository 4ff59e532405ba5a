package causes

import "github.com/topology-guard/topology-guard/internal/stuck/graph"

// WebhookRefuses says that someone else's webhook or policy refuses the removal of the finalizer.
const WebhookRefuses Reason = "webhook-refuses"

var webhookRefuses = definition{word: WebhookRefuses, rank: 80, check: (*Diagnosis).webhookRefuses, mayGiveUp: true}

// webhookRefuses gives way to any other trouble that is reported, as a webhook may refuse people and let the controller through.
func (d *Diagnosis) webhookRefuses(o *graph.Object) *Cause {
	in, found := d.obstacleTo(o)
	if !found {
		return nil
	}
	var isToBlame bool
	switch {
	case d.controllerFailing(o) != nil:
		isToBlame = in.Unreachable || d.reportedRefusal(o) != ""
	case d.controllerAbsent(o) == nil:
		isToBlame = in.Unreachable || d.waited(o) >= d.Patience.Stuck
	}
	if !isToBlame {
		return nil
	}
	c := &Cause{Reason: WebhookRefuses, Message: in.who() + " refuses the update that removes its finalizer", Obstructed: true}
	return d.clearWay(c.detail(in.answer), in).remedy(None, thenRetry, d.retryCommand(o))
}
