package collect

import (
	"context"
	"errors"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/review"
	"github.com/topology-guard/topology-guard/internal/stuck/graph"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
	"github.com/topology-guard/topology-guard/internal/text"
	"github.com/topology-guard/topology-guard/internal/webhooks"
)

// readEvents keeps the Events on the suspects and their neighbours, and on the providers' objects that may share their credentials.
// It keeps our refusals too.
func (r *reading) readEvents(ctx context.Context) {
	if len(r.suspects)+len(r.clusters) == 0 && !r.SkipBlockers {
		return
	}
	wanted, affected := sets.New[types.UID](), sets.New[string]()
	for _, suspect := range r.suspects {
		affected.Insert(suspect.Meta.Namespace)
		for _, o := range append(r.graph.Neighbours(suspect), suspect) {
			wanted.Insert(o.Meta.UID)
		}
	}
	var events []snapshot.Event
	query := kube.BuiltIn("", "events")
	query.Namespace = r.scope.Namespace
	if len(r.suspects) == 0 {
		query.Fields = "source=" + webhooks.EventAuthor
	}
	err := kube.EachAs(ctx, &r.cluster.Reader, query, func(e *corev1.Event) {
		o := r.graph.ByUID(e.InvolvedObject.UID)
		isProviders := o != nil && o.BelongsToClusterAPI() && !o.IsCore()
		isRefusal := slices.Contains(webhooks.Refusals, e.Reason)
		isBesideSuspect := affected.Has(e.InvolvedObject.Namespace) && (isProviders || isRefusal)
		if wanted.Has(e.InvolvedObject.UID) || isBesideSuspect || isRefusal && o != nil && o.Cluster != "" {
			events = append(events, snapshot.NewEvent(e))
		}
	})
	r.s.Events = snapshot.From(events, err)
}

// readNodes finds the machines that this cluster itself runs on.
func (r *reading) readNodes(ctx context.Context) {
	machines := sets.New[string]()
	for _, o := range r.graph.Objects {
		machines.Insert(o.ProviderIDs...)
	}
	if len(machines) == 0 {
		return
	}
	var own []string
	err := kube.EachAs(ctx, &r.cluster.Reader, kube.BuiltIn("", "nodes"), func(node *corev1.Node) {
		if machines.Has(node.Spec.ProviderID) {
			own = append(own, node.Spec.ProviderID)
		}
	})
	r.s.Nodes = snapshot.From(own, err)
}

// readHelmReleases reads the labels of the Secrets in which Helm keeps its releases, if Helm has installed a live Cluster.
func (r *reading) readHelmReleases(ctx context.Context) {
	namespaces := sets.New[string]()
	for _, cluster := range r.clusters {
		if release, found := cluster.HelmRelease(); found && r.scope.Namespace != "" {
			namespaces.Insert(release.Namespace)
		} else if found {
			namespaces.Insert(metav1.NamespaceAll)
		}
	}
	var releases []snapshot.HelmRelease
	var unread error
	for _, namespace := range sets.List(namespaces) {
		found, err := r.uninstalling(ctx, namespace)
		releases, unread = append(releases, found...), errors.Join(unread, err)
		r.s.Uninstalling = snapshot.From(releases, unread)
	}
}

// uninstalling goes by each release's newest revision. After a rollback, the one before still says that it is uninstalling.
func (r *reading) uninstalling(ctx context.Context, namespace string) (releases []snapshot.HelmRelease, _ error) {
	newest := map[types.NamespacedName]int{}
	query := kube.Query{Resource: capi.SecretType.API(), Namespace: namespace, Selector: "owner=helm"}
	err := r.cluster.EachMetadata(ctx, query, func(secret *metav1.ObjectMeta) error {
		release := types.NamespacedName{Namespace: secret.Namespace, Name: secret.Labels["name"]}
		revision, _ := strconv.Atoi(secret.Labels["version"]) // What has none is no revision, and counts as the oldest.
		newest[release] = max(newest[release], revision)
		if secret.Labels["status"] == "uninstalling" {
			releases = append(releases, snapshot.HelmRelease{Namespace: release.Namespace, Name: release.Name, Revision: strconv.Itoa(revision)})
		}
		return nil
	})
	return slices.DeleteFunc(releases, func(release snapshot.HelmRelease) bool {
		return release.Revision != strconv.Itoa(newest[types.NamespacedName{Namespace: release.Namespace, Name: release.Name}])
	}), err
}

func (r *reading) readAPIServices(ctx context.Context) {
	if !slices.ContainsFunc(r.blockers, func(o *graph.Object) bool { return o.Is(capi.NamespaceType) }) {
		return
	}
	var unavailable []snapshot.APIService
	err := r.cluster.Each(ctx, kube.BuiltIn("apiregistration.k8s.io", "apiservices"), func(raw []byte) (err error) {
		unavailable, err = snapshot.AppendAPIService(unavailable, raw)
		return err
	})
	r.s.APIServices = snapshot.From(unavailable, err)
}

// A webhook seldom tells one object of a kind from another, and each dry run that meets a dead one waits for its timeout.
const (
	trialsPerKind = 3
	maxTrials     = 12
	trialReason   = "a dry run by topology-guard, to see whether anything refuses this write"
)

// tryWrites makes a dry run of the write that must happen next: the removal of a blocker's finalizers.
func (r *reading) tryWrites(ctx context.Context) {
	if !r.DryRuns {
		return
	}
	var tried []*graph.Object
	perKind := map[*capi.Type]int{}
	for _, o := range r.blockers {
		if len(o.Pending()) > 0 && !o.IsContainer() && perKind[o.Type] < trialsPerKind && len(tried) < maxTrials {
			perKind[o.Type]++
			tried = append(tried, o)
		}
	}
	trials := make([]snapshot.Trial, len(tried))
	inParallel(tried, func(i int, o *graph.Object) {
		trials[i] = snapshot.Trial{Object: o.Meta.UID, Refusal: snapshot.From(r.try(ctx, o))}
	})
	r.s.Trials = trials
}

// try returns what someone else's webhook or policy answers. It fails if the write did not get as far as all of those.
func (r *reading) try(ctx context.Context, o *graph.Object) (refusal string, err error) {
	left := slices.DeleteFunc(slices.Clone(o.Meta.Finalizers), sets.New(o.Pending()...).Has)
	options := metav1.PatchOptions{FieldManager: "topology-guard-why", DryRun: []string{metav1.DryRunAll}}
	objects := r.cluster.Metadata.Resource(o.API().GroupVersionResource).Namespace(o.Meta.Namespace)
	_, err = objects.Patch(ctx, o.Meta.Name, types.MergePatchType, review.FinalizersPatch(&metav1.ObjectMeta{}, left, trialReason), options)
	if err == nil || apierrors.IsNotFound(err) {
		return "", nil
	}
	if refuser, found := capi.ReadRefusal(err.Error()); found && !webhooks.IsOurs(refuser.Name) {
		return text.Line(err.Error(), 1000), nil
	}
	return "", err
}
