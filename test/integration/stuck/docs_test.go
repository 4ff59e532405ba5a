package stuck

import (
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/pkg/audit"
	"github.com/topology-guard/topology-guard/pkg/expectations"
	"github.com/topology-guard/topology-guard/pkg/policy"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// elsewhere are the commands that need more than this harness, and what runs them.
var elsewhere = map[string]string{
	"make demo": "make test-dist", "make test": ".ci/run", "make build": "make bench", "make image": "make e2e-node",
	"helm install topology-guard oci:":   "make test-release",
	"helm install topology-guard charts": "make e2e-node", "helm test": "make e2e-node", "topology-guard audit --from-pods": "TestTheOnCallRoleCanFollowEveryRunbook",
	"topology-guard undelete": "make e2e", "kubectl patch cluster": "make e2e", "kubectl get secret prod-kubeconfig": "make e2e", "kubectl label cluster": "make e2e",
}

// effect is what a command in the docs must print, and what a second command must print after it.
type effect struct{ prints, then, thenPrints string }

const listSets = "kubectl get machinesets -n prod -o name"

// effects are by how a command starts.
var effects = map[string]effect{
	"ln -s":                             {then: "ls .local/bin", thenPrints: "kubectl-topology_guard"},
	"topology-guard audit --since":      {prints: `admin .* restored +machinesets .*prod/prod-md-0`},
	"topology-guard audit --name":       {prints: `prod/prod-md-0 .*restored`},
	"topology-guard audit export.json":  {prints: `(?s)admin .* restored.*archived .* denied|archived .* denied.*admin .* restored`},
	"topology-guard release machineset": {prints: suite.Finalizer, then: listSets, thenPrints: `^$`},
	"topology-guard release cluster":    {prints: suite.Finalizer, then: listSets, thenPrints: `^$`},
	"topology-guard why":                {prints: `(?s)MachineSet/prod-md-0-x7k2p.*Cluster prod is gone`},
	"topology-guard cleanup":            {prints: `leaked-by-prod`, then: "cat templates.yaml", thenPrints: `name: leaked-by-prod`},
	"kubectl patch machineset":          {then: listSets, thenPrints: `^$`},
	"kubectl annotate secret":           {then: "kubectl get secret prod-credentials -n prod -o yaml", thenPrints: "delete-anyway: the account"},
	"kubectl label pods":                {then: "kubectl get pods -n prod -o name -l " + expectations.ExpectedLabel, thenPrints: `^pod/web\n$`},
	"kubectl delete secret":             {then: "kubectl get secrets -n prod -o name", thenPrints: `^$`},
	"kubectl create clusterrolebinding": {then: "kubectl auth can-i patch machines --as=anyone --as-group=on-call", thenPrints: "yes"},
	"helm upgrade":                      {then: "helm get values topology-guard -n topology-guard", thenPrints: `(?s)mode: restore.*namespaceSelector`},
	"kubectl delete mutatingwebhook":    {then: "kubectl get validatingwebhookconfiguration topology-guard --ignore-not-found", thenPrints: `^$`},
}

// withoutWaiting gives the answers that a person would type, and shortens the waits.
var withoutWaiting = strings.NewReplacer("--blockers", "--blockers --yes --settle=0s", " cleanup ", " cleanup --yes --older-than=0s ")

func startOf[T any](command string, byStart map[string]T) (found T, isFound bool) {
	for start, value := range byStart {
		if strings.HasPrefix(command, start) {
			return value, true
		}
	}
	return found, false
}

// archivedLog is a rotated log with one record.
func archivedLog(t *testing.T) []byte {
	var file bytes.Buffer
	zipper := gzip.NewWriter(&file)
	record := audit.Record{Decision: policy.Denied, Reason: policy.ReasonTerminating, Enforced: true, User: "archived", Resource: "machines"}
	require.NoError(t, errors.Join(audit.NewWriter(zipper).Write(record), zipper.Close()))
	return file.Bytes()
}

// Each command meets a MachineSet whose Cluster is gone, under the names that the docs use.
func TestTheCommandsInTheDocs(t *testing.T) {
	release, err := suite.Shared.Install("topology-guard", "webhook: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: prod}}}")
	require.NoError(t, err)
	pod, err := release.StartPod()
	require.NoError(t, err)
	defer pod.Crash()
	defer paste(t, "helm uninstall topology-guard -n topology-guard")
	paste(t, "kubectl create namespace prod")
	paste(t, "kubectl run web -n prod --image=example.test/web --labels=app=web")
	live, err := suite.Shared.AddPart("prod", "MachineSet", "prod-md-0", "finalizer="+suite.Finalizer)
	require.NoError(t, err)
	require.NoError(t, suite.Shared.Patch(ctx, live, suite.Strip))
	exported := pod.Stdout()
	require.NoError(t, suite.Shared.Terminate(live))
	require.NoError(t, suite.As(t, plane.Manager, "system:masters").Patch(ctx, live, suite.Strip))

	// A checkout and a home of its own, since commands write there.
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir+"/charts", os.DirFS(filepath.Join(plane.Root(), "charts"))))
	require.NoError(t, os.MkdirAll(dir+"/.local/bin", 0o700))
	require.NoError(t, plane.WriteFiles(dir, map[string][]byte{"export.json": exported, "0.log.gz": archivedLog(t)}))
	inCheckout := func(command string) (string, error) {
		out, err := suite.Shared.Paste("cd " + dir + " && " + strings.ReplaceAll(command, "~", dir) + " <export.json")
		return out.Stdout, err
	}

	pages, err := filepath.Glob(filepath.Join(plane.Root(), "docs/*.md"))
	require.NoError(t, err)
	ran := 0
	for _, page := range append(pages, filepath.Join(plane.Root(), "README.md")) {
		for _, command := range suite.DocCommands(t, strings.TrimPrefix(page, plane.Root())) {
			if _, isElsewhere := startOf(command, elsewhere); isElsewhere {
				continue
			}
			want, isKnown := startOf(command, effects)
			require.True(t, isKnown, "%s has a command whose effect is not tested: %s", page, command)
			// These fail if the object is still there.
			_, _ = suite.Shared.AddPart("prod", "MachineSet", "prod-md-0-x7k2p", going+"finalizer="+suite.Finalizer)
			_, _ = suite.Shared.Kubectl("create", "secret", "generic", "prod-credentials", "-n", "prod")
			if strings.HasPrefix(command, "topology-guard cleanup") {
				_, err := suite.Shared.AddPart("prod", "AcmeMachineTemplate", "leaked-by-prod", "label="+plane.OwnedLabel)
				require.NoError(t, err)
			}

			printed, err := inCheckout(withoutWaiting.Replace(command))
			require.NoError(t, err, page)
			require.Regexp(t, want.prints, printed, command)
			if want.then != "" {
				printed, err = inCheckout(want.then)
				require.NoError(t, err, command)
				require.Regexp(t, want.thenPrints, printed, command)
			}
			ran++
		}
	}
	require.GreaterOrEqual(t, ran, len(effects))
}
