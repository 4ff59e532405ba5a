package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/webhooks"
)

// ErrNotInstalled means that the cluster has no installation at all.
var ErrNotInstalled = errors.New("topology-guard is not installed in this cluster")

// ChoiceError means that the name, which may be empty, picks none of the installations.
type ChoiceError struct{ Names []string }

func (e ChoiceError) Error() string {
	return fmt.Sprintf("--installation must be one of the installations in this cluster: %q", e.Names)
}

// MovedError means that the manifests were rendered for one namespace, and then applied to another.
type MovedError struct{ Rendered, Applied string }

func (e MovedError) Error() string {
	const message = "the chart was rendered for namespace %s, and applied to %s, so its certificate is for the wrong name"
	return fmt.Sprintf(message, e.Rendered, e.Applied)
}

// Installation is one Helm release.
type Installation struct {
	// Key names its ConfigMap, Service, Deployment and Certificate.
	Key        client.ObjectKey
	Config     *config.Config
	Text       config.Text
	Validating *admissionregistrationv1.ValidatingWebhookConfiguration
}

// Installation finds the installation of that name, or the only one if name is empty. If only its ConfigMap cannot
// be read, it is returned with the error, and without its Config.
func (c *Cluster) Installation(ctx context.Context, name string) (*Installation, error) {
	list := &admissionregistrationv1.ValidatingWebhookConfigurationList{}
	if err := c.List(ctx, list, client.MatchingLabels{webhooks.InstallationLabel: "true"}); err != nil {
		return nil, fmt.Errorf("finding the installed rules: %w", err)
	}
	var names []string
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	if name == "" && len(names) == 1 {
		name = names[0]
	}
	i := slices.Index(names, name)
	switch {
	case len(names) == 0 && name == "":
		return nil, ErrNotInstalled
	case i < 0:
		return nil, ChoiceError{names}
	}

	found := &Installation{Validating: &list.Items[i]}
	found.Key.Namespace, found.Key.Name, _ = strings.Cut(found.Validating.Annotations[webhooks.ConfigAnnotation], "/")
	configMap := &corev1.ConfigMap{}
	err := c.Get(ctx, found.Key, configMap)
	if applied := found.otherNamespace(); apierrors.IsNotFound(err) && applied != "" {
		return found, MovedError{found.Key.Namespace, applied}
	}
	if err == nil {
		found.Text = config.TextOf(configMap.Data)
		found.Config, err = config.Lenient.ParseText(found.Text)
	}
	if err != nil {
		return found, fmt.Errorf("reading the installed rules from ConfigMap %s: %w", found.Key, err)
	}
	return found, nil
}

// SwitchedOff returns the Deployment of an installation whose webhook configuration has been deleted, or nil. It takes the name and
// the error of a call of Installation.
func (c *Cluster) SwitchedOff(ctx context.Context, name string, notFound error) *appsv1.Deployment {
	_, isOtherName := errors.AsType[ChoiceError](notFound)
	if !errors.Is(notFound, ErrNotInstalled) && (!isOtherName || name == "") {
		return nil
	}
	list := &appsv1.DeploymentList{}
	_ = c.List(ctx, list, client.MatchingLabels{"app.kubernetes.io/component": "webhook"}) // The caller then reports its own error.
	for _, deployment := range list.Items {
		if strings.HasPrefix(deployment.Labels["helm.sh/chart"], "topology-guard-") && (name == "" || name == deployment.Name) {
			return &deployment
		}
	}
	return nil
}

// otherNamespace returns the namespace of a Service that the webhooks call, if the chart was rendered for another.
func (i *Installation) otherNamespace() string {
	for _, entry := range i.Validating.Webhooks {
		if service := entry.ClientConfig.Service; service != nil && service.Namespace != i.Key.Namespace {
			return service.Namespace
		}
	}
	return ""
}
