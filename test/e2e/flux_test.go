//go:build e2e

package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/cases"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

const fluxAccount = `---
{apiVersion: v1, kind: Namespace, metadata: {name: flux-system}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: flux-system, name: kustomize-controller}}
`

// startFlux runs the real kustomize-controller as a cluster administrator, as Flux installs it. The tests play its source-controller.
var startFlux = sync.OnceValue(func() error {
	dir, err := plane.ModuleDir("hack/flux", "github.com/fluxcd/kustomize-controller")
	if err != nil {
		return err
	}
	manifests := fluxAccount
	for kind, plural := range map[string]string{
		"GitRepository": "gitrepositories", "OCIRepository": "ocirepositories", "Bucket": "buckets", "ExternalArtifact": "externalartifacts",
	} {
		manifests += fmt.Sprintf(`---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s.source.toolkit.fluxcd.io},
  spec: {group: source.toolkit.fluxcd.io, names: {kind: %s, plural: %[1]s}, scope: Namespaced,
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
`, plural, kind)
	}
	if err := errors.Join(source.ApplyYAML(manifests), source.InstallCRDs(dir+"/config/crd/bases"),
		source.Grant(cases.Flux, `{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}`)); err != nil {
		return err
	}
	kubeconfig, err := source.ServiceAccountKubeconfig("flux-system", "kustomize-controller", source.Config)
	if err != nil {
		return err
	}
	health := plane.FreeAddress()
	flux, err := source.Spawn([]string{"KUBECONFIG=" + kubeconfig, "RUNTIME_NAMESPACE=flux-system"}, "kustomize-controller",
		"--health-addr="+health, "--metrics-addr=0")
	if err != nil {
		return err
	}
	return flux.AwaitOK(http.DefaultClient, "http://"+health+"/readyz")
})

// repository is what Flux applies to a fleet's namespace. Its Kustomization has that namespace's name.
type repository struct{ *site }

// fromGit returns a guarded namespace to which Flux has applied the manifests, whose Cluster has two machines.
func fromGit(f *site, manifests string) repository {
	require.NoError(f.t, startFlux())
	f.guard(true, "").kubectl("create", "namespace", f.namespace)
	require.NoError(f.t, f.ApplyYAML(fmt.Sprintf(`---
{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {namespace: flux-system, name: %s},
  spec: {interval: 1h, retryInterval: 2s, prune: true, targetNamespace: %[1]s, sourceRef: {kind: GitRepository, name: %[1]s}}}`, f.namespace)))
	r := repository{f}
	r.commit(manifests)
	r.awaitReady("True", "")
	f.awaitMachines(2)
	return r
}

// commit serves the manifests on loopback as a new revision.
func (r repository) commit(manifests string) {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	const always = "{apiVersion: v1, kind: ConfigMap, metadata: {name: readme}}"
	err := files.AddFS(fstest.MapFS{"cluster.yaml": {Data: []byte(manifests + "\n---\n" + always), Mode: 0o644}})
	require.NoError(r.t, errors.Join(err, files.Close(), zipped.Close()))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(archive.Bytes()) }))
	r.t.Cleanup(server.Close)
	require.NoError(r.t, r.ApplyYAML(fmt.Sprintf(`---
{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {namespace: flux-system, name: %s}, spec: {url: %q, interval: 1h},
  status: {artifact: {url: %[2]q, digest: "sha256:%x", revision: "main@sha1:%040d", path: git.tar.gz, lastUpdateTime: "2027-01-01T00:00:00Z"}}}`,
		r.namespace, server.URL, sha256.Sum256(archive.Bytes()), suite.Serial.Add(1))))
}

// awaitReady asks for a reconcile, and waits until one has ended with that status of the condition Ready, and those words.
func (r repository) awaitReady(status, words string) {
	r.t.Helper()
	name, request := "kustomization/"+r.namespace, suite.Unique("request")
	_, err := r.Kubectl("annotate", name, "-n", "flux-system", "--overwrite", "reconcile.fluxcd.io/requestedAt="+request)
	require.NoError(r.t, err)
	r.await(func() error {
		out, err := r.Kubectl("get", name, "-n", "flux-system", "-o",
			`jsonpath={.status.lastHandledReconcileAt} {range .status.conditions[?(@.type=="Ready")]}{.status} {.message}{end}`)
		if !strings.HasPrefix(out.Stdout, request+" "+status) || !strings.Contains(out.Stdout, words) {
			return errors.Join(fmt.Errorf("Flux says: %s", out.Stdout), err)
		}
		return nil
	})
}
