package plane

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Provider is a real manager of Cluster API or a provider, with its own CRDs, RBAC, webhooks and Lease.
type Provider struct {
	// Prefix starts the names of its namespace, Deployment and ServiceAccount. Label is its cluster.x-k8s.io/provider.
	Prefix, Label string
	// Contract is the label that says which of its versions meet Cluster API's contract. Core has none.
	Contract string
	// Config is the folder of its manifests.
	Config string
	// CRDs and Webhooks are where those are in that folder, if not in crd/bases and webhook.
	CRDs, Webhooks string
	Program        string
	Args, Env      []string
	// AsPod gives it its pod's host name, by which its Lease leads to its Deployment, and serves its log. That needs
	// root, if only in a user namespace.
	AsPod bool

	*Process
	plane                    *Plane
	health, service, webhook string
	webhooks, account        string
}

// ClusterAPI is the core manager, whose source is in dir.
func ClusterAPI(dir string) *Provider {
	return &Provider{
		Prefix: "capi", Label: "cluster-api", Config: dir + "/core/config", Program: "core",
		Args: []string{
			"--feature-gates=ClusterTopology=true,MachineSetPreflightChecks=false", "--kube-api-qps=200", "--kube-api-burst=400",
		},
	}
}

// Kubeadm returns the bootstrap and control-plane managers, whose source is in dir too.
func Kubeadm(dir string) []*Provider {
	const contract = "cluster.x-k8s.io/v1beta2=v1beta2"
	topology := []string{"--feature-gates=ClusterTopology=true"}
	return []*Provider{
		{
			Prefix: "capi-kubeadm-bootstrap", Label: "bootstrap-kubeadm", Contract: contract,
			Config: dir + "/bootstrap/kubeadm/config", Program: "kubeadm-bootstrap", Args: topology,
		},
		{
			// The value controllers does not name this namespace, so only its role makes it a controller.
			Prefix: "kcp", Label: "control-plane-kubeadm", Contract: contract,
			Config: dir + "/controlplane/kubeadm/config", Program: "kubeadm-control-plane", Args: topology,
		},
	}
}

// StartGarbageCollector starts Kubernetes' own, and the controllers of namespaces and aggregated roles. Install the CRDs
// first: it looks for new ones only twice a minute.
func (p *Plane) StartGarbageCollector() error {
	_, err := p.Spawn(nil, "kube-controller-manager", "--kubeconfig="+p.Kubeconfig,
		"--use-service-account-credentials",
		"--controllers=garbage-collector-controller,namespace-controller,clusterrole-aggregation-controller",
		"--secure-port=0", "--leader-elect=false")
	return err
}

// InstallProvider stores all that clusterctl would, but the webhooks, which Start adds.
func (p *Plane) InstallProvider(v *Provider) error {
	v.plane = p
	crds := filepath.Join(v.Config, cmp.Or(v.CRDs, "crd/bases"))
	if err := p.InstallCRDs(crds); err != nil {
		return err
	}
	labels := strings.Fields("clusterctl.cluster.x-k8s.io= cluster.x-k8s.io/provider=" + v.Label + " " + v.Contract)
	if _, err := p.Kubectl(append([]string{"label", "--overwrite", "-f", crds}, labels...)...); err != nil {
		return err
	}
	if err := p.SetManager(v.Prefix, v.Label, 0); err != nil {
		return err
	}
	if err := v.installIdentity(); err != nil {
		return err
	}
	return v.configure()
}

const providerService = `
apiVersion: v1
kind: Service
metadata: {namespace: %s-system, name: %[1]s-webhook-service}
spec: {selector: {app: %[1]s}, ports: [{port: 443}]}
`

var (
	rbacKind = regexp.MustCompile(`(?m)^kind: (ServiceAccount|(Cluster)?Role(Binding)?)$`)
	// variableLine is one that clusterctl would fill in. In these manifests it is an optional annotation.
	variableLine = regexp.MustCompile(`(?m)^ *\$\{.*\n`)
	accountName  = regexp.MustCompile(`serviceAccountName: (\S+)`)
	ownNamespace = regexp.MustCompile(`namespace: \S+-system\b`)
)

// installIdentity stores the provider's own ServiceAccount, roles and bindings, in the namespace that Prefix names.
func (v *Provider) installIdentity() error {
	p, namespace := v.plane, v.Prefix+"-system"
	rendered, err := p.Kubectl("kustomize", filepath.Join(v.Config, "default"))
	if err != nil {
		return err
	}
	v.account = accountName.FindStringSubmatch(rendered.Stdout)[1]
	documents := []string{fmt.Sprintf(providerService, v.Prefix)}
	for document := range strings.SplitSeq(rendered.Stdout, "\n---\n") {
		if rbacKind.MatchString(document) {
			document = variableLine.ReplaceAllString(document, "")
			documents = append(documents, ownNamespace.ReplaceAllString(document, "namespace: "+namespace))
		}
	}
	if err := p.ApplyYAML(strings.Join(documents, "\n---\n")); err != nil {
		return err
	}
	_, err = p.Kubectl("set", "serviceaccount", "deployment/"+v.Prefix+"-controller-manager", v.account, "-n", namespace)
	return err
}

// User is the name under which the manager writes.
func (v *Provider) User() string { return "system:serviceaccount:" + v.Prefix + "-system:" + v.account }

var (
	webhookConfigurationName = regexp.MustCompile(`name: (\w+-webhook-configuration)`)
	webhookService           = regexp.MustCompile(`service:\s+name: webhook-service\s+namespace: system`)
)

// asPod runs a program with a pod's host name, and with the file from which it learns the namespace of its Lease.
const asPod = `account=/var/run/secrets/kubernetes.io/serviceaccount
hostname "$0" && mount -t tmpfs tmpfs /var/run && mkdir -p $account && printf %s "$POD_NAMESPACE" >$account/namespace && exec "$@"`

func (v *Provider) configure() error {
	p, namespace := v.plane, v.Prefix+"-system"
	service := &corev1.Service{}
	if err := p.Get(context.Background(), client.ObjectKey{Namespace: namespace, Name: v.Prefix + "-webhook-service"}, service); err != nil {
		return err
	}
	kubeconfig, err := p.ServiceAccountKubeconfig(namespace, v.account, p.Config)
	if err != nil {
		return err
	}
	pair, err := p.CA.Issue(time.Now().AddDate(0, 0, 1), service.Name+"."+namespace+".svc")
	if err != nil {
		return err
	}
	certDir := filepath.Join(p.Dir, v.Prefix)
	if err := WriteFiles(certDir, map[string][]byte{"tls.crt": pair.Cert, "tls.key": pair.Key}); err != nil {
		return err
	}
	v.service, v.webhook, v.health = p.network.route(service), FreeAddress(), FreeAddress()
	_, port, _ := net.SplitHostPort(v.webhook)
	v.Env = append(v.Env, "KUBECONFIG="+kubeconfig, "POD_NAMESPACE="+namespace)
	v.Args = append(v.Args, "--webhook-port="+port, "--webhook-cert-dir="+certDir, "--health-addr="+v.health, "--diagnostics-address=0")

	manifests, err := os.ReadFile(filepath.Join(v.Config, cmp.Or(v.Webhooks, "webhook"), "manifests.yaml"))
	if err != nil {
		return err
	}
	v.webhooks = webhookConfigurationName.ReplaceAllString(string(manifests), "name: "+v.Prefix+"-$1")
	v.webhooks = webhookService.ReplaceAllString(v.webhooks, fmt.Sprintf("caBundle: %s\n    service:\n      name: %s\n      namespace: %s",
		base64.StdEncoding.EncodeToString(p.CA.PEM), service.Name, namespace))
	if !v.AsPod {
		return nil
	}
	pod := ManagerPod(v.Prefix)
	v.Args = append([]string{"--uts", "--mount", "sh", "-c", asPod, pod, v.Program}, v.Args...)
	v.Program = "unshare"
	return p.ServeLog(v.Prefix, pod, func() string { return v.Stderr() })
}

// Start starts the manager, and waits until the API server calls its webhooks.
func (v *Provider) Start() (err error) {
	p := v.plane
	if err := Await(func() error { // Its role may be one that is aggregated.
		_, err := p.Kubectl("auth", "can-i", "list", "clusters.cluster.x-k8s.io", "--as="+v.User())
		return err
	}); err != nil {
		return err
	}
	if v.Process, err = p.Spawn(v.Env, v.Program, v.Args...); err != nil {
		return err
	}
	if err := v.AwaitOK(http.DefaultClient, "http://"+v.health+"/readyz"); err != nil {
		return err
	}
	p.network.set(v.service, v.webhook, true)
	return errors.Join(p.ApplyYAML(v.webhooks), p.AwaitWebhooks(), p.SetManager(v.Prefix, v.Label, 1))
}

// Crash ends the manager. Its webhooks stay, and refuse every write to its kinds.
func (v *Provider) Crash() error {
	v.Kill()
	v.plane.network.set(v.service, v.webhook, false)
	return v.plane.SetManager(v.Prefix, v.Label, 0)
}

// Stop ends the manager, and removes its webhooks.
func (v *Provider) Stop() error {
	cmd := v.plane.Command("kubectl", "delete", "-f", "-")
	cmd.Stdin = v.webhooks
	if _, err := cmd.Run(); err != nil {
		return err
	}
	return errors.Join(v.Crash(), v.plane.AwaitWebhooks())
}

// EnableMove adds what clusterctl move goes by: its label on every CRD, and its inventory.
func (p *Plane) EnableMove(clusterAPIDir string) error {
	if _, err := p.Kubectl("label", "crds", "--all", "--overwrite", "clusterctl.cluster.x-k8s.io="); err != nil {
		return err
	}
	if err := p.InstallCRDs(clusterAPIDir + "/cmd/clusterctl/config/manifest"); err != nil {
		return err
	}
	return p.ApplyYAML(`
apiVersion: clusterctl.cluster.x-k8s.io/v1alpha3
kind: Provider
metadata: {namespace: capi-system, name: cluster-api}
providerName: cluster-api
type: CoreProvider
version: v1.14.2
`)
}
