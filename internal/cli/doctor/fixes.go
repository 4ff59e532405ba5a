package doctor

// Every fix is a function here, and test/integration/commands follows each to the letter. A command comes last, after "run: ". A
// word in capitals is one that the sentence tells the reader to replace.

import (
	"encoding/json"
	"fmt"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/shell"
	"github.com/topology-guard/topology-guard/pkg/policy"
)

func fixVersion() string { return "upgrade to Kubernetes 1.30 or later" }

func fixTryAgain() string { return "run doctor again when the API server answers" }

func fixChoose(names []string) string {
	return "run doctor again with --installation=" + strings.Join(names, " or --installation=")
}

func (d *doctor) fixSwitchOn() string {
	return "if it was switched off, take its name, namespace and revision from helm list -A, and run: " +
		d.Helm("rollback", "NAME", "REVISION", "-n", "NAMESPACE")
}

func (d *doctor) fixFinishUninstall() string {
	return "its namespace is gone, so to finish the uninstall, run: " + d.SwitchOff(d.installed.Validating.Name)
}

func fixRenderNamespace(namespace string) string {
	return "in kustomization.yaml, give the chart's item under helmCharts the key namespace: " + namespace + ". Then apply it again"
}

// fixReapply rolls the Helm release back to its own revision, which needs neither the chart nor the values. Helm leaves in place
// what someone else has added, so the given webhooks are removed first.
func (d *doctor) fixReapply(remove ...entry) string {
	var commands []string
	for _, kind := range []string{mutatingKind, validatingKind} {
		var items []string
		for _, e := range remove {
			if e.kind == kind {
				items = append(items, fmt.Sprintf(`{"name":%q,"$patch":"delete"}`, e.Name))
			}
		}
		if items != nil {
			patch := `{"webhooks":[` + strings.Join(items, ",") + `]}`
			commands = append(commands, d.Kubectl("patch", kind, d.installed.Validating.Name, "-p", patch))
		}
	}
	r, byHelm := shell.ReleaseOf(&d.installed.Validating.ObjectMeta)
	if !byHelm {
		again := "apply the manifests again, with --force-conflicts if you apply server-side"
		if commands == nil {
			return again
		}
		return again + ", but first run: " + strings.Join(commands, " && ")
	}
	revision := d.Helm("get", "all", r.Name, "-n", r.Namespace, "--template", "{{.Release.Version}}")
	rollback := d.Helm("rollback", r.Name, "-n", r.Namespace) + ` "$(` + revision + `)"`
	if r.ServerSide {
		rollback += " --server-side=false"
	}
	return "to apply the release's last revision again, run: " + strings.Join(append(commands, rollback), " && ")
}

// fixValues changes Helm values, and keeps all the others.
func (d *doctor) fixValues(settings ...shell.Setting) string {
	if d.Config != nil {
		var lines []string
		for _, s := range settings {
			lines = append(lines, s.String())
		}
		return "in the config file, set " + strings.Join(lines, " and ")
	}
	if d.installed == nil {
		return d.SetValues(nil, settings...).String()
	}
	return d.SetValues(&d.installed.Validating.ObjectMeta, settings...).String()
}

func (d *doctor) fixScale() string {
	return "run: " + d.Kubectl("scale", "deployment", d.installed.Key.Name, "-n", d.installed.Key.Namespace, "--replicas=2")
}

func (d *doctor) fixRestart() string {
	return "run: " + d.Kubectl("rollout", "restart", "deployment", d.installed.Key.Name, "-n", d.installed.Key.Namespace)
}

func (d *doctor) fixImage() string {
	return "push an image of the chart's own version as TAG. Then, " +
		d.fixValues(shell.Setting{Key: "image.tag", Scalar: "TAG"}, shell.Setting{Key: "image.digest", Scalar: "null"})
}

func (d *doctor) fixNoReplica() string {
	return "get one pod ready; " + d.describePods() + " says why none is"
}

func (d *doctor) describePods() string {
	return d.Kubectl("describe", "pods", "-n", d.installed.Key.Namespace, "-l", "app.kubernetes.io/component=webhook")
}

func fixNetwork(port int32) string {
	return fmt.Sprintf("let the API server reach port %d of the pods, in every firewall and NetworkPolicy between them. "+
		"Where it has no route to pods at all, set the value hostNetwork=true", port)
}

func fixProxy() string {
	return "the API server seems to send this call to an HTTP proxy, as kubeadm copies the host's HTTPS_PROXY into its manifest. " +
		"Add .svc to NO_PROXY in /etc/kubernetes/manifests/kube-apiserver.yaml on each control-plane node, which restarts it. " +
		"From Kubernetes 1.37 it calls by address, so add the CIDRs of the cluster's Services and pods there too"
}

func fixCertManager(certificate client.ObjectKey) string {
	return fmt.Sprintf("get cert-manager's controller and CA injector running, and the issuer of Certificate %s ready", certificate)
}

func fixNoCertManager() string {
	return "install cert-manager; or, when you install the chart, pass Helm --set tls.source=helm"
}

func (d *doctor) fixSecret(secret client.ObjectKey) string {
	return "with a certificate for " + d.host() + " in the file CERT and its key in KEY, run: " +
		d.Kubectl("create", "secret", "tls", secret.Name, "-n", secret.Namespace,
			"--cert=CERT", "--key=KEY", "--dry-run=client", "-o", "yaml") +
		" | " + d.Kubectl("apply", "--server-side", "--force-conflicts", "-f", "-")
}

func (d *doctor) fixBundle() string {
	return "unless something else is meant to inject it, take the base64 of the CA's certificate as BUNDLE. Then, " +
		d.fixValues(shell.Setting{Key: "tls.caBundle", Scalar: "BUNDLE"})
}

// fixRenewHelms deletes the Secret and upgrades with an unchanged value, as any upgrade makes a certificate when the Secret is gone.
func (d *doctor) fixRenewHelms(secret client.ObjectKey) string {
	return strings.Replace(d.fixValues(shell.Setting{Key: "tls.source", Scalar: "helm"}), "run: ",
		"run: "+d.Kubectl("delete", "secret", secret.Name, "-n", secret.Namespace)+" && ", 1)
}

func (d *doctor) fixGate(manager capi.Manager, injecting []*policy.Rule) string {
	var off []string
	for _, rule := range injecting {
		off = append(off, "rules."+rule.Name+".inject=false")
	}
	args, _ := json.Marshal(append(manager.Args, "--feature-gates=ClusterTopology=true")) // Strings always encode.
	patch := `[{"op":"add","path":"/spec/template/spec/containers/0/args","value":` + string(args) + `}]`
	return "if you use no ClusterClass, set " + strings.Join(off, ",") + " in the values. Otherwise, run: " +
		d.Kubectl("patch", "deployment", manager.Name, "-n", manager.Namespace, "--type=json", "-p", patch)
}

func fixWatchNamespace() string { return "run doctor again with -n and a namespace that exists" }

func fixWatches() string {
	return "upgrade or bypass the proxy before the API server, or else the API server. Until then, pkg/monotonic shields a controller"
}
