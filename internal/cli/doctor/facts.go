package doctor

import (
	"strings"
	"time"

	certmanagerv1 "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/webhooks"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

// reading is a value, or the error that kept it from being read.
type reading[T any] struct {
	value T
	err   error
}

func readingOf[T any](value T, err error) reading[T] { return reading[T]{value, err} }

// facts are all that doctor has read. The checks go by these alone.
type facts struct {
	now        time.Time
	kubernetes string

	// installed is nil in a preflight, and has no Config if its ConfigMap could not be read.
	installed *kube.Installation
	// installErr is nil if there is an installation or a given config. namespaceGone says that the installation's namespace is
	// missing.
	installErr    error
	namespaceGone bool
	// switchedOff is the Deployment of an installation that has lost its webhook configuration, or nil.
	switchedOff *appsv1.Deployment
	// config is the one that is checked: the given one, the installed one, or the default. Without one, nothing below is read.
	config *config.Config

	// These fields describe an installation. entries leaves out the webhooks with no rules, which are never called.
	entries     reading[[]entry]
	deployment  reading[*appsv1.Deployment]
	chain       reading[[]byte]
	certificate reading[*certmanagerv1.Certificate]
	answer      reading[webhooks.ProbeReply]
	// certManagerErr is set only in a preflight, when cert-manager's CRDs could not be found.
	certManagerErr error

	crds     reading[[]capi.CRD]
	managers reading[capi.Managers]
	// accounts says of each releaser that is a ServiceAccount, or a pattern of them, whether one exists.
	accounts map[string]reading[bool]
	// tools says, by user name, whether a manager that the config does not name has the permission of a tool.
	tools map[string]reading[bool]
	// coverage holds what each rule covers, by the rule's name.
	coverage reading[map[string]coverage]

	protection reading[protection]

	// watch is nil unless --probe-watch was given.
	watch *reading[deleteVersions]
}

// The kinds of the two webhook configurations, as kubectl takes them.
const (
	mutatingKind   = "mutatingwebhookconfiguration"
	validatingKind = "validatingwebhookconfiguration"
)

// entry is one webhook, validating or mutating, with the fields that both kinds have.
type entry struct {
	registrationv1.ValidatingWebhook
	kind string
}

// coverage is what one rule covers.
type coverage struct {
	// kinds counts the served resources that the rule covers.
	kinds  reading[int]
	census reading[census]
	// strip is the dry run under this rule, or nil if none was tried.
	strip *strip
}

// census counts a rule's objects.
type census struct {
	protected, missing int
	// excluded counts the objects that the config covers, in namespaces that the cluster keeps from the webhooks.
	excluded int
	// sample is a live object to try a strip on.
	sample  *metav1.ObjectMeta
	sampled capi.Resource
}

// strip is a dry run in which doctor has removed an object's finalizers. None is made for a user who is a releaser.
type strip struct {
	// rule is as it applies to the object's resource.
	rule   *policy.Rule
	before *metav1.ObjectMeta
	user   reading[string]
	isTool bool

	after    reading[*metav1.ObjectMeta]
	warnings string
}

// deleteVersions are the resourceVersions of a ConfigMap when it was created, and in its DELETED event.
type deleteVersions struct{ created, deleted string }

// host is the name that the API server verifies.
func (f *facts) host() string { return f.installed.Key.Name + "." + f.installed.Key.Namespace + ".svc" }

// injectedFrom returns the Certificate whose CA cert-manager is to inject, if there is one.
func (f *facts) injectedFrom() (key client.ObjectKey, managed bool) {
	from, managed := f.installed.Validating.Annotations[certmanagerv1.WantInjectAnnotation]
	key.Namespace, key.Name, _ = strings.Cut(from, "/")
	return key, managed
}

// servingSecret names the Secret that the Deployment mounts.
func (f *facts) servingSecret() client.ObjectKey {
	key := client.ObjectKey{Namespace: f.deployment.value.Namespace}
	for _, volume := range f.deployment.value.Spec.Template.Spec.Volumes {
		if volume.Name == "tls" && volume.Secret != nil {
			key.Name = volume.Secret.SecretName
		}
	}
	return key
}
