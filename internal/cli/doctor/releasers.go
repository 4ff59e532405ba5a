package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/cli/cluster"
	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/discovery"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

const serviceAccount = "system:serviceaccount:"

func (d *doctor) releasers(ctx context.Context) {
	managers, managersErr := d.managers(ctx)
	identities := sets.New[string]()
	for _, manager := range managers {
		identities.Insert(serviceAccount + manager.Namespace + ":" + cmp.Or(manager.Spec.Template.Spec.ServiceAccountName, "default"))
	}
	lists := d.releaserLists()
	all := sets.New[string]()
	for _, list := range lists {
		all.Insert(list.list...)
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
	d.correctReleasers(lists, sets.List(identities), absent)
	if slices.ContainsFunc(d.config.Rules, forClusterAPI) && !d.stopped(checkGate, managersErr, fixTryAgain()) {
		d.gate(managers)
	}
}

func forClusterAPI(rule *policy.Rule) bool { return rule.Group == clusterapi.Group }

// releaserList is one value that lists releasers, and the enabled rules that use it.
type releaserList struct {
	setting
	rules []*policy.Rule
}

func (d *doctor) releaserLists() (lists []releaserList) {
	shared := releaserList{setting: setting{key: "releasers", list: d.config.Releasers}}
	for _, rule := range d.config.Rules {
		// Chart 0.1.0 copies the shared list into each rule.
		if d.config.OwnReleasers.Has(rule.Name) && (d.stamped() || d.installed == nil || !slices.Equal(rule.Releasers, shared.list)) {
			lists = append(lists, releaserList{setting{key: "rules." + rule.Name + ".releasers", list: rule.Releasers}, []*policy.Rule{rule}})
		} else {
			shared.rules = append(shared.rules, rule)
		}
	}
	if shared.rules != nil {
		lists = append([]releaserList{shared}, lists...)
	}
	return lists
}

// correctReleasers reports what the lists lack or have too much of, with one fix that puts them all right.
func (d *doctor) correctReleasers(lists []releaserList, managers []string, absent sets.Set[string]) {
	status, lead := Warning, ""
	var problems []string
	var settings []setting
	for _, l := range lists {
		right := slices.DeleteFunc(slices.Clone(l.list), absent.Has)
		managed := len(managers) > 0 && slices.ContainsFunc(l.rules, forClusterAPI)
		if lacking := slices.DeleteFunc(slices.Clone(managers), l.rules[0].IsReleaser); managed && len(lacking) > 0 {
			status, right = Failed, append(right, lacking...)
			problems = append(problems, "Cluster API's manager runs as "+strings.Join(lacking, ", ")+", which is not in "+l.key+", so deletions will wait")
		}
		if gone := sets.List(absent.Intersection(sets.New(l.list...))); len(gone) > 0 {
			problems = append(problems, strings.Join(gone, ", ")+" in "+l.key+" does not exist")
			if !managed { // So doctor does not know who should be there.
				status, right = Failed, append(right, "USER")
				lead = "take the user name of the finalizer's controller as USER; topology-guard audit shows who is denied. Then, "
			}
		}
		if !slices.Equal(right, l.list) {
			settings = append(settings, setting{key: l.key, list: right})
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
	pattern := policy.Spec{Resource: accounts.Resource, Finalizers: []string{"any"}, Releasers: []string{releaser}}
	rules, err := policy.Compile(policy.Config{Mode: policy.ModeAudit, Rules: map[string]policy.Spec{"pattern": pattern}})
	if err != nil {
		return false, err
	}
	err = d.EachMetadata(ctx, cluster.Query{Resource: accounts}, func(account *metav1.ObjectMeta) error {
		found = found || rules[0].IsReleaser(serviceAccount+account.Namespace+":"+account.Name)
		return nil
	})
	return found, err
}

// managers finds Cluster API's core manager by clusterctl's label, or else by the names that distributions give it.
func (d *doctor) managers(ctx context.Context) ([]appsv1.Deployment, error) {
	list := &appsv1.DeploymentList{}
	ways := []client.ListOption{client.MatchingLabels{clusterapi.ProviderLabel: clusterapi.CoreProvider}}
	for _, name := range clusterapi.ManagerNames {
		ways = append(ways, client.MatchingFields{"metadata.name": name})
	}
	for _, by := range ways {
		if err := d.List(ctx, list, by); err != nil || len(list.Items) > 0 {
			return list.Items, err
		}
	}
	return nil, nil
}

func (d *doctor) gate(managers []appsv1.Deployment) {
	if len(managers) == 0 {
		d.report(checkGate, NotChecked, "no Deployment of Cluster API's manager was found", "")
	}
	for _, manager := range managers {
		name := fmt.Sprintf("Deployment %s/%s", manager.Namespace, manager.Name)
		if clusterapi.TopologyEnabled(manager.Spec.Template.Spec) {
			d.report(checkGate, OK, "ClusterTopology is on in "+name, "")
		} else {
			d.report(checkGate, Warning, "ClusterTopology is off in "+name+", so nothing removes topology finalizers", d.fixGate(manager))
		}
	}
}
