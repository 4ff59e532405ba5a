package doctor

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/topology-guard/topology-guard/internal/entries"
)

// replicas reports whether the Deployment could be read.
func (d *doctor) replicas(ctx context.Context) bool {
	deployment := &appsv1.Deployment{}
	if d.stopped(checkReplicas, d.Get(ctx, d.installed.Key, deployment), d.fixReapply()) {
		return false
	}
	d.deployment = deployment
	ready, want := deployment.Status.ReadyReplicas, *deployment.Spec.Replicas
	switch detail := fmt.Sprintf("%d of %d ready", ready, want); {
	case want == 0:
		d.report(checkReplicas, Warning, detail, d.fixScale())
	case ready < want:
		d.report(checkReplicas, Warning, detail+"; "+d.describePods()+" says why", "")
	default:
		d.report(checkReplicas, OK, detail, "")
	}
	return true
}

// reachable makes the API server call a pod. It is the one check of that path that works in every mode, with no object.
func (d *doctor) reachable(ctx context.Context) {
	if !d.stamped() {
		d.report(checkReachable, NotChecked, "chart 0.1.0 has no probe entry", "")
		return
	}
	digest, err := d.probe(ctx, d.installed.Key.Namespace)
	if digest == "" && !failedAtProbe(err) { // A managed cluster may have excluded that namespace.
		digest, err = d.probe(ctx, metav1.NamespaceDefault)
	}
	switch {
	case digest == d.config.Digest:
		d.report(checkReachable, OK, "the API server reaches and trusts a replica", "")
	case digest != "":
		d.report(checkReachable, Warning, "the replica that answered has another config, as it would during a rollout",
			cmp.Or(d.fixOf(checkEntries), d.fixRestart()))
	case failedAtProbe(err):
		d.report(checkReachable, Failed, "the API server cannot call the pods: "+firstLine(err), d.reachFix(err))
	case err == nil:
		d.report(checkReachable, NotChecked, "the API server did not call the entry "+entries.Probe, "")
	case isTransient(err) && !fromWebhook(err):
		d.report(checkReachable, Failed, firstLine(err), fixTryAgain())
	default:
		d.report(checkReachable, NotChecked, "the probe, a dry run, was refused: "+firstLine(err), "")
	}
}

func failedAtProbe(err error) bool {
	return err != nil && strings.Contains(err.Error(), `failed calling webhook "`+entries.Probe+`"`)
}

// probe returns the digest of the replica that answered, if one did.
func (d *doctor) probe(ctx context.Context, namespace string) (digest string, err error) {
	config, warnings := d.listening()
	client, err := corev1client.NewForConfig(config)
	if err != nil {
		return "", err
	}
	_, err = client.PodTemplates(namespace).Create(ctx, &corev1.PodTemplate{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "topology-guard-probe-", Labels: map[string]string{entries.ProbeLabel: d.installed.Validating.Name}},
		Template:   corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "none", Image: "none"}}}},
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	_, digest, _ = strings.Cut(warnings.String(), entries.ProbeAnswer)
	digest, _, _ = strings.Cut(digest, "\n")
	return digest, err
}

// listening returns a config whose clients write down the API server's warnings.
func (d *doctor) listening() (*rest.Config, *strings.Builder) {
	config, warnings := rest.CopyConfig(d.Cluster.Config), &strings.Builder{}
	config.WarningHandlerWithContext, config.WarningHandler = nil, rest.NewWarningWriter(warnings, rest.WarningWriterOptions{})
	return config, warnings
}

// reachFix goes by the API server's words, which are all that it tells of a failed call.
func (d *doctor) reachFix(err error) string {
	says := func(words string) bool { return strings.Contains(err.Error(), words) }
	switch {
	case says("x509:"): // If the Secret is right, a pod has yet to see it.
		return cmp.Or(d.fixOf(checkCABundle), d.fixRestart())
	case says("could not find the requested resource"):
		return d.fixImage()
	case says(`service "` + d.installed.Key.Name + `" not found`):
		return d.fixReapply()
	case d.deployment == nil:
		return cmp.Or(d.fixOf(checkEntries, checkReplicas), d.fixNoReplica())
	case d.deployment.Status.ReadyReplicas == 0:
		return cmp.Or(d.fixOf(checkEntries, checkReplicas, checkCABundle), d.fixNoReplica())
	}
	var port int32
	for _, p := range d.deployment.Spec.Template.Spec.Containers[0].Ports {
		if p.Name == "https" {
			port = p.ContainerPort
		}
	}
	return cmp.Or(d.fixOf(checkEntries), fixNetwork(port))
}
