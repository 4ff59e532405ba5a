// Package configskew answers webhooks that were rendered from another config than this replica's, as happens until an upgrade has
// replaced every pod. The replica then trusts the webhook's matchCondition: the API server calls the guard only for what the newer
// config forbids, and the witness only for what it permits.
package configskew

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/pkg/policy"
)

// Reason marks a decision that rests on the matchCondition alone.
const Reason policy.Reason = "config-rollout"

// explain returns the verdict on a request that the matchCondition has judged. The replica's own verdict, which may be empty, stands
// if it agrees and accounts for every finalizer that is removed. The newer rule may protect more of them.
func explain(own policy.Verdict, req policy.Request, permitted bool) policy.Verdict {
	removed := removed(req)
	agrees := own.Decision != policy.Passed && (own.Decision == policy.Released) == permitted
	if agrees && accountsFor(own, req) {
		return own
	}

	v := policy.Verdict{Decision: policy.Denied, Reason: Reason, Finalizers: removed, Note: req.StatedReason(), Tool: own.Tool}
	escapes := len(removed) == 0 && req.Old != nil && len(req.Old.Finalizers) > 0 && !maps.Equal(req.Old.Labels, req.New.Labels)
	if escapes {
		v.Finalizers = req.Old.Finalizers
	}
	switch {
	case len(v.Finalizers) == 0: // Nothing is lost, so this is an auditing guard's report of a missing finalizer.
		v.Decision = policy.Injected
	case permitted:
		v.Decision = policy.Released
	case agrees && own.Decision == policy.Restored:
		v.Decision = policy.Restored
	}
	return v
}

func accountsFor(own policy.Verdict, req policy.Request) bool {
	return own.Decision != policy.Passed && sets.New(own.Finalizers...).HasAll(removed(req)...)
}

func removed(req policy.Request) []string {
	if req.Old == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(req.Old.Finalizers), sets.New(req.New.Finalizers...).Has)
}
