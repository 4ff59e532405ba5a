package graph

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/topology-guard/topology-guard/internal/cli/connection"
	"github.com/topology-guard/topology-guard/internal/cluster"
	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/discovery"
	"github.com/topology-guard/topology-guard/internal/text"
)

// DefaultStuckAfter is how long a controller is given for a deletion.
const DefaultStuckAfter = 10 * time.Minute

// parallel is how many kinds are read at once. Each holds a page in memory.
const parallel = 4

// Reader reads graphs. It learns the kinds once.
type Reader struct {
	*connection.Session
	StuckAfter time.Duration
	// Keep picks the live objects to hold of a Type with no CRD. If it is nil, all are.
	Keep func(*Object) bool

	types  []*Type
	unread []Unread
}

// Unread is something that could not be read.
type Unread struct {
	What  string `json:"what"`
	Error string `json:"error"`
	// hides says that objects of Cluster API or a provider may be there, and crd which, if that is known.
	hides bool
	crd   *clusterapi.CRD
}

// NotRead describes a failure that hides no object of Cluster API or a provider.
func NotRead(what string, err error) Unread {
	return Unread{What: what, Error: text.Line(err.Error(), 400)}
}

func hidden(what string, crd *clusterapi.CRD, err error) Unread {
	u := NotRead(what, err)
	u.hides, u.crd = true, crd
	return u
}

// NewReader finds the kinds of Cluster API and its providers.
func NewReader(ctx context.Context, s *connection.Session, stuckAfter time.Duration) (*Reader, error) {
	if stuckAfter < 0 {
		return nil, errors.New("--stuck-after must not be negative")
	}
	r := &Reader{Session: s, StuckAfter: stuckAfter}
	if s.RulesErr != nil {
		r.unread = append(r.unread, NotRead("the installed rules", s.RulesErr))
	}
	crds, err := s.CRDs(ctx)
	if err != nil {
		r.unread = append(r.unread, hidden("the list of CRDs", nil, err))
		crds = r.guessCRDs(ctx)
	}
	served, failed := map[string][]discovery.Resource{}, map[string]error{}
	for _, crd := range crds {
		if _, asked := served[crd.Group]; !asked {
			served[crd.Group], failed[crd.Group] = discovery.Group(ctx, s.Discovery, crd.Group)
		}
		switch i := slices.IndexFunc(served[crd.Group], func(r discovery.Resource) bool { return r.Resource == crd.Resource }); {
		case i >= 0:
			r.types = append(r.types, &Type{served[crd.Group][i], &crd})
		case failed[crd.Group] != nil:
			r.unread = append(r.unread, hidden(crd.String(), &crd, failed[crd.Group]))
		default:
			r.unread = append(r.unread, hidden(crd.String(), &crd, errors.New("its CRD is there, but no version of it is served")))
		}
	}
	return r, ctx.Err()
}

// guessCRDs goes by discovery, which anyone may read. It misses a provider that has an API group of its own.
func (r *Reader) guessCRDs(ctx context.Context) (crds []clusterapi.CRD) {
	groups, err := r.Discovery.ServerGroups()
	if err != nil {
		return nil
	}
	for _, group := range groups.Groups {
		if !strings.HasSuffix(group.Name, clusterapi.Group) {
			continue
		}
		resources, _ := discovery.Group(ctx, r.Discovery, group.Name) // The result is known to be incomplete anyway.
		for _, resource := range resources {
			if crd, ours := clusterapi.ReadCRD(&metav1.ObjectMeta{Name: resource.GroupResource().String()}); ours {
				crds = append(crds, crd)
			}
		}
	}
	return crds
}

// Add makes a resource part of the graphs that are read from now on.
func (r *Reader) Add(resource discovery.Resource) *Type {
	if t := r.typeOf(resource.GroupResource()); t != nil {
		return t
	}
	r.types = append(r.types, &Type{Resource: resource})
	return r.types[len(r.types)-1]
}

func (r *Reader) typeOf(resource schema.GroupResource) *Type {
	if i := slices.IndexFunc(r.types, func(t *Type) bool { return t.GroupResource() == resource }); i >= 0 {
		return r.types[i]
	}
	return nil
}

// Read reads a namespace, or with "" all of them. What it cannot read is in the graph's Unread.
func (r *Reader) Read(ctx context.Context, namespace string) (*Graph, error) {
	return r.read(ctx, namespace, func(t *Type) bool { return t.Namespaced || t.CRD == nil || namespace == "" })
}

func (r *Reader) read(ctx context.Context, namespace string, wanted func(*Type) bool) (*Graph, error) {
	objects, errs := make([][]*Object, len(r.types)), make([]error, len(r.types))
	for phase := range phases {
		var group errgroup.Group
		group.SetLimit(parallel)
		for i, t := range r.types {
			if wanted(t) && phaseOf(t) == phase {
				group.Go(func() error { objects[i], errs[i] = r.list(ctx, t, namespace); return nil })
			}
		}
		_ = group.Wait() // Each error is in errs.
	}
	g := &Graph{Reader: r, Objects: slices.Concat(objects...), Unread: slices.Clone(r.unread)}
	for i, t := range r.types {
		if errs[i] != nil && t.CRD != nil {
			g.Unread = append(g.Unread, hidden(t.GroupResource().String(), t.CRD, errs[i]))
		} else if errs[i] != nil {
			g.Unread = append(g.Unread, NotRead(t.GroupResource().String(), errs[i]))
		}
	}
	g.link()
	if slices.ContainsFunc(g.Objects, (*Object).Terminating) {
		g.readSurroundings(ctx, namespace)
	}
	return g, context.Cause(ctx)
}

const phases = 3

// phaseOf orders the reads so that no reference to a template is missed. What is created meanwhile can only add
// references, and one passes from a MachineDeployment to its MachineSet.
func phaseOf(t *Type) int {
	switch {
	case clusterapi.IsTemplate(t.Kind):
		return 0
	case t.GroupResource() == clusterapi.MachineSets:
		return 2
	}
	return 1
}

func (r *Reader) list(ctx context.Context, t *Type, namespace string) (objects []*Object, err error) {
	query := cluster.Query{Resource: t.Resource, Namespace: namespace, Whole: t.CRD != nil}
	err = r.Each(ctx, query, func(raw []byte) error {
		o, err := Decode(t, raw)
		if err == nil && (t.CRD != nil || o.Terminating() || r.Keep == nil || r.Keep(o)) {
			objects = append(objects, o)
		}
		return err
	})
	return objects, err
}

// Incomplete tells the user what was not read, and returns an error if there is any such thing.
func (g *Graph) Incomplete() error {
	var all []string
	for _, u := range g.Unread {
		g.Note("could not read %s: %s", u.What, u.Error)
		all = append(all, u.What)
	}
	if all == nil {
		return nil
	}
	return fmt.Errorf("the answer is incomplete, as this was not read: %s", text.List(all, 5))
}
