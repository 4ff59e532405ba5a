package commands

import (
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

const setsGuard = "machinesets.guard.topology-guard.io"

// reapplied breaks one release in each way in turn, under each Helm.
func reapplied(t *testing.T) {
	for name, program := range suite.Helms(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := suite.Prepare(t, suite.Shared)
			g.HelmProgram = program
			g.Install("mode: deny")
			rollOut(t, g)
			g.MachineSet(suite.Finalizer)
			edit := func(patch string) {
				kubectl(t, "patch", "validatingwebhookconfiguration", g.Name, "-p", `{"webhooks":[{"name":"`+setsGuard+`",`+patch+`}]}`)
			}

			edit(`"failurePolicy":"Ignore","objectSelector":{"matchLabels":{"added":"by-hand"}}`)
			kubectl(t, "delete", "mutatingwebhookconfiguration", g.Name)
			mend(t, g, "dry-run-strip failed")
			edit(`"matchConditions":[{"name":"guard","expression":"\"` + suite.Finalizer + `\" == \"\""}]`)
			mend(t, g, "dry-run-strip failed .* is not denied")
			edit(`"$patch":"delete"`)
			mend(t, g, "webhook-entries failed "+setsGuard+" is missing")
			for kind, pattern := range map[string]string{"configmap": "installation failed", "deployment": "replicas failed"} {
				kubectl(t, "delete", kind, g.Name, "-n", g.Name)
				mend(t, g, pattern)
			}
			kubectl(t, "delete", "service", g.Name, "-n", g.Name)
			g.Pods[len(g.Pods)-1].Crash() // The harness cannot move a pod to the new Service's address.
			mend(t, g, "reachable failed .*not found")
			_, err := g.Doctor()
			require.NoError(t, err)
		})
	}
}

var releaseRemedies = remedies{
	"fixReapply": reapplied,
	"fixReapply with no Helm release": func(t *testing.T) {
		g := suite.Prepare(t, suite.Shared)
		passHelm(t, g, "pass Helm ", "template", apply)
		kubectl(t, "patch", "validatingwebhookconfiguration", g.Name, "-p", `{"webhooks":[{"name":"`+setsGuard+`","failurePolicy":"Ignore"}]}`)
		g.Follow(g.FixFor("webhook-entries failed"))
		passHelm(t, g, "pass Helm ", "template", apply)
		results, _ := g.Doctor()
		requireMended(t, results, "webhook-entries failed")
	},
	"fixValues for a rule": func(t *testing.T) {
		g := installed(t, suite.NoBackfill, `rules: {
			absent: {group: test.io, resource: absents, finalizers: [test.io/a]},
			maps: {resource: configmaps, finalizers: [test.io/a], inject: true},
			mine: {resource: pods, finalizers: [test.io/a], releasers: ['system:serviceaccount:gone:gone']}}`)
		g.MachineSet(suite.Finalizer)
		mend(t, g, "coverage failed absents.test.io")
		mend(t, g, "coverage warning rule maps injects into ALL")
		mend(t, g, "releasers failed .*does not exist", "USER", plane.Manager)
	},
	"fixValues for backfill": func(t *testing.T) {
		g := suite.InstallOn(t, suite.Shared, suite.NoBackfill, suite.Injecting)
		set := g.MachineSet()
		g.Follow(g.FixFor("coverage warning .* lack a finalizer"))
		rollOut(t, g)
		g.AwaitFinalizer(set)
		results, _ := g.Doctor()
		requireMended(t, results, "coverage warning .* lack a finalizer")
	},
	"fixScale": func(t *testing.T) { mend(t, installed(t, "replicaCount: 0"), "reachable failed") },
	"fixRestart": func(t *testing.T) {
		g := suite.InstallOn(t, suite.Shared)
		g.StartVia(suite.Shared.Config, "--config="+suite.WriteFile(t, suite.NoBackfill))
		mend(t, g, "reachable warning .*another config")
	},
	"fixImage": func(t *testing.T) {
		g := suite.InstallOn(t, suite.Shared, "image: {tag: 0.3.0}")
		require.Contains(t, g.FixFor("reachable failed"), "push an image of the chart's own version")
		mend(t, g, "reachable failed", "TAG", "9.9.9")
	},
	"fixNoReplica": func(t *testing.T) {
		g := suite.InstallOn(t, suite.Shared)
		require.Contains(t, g.FixFor("reachable failed"), "get one pod ready")
		rollOut(t, g)
		results, _ := g.Doctor()
		requireMended(t, results, "reachable failed")
	},
	"fixNetwork": func(t *testing.T) {
		g := installed(t, "webhook: {port: 10250}")
		g.Pods[0].SetEndpoint(false)
		require.Contains(t, g.FixFor("reachable failed"), "reach port 10250")
		g.Pods[0].SetEndpoint(true)
		results, _ := g.Doctor()
		requireMended(t, results, "reachable failed")
	},
}

var tlsRemedies = remedies{
	"fixCertManager": func(t *testing.T) {
		g := suite.InstallOn(t, suite.Shared, suite.WithCertManager)
		failures := []string{"ca-bundle failed", "cert-manager failed", "reachable failed"}
		results, _ := g.Doctor()
		for _, pattern := range failures {
			require.Contains(t, suite.FixIn(t, results, pattern), "get cert-manager's controller and CA injector running")
		}
		suite.StartCertManager(t, suite.Shared)
		g.AwaitTrust()
		rollOut(t, g)
		kubectl(t, "wait", "certificate", g.Name, "-n", g.Name, "--for=condition=Ready")
		results, _ = g.Doctor()
		for _, pattern := range failures {
			requireMended(t, results, pattern)
		}
	},
	"fixSecret": func(t *testing.T) {
		g := installed(t)
		follow := func(pattern string, pair map[string][]byte) {
			g.Follow(g.FixFor(pattern), "CERT", suite.WriteFile(t, string(pair["tls.crt"])), "KEY", suite.WriteFile(t, string(pair["tls.key"])))
		}
		kubectl(t, "delete", "secret", "serving", "-n", g.Name)
		follow("ca-bundle failed .*not found", suite.Issue(t, 30*suite.Day, "wrong.test"))
		follow("ca-bundle failed .*is of no use", suite.Issue(t, suite.Day, g.Host()))
		follow("ca-bundle warning .*but expires", suite.Issue(t, 30*suite.Day, g.Host()))
		results, _ := g.Doctor()
		requireMended(t, results, "ca-bundle warning")
	},
	"fixBundle": func(t *testing.T) {
		g := installed(t, "tls: {caBundle: "+strangersBundle(t)+"}")
		mend(t, g, "reachable failed .*x509", "BUNDLE", base64.StdEncoding.EncodeToString(suite.Shared.CA.PEM))
	},
	"fixRenewHelms": func(t *testing.T) {
		g := installed(t, "tls: {source: helm}")
		expired := suite.Issue(t, -suite.Day, g.Host())["tls.crt"]
		kubectl(t, "patch", "secret", g.Name+"-tls", "-n", g.Name, "-p", `{"data":{"tls.crt":"`+base64.StdEncoding.EncodeToString(expired)+`"}}`)
		mend(t, g, "ca-bundle failed .*is of no use")
	},
	"fixReapply for Helm's own certificate": func(t *testing.T) {
		g, bundle := installed(t, "tls: {source: helm}"), strangersBundle(t)
		editEntries(t, g, func(entry map[string]any) { entry["clientConfig"].(map[string]any)["caBundle"] = bundle })
		mend(t, g, "ca-bundle failed .*does not trust")
		kubectl(t, "delete", "secret", g.Name+"-tls", "-n", g.Name)
		mend(t, g, "ca-bundle failed .*not found")
	},
}
