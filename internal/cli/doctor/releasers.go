package doctor

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/cli/cluster"
	"github.com/topology-guard/topology-guard/internal/clusterapi"
	"github.com/topology-guard/topology-guard/internal/discovery"
)

const serviceAccount = "system:serviceaccount:"

func (d *doctor) releasers(ctx context.Context) {
	managers, managersErr := d.managers(ctx)
	identities := sets.New[string]()
	for _, manager := range managers {
		identities.Insert(serviceAccount + manager.Namespace + ":" + cmp.Or(manager.Spec.Template.Spec.ServiceAccountName, "default"))
	}

	releasers, values := sets.New[string](), map[string]string{} // values: what to set, by its path
	forClusterAPI := false
	for _, rule := range d.Options.Config.Rules {
		releasers.Insert(rule.Releasers...)
		if rule.Group != clusterapi.Group {
			continue
		}
		forClusterAPI = true
		if absent := slices.DeleteFunc(sets.List(identities), rule.IsReleaser); len(absent) > 0 {
			key := "releasers"
			if !slices.Equal(rule.Releasers, d.Options.Config.Releasers) {
				key = "rules." + rule.Name + ".releasers"
			}
			values[key] = strings.Join(slices.Concat(d.existing(ctx, rule.Releasers), absent), ",")
		}
	}
	for _, key := range sets.List(sets.KeySet(values)) {
		d.report(checkReleasers, Failed,
			"Cluster API's manager runs as "+strings.Join(sets.List(identities), ", ")+", which is not in "+key+", so deletions will wait",
			"pass Helm --set "+shellescape.Quote(key+"={"+values[key]+"}"))
	}

	for _, releaser := range sets.List(releasers) {
		switch found, err := d.exists(ctx, releaser); {
		case !strings.HasPrefix(releaser, serviceAccount):
			d.report(checkReleasers, NotChecked, releaser+" is not a ServiceAccount", "")
		case d.stopped(checkReleasers, err, "try again"):
		case found:
			d.report(checkReleasers, OK, releaser+" exists", "")
		case len(managers) > 0 && slices.Contains(d.Options.Config.Releasers, releaser), strings.Contains(releaser, "*"):
			// The manager's own identity was judged above.
			d.report(checkReleasers, Warning, "no ServiceAccount matches "+releaser, "remove it from releasers, unless it is yet to come")
		default:
			d.report(checkReleasers, Failed, releaser+" does not exist",
				"set releasers to the identity of the finalizer's controller; the audit log shows who is denied")
		}
	}
	if forClusterAPI && !d.stopped(checkGate, managersErr, "try again") {
		d.gate(managers)
	}
}

// existing drops the ServiceAccounts that are known not to exist. A pattern stays, as more may come.
func (d *doctor) existing(ctx context.Context, releasers []string) []string {
	return slices.DeleteFunc(slices.Clone(releasers), func(releaser string) bool {
		found, err := d.exists(ctx, releaser)
		return err == nil && !found && !strings.Contains(releaser, "*")
	})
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
	err = d.EachMetadata(ctx, cluster.Query{Resource: accounts}, func(account *metav1.ObjectMeta) error {
		matches, _ := path.Match(namespace+"/"+name, account.Namespace+"/"+account.Name)
		found = found || matches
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
			d.report(checkGate, Warning, "ClusterTopology is off in "+name+", so nothing removes topology finalizers",
				"add ClusterTopology=true to its --feature-gates")
		}
	}
}
