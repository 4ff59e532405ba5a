package policy

import (
	"slices"

	"github.com/topology-guard/topology-guard/internal/capi/providers"
	"github.com/topology-guard/topology-guard/internal/users"
)

// releasers are the users that a rule admits, whatever their permissions.
type releasers struct {
	admitted users.Set
	// known holds the releasers that are taken to be controllers. The pattern for every ServiceAccount is left out, as it matches
	// tools too.
	known users.Set
}

func compileReleasers(spec Spec, controllers []string) (r releasers, err error) {
	admitted := spec.Releasers
	if spec.AnyController {
		admitted = slices.Concat(admitted, controllers)
	}
	if r.admitted, err = users.Compile(admitted); err != nil {
		return r, err
	}
	named := without(spec.Releasers, []string{users.AnyServiceAccount})
	r.known, err = users.Compile(slices.Concat(named, controllers))
	return r, err
}

// IsReleaser reports whether the rule admits the user by name. Under AnyController it admits others by their permissions.
func (r *Rule) IsReleaser(user string) bool {
	return r.releasers.admitted.Has(user)
}

// ReleasersPath is the key in the config that holds the rule's releasers.
func (r *Rule) ReleasersPath() string {
	if r.ownReleasers {
		return "rules." + r.Name + ".releasers"
	}
	return "releasers"
}

// MayBeTool reports whether Decide goes by Request.Tool. It does when a ServiceAccount that is not a known controller
// removes a finalizer of Cluster API or a provider.
func (r *Rule) MayBeTool(req Request) bool {
	isStranger := users.IsServiceAccount(req.User) && !r.releasers.known.Has(req.User)
	return isStranger && slices.ContainsFunc(r.lost(req), providers.IsReserved)
}

// admits reports whether the user is a releaser, by name or by its permissions.
func (r *Rule) admits(user string, isTool bool) bool {
	isController := users.IsServiceAccount(user) && !isTool
	return r.IsReleaser(user) || r.AnyController && isController
}

// dropsByAccident reports whether a releaser's strip of a live object is to be undone.
func (r *Rule) dropsByAccident(req Request) bool {
	overwrites := func(added string) bool {
		return slices.Contains(r.RestoreWhenAdding, added) || slices.Contains(r.RestoreWhenAdding, Any)
	}
	return r.Inject || slices.ContainsFunc(without(req.New.Finalizers, req.Old.Finalizers), overwrites)
}
