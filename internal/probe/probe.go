// Package probe makes the API server call a replica. That works in every mode, with no object to try, and stores nothing.
package probe

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/topology-guard/topology-guard/internal/entries"
)

// Send returns the digest of the replica that answered, if one did.
func Send(ctx context.Context, config *rest.Config, namespace, installation string) (digest string, err error) {
	config, warnings := Listening(config)
	client, err := corev1client.NewForConfig(config)
	if err != nil {
		return "", err
	}
	_, err = client.PodTemplates(namespace).Create(ctx, &corev1.PodTemplate{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "topology-guard-probe-", Labels: map[string]string{entries.ProbeLabel: installation}},
		Template:   corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "none", Image: "none"}}}},
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	_, digest, _ = strings.Cut(warnings.String(), entries.ProbeAnswer)
	digest, _, _ = strings.Cut(digest, "\n")
	return digest, err
}

// Failed reports whether the API server tried to call a replica, and could not.
func Failed(err error) bool {
	return err != nil && strings.Contains(err.Error(), `failed calling webhook "`+entries.Probe+`"`)
}

// Listening returns a config whose clients write down the API server's warnings.
func Listening(config *rest.Config) (*rest.Config, *strings.Builder) {
	config, warnings := rest.CopyConfig(config), &strings.Builder{}
	config.WarningHandlerWithContext, config.WarningHandler = nil, rest.NewWarningWriter(warnings, rest.WarningWriterOptions{})
	return config, warnings
}
