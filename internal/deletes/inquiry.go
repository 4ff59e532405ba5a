package deletes

import (
	"cmp"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/users"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// World is the cluster, as one request finds it. Naming and NamedIn answer from memory, and may be a moment behind. The rest is
// as it is now.
type World interface {
	capi.Lookups
	// Briefly returns lookups that give up early. They are for checking what memory says, which stands if they fail.
	Briefly() capi.Lookups
	// NamedIn returns what objects outside a namespace may need in it. With an error, it returns what it has.
	NamedIn(namespace string) ([]capi.Reference, error)
	// Serves reports whether Find can read the kinds of an API group.
	Serves(group string) bool
	// List yields the metadata of a resource of Cluster API, in one namespace or with "" in all. It reads only as far as it is asked.
	List(resource schema.GroupResource, namespace string, selector labels.Selector) Objects
	// All yields, in the same way, all the objects that a CRD defines.
	All(defined capi.Type) Objects
	// IsGoing reports whether a namespace is being deleted.
	IsGoing(namespace string) (bool, error)
	// IsTool reports whether the user has the permission that tells a tool.
	IsTool(namespace string) (bool, error)
	// May reports whether the user has a right.
	May(right policy.Permission, namespace string) (bool, error)
}

// Objects is a list that ends with an error if it could not be read to its end.
type Objects = iter.Seq2[*capi.Object, error]

// where reads a whole list, and returns the objects that pass the test.
func where(objects Objects, test func(*capi.Object) bool) (found []*capi.Object, _ error) {
	for o, err := range objects {
		if err != nil {
			return found, err
		}
		if test(o) {
			found = append(found, o)
		}
	}
	return found, nil
}

// Collect reads a whole list. With an error, it returns what came before that.
func Collect(objects Objects) ([]*capi.Object, error) {
	return where(objects, func(*capi.Object) bool { return true })
}

// first reads a list up to the first object that passes the test. It returns nil if none does.
func first(objects Objects, test func(*capi.Object) bool) (*capi.Object, error) {
	for o, err := range objects {
		if err != nil || test(o) {
			return o, err
		}
	}
	return nil, nil
}

// inquiry is a request while it is being judged.
type inquiry struct {
	Request
	World
	// found has each object that has been looked up, so that several rows can ask for one Cluster.
	found map[capi.Reference]lookup
}

type lookup struct {
	object *capi.Object
	err    error
}

func newInquiry(req Request, w World) *inquiry {
	return &inquiry{Request: req, World: w, found: map[capi.Reference]lookup{}}
}

// byPerson returns the inquiry into a person's delete of another object.
func (q *inquiry) byPerson(o *capi.Object) *inquiry {
	return &inquiry{Request: Request{Object: o, Role: users.Person, Protection: q.Protection}, World: q.World, found: q.found}
}

func (q *inquiry) find(reference capi.Reference) (*capi.Object, error) {
	result, isKnown := q.found[reference]
	if !isKnown {
		result.object, result.err = q.Find(reference)
		q.found[reference] = result
	}
	return result.object, result.err
}

// isAmong reports whether the requester has one of the roles. It asks about a ServiceAccount only if the roles tell tools from controllers.
func (q *inquiry) isAmong(roles users.Role) (bool, error) {
	if q.Role == users.ToolOrController && roles.Overlaps(users.Tool) != roles.Overlaps(users.Controller) {
		isTool, err := q.IsTool(q.Object.Meta.Namespace)
		if err != nil {
			return false, err
		}
		q.Role = users.Controller
		if isTool {
			q.Role = users.Tool
		}
	}
	return q.Role.Overlaps(roles), nil
}

// ownersOf returns the object's owners that exist, and are Cluster API's or a provider's. It goes by their names and not their UIDs,
// as an owner that was restored from a backup will adopt the object again.
func (q *inquiry) ownersOf(o *capi.Object) (owners []*capi.Object, unread error) {
	for _, reference := range o.Meta.OwnerReferences {
		if !q.Serves(schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).Group) {
			continue
		}
		owner, err := q.find(capi.Reference{Namespace: o.Meta.Namespace, Kind: reference.Kind, Name: reference.Name})
		unread = cmp.Or(unread, err)
		if owner != nil {
			owners = append(owners, owner)
		}
	}
	return owners, unread
}

// maxOwners is how far up a Cluster is looked for. An address is four beneath its Machine, and owners may form a circle.
const maxOwners = 5

// clustersOf returns the existing Clusters that the object names, or else that its nearest owner names. A part that Cluster API has
// yet to adopt names none, but is usually called after its Cluster.
func (q *inquiry) clustersOf(o *capi.Object) (clusters []*capi.Object, unread error) {
	member := o
	for range maxOwners {
		if member.Cluster != "" {
			break
		}
		owners, err := q.ownersOf(member)
		if len(owners) == 0 {
			unread = err
			break
		}
		member = owners[0]
	}
	names := member.NamedClusters()
	isGuess := len(names) == 0 && o.Namespaced && o.Class == capi.ClusterPart
	if isGuess {
		names = []string{o.Meta.Name}
	}
	for _, name := range names {
		cluster, err := q.find(capi.Reference{Namespace: o.Meta.Namespace, Kind: capi.ClusterKind, Name: name})
		unread = cmp.Or(unread, err)
		if cluster != nil && (!isGuess || refersTo(cluster, o)) {
			clusters = append(clusters, cluster)
		}
	}
	return clusters, unread
}

// clusterOf returns the first Cluster of any of the objects that passes the test, or nil.
func (q *inquiry) clusterOf(test func(*capi.Object) bool, objects ...*capi.Object) (_ *capi.Object, unread error) {
	for _, o := range objects {
		clusters, err := q.clustersOf(o)
		if i := slices.IndexFunc(clusters, test); i >= 0 {
			return clusters[i], nil
		}
		unread = cmp.Or(unread, err)
	}
	return nil, unread
}

// isMoving reports whether the object's mark is that of a clusterctl move which is under way. A move pauses every Cluster in its
// namespace, so a mark beside a Cluster that runs was left by one that was abandoned. A move marks nothing that has no namespace.
func (q *inquiry) isMoving() (bool, error) {
	o := q.Object
	if !o.Has(capi.MoveAnnotation) || !o.Namespaced {
		return false, nil
	}
	members := []*capi.Object{o}
	if o.Class == capi.Credential {
		// What is not known to use it does not hold a move up.
		dependants, _ := usersOf(o, q.Briefly())
		members = append(members, slices.DeleteFunc(dependants, func(user *capi.Object) bool {
			return user.Meta.Namespace != o.Meta.Namespace
		})...)
	}
	running, err := q.clusterOf(func(cluster *capi.Object) bool { return !cluster.Paused }, members...)
	return running == nil, err
}

// markedSince returns the object if it has got the mark of clusterctl move, which the request's copy lacks. The API server first
// asks about its cache's copy, and a move deletes straight after it has marked. A refusal would not hold the move up, as the
// server then asks again, but the log would tell of one.
func (q *inquiry) markedSince() *capi.Object {
	o := q.Object
	if o.Has(capi.MoveAnnotation) || !o.Namespaced || !o.BelongsToClusterAPI() {
		return nil
	}
	if !q.isClusterPaused() {
		return nil
	}
	current, _ := q.Briefly().Find(o.Reference()) // If a read fails, the refusal stands.
	if current == nil || current.Meta.UID != o.Meta.UID || !current.Has(capi.MoveAnnotation) {
		return nil
	}
	return current
}

// isClusterPaused reports whether the object is a paused Cluster, or is known to belong to one.
func (q *inquiry) isClusterPaused() bool {
	if q.Object.IsCluster() {
		return q.Object.Paused
	}
	paused, _ := q.clusterOf(func(cluster *capi.Object) bool { return cluster.Paused }, q.Object)
	return paused != nil
}
