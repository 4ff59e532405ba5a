package plane

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Release is a Helm release of the chart. Its objects have its name, which is also that of its namespace.
type Release struct {
	Plane *Plane
	Name  string
	// Notes is what helm install printed.
	Notes string

	// Chart, HelmProgram and Binary are those under test, unless a test changes them. An empty Binary means Binary().
	Chart, HelmProgram, Binary string

	// Streams are for the next pods.
	Streams Streams

	base string
}

// NewRelease returns a release that is not installed yet.
func (p *Plane) NewRelease(name string) *Release {
	return &Release{Plane: p, Name: name, Chart: Chart(), HelmProgram: "helm", base: fmt.Sprintf(
		"{fullnameOverride: %s, shutdownDelaySeconds: 0, image: {repository: example.test/topology-guard}, "+
			"tls: {source: secret, secretName: serving, caBundle: %s}}", name, base64.StdEncoding.EncodeToString(p.CA.PEM))}
}

// Install is NewRelease, and then its Install.
func (p *Plane) Install(name string, values ...string) (*Release, error) {
	r := p.NewRelease(name)
	return r, r.Install(values...)
}

// Install runs helm install with values in YAML, the later over the earlier, and waits until the API server uses the
// webhook entries. The certificate is from the plane's CA, unless the values say otherwise. No pod is started.
func (r *Release) Install(values ...string) error {
	p, name := r.Plane, r.Name
	pair, err := p.CA.Issue(time.Now().AddDate(1, 0, 0), r.Host())
	if err != nil {
		return err
	}
	for _, obj := range []client.Object{
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}},
		&corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: "serving"}, Type: corev1.SecretTypeTLS,
			Data: map[string][]byte{"tls.crt": pair.Cert, "tls.key": pair.Key},
		},
	} {
		if err := p.Create(context.Background(), obj); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	r.Notes, err = r.withValues("install", values)
	return err
}

// Host is the name in the serving certificate.
func (r *Release) Host() string { return r.Name + "." + r.Name + ".svc" }

// Key names the release's ConfigMap, Service and Deployment.
func (r *Release) Key() client.ObjectKey { return client.ObjectKey{Namespace: r.Name, Name: r.Name} }

// Upgrade runs helm upgrade with these values alone. It leaves the running pods as they are.
func (r *Release) Upgrade(values ...string) error {
	_, err := r.withValues("upgrade", values)
	return err
}

func (r *Release) withValues(verb string, values []string) (string, error) {
	args, err := r.ChartArgs(values...)
	if err != nil {
		return "", err
	}
	// That check is half of Helm's time. The tests that call Helm themselves keep it.
	return r.Helm(verb, append(args, "--disable-openapi-validation")...)
}

// ChartArgs returns the chart, and the flags that give it the harness's values and then these.
func (r *Release) ChartArgs(values ...string) ([]string, error) {
	args := []string{r.Chart}
	for _, text := range append([]string{r.base}, values...) {
		name := "values-" + rand.Text()[:8] + ".yaml"
		if err := WriteFiles(r.Plane.Dir, map[string][]byte{name: []byte(text)}); err != nil {
			return nil, err
		}
		args = append(args, "--values", filepath.Join(r.Plane.Dir, name))
	}
	return args, nil
}

// Helm runs a Helm command on the release, and waits until the API server has taken in the result.
func (r *Release) Helm(verb string, args ...string) (string, error) {
	out, err := r.Plane.Command(r.HelmProgram, append([]string{verb, r.Name, "--namespace", r.Name}, args...)...).Run()
	if err != nil {
		return out.Stdout, err
	}
	return out.Stdout, r.Plane.AwaitWebhooks()
}

const canary = `
apiVersion: admissionregistration.k8s.io/v1
kind: %sWebhookConfiguration
metadata: {name: %[2]s}
webhooks:
  - name: %[2]s.canary.test
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {namespace: default, name: absent}}
    objectSelector: {matchLabels: {canary: %[2]s}}
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [limitranges], operations: [CREATE]}]
`

// AwaitWebhooks waits until the API server uses every webhook configuration written so far. It reads them in order,
// so that is when it uses a new one.
func (p *Plane) AwaitWebhooks() error {
	ctx := context.Background()
	for _, kind := range []string{"Mutating", "Validating"} {
		name := "canary-" + strings.ToLower(rand.Text()[:8])
		configuration := Object(fmt.Sprintf(canary, kind, name))
		if err := p.Create(ctx, configuration); err != nil {
			return err
		}
		if err := Await(func() error {
			probe := &corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Labels: map[string]string{"canary": name}}}
			if err := p.Create(ctx, probe, client.DryRunAll); err == nil || !strings.Contains(err.Error(), name+".canary.test") {
				return errors.Join(fmt.Errorf("the API server does not call webhook %s", name), err)
			}
			return nil
		}); err != nil {
			return err
		}
		if err := p.Delete(ctx, configuration); err != nil {
			return err
		}
	}
	return nil
}
