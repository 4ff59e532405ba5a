package plane

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/pkg/audit"
)

// Pod is the real binary, run as a kubelet would run the release's Deployment.
type Pod struct {
	*Process
	// The base URLs of the three ports.
	Webhook, Metrics, Health string
	// CertDir is the mounted Secret.
	CertDir string

	// Template is that of the Deployment when the pod started.
	Template corev1.PodTemplateSpec

	release *Release
	service string
}

// StartPod starts a replica, and adds it to the Service once it is ready. The extra arguments go last.
func (r *Release) StartPod(extra ...string) (*Pod, error) {
	return r.StartPodVia(r.Plane.Config, extra...)
}

// StartPodVia is StartPod for a replica that reaches the API server at another address.
func (r *Release) StartPodVia(via *rest.Config, extra ...string) (*Pod, error) {
	ctx, p := context.Background(), r.Plane
	deployment, service := &appsv1.Deployment{}, &corev1.Service{}
	if err := errors.Join(p.Get(ctx, r.Key(), deployment), p.Get(ctx, r.Key(), service)); err != nil {
		return nil, err
	}
	template := deployment.Spec.Template
	if !labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(template.Labels)) {
		return nil, errors.New("the Service does not select the Deployment's pods")
	}
	cmd, err := p.Container(r.Name, template.Spec, via)
	if err != nil {
		return nil, err
	}

	cmd.Program = cmp.Or(r.Binary, cmd.Program)

	// Each port moves to a free one on loopback. Its flag is found by its number, so that a mismatch shows.
	container, addresses := template.Spec.Containers[0], map[string]string{}
	for _, port := range container.Ports {
		suffix := fmt.Sprintf("=:%d", port.ContainerPort)
		i := slices.IndexFunc(container.Args, func(arg string) bool { return strings.HasSuffix(arg, suffix) })
		if i < 0 {
			return nil, fmt.Errorf("no argument binds port %s", port.Name)
		}
		addresses[port.Name] = FreeAddress()
		cmd.Args = append(cmd.Args, strings.TrimSuffix(container.Args[i], suffix)+"="+addresses[port.Name])
	}
	probe := container.ReadinessProbe.HTTPGet
	pod := &Pod{
		Template: template, release: r, service: p.network.route(service),
		Webhook: "https://" + addresses[service.Spec.Ports[0].TargetPort.StrVal],
		Metrics: "http://" + addresses[service.Spec.Ports[1].TargetPort.StrVal],
		Health:  "http://" + addresses[probe.Port.StrVal],
	}
	for _, arg := range cmd.Args {
		if dir, ok := strings.CutPrefix(arg, "--cert-dir="); ok {
			pod.CertDir = dir
		}
	}
	if pod.Process, err = p.spawn(r.Streams, cmd.Env, cmd.Program, append(cmd.Args, extra...)); err != nil {
		return nil, err
	}
	if err := pod.AwaitOK(http.DefaultClient, pod.Health+probe.Path); err != nil {
		return nil, err
	}
	pod.SetEndpoint(true)
	return pod, nil
}

// Container writes out a pod's volumes, and returns the command that runs its container under its ServiceAccount.
func (p *Plane) Container(namespace string, spec corev1.PodSpec, via *rest.Config) (Command, error) {
	container := spec.Containers[0]
	binary, err := Binary()
	if err != nil {
		return Command{}, err
	}
	kubeconfig, err := p.ServiceAccountKubeconfig(namespace, spec.ServiceAccountName, via)
	if err != nil {
		return Command{}, err
	}
	cmd := p.Command(binary, slices.Clone(container.Args)...)
	cmd.Env = append(cmd.Env, "KUBECONFIG="+kubeconfig, "GOGC=") // A pod does not inherit what make sets for speed.
	for _, env := range container.Env {
		if env.ValueFrom != nil && env.ValueFrom.ResourceFieldRef != nil && env.ValueFrom.ResourceFieldRef.Resource == "limits.memory" {
			env.Value = strconv.FormatInt(container.Resources.Limits.Memory().Value(), 10)
		}
		cmd.Env = append(cmd.Env, env.Name+"="+env.Value)
	}

	root := filepath.Join(p.Dir, "pod-"+rand.Text()[:8])
	for _, mount := range container.VolumeMounts {
		i := slices.IndexFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
		files, err := p.volume(namespace, spec.Volumes[i])
		if err != nil {
			return Command{}, err
		}
		if err := Mount(root+mount.MountPath, files); err != nil {
			return Command{}, err
		}
		for i, arg := range cmd.Args {
			cmd.Args[i] = strings.Replace(arg, "="+mount.MountPath, "="+root+mount.MountPath, 1)
		}
	}
	return cmd, nil
}

func (p *Plane) volume(namespace string, volume corev1.Volume) (map[string][]byte, error) {
	if volume.Secret != nil {
		secret := &corev1.Secret{}
		err := p.Get(context.Background(), client.ObjectKey{Namespace: namespace, Name: volume.Secret.SecretName}, secret)
		return secret.Data, err
	}
	configMap, files := &corev1.ConfigMap{}, map[string][]byte{}
	err := p.Get(context.Background(), client.ObjectKey{Namespace: namespace, Name: volume.ConfigMap.Name}, configMap)
	for name, text := range configMap.Data {
		files[name] = []byte(text)
	}
	return files, err
}

// Mount writes or replaces a volume as a kubelet does: it fills a new folder, swaps one symlink, and removes the old.
func Mount(dir string, files map[string][]byte) error {
	version, link := ".."+rand.Text()[:8], filepath.Join(dir, "..data")
	old, _ := os.Readlink(link)
	err := errors.Join(WriteFiles(filepath.Join(dir, version), files), os.Symlink(version, link+"_tmp"), os.Rename(link+"_tmp", link))
	if old != "" {
		return errors.Join(err, os.RemoveAll(filepath.Join(dir, old)))
	}
	for name := range files {
		err = errors.Join(err, os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name)))
	}
	return err
}

// ServiceAccountKubeconfig writes a kubeconfig with a real token of the ServiceAccount, for the server that via names.
func (p *Plane) ServiceAccountKubeconfig(namespace, name string, via *rest.Config) (string, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(7 * 24 * 3600))}}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	if err := p.SubResource("token").Create(context.Background(), account, request); err != nil {
		return "", err
	}
	config := rest.AnonymousClientConfig(via)
	config.BearerToken = request.Status.Token
	return p.WriteKubeconfig(config)
}

// SyncCertificate brings the mounted Secret up to date, as a kubelet does now and then.
func (p *Pod) SyncCertificate() error {
	volumes := p.Template.Spec.Volumes
	files, err := p.release.Plane.volume(p.release.Name, volumes[slices.IndexFunc(volumes, func(v corev1.Volume) bool { return v.Secret != nil })])
	if err != nil {
		return err
	}
	return Mount(p.CertDir, files)
}

// SetEndpoint adds the pod to its Service, or withdraws it. Connections that are open stay open.
func (p *Pod) SetEndpoint(ready bool) {
	p.release.Plane.network.set(p.service, p.endpoint(), ready)
}

func (p *Pod) endpoint() string { return strings.TrimPrefix(p.Webhook, "https://") }

// Delete tells the pod to stop, and withdraws it.
func (p *Pod) Delete() {
	p.Signal(syscall.SIGTERM)
	p.SetEndpoint(false)
}

// Terminate ends the pod gracefully, and returns its exit status.
func (p *Pod) Terminate() error {
	p.Delete()
	return p.Wait()
}

// Crash kills the pod, and only then withdraws it.
func (p *Pod) Crash() {
	p.Kill()
	p.SetEndpoint(false)
}

// TLS verifies the pod as the API server does.
func (p *Pod) TLS() *tls.Config {
	roots, _ := certutil.NewPoolFromBytes(p.release.Plane.CA.PEM) // The plane made it.
	return &tls.Config{RootCAs: roots, ServerName: p.release.Host(), MinVersion: tls.VersionTLS12}
}

// Audit returns the pod's audit records so far. Anything else on its standard output is an error.
func (p *Pod) Audit() ([]audit.Record, error) { return ReadAudit(p.Stdout()) }

// ReadAudit reads whole lines, each of which must be a record.
func ReadAudit(text []byte) ([]audit.Record, error) {
	var records []audit.Record
	for reader := audit.NewReader(bytes.NewReader(text)); ; {
		record, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	if lines := bytes.Count(text, []byte("\n")); lines != len(records) {
		return nil, fmt.Errorf("standard output has %d lines, but %d audit records", lines, len(records))
	}
	return records, nil
}

// Metric adds up the series of a metric that have all the given labels, each written as name="value".
func (p *Pod) Metric(name string, with ...string) (float64, error) {
	text, err := Get(http.DefaultClient, p.Metrics+"/metrics")
	if err != nil {
		return 0, err
	}
	return SumMetric(text, name, with...)
}

// SumMetric is Pod.Metric for a page that has been fetched.
func SumMetric(page, name string, with ...string) (sum float64, err error) {
	for line := range strings.Lines(page) {
		if !strings.HasPrefix(line, name+"{") && !strings.HasPrefix(line, name+" ") ||
			slices.ContainsFunc(with, func(label string) bool { return !strings.Contains(line, label) }) {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
		if err != nil {
			return 0, err
		}
		sum += value
	}
	return sum, nil
}
