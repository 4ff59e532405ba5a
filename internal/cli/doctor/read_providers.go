package doctor

import (
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/users"
	"github.com/topology-guard/topology-guard/internal/webhooks"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

func (r *reader) readProviders(ctx context.Context) {
	r.crds = readingOf(r.cluster.CRDs(ctx))
	r.managers = readingOf(r.cluster.Managers(ctx))
	if r.managers.err == nil {
		r.addUnlabelled(ctx)
	}
}

// addUnlabelled finds managers that have no label by the webhooks of their kinds, as why does. It finds none if a read fails.
func (r *reader) addUnlabelled(ctx context.Context) {
	unserved := slices.DeleteFunc(slices.Clone(r.crds.value), func(crd capi.CRD) bool {
		isItsManager := func(m capi.Manager) bool { return m.Provider == crd.Provider }
		return crd.Provider == "" || slices.ContainsFunc(r.managers.value, isItsManager)
	})
	if len(unserved) == 0 {
		return
	}
	validating, _ := r.cluster.Webhooks(ctx, capi.Validating)
	mutating, _ := r.cluster.Webhooks(ctx, capi.Mutating)
	var controllers capi.Controllers
	controllers.Webhooks = slices.DeleteFunc(slices.Concat(validating, mutating), func(w capi.Webhook) bool {
		return webhooks.IsOurs(w.Name) || !slices.ContainsFunc(unserved, func(crd capi.CRD) bool { return w.Covers(crd.GroupResource) })
	})
	if len(controllers.Webhooks) == 0 {
		return
	}
	controllers.Services, _ = r.cluster.Services(ctx, controllers.Webhooks)
	controllers.Managers, _ = r.cluster.Deployments(ctx)
	for _, crd := range unserved {
		for _, m := range controllers.Of(capi.Job{CRD: crd, Kind: strings.TrimSuffix(crd.Resource, "s"), Finalizer: policy.Any}) {
			m.Provider = crd.Provider
			if !slices.ContainsFunc(r.managers.value, m.Is) {
				r.managers.value = append(r.managers.value, m)
			}
		}
	}
}

func (r *reader) readAccounts(ctx context.Context) {
	r.accounts = map[string]reading[bool]{}
	for _, releaser := range r.allReleasers() {
		if users.IsServiceAccount(releaser) {
			r.accounts[releaser] = readingOf(r.accountExists(ctx, releaser))
		}
	}
}

func (r *reader) accountExists(ctx context.Context, releaser string) (found bool, err error) {
	namespace, name, _ := strings.Cut(strings.TrimPrefix(releaser, users.ServiceAccount), ":")
	if namespace == "" || name == "" {
		return false, nil
	}
	accounts := kube.BuiltIn("", "serviceaccounts")
	if !strings.Contains(releaser, "*") {
		_, err := r.cluster.Metadata.Resource(accounts.GroupVersionResource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return false, nil
		}
		return err == nil, err
	}
	pattern, err := users.Compile([]string{releaser})
	if err != nil {
		return false, err
	}
	accounts.Whole = false
	err = r.cluster.EachMetadata(ctx, accounts, func(account *metav1.ObjectMeta) error {
		found = found || pattern.Has(users.ServiceAccount+account.Namespace+":"+account.Name)
		return nil
	})
	return found, err
}
