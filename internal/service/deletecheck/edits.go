package deletecheck

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/edits"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/review"
	"github.com/topology-guard/topology-guard/internal/users"
	"github.com/topology-guard/topology-guard/internal/webhooks"
	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// update is an edit of a Cluster, with the record that each decision on it starts from.
type update struct {
	edits.Edit
	record audit.Record
}

func readUpdate(req *admission.Request, route webhooks.Route) (u update, _ error) {
	if review.Resource(req) != capi.Clusters {
		return u, fmt.Errorf("an update of %s is not one of a Cluster", review.Resource(req))
	}
	if err := errors.Join(json.Unmarshal(req.OldObject.Raw, &u.Old), json.Unmarshal(req.Object.Raw, &u.New)); err != nil {
		return u, err
	}
	u.Protection = route.Protection
	u.record = review.NewRecord(req, &u.Old.Metadata)
	u.record.Rule, u.record.Enforced = edits.Rule, route.Mode == deletes.Deny
	return u, nil
}

func (u update) decided(decision policy.Decision, reason policy.Reason) audit.Record {
	record := u.record
	record.Decision, record.Reason = decision, reason
	return record
}

// judgeEdit answers the mutating webhook. Its filter sends no manager and no controller, so a ServiceAccount is a tool.
func (c *Checker) judgeEdit(u update) admission.Response {
	resp := admission.Allowed("")
	if len(u.DroppedWorkers()) > 0 && u.StatedReason() == "" {
		refusal := u.decided(policy.Denied, deletes.IsProtected)
		if refusal.Enforced {
			return c.report(refusal, admission.Denied(u.Denial()))
		}
		resp = c.report(refusal, resp.WithWarnings(review.Warning(" (audit mode): would have refused this write: %s", u.Loss())))
	}
	if !users.IsServiceAccount(u.record.User) {
		return resp
	}
	for _, r := range repairsOf(u.Edit) {
		verb := " (audit mode): would have put back"
		if u.record.Enforced {
			verb, resp.Patches = " put back", append(resp.Patches, r.patch)
		}
		resp = c.report(u.decided(policy.Restored, r.reason), resp.WithWarnings(review.Warning("%s %s", verb, r.words)))
	}
	return resp
}

// repair puts back one thing that a tool has dropped.
type repair struct {
	reason policy.Reason
	patch  jsonpatch.Operation
	words  string
}

// repairsOf sets whole maps, since "add" then works whether or not the new object still has the map.
func repairsOf(e edits.Edit) (repairs []repair) {
	restored := func(key string, old, current map[string]string) map[string]string {
		all := map[string]string{key: old[key]}
		maps.Copy(all, current)
		return all
	}
	old, current := e.Old.Metadata, e.New.Metadata
	if e.DropsLabel() {
		repairs = append(repairs, repair{
			edits.Unprotect, jsonpatch.NewOperation("add", "/metadata/labels", restored(deletes.ProtectLabel, old.Labels, current.Labels)),
			"the label " + deletes.ProtectLabel + " of " + e.Subject() + `. To end its protection from Git, set that label to "false"`,
		})
	}
	pause := "the pause of " + e.Subject() + ", which is being deleted. Unpausing destroys it, so that is left to a person"
	if e.DropsPause() {
		repairs = append(repairs, repair{edits.Unpause, jsonpatch.NewOperation("add", "/spec/paused", true), pause})
	}
	if e.DropsPauseAnnotation() {
		annotations := restored(capi.PausedAnnotation, old.Annotations, current.Annotations)
		repairs = append(repairs, repair{edits.Unpause, jsonpatch.NewOperation("add", "/metadata/annotations", annotations), pause})
	}
	return repairs
}

// logEdit answers the open webhook, which is sent the edits that pass and must leave a line.
func (c *Checker) logEdit(ctx context.Context, u update, patience time.Duration) admission.Response {
	resp := admission.Allowed("")
	if reason := u.StatedReason(); reason != "" && len(u.DroppedWorkers()) > 0 {
		record := u.decided(policy.Released, policy.ReasonStated)
		record.Note = strings.TrimSpace(reason)
		resp = c.report(record, resp)
	}
	if !u.Unprotects() {
		return resp
	}
	record := u.decided(audit.Unprotected, deletes.Requested)
	record.Rule = deletes.Rule
	resp = c.report(record, resp) // The line must not wait for the read below.
	const unprotected = ": %s is no longer protected. Any delete now destroys it, even one that was refused before"
	resp = resp.WithWarnings(review.Warning(unprotected, u.Subject()))
	user, err := c.waitingToDelete(ctx, u.Edit, patience)
	switch {
	case user != "":
		return resp.WithWarnings(review.Warning(": %s keeps trying to delete it, and that will now go through. "+
			"If that is not meant, protect it again at once", user))
	case err != nil:
		return resp.WithWarnings(review.Warning(" could not see whether a tool is waiting to delete it: %v", err))
	}
	return resp
}

// waitingToDelete returns a program that was lately refused the Cluster's delete, or "". It goes by Events, as another replica may
// have made the refusal.
func (c *Checker) waitingToDelete(ctx context.Context, e edits.Edit, patience time.Duration) (waiting string, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	query := kube.BuiltIn("", "events")
	query.Namespace = e.Old.Metadata.Namespace
	query.Fields = fields.Set{"involvedObject.uid": string(e.Old.Metadata.UID), "reason": webhooks.DeleteRefused}.String()
	err = kube.EachAs(ctx, c.Reader, query, func(event *corev1.Event) {
		if user := webhooks.DecisionIn(event.Annotations).User; deletes.KeepsTrying(user, time.Since(event.LastTimestamp.Time)) {
			waiting = user
		}
	})
	return waiting, err
}
