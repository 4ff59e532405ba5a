package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/cluster"
	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/discovery"
	"github.com/topology-guard/topology-guard/internal/shell"
	"github.com/topology-guard/topology-guard/internal/users"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

const (
	serviceAccount = "system:serviceaccount:"
	anyAccount     = serviceAccount + "*:*"
)

func (d *doctor) releasers(ctx context.Context) {
	lists := d.releaserLists()
	all := sets.New[string]()
	for _, list := range lists {
		all.Insert(list.List...)
	}

	absent := sets.New[string]() // A pattern is never absent, as more ServiceAccounts may come.
	for _, releaser := range sets.List(all) {
		switch found, err := d.exists(ctx, releaser); {
		case !strings.HasPrefix(releaser, serviceAccount):
			d.report(checkReleasers, NotChecked, releaser+" is not a ServiceAccount", "")
		case d.stopped(checkReleasers, err, fixTryAgain()):
		case found:
			d.report(checkReleasers, OK, releaser+" exists", "")
		case strings.Contains(releaser, "*"):
			d.report(checkReleasers, Warning, "no ServiceAccount matches "+releaser+"; that is right only if one is yet to come", "")
		default:
			absent.Insert(releaser)
		}
	}
	d.correctReleasers(lists, absent)
	d.unknownRemovers()
	for _, l := range lists {
		if _, users := d.removers(l); slices.Contains(l.List, anyAccount) && len(users) > 0 {
			d.report(checkReleasers, OK, l.Key+" admits any ServiceAccount. To admit only the providers that are installed now, first look "+
				"for other removers with topology-guard audit. Then, "+d.fixValues(shell.Setting{Key: l.Key, List: sets.List(users)}), "")
		}
	}
}

// releaserList is one value that lists releasers, and the enabled rules that use it.
type releaserList struct {
	shell.Setting
	rules []*policy.Rule
}

func (d *doctor) releaserLists() (lists []releaserList) {
	shared := releaserList{Setting: shell.Setting{Key: "releasers", List: d.config.Releasers}}
	for _, rule := range d.config.Rules {
		// Chart 0.1.0 copies the shared list into each rule.
		if rule.ReleasersPath() != shared.Key && (d.stamped() || d.installed == nil || !slices.Equal(rule.Releasers, shared.List)) {
			lists = append(lists, releaserList{shell.Setting{Key: rule.ReleasersPath(), List: rule.Releasers}, []*policy.Rule{rule}})
		} else {
			shared.rules = append(shared.rules, rule)
		}
	}
	if shared.rules != nil {
		lists = append([]releaserList{shared}, lists...)
	}
	return lists
}

// removers returns the managers whose finalizers the list's rules protect, and their user names.
func (d *doctor) removers(l releaserList) (managers clusterapi.Managers, users sets.Set[string]) {
	users = sets.New[string]()
	for _, rule := range l.rules {
		for _, crd := range d.covered(rule) {
			for _, finalizer := range rule.Finalizers {
				// A name that gives nothing away is still the provider's, unless the rule admits a controller of the user's own.
				if finalizer == policy.Any || crd.Claims(finalizer) || crd.Provider != clusterapi.CoreProvider && d.onlyManagers(rule) {
					managers = append(managers, d.managers.Of(crd, finalizer)...)
				}
			}
		}
	}
	for _, m := range managers {
		users.Insert(m.User())
	}
	return managers, users
}

func (d *doctor) onlyManagers(rule *policy.Rule) bool {
	return !slices.ContainsFunc(rule.Releasers, func(releaser string) bool {
		return !slices.ContainsFunc(d.managers, func(m clusterapi.Manager) bool { return m.User() == releaser })
	})
}

// unknownRemovers warns of a rule that admits only the shared releasers, where its finalizer is not known to be theirs.
func (d *doctor) unknownRemovers() {
	for _, rule := range d.config.Rules {
		if rule.ReleasersPath() != "releasers" || slices.Contains(rule.Releasers, anyAccount) {
			continue
		}
		for _, crd := range d.covered(rule) {
			if slices.ContainsFunc(rule.Finalizers, func(f string) bool {
				if crd.Provider == clusterapi.CoreProvider {
					return f != policy.Any && !crd.Claims(f)
				}
				return len(d.managers.Of(crd, f)) == 0
			}) {
				d.report(checkReleasers, Warning, fmt.Sprintf("the controller behind rule %s on %s was not found. Unless it is one of %q, "+
					"name it in rules.%[1]s.releasers, or deletions will wait", rule.Name, crd.GroupResource, rule.Releasers), "")
				break
			}
		}
	}
}

// correctReleasers reports what the lists lack or have too much of, with one fix that puts them all right.
func (d *doctor) correctReleasers(lists []releaserList, absent sets.Set[string]) {
	status, lead := Warning, ""
	var problems []string
	var settings []shell.Setting
	for _, l := range lists {
		right := slices.DeleteFunc(slices.Clone(l.List), absent.Has)
		managers, _ := d.removers(l)
		for _, m := range managers {
			if !l.rules[0].IsReleaser(m.User()) && !slices.Contains(right, m.User()) {
				status, right = Failed, append(right, m.User())
				problems = append(problems, fmt.Sprintf("the manager of %s runs as %s, which is not in %s, so deletions will wait", m.Provider, m.User(), l.Key))
			}
		}
		if gone := sets.List(absent.Intersection(sets.New(l.List...))); len(gone) > 0 {
			problems = append(problems, strings.Join(gone, ", ")+" in "+l.Key+" does not exist")
			if len(managers) == 0 { // So doctor does not know who should be there.
				status, right = Failed, append(right, "USER")
				lead = "take the user name of the finalizer's controller as USER; topology-guard audit shows who is denied. Then, "
			}
		}
		if !slices.Equal(right, l.List) {
			settings = append(settings, shell.Setting{Key: l.Key, List: right})
		}
	}
	if problems != nil {
		d.report(checkReleasers, status, strings.Join(problems, "; "), lead+d.fixValues(settings...))
	}
}

// exists takes any user who is not a ServiceAccount on trust.
func (d *doctor) exists(ctx context.Context, releaser string) (found bool, err error) {
	rest, ok := strings.CutPrefix(releaser, serviceAccount)
	if !ok {
		return true, nil
	}
	namespace, name, _ := strings.Cut(rest, ":")
	if namespace == "" || name == "" {
		return false, nil
	}
	accounts := discovery.Resource{GroupVersionResource: corev1.SchemeGroupVersion.WithResource("serviceaccounts"), Namespaced: true}
	if !strings.Contains(rest, "*") {
		_, err := d.Metadata.Resource(accounts.GroupVersionResource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return false, nil
		}
		return err == nil, err
	}
	pattern, err := users.Compile([]string{releaser})
	if err != nil {
		return false, err
	}
	err = d.EachMetadata(ctx, cluster.Query{Resource: accounts}, func(account *metav1.ObjectMeta) error {
		found = found || pattern.Has(serviceAccount+account.Namespace+":"+account.Name)
		return nil
	})
	return found, err
}
