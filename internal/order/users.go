package order

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/clusterapi"
)

// Few is how many of the objects that need another are named.
const Few = 3

// chain leads from some credentials, through any identities, to the object that is deleted with them.
type chain []*Object

func (c chain) end() *Object { return c[len(c)-1] }

// usersOf returns the objects with a finalizer that lead to an identity or a Secret. What Holders has may be out of date, so the
// first few, which are named, are read again. A proven user outweighs a kind that could not be read.
func usersOf(credentials Object, w World) ([]Object, error) {
	holders, unread := w.Holders()
	chains, err := chainsTo(&credentials, holders, w)
	if err != nil {
		return nil, err
	}
	var needs []Object
	for _, c := range chains {
		user := c.end()
		if len(needs) < Few {
			if user, err = confirm(c, w); err != nil {
				return nil, err
			}
		}
		if user != nil {
			needs = append(needs, *user)
		}
	}
	if len(needs) == 0 {
		return nil, unread
	}
	return needs, nil
}

// chainsTo takes an identity as a link, and never as a user. So credentials wait for no other credentials.
func chainsTo(credentials *Object, holders []*Object, w World) (chains []chain, err error) {
	seen := sets.New[types.UID](credentials.UID)
	for queue := []chain{{credentials}}; len(queue) > 0; queue = queue[1:] {
		for _, holder := range holders {
			linked, err := leadsTo(holder, queue[0].end(), w)
			if err != nil {
				return nil, err
			}
			if !linked || seen.Has(holder.UID) {
				continue
			}
			seen.Insert(holder.UID)
			longer := append(slices.Clone(queue[0]), holder)
			if clusterapi.IsCredential(holder.Kind) {
				queue = append(queue, longer)
			} else if len(holder.Finalizers) > 0 {
				chains = append(chains, longer)
			}
		}
	}
	slices.SortFunc(chains, func(a, b chain) int { return a.end().Compare(b.end().Reference) })
	return chains, nil
}

// confirm returns the end of a chain as it is now, or nil if the chain has broken.
func confirm(c chain, w World) (*Object, error) {
	target := c[0]
	for _, link := range c[1:] {
		fresh, err := w.Find(link.Reference)
		if fresh == nil || err != nil {
			return nil, err
		}
		if linked, err := leadsTo(fresh, target, w); !linked || err != nil {
			return nil, err
		}
		target = fresh
	}
	if len(target.Finalizers) == 0 {
		return nil, nil
	}
	return target, nil
}

// leadsTo reports whether the holder names the target.
func leadsTo(holder, target *Object, w World) (bool, error) {
	for _, reference := range holder.Credentials {
		switch {
		case reference.Name != target.Name || !strings.HasSuffix(target.Kind, reference.Kind): // OpenStack says only ClusterIdentity.
		case target.Namespace == "", target.Namespace == reference.Namespace:
			return true, nil
		case reference.Namespace == "" && slices.Contains(target.Owners, holder.UID):
			return true, nil
		case reference.Namespace == "": // An identity that has no namespace keeps its Secret in that of its manager.
			return w.HasManager(target.Namespace, holder.Resource)
		}
	}
	return false, nil
}
