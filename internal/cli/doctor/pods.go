package doctor

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/entries"
	"github.com/topology-guard/topology-guard/internal/probe"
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
	answer, err := probe.Send(ctx, d.Cluster.Config, d.installed.Key.Namespace, d.installed.Validating.Name)
	if answer.Digest == "" && !probe.Failed(err) { // A managed cluster may have excluded that namespace.
		answer, err = probe.Send(ctx, d.Cluster.Config, metav1.NamespaceDefault, d.installed.Validating.Name)
	}
	d.answer = answer
	switch digest := answer.Digest; {
	case digest == d.config.Digest:
		d.report(checkReachable, OK, "the API server reaches and trusts a replica", "")
	case digest != "":
		d.report(checkReachable, Warning, "the replica that answered has another config, as it would during a rollout",
			cmp.Or(d.fixOf(checkEntries), d.fixRestart()))
	case probe.Failed(err):
		d.report(checkReachable, Failed, "the API server cannot call the pods: "+firstLine(err), d.reachFix(err))
	case err == nil:
		d.report(checkReachable, NotChecked, "the API server did not call the entry "+entries.Probe, "")
	case isTransient(err) && !fromWebhook(err):
		d.report(checkReachable, Failed, firstLine(err), fixTryAgain())
	default:
		d.report(checkReachable, NotChecked, "the probe, a dry run, was refused: "+firstLine(err), "")
	}
}

// byProxy matches how Go tells of a proxy that refuses a call, which is by its bare status, or that cannot be reached.
var byProxy = regexp.MustCompile(`": (Service Unavailable|Bad Gateway|Gateway Time-?out|Forbidden|Proxy Authentication Required|proxyconnect)`)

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
	case byProxy.MatchString(err.Error()):
		return fixProxy()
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
