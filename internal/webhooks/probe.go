package webhooks

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

// ProbeReply is what a replica says of itself. It is zero if no replica was reached.
type ProbeReply struct {
	Digest string
	// Checks says what the replica checks deletes against, and CannotCheck why it cannot. Both are empty if the check is off.
	Checks, CannotCheck string
}

// SendProbe has the API server call one replica.
func SendProbe(ctx context.Context, config *rest.Config, namespace, installation string) (ProbeReply, error) {
	config, warnings := Listening(config)
	client, err := corev1client.NewForConfig(config)
	if err != nil {
		return ProbeReply{}, err
	}
	_, err = client.PodTemplates(namespace).Create(ctx, &corev1.PodTemplate{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "topology-guard-probe-", Labels: map[string]string{ProbeLabel: installation}},
		Template:   corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "none", Image: "none"}}}},
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	after := func(start string) string {
		_, rest, _ := strings.Cut(warnings.String(), start)
		line, _, _ := strings.Cut(rest, "\n")
		return line
	}
	return ProbeReply{Digest: after(ProbeAnswer), Checks: after(OrderReady), CannotCheck: after(OrderUnready)}, err
}

// ProbeFailed reports whether the API server tried to call a replica, and could not.
func ProbeFailed(err error) bool {
	return err != nil && strings.Contains(err.Error(), `failed calling webhook "`+Probe+`"`)
}

// Listening returns a config whose clients write down the API server's warnings.
func Listening(config *rest.Config) (*rest.Config, *strings.Builder) {
	config, warnings := rest.CopyConfig(config), &strings.Builder{}
	config.WarningHandlerWithContext, config.WarningHandler = nil, rest.NewWarningWriter(warnings, rest.WarningWriterOptions{})
	return config, warnings
}
