package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/restmapper"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// Resolve reads a kind as kubectl does: a kind, a plural or a short name, with or without its group. Where two groups
// have that name, as on OpenShift, the one with a rule wins, and then Cluster API's.
func (c *Cluster) Resolve(ctx context.Context, kind string, rules []*policy.Rule) (capi.Resource, error) {
	cached := memory.NewMemCacheClient(c.Discovery)
	mapper := restmapper.NewShortcutExpander(restmapper.NewDeferredDiscoveryRESTMapper(cached), cached, nil)
	versioned, plain := schema.ParseResourceArg(strings.ToLower(kind))
	candidates, err := mapper.ResourcesFor(plain.WithVersion(""))
	if meta.IsNoMatchError(err) && versioned != nil {
		candidates, err = mapper.ResourcesFor(*versioned)
	}
	if meta.IsNoMatchError(err) {
		return capi.Resource{}, fmt.Errorf("the server has no resource type %q", kind)
	} else if err != nil {
		return capi.Resource{}, err
	}
	i := slices.IndexFunc(candidates, func(r schema.GroupVersionResource) bool {
		return slices.ContainsFunc(rules, func(rule *policy.Rule) bool { return rule.For(r.GroupResource()) != nil })
	})
	if i < 0 {
		i = slices.IndexFunc(candidates, func(r schema.GroupVersionResource) bool { return capi.IsInDomain(r.Group) })
	}
	return c.Find(ctx, candidates[max(i, 0)].GroupResource())
}

// Named is an object as the arguments of a command name it.
type Named struct{ Kind, Name string }

// ParseNames reads KIND/NAME... or KIND NAME..., and reports false for anything else.
func ParseNames(args []string) (names []Named, ok bool) {
	if len(args) > 1 && !strings.Contains(strings.Join(args, ""), "/") {
		for _, name := range args[1:] {
			names = append(names, Named{args[0], name})
		}
	} else {
		for _, arg := range args {
			kind, name, _ := strings.Cut(arg, "/")
			names = append(names, Named{kind, name})
		}
	}
	return names, len(names) > 0 && !slices.ContainsFunc(names, func(n Named) bool {
		return n.Kind == "" || n.Name == "" || strings.Contains(n.Name, "/")
	})
}
