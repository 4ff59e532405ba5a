// Package answers tests what why and scan print, on snapshots and with no server.
package answers

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/internal/cli/scan"
	"github.com/topology-guard/topology-guard/internal/cli/why"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
	"github.com/topology-guard/topology-guard/test/world"
)

var update = flag.Bool("update", false, "write the golden answers again")

// storedFiles are the states that were written from providers' source, those that make record took from real managers,
// and those that the release of that commit saved.
func storedFiles(t *testing.T) []string {
	written, err := filepath.Glob("testdata/written/*.yaml")
	require.NoError(t, err)
	recorded, err := filepath.Glob("testdata/recorded/*.json")
	require.NoError(t, err)
	released, err := filepath.Glob("testdata/03e57b7/*.json")
	require.NoError(t, err)
	return slices.Concat(written, recorded, released)
}

func caseName(path string) string { return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)) }

// question is how a file's comment says what to ask, where it has more than one Cluster, or none.
var question = regexp.MustCompile(`Try: why (\S+) -n ([-\w]+)`)

func argumentsFor(cmd *cobra.Command, path string) []string {
	content, _ := os.ReadFile(path) // The command reports a failure.
	if match := question.FindStringSubmatch(string(content)); match != nil && cmd.Name() == "why" {
		return []string{match[1], "-n", match[2], "-f", path}
	}
	return []string{"-f", path}
}

func TestGoldenAnswers(t *testing.T) {
	for _, path := range storedFiles(t) {
		t.Run(caseName(path), func(t *testing.T) {
			var text string
			for _, cmd := range []*cobra.Command{why.NewCommand(), scan.NewCommand()} {
				out, notes, err := world.Execute(cmd, "", argumentsFor(cmd, path)...)
				require.NoError(t, err)
				text += fmt.Sprintf("$ %s\n%s%s\n", cmd.Name(), out, notes)
			}
			report, _, err := world.Execute(why.NewCommand(), "", append(argumentsFor(why.NewCommand(), path), "-o", "json")...)
			require.NoError(t, err)
			requireGolden(t, caseName(path)+".txt", text)
			requireGolden(t, caseName(path)+".json", report)
		})
	}
}

func requireGolden(t *testing.T, name, answer string) {
	t.Helper()
	path := filepath.Join("testdata/golden", name)
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(answer), 0o600))
	}
	golden, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, string(golden), answer, "if this is meant, run: go test ./test/answers -run Golden -update")
}

// right is what an answer must hold, whatever its words. It keeps an update from making a wrong answer golden.
var right = map[string]struct {
	// blockers, says and released are patterns.
	blockers, says, released string
}{
	"aws-credentials-rejected":         {`AWSMachine/\S+ credentials-refused`, `(?s)AuthFailure.*orphans aws:///\S+/i-`, `AWSMachine/\S+`},
	"aws-healthy-dependency-violation": {`AWSCluster/\S+ controller-failing`, `(?s)DependencyViolation.*a load balancer or a volume.*aws resourcegroupstaggingapi`, ""},
	"eks-healthy-delete-f":             {`AWSManagedMachinePool/\S+ in-progress`, "under way", ""},
	"hetzner-namespace-secret-held":    {`HCloudMachine/\S+ controller-failing`, "Event FailedDeleteHCloudServer", ""},
	"kcp-hook-protects-quorum":         {`Machine/\S+ hook`, `(?s)Safe: Mend Machine/core-cp-c.*Risk \(destroys\).*quorum`, ""},
	"metal3-healthy-deprovisioning":    {`Metal3Machine/\S+ in-progress`, "BareMetalHost, which is under way", ""},
	"openstack-manager-down":           {`OpenStackMachine/\S+ controller-not-ready`, `(?s)capo-controller-manager.*refuses any release`, ""},

	"eks-fargate": {`AWSManagedControlPlane/prod live-member`, `ACTIVE/CREATING state\n  Risk \(destroys\): Delete that.*\n +kubectl delete awsfargateprofiles\S+/batch`, ""},
	"ghost-pod":   {`Machine/node-pod drain`, `from the Node\n  Risk \(skips\).*\n.*exclude-node-draining=`, ""},
	"gke-pool":    {`GCPManagedMachinePool/pool controller-failing`, `(?s)pool.\n  Safe: Check that these are gone.*gcloud container clusters list --project=acme.*--finalizer=gcpmanaged`, ""},
	// Files have no logs and answer no dry run, so test/integration/stuck has the rest of these two.
	"openstack-panic": {`OpenStackCluster/prod controller-not-ready`, "its log says why", ""},
	"tanzu-addon":     {`ClusterBootstrap/prod other-finalizer`, "A webhook may be refusing", ""},

	"metal3-host":           {`BareMetalHost/host-a other-finalizer`, "orphans ipmi://192.0.2.7", ""},
	"azure-pool":            {`AzureMachinePool/pool live-child`, `AzureMachinePoolMachine/pool-0 has none`, ""},
	"k3s-hook":              {`Machine/cp-c hook`, `Safe: Remove the hook. That costs nothing`, ""},
	"kamaji-secret":         {`Secret/\S+ owner-gone`, `(?s)TenantControlPlane/prod was forced out.*before you release it, delete`, ""},
	"aws-other-region":      {`AWSManagedControlPlane/\S+ controller-silent`, "--stuck-after", ""},
	"azure-token-throttled": {`AzureMachine/m0 controller-failing`, "429 Too Many Requests", ""},
	"hypershift-oidc":       {`AWSMachine/node-a credentials-refused`, "InvalidIdentityToken", "AWSMachine/node-a"},
	"linode-cluster-gone":   {`LinodeVPC/\S+ in-progress`, "orphans vpc/4711", ""},

	"vsphere-identity-holds-secret":   {`Secret/team-login in-use`, `(?s)keeps it for VSphereClusterIdentity/team.*kubectl delete`, ""},
	"vsphere-no-provider-id":          {`(VSphereVM/\S+ credentials-gone(, )?){2}`, "orphans any VM named after noip-", `VSphereVM/\S+ VSphereVM/\S+`},
	"vsphere-cluster-forced-out":      {`(VSphereVM/\S+ reference-missing(, )?){2}`, "Create that VSphereCluster again, as it was, with the identity or the Secret", ""},
	"vsphere-identity-without-secret": {`(VSphereVM/\S+ credentials-gone(, )?){2}`, "Secret capv-system/team-login, which does not exist", ""},
	"vsphere-login-mended":            {`(VSphereVM/\S+ controller-failing(, )?){2}`, "--stuck-after", ""},
	"vsphere-password-changed":        {`(VSphereVM/\S+ credentials-refused(, )?){2}`, "incorrect user name", `VSphereVM/\S+ VSphereVM/\S+`},
	"vsphere-secret-gone":             {`(VSphereVM/\S+ credentials-gone(, )?){2}`, "orphans vsphere://", `VSphereVM/\S+ VSphereVM/\S+`},
	"vsphere-zone-deleted":            {`(VSphereVM/\S+ reference-missing(, )?){2}`, `Machine/\S+ → VSphereDeploymentZone/zone`, ""},
	"vsphere-zone-gone":               {`(VSphereVM/\S+ reference-missing(, )?){2}`, "Create that VSphereDeploymentZone again", ""},

	"aws-passing-error": {`AWSCluster/prod controller-failing`, "DependencyViolation", ""},
	"aws-secret-gone":   {`(AWSMachine/\S+ credentials-gone(, )?){2}`, `Secret capa-system/\S+, which does not exist`, `AWSMachine/\S+ AWSMachine/\S+`},
	"aws-key-revoked":   {`(AWSMachine/\S+ credentials-refused(, )?){2}`, "AuthFailure", `AWSMachine/\S+ AWSMachine/\S+`},
	"aws-provider-down": {`(AWSMachine/\S+ controller-not-ready(, )?){2}`, "refuses any release", ""},
	"kcp-quorum":        {`Machine/\S+ hook`, `(?s)Safe: Mend Machine/.*Risk \(destroys\).*quorum`, ""},
}

// load returns a stored file as why takes it.
func load(t *testing.T, path string) *snapshot.Snapshot {
	saved := filepath.Join(t.TempDir(), "saved.json")
	_, _, err := world.Execute(why.NewCommand(), "", append(argumentsFor(why.NewCommand(), path), "--save", saved)...)
	require.NoError(t, err)
	s, err := snapshot.Load(nil, saved)
	require.NoError(t, err)
	return s
}

func TestEachStoredStateHasItsRightAnswer(t *testing.T) {
	files := storedFiles(t)
	require.Len(t, files, len(right))
	for _, path := range files {
		t.Run(caseName(path), func(t *testing.T) {
			want := right[caseName(path)]
			round := world.FirstRound(t, load(t, path), world.ByDefault)
			require.Regexp(t, "^"+want.blockers+"$", world.Blockers(round))
			require.Regexp(t, want.says, why.Text(round.Diagnosis, round.Tree))
			require.Regexp(t, "^"+want.released+"$", world.Names(round.Unshown))
			for _, b := range why.NewReport(round.Diagnosis, round.Tree).Blockers {
				world.RequireHonestRisks(t, b.Cause)
			}
		})
	}
}
