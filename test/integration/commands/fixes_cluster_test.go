package commands

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

const wrongReleaser = "releasers failed the manager of cluster-api runs as system:serviceaccount:cattle-capi-system:capi-manager"

func doctor(t *testing.T, args ...string) string {
	t.Helper()
	results, _ := suite.DoctorOf(t, suite.Shared, args...)
	return results
}

// behind requires a result through a proxy that meddles, and that the check passes without the proxy.
func behind(t *testing.T, meddle func(*plane.Proxy), pattern, fix string, args ...string) {
	t.Helper()
	proxy := suite.NewProxy(t)
	meddle(proxy)
	require.Contains(t, suite.FixIn(t, doctor(t, append(args, suite.KubeconfigOf(t, proxy.Config))...), pattern), fix)
	requireMended(t, doctor(t, args...), pattern)
}

func answer(suffix string, status int, body string) func(*plane.Proxy) {
	return func(proxy *plane.Proxy) {
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
			if !strings.HasSuffix(r.URL.Path, suffix) {
				forward.ServeHTTP(w, r)
				return
			}
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		})
	}
}

// passHelm runs a Helm command on the release, with the flags that end a fix.
func passHelm(t *testing.T, g *suite.Guard, fix, verb, rest string) {
	t.Helper()
	_, flags, found := strings.Cut(fix, "pass Helm ")
	require.True(t, found, fix)
	args, err := g.ChartArgs(suite.Confine(g.Name), "helmTest: {enabled: false}")
	require.NoError(t, err)
	g.Follow(strings.Join([]string{"run: helm", verb, g.Name, "-n", g.Name, strings.Join(args, " "), flags, rest}, " "))
}

const apply = "--kube-version=1.30.0 | kubectl apply --server-side --force-conflicts -f -"

var clusterRemedies = remedies{
	"fixReapply for a protection that matches nothing": func(t *testing.T) {
		g := installed(t)
		g.Add("Cluster", "prod", "")
		kubectl(t, "label", "cluster/prod", "-n", g.Name, "topology-guard.io/protect=true")
		kubectl(t, "patch", "validatingwebhookconfiguration", g.Name, "-p",
			`{"webhooks":[{"name":"protect.topology-guard.io","objectSelector":{"matchLabels":{"never":"set"}}}]}`)
		mend(t, g, "protection failed")
		kubectl(t, "label", "cluster/prod", "-n", g.Name, "topology-guard.io/protect-")
	},
	"fixProxy": func(t *testing.T) {
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
		defer proxy.Close()
		t.Setenv("HTTPS_PROXY", proxy.URL)
		t.Setenv("NO_PROXY", "localhost")
		// Go sends no loopback address to a proxy. These are only names to the plane's network, which dials loopback alone.
		const services = "192.0.2.0/24"
		p, err := plane.StartOn(plane.Network{Host: "127.0.0.1", Services: services})
		require.NoError(t, err)
		t.Cleanup(p.Stop)
		p.LetDial(proxy.Listener.Addr().String())
		g := suite.InstallOn(t, p)
		g.Start()
		require.Regexp(t, "Add .svc to NO_PROXY.*add the CIDRs", g.FixFor("reachable failed .*: Service Unavailable"))

		t.Setenv("NO_PROXY", "localhost,.svc,"+services)
		p.KillAPIServer()
		require.NoError(t, errors.Join(p.StartAPIServer(), p.AwaitWebhooks()))
		results, _ := g.Doctor()
		suite.RequireResult(t, results, "reachable ok")
	},
	"fixVersion": func(t *testing.T) {
		behind(t, answer("/version", http.StatusOK, `{"gitVersion":"v1.29.15"}`), "kubernetes-version failed", "upgrade to Kubernetes 1.30")
	},
	"fixTryAgain": func(t *testing.T) {
		behind(t, answer("/capi-manager", http.StatusServiceUnavailable, ""), "releasers failed", "run doctor again")
	},
	"fixWatches": func(t *testing.T) {
		version := regexp.MustCompile(`"resourceVersion":"\d+"`)
		behind(t, func(proxy *plane.Proxy) {
			proxy.Rewrite(func(_ string, event []byte) []byte { return version.ReplaceAll(event, []byte(`"resourceVersion":"1"`)) })
		}, "watch-versions failed", "bypass the proxy", "--probe-watch")
	},
	"fixWatchNamespace": func(t *testing.T) {
		require.Contains(t, suite.FixIn(t, doctor(t, "--probe-watch", "-n", "absent"), "watch-versions failed"), "-n and a namespace that exists")
		requireMended(t, doctor(t, "--probe-watch", "-n", "default"), "watch-versions failed")
	},
	"fixChoose": func(t *testing.T) {
		suite.InstallOn(t, suite.Shared)
		suite.InstallOn(t, suite.Shared)
		flag := regexp.MustCompile(`--installation=\S+`).FindString(suite.FixIn(t, doctor(t), "installation failed"))
		requireMended(t, doctor(t, flag), "installation failed")
	},
	"fixSwitchOn": func(t *testing.T) {
		g := installed(t)
		kubectl(t, "delete", "mutatingwebhookconfiguration,validatingwebhookconfiguration", g.Name)
		out, err := suite.Shared.Command("helm", "list", "-A", "--filter=^"+g.Name+"$", "-o", "json").Run()
		require.NoError(t, err)
		var listed []struct{ Name, Namespace, Revision string }
		require.NoError(t, json.Unmarshal([]byte(out.Stdout), &listed))
		mend(t, g, "installation failed", "NAMESPACE", listed[0].Namespace, "NAME", listed[0].Name, "REVISION", listed[0].Revision)
	},
	"fixFinishUninstall": func(t *testing.T) {
		g, namespace := suite.InstallOn(t, suite.Shared), &corev1.Namespace{}
		kubectl(t, "delete", "configmap/"+g.Name, "deployment/"+g.Name, "namespace/"+g.Name, "-n", g.Name, "--wait=false")
		require.NoError(t, suite.Shared.Get(ctx, client.ObjectKey{Name: g.Name}, namespace))
		namespace.Spec.Finalizers = nil
		require.NoError(t, suite.Shared.SubResource("finalize").Update(ctx, namespace))
		g.Follow(suite.FixIn(t, doctor(t), "installation failed"))
		suite.RequireResult(t, doctor(t), "installation warning not installed")
	},
	"fixRenderNamespace": kustomized,
	"fixGate": func(t *testing.T) {
		deployManager(t, "capi-system", "MachinePool=true,ClusterTopology=false")
		const off = "topology-gate failed ClusterTopology is off"
		g := installed(t, "mode: audit", suite.Injecting)
		g.FixFor("topology-gate warning")
		g.Upgrade(suite.Injecting)
		_, err := g.Helm("upgrade", g.Chart, "--reuse-values", "--set", regexp.MustCompile(`rules\.\S+`).FindString(g.FixFor(off)))
		require.NoError(t, err)
		results, _ := g.Doctor()
		requireMended(t, results, off)
		g.Upgrade(suite.Injecting)
		mend(t, g, off)
	},
	"fixNoCertManager": func(t *testing.T) {
		kubectl(t, "delete", "crd", "certificates.cert-manager.io")
		fix := suite.FixIn(t, doctor(t), "cert-manager warning")
		t.Run("without", func(t *testing.T) {
			g := suite.Prepare(t, suite.Shared)
			passHelm(t, g, fix, "install", "")
			rollOut(t, g)
			_, err := g.Doctor()
			require.NoError(t, err)
		})
		require.NoError(t, suite.Shared.InstallCertManagerCRDs())
		requireMended(t, doctor(t), "cert-manager warning")
	},
	"fixValues for releasers, shared and a rule's own": func(t *testing.T) {
		deployManager(t, "cattle-capi-system", "ClusterTopology=true")
		g := installed(t, "{releasers: ['a,b{c}'], rules: {machinesets: {releasers: ['system:serviceaccount:gone:gone']}}}")
		mend(t, g, wrongReleaser)
		results, err := g.Doctor()
		require.NoError(t, err)
		suite.RequireResult(t, results, `releasers not checked a,b\{c\} is not`)
	},
	"fixValues for a provider's rule that was written by hand":     handWrittenRule,
	"fixValues for narrower releasers, and a provider's own group": narrowerReleasers,
	"fixValues before an install": func(t *testing.T) {
		deployManager(t, "cattle-capi-system", "ClusterTopology=true")
		g := suite.Prepare(t, suite.Shared)
		passHelm(t, g, suite.FixIn(t, doctor(t), wrongReleaser), "install", "")
		requireMended(t, doctor(t), wrongReleaser)
	},
	"fixValues in a config file": func(t *testing.T) {
		deployManager(t, "cattle-capi-system", "ClusterTopology=true")
		fix := suite.FixIn(t, doctor(t, "--config", suite.WriteFile(t, "mode: deny")), wrongReleaser)
		requireMended(t, doctor(t, "--config", suite.WriteFile(t, "mode: deny\n"+strings.TrimPrefix(fix, "in the config file, set "))), wrongReleaser)
	},
	"fixValues with no Helm release": func(t *testing.T) {
		deployManager(t, "cattle-capi-system", "ClusterTopology=true")
		g := suite.Prepare(t, suite.Shared)
		passHelm(t, g, "pass Helm ", "template", apply)
		passHelm(t, g, g.FixFor(wrongReleaser), "template", apply)
		requireMended(t, doctor(t), wrongReleaser)
	},
	"fixValues in a subchart": func(t *testing.T) {
		deployManager(t, "cattle-capi-system", "ClusterTopology=true")
		g, parent := suite.Prepare(t, suite.Shared), suite.ParentChart(t, "My_Guard")
		_, err := g.Helm("install", parent, "--set", "My_Guard.image.repository=example.test/guard,My_Guard.tls.source=helm,My_Guard.fullnameOverride="+g.Name)
		require.NoError(t, err)
		mend(t, g, wrongReleaser, "CHART", parent)
	},
}
