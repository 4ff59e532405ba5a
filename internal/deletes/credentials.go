package deletes

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/users"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// This file has the rows on what other objects are deleted with: credentials and zones.

// Few is how many of the objects that need another are named.
const Few = 3

// credentialsInUse refuses what is known to be needed, whatever else is unknown. So each exception holds only if it could be read.
func credentialsInUse(q *inquiry) (*Refusal, error) {
	o := q.Object
	dependants, unread := usersOf(o, mayBeHome{q.Briefly(), o.Meta.Namespace})
	if len(dependants) == 0 {
		return nil, unread
	}
	if q.isHalfOfReplacement() || q.isProviderOf(dependants) {
		return nil, nil
	}
	isHeld := slices.ContainsFunc(dependants, func(user *capi.Object) bool { return user.Keeps(o) })
	if !isHeld {
		return neededBy(adviseOnCredentials, dependants...), nil
	}
	// A Secret that its provider holds goes on working, but can never be live again. That is too much for a protected Cluster.
	protector, err := q.clusterOf(q.protects, dependants...)
	if protector == nil && err == nil {
		return nil, nil
	}
	return &Refusal{Protector: protector, NeededBy: dependants, advice: adviseOnCredentials}, nil
}

// mayBeHome takes a Secret's namespace for that of a provider's manager if that cannot be looked up. The Secret has the name that
// an identity gives, which is reason enough to keep it for now.
type mayBeHome struct {
	capi.Lookups
	namespace string
}

func (l mayBeHome) Homes(t *capi.Type) ([]string, error) {
	homes, err := l.Lookups.Homes(t)
	if err != nil {
		return []string{l.namespace}, nil //nolint:nilerr // Not knowing is the answer here.
	}
	return homes, nil
}

// isHalfOfReplacement reports whether Helm or clusterctl deletes the Secret only to create it again.
func (q *inquiry) isHalfOfReplacement() bool {
	if !q.Object.IsReplacedByDelete() || q.Role.Overlaps(users.Sweeper|users.Collector) {
		return false
	}
	isGoing, err := q.IsGoing(q.Object.Meta.Namespace)
	return err == nil && !isGoing
}

// isProviderOf reports whether the requester is the controller of one of the objects. vSphere's, for one, deletes its Secret just
// before it removes its own finalizer, and would wait for ever.
func (q *inquiry) isProviderOf(dependants []*capi.Object) bool {
	isController, err := q.isAmong(users.Controller)
	if err != nil || !isController {
		return false
	}
	hasEveryRight, err := q.IsTool(dependants[0].Meta.Namespace)
	if err != nil {
		return false
	}
	home, _, _ := strings.Cut(strings.TrimPrefix(q.User, users.ServiceAccount), ":")
	isProvider := func(user *capi.Object) bool {
		if hasEveryRight { // Its permissions say nothing then, so it is known by its namespace.
			homes, _ := q.Homes(user.Type)
			return slices.Contains(homes, home)
		}
		writeStatus := policy.Permission{Verb: "patch", Group: user.Group, Resource: user.Resource + "/status"}
		mayWriteStatus, _ := q.May(writeStatus, user.Meta.Namespace)
		return mayWriteStatus
	}
	return slices.ContainsFunc(oneOfEachResource(dependants), isProvider)
}

func oneOfEachResource(objects []*capi.Object) (some []*capi.Object) {
	for _, o := range objects {
		if !slices.ContainsFunc(some, func(seen *capi.Object) bool { return seen.Is(*o.Type) }) {
			some = append(some, o)
		}
	}
	return some
}

// takesSecretAlong keeps an identity that nothing uses, if its provider would delete a Secret that a protected Cluster uses by way
// of another identity. That is what a rename in Git comes to.
func takesSecretAlong(q *inquiry) (*Refusal, error) {
	identity := q.Object
	if provider, _ := identity.Facts(); !provider.TakesSecret {
		return nil, nil
	}
	homes, unread := q.Homes(identity.Type)
	if len(homes) == 0 { // Wherever the manager runs, two identities that give one name mean one Secret.
		homes = []string{""}
	}
	var dependants []*capi.Object
	for _, secret := range identity.Credentials {
		for _, secret.Namespace = range homes {
			some, err := usersOf(standIn(secret), q.Briefly())
			dependants, unread = append(dependants, some...), cmp.Or(unread, err)
		}
	}
	protector, err := q.clusterOf(q.protects, dependants...)
	if protector == nil {
		return nil, cmp.Or(unread, err)
	}
	return &Refusal{Protector: protector, advice: adviseOnIdentity}, nil
}

// standIn is a Secret or an identity of which only a reference is known. The service may read no Secret.
func standIn(reference capi.Reference) *capi.Object {
	t := &capi.Type{Kind: reference.Kind, Namespaced: true}
	return new(capi.NewObject(t, &capi.Record{Meta: metav1.ObjectMeta{Namespace: reference.Namespace, Name: reference.Name}}))
}

func zoneInUse(q *inquiry) (*Refusal, error) {
	dependants, unread := usersOf(q.Object, q.World)
	return neededBy(adviseOnOrder, dependants...), unread
}

// usersOf reads again the first few, which are named, as memory may be out of date. One that cannot be read again counts as it
// was last known. With an error, there may be more.
func usersOf(target *capi.Object, l capi.Lookups) (dependants []*capi.Object, unread error) {
	uses, unread := capi.Uses(l, target)
	for _, use := range uses {
		user := use.User()
		if len(dependants) < Few {
			if fresh, err := confirm(use, l); err == nil {
				user = fresh
			}
		}
		if user != nil {
			dependants = append(dependants, user)
		}
	}
	return dependants, unread
}

// confirm returns the user as it is now, or nil if the use has ended.
func confirm(use capi.Use, l capi.Lookups) (*capi.Object, error) {
	target := use[0]
	for _, link := range use[1:] {
		if link.IsCore() { // Those are not watched, and so were read a moment ago.
			return link, nil
		}
		fresh, err := l.Find(link.Reference())
		if fresh == nil || err != nil {
			return nil, err
		}
		if names, err := capi.Names(l, fresh, target); !names || err != nil {
			return nil, err
		}
		target = fresh
	}
	if hasWork, err := capi.HasCleanupAhead(l, target); !hasWork || err != nil {
		return nil, err
	}
	return target, nil
}
