package doctor

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/topology-guard/topology-guard/internal/webhooks"
)

func (d *doctor) replicas() {
	if d.stopped(checkReplicas, d.deployment.err, d.fixReapply()) {
		return
	}
	ready, want := d.deployment.value.Status.ReadyReplicas, *d.deployment.value.Spec.Replicas
	switch detail := fmt.Sprintf("%d of %d ready", ready, want); {
	case want == 0:
		d.report(checkReplicas, Warning, detail, d.fixScale())
	case ready < want:
		d.report(checkReplicas, Warning, detail+"; "+d.describePods()+" says why", "")
	default:
		d.report(checkReplicas, OK, detail, "")
	}
}

func (d *doctor) reachable() {
	digest, err := d.answer.value.Digest, d.answer.err
	switch {
	case digest == d.config.Digest:
		d.report(checkReachable, OK, "the API server reaches and trusts a replica", "")
	case digest != "":
		d.report(checkReachable, Warning, "the replica that answered has another config, as it would during a rollout",
			cmp.Or(d.fixOf(checkEntries), d.imageFix(), d.fixRestart()))
	case webhooks.ProbeFailed(err):
		d.report(checkReachable, Failed, "the API server cannot call the pods: "+firstLine(err), d.reachFix(err))
	case err == nil:
		d.report(checkReachable, NotChecked, "the API server did not call the webhook "+webhooks.Probe, "")
	case isTransient(err) && !fromWebhook(err):
		d.report(checkReachable, Failed, firstLine(err), fixTryAgain())
	default:
		d.report(checkReachable, NotChecked, "the probe, a dry run, was refused: "+firstLine(err), "")
	}
}

// imageFix is empty unless the image's tag is of an earlier minor version than the chart. Such an image refuses the chart's config.
func (d *doctor) imageFix() string {
	if d.deployment.err != nil {
		return ""
	}
	image := d.deployment.value.Spec.Template.Spec.Containers[0].Image
	tag, tagErr := version.ParseMajorMinor(image[strings.LastIndex(image, ":")+1:])
	chart, chartErr := version.ParseMajorMinor(d.deployment.value.Labels["app.kubernetes.io/version"])
	if tagErr != nil || chartErr != nil || !tag.LessThan(chart) {
		return ""
	}
	return d.fixImage()
}

// byProxy matches how Go tells of a proxy that refuses a call, which is by its bare status, or that cannot be reached.
var byProxy = regexp.MustCompile(
	`": (Service Unavailable|Bad Gateway|Gateway Time-?out|Forbidden|Proxy Authentication Required|proxyconnect)`)

// reachFix picks a fix by the text of the API server's error, which is all that it tells of a failed call.
func (d *doctor) reachFix(err error) string {
	says := func(words string) bool { return strings.Contains(err.Error(), words) }
	switch {
	case says("x509:"): // If the Secret is right, a pod has yet to see it.
		return cmp.Or(d.fixOf(checkCABundle), d.fixRestart())
	case says(`service "` + d.installed.Key.Name + `" not found`):
		return d.fixReapply()
	case byProxy.MatchString(err.Error()):
		return fixProxy()
	case d.deployment.err != nil:
		return cmp.Or(d.fixOf(checkEntries, checkReplicas), d.fixNoReplica())
	case d.deployment.value.Status.ReadyReplicas == 0:
		return cmp.Or(d.fixOf(checkEntries, checkReplicas, checkCABundle), d.imageFix(), d.fixNoReplica())
	}
	var port int32
	for _, p := range d.deployment.value.Spec.Template.Spec.Containers[0].Ports {
		if p.Name == "https" {
			port = p.ContainerPort
		}
	}
	return cmp.Or(d.fixOf(checkEntries), fixNetwork(port))
}
