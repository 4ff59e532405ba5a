package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	certmanagerv1 "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/webhooks"
)

// reader makes all of doctor's requests.
type reader struct {
	cluster *kube.Cluster
	options Options
	facts
}

func read(ctx context.Context, c *kube.Cluster, o Options) facts {
	r := &reader{cluster: c, options: o, facts: facts{now: time.Now(), kubernetes: c.Version.GitVersion}}
	r.readConfig(ctx)
	if r.config != nil {
		if r.installed != nil {
			r.readInstallation(ctx)
		} else {
			_, r.certManagerErr = c.Find(ctx, certmanagerv1.Resource("certificates"))
		}
		r.readProviders(ctx)
		r.readAccounts(ctx)
		r.readTools(ctx)
		r.coverage = readingOf(r.readCoverage(ctx))
	}
	if o.ProbeNamespace != "" {
		r.watch = new(readingOf(r.readDeleteVersions(ctx)))
	}
	return r.facts
}

func (r *reader) readConfig(ctx context.Context) {
	if r.options.Config != nil {
		r.config = r.options.Config
		return
	}
	r.installed, r.installErr = r.cluster.Installation(ctx, r.options.Installation)
	r.switchedOff = r.cluster.SwitchedOff(ctx, r.options.Installation, r.installErr)
	switch {
	case r.switchedOff != nil:
		r.installErr = fmt.Errorf("the webhooks of %s are switched off, so nothing is protected or logged",
			client.ObjectKeyFromObject(r.switchedOff))
	case r.installErr == nil:
		r.config = r.installed.Config
	case errors.Is(r.installErr, kube.ErrNotInstalled):
		r.config, r.installErr = config.Load("")
	case r.installed != nil:
		_, err := get[corev1.Namespace](ctx, r.cluster, client.ObjectKey{Name: r.installed.Key.Namespace})
		r.namespaceGone = apierrors.IsNotFound(err)
	}
}

// get reads one object. It returns nil if there is an error.
func get[T any, P interface {
	*T
	client.Object
}](ctx context.Context, c *kube.Cluster, key client.ObjectKey) (P, error) {
	obj := P(new(T))
	if err := c.Get(ctx, key, obj); err != nil {
		return nil, err
	}
	return obj, nil
}

func (r *reader) readInstallation(ctx context.Context) {
	r.entries = readingOf(r.readEntries(ctx))
	r.deployment = readingOf(get[appsv1.Deployment](ctx, r.cluster, r.installed.Key))
	if r.deployment.err == nil {
		r.chain = readingOf(r.readChain(ctx))
	}
	if key, managed := r.injectedFrom(); managed {
		r.certificate = readingOf(get[certmanagerv1.Certificate](ctx, r.cluster, key))
	}
	r.answer = readingOf(r.probe(ctx))
	r.protection = readingOf(r.readProtection(ctx))
}

// readEntries returns the webhooks of both configurations. A mutating configuration that is gone counts as empty. If it cannot be
// read, the validating webhooks are returned with the error.
func (r *reader) readEntries(ctx context.Context) (all []entry, err error) {
	for _, v := range r.installed.Validating.Webhooks {
		all = append(all, entry{v, validatingKind})
	}
	mutating := &registrationv1.MutatingWebhookConfiguration{}
	err = r.cluster.Get(ctx, client.ObjectKey{Name: r.installed.Validating.Name}, mutating)
	for _, m := range mutating.Webhooks {
		all = append(all, entry{registrationv1.ValidatingWebhook{
			Name: m.Name, ClientConfig: m.ClientConfig, Rules: m.Rules, FailurePolicy: m.FailurePolicy,
			ObjectSelector: m.ObjectSelector, NamespaceSelector: m.NamespaceSelector, MatchConditions: m.MatchConditions,
		}, mutatingKind})
	}
	return slices.DeleteFunc(all, func(e entry) bool { return len(e.Rules) == 0 }), client.IgnoreNotFound(err)
}

func (r *reader) readChain(ctx context.Context) ([]byte, error) {
	secret, err := get[corev1.Secret](ctx, r.cluster, r.servingSecret())
	if err != nil {
		return nil, err
	}
	return secret.Data[corev1.TLSCertKey], nil
}

// probe makes the API server call a pod. It is the one test of that path that works in every mode, with no object.
func (r *reader) probe(ctx context.Context) (webhooks.ProbeReply, error) {
	name := r.installed.Validating.Name
	answer, err := webhooks.SendProbe(ctx, r.cluster.Config, r.installed.Key.Namespace, name)
	if answer.Digest == "" && !webhooks.ProbeFailed(err) { // A managed cluster may have excluded that namespace.
		return webhooks.SendProbe(ctx, r.cluster.Config, metav1.NamespaceDefault, name)
	}
	return answer, err
}
