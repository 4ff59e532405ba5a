//go:build upgrade

package upgrade

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/order"
	"github.com/topology-guard/topology-guard/internal/receipt"
	"github.com/topology-guard/topology-guard/pkg/policy"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// These tests hold today's code against the chart, the binary and the files of each release.

// eachRelease runs a test on all of them at once.
func eachRelease(t *testing.T, test func(*testing.T, suite.Release)) {
	t.Parallel()
	for version, release := range suite.Releases {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			test(t, release)
		})
	}
}

func installReleased(t *testing.T, release suite.Release, helm string, values ...string) *suite.Guard {
	g := suite.Prepare(t, suite.Shared)
	g.Chart, g.Binary, g.HelmProgram = release.Chart(t), release.Binary(t), helm
	g.Install(values...)
	g.AwaitTrust()
	return g
}

func TestAnUpgradeFromAReleaseAndBack(t *testing.T) { eachRelease(t, upgradeAndRollBack) }

func upgradeAndRollBack(t *testing.T, release suite.Release) {
	for name, program := range suite.Helms(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := installReleased(t, release, program, values)
			old, s := g.Start(), suite.StartStreamEvery(g, pause)
			s.Await()

			g.Chart, g.Binary = plane.Chart(), ""
			_, err := g.Helm("upgrade", g.Chart, "--reuse-values") // It brings the old chart's defaults, and none of the new.
			require.NoError(t, err)
			g.AwaitTrust()
			s.Await()
			fresh := s.Roll(old)
			report, err := g.HelmTest()
			require.NoError(t, err, report)

			g.Binary = release.Binary(t)
			_, err = g.Helm("rollback", map[string][]string{"Helm 4": {"--server-side=false"}}[name]...)
			require.NoError(t, err)
			g.AwaitTrust()
			s.Await()
			s.Roll(fresh...)
			s.Check(suite.Never)
			require.Empty(t, s.FailedStrips)
		})
	}
}

func TestPodsAndEntriesOfDifferentReleases(t *testing.T) { eachRelease(t, mixPodsAndEntries) }

func mixPodsAndEntries(t *testing.T, release suite.Release) {
	try := func(t *testing.T, g *suite.Guard) (forced error) {
		g.Start()
		set := g.MachineSet(anchor)
		require.NoError(t, suite.Shared.Patch(ctx, set, without(set, ours)))
		require.NoError(t, suite.Shared.Delete(ctx, set))
		forced = suite.Shared.Patch(ctx, set, suite.Strip)
		require.Equal(t, []string{anchor, ours}, g.Stored(set))
		require.NoError(t, suite.As(t, plane.Manager).Patch(ctx, set, without(set, ours)))
		// A write gets a line from each rule, and from each time that it is admitted.
		require.Regexp(t, "^injected missing,restored drop,(denied terminating,)?released ", strings.Join(slices.Compact(g.Decisions(set)), ","))
		return forced
	}
	t.Run("its pods behind today's entries", func(t *testing.T) {
		t.Parallel()
		g := suite.InstallOn(t, suite.Shared)
		g.Binary = release.Binary(t)
		if release != suite.V010 {
			require.ErrorContains(t, try(t, g), "denied the request")
			require.Zero(t, g.Metric("topology_guard_errors_total"))
			return
		}
		// It does not know the guard's stamped path, so the write fails closed, and it says so.
		require.ErrorContains(t, try(t, g), "failed calling webhook")
		require.Equal(t, 2, g.Metric("topology_guard_errors_total", `component="guard"`), "under machinesets, and under cluster-api")
		require.Contains(t, g.Pods[0].Stderr(), "/validate/machinesets.")

		g.Upgrade("mode: audit")
		require.NoError(t, suite.Shared.Patch(ctx, g.Terminating(), suite.Strip))
	})
	t.Run("today's pods behind its entries", func(t *testing.T) {
		t.Parallel()
		g := installReleased(t, release, "helm")
		g.Binary = ""
		require.ErrorContains(t, try(t, g), "denied the request")
		require.Zero(t, g.Metric("topology_guard_errors_total"))
		results, err := g.Doctor()
		require.NoError(t, err)
		suite.RequireResult(t, results, "webhook-entries ok")
	})
}

func TestTheReleasedCommandsOnTodaysInstall(t *testing.T) { eachRelease(t, runReleasedCommands) }

func runReleasedCommands(t *testing.T, release suite.Release) {
	g := suite.Install(t)
	set := g.Terminating(anchor)
	run := func(args ...string) string {
		out, err := suite.Shared.Command(release.Binary(t), args...).Run()
		require.NoError(t, err)
		return out.Stdout
	}
	require.Contains(t, run("scan", "--stuck-after=0s", "-n", g.Name, "--installation="+g.Name), set.GetName())
	run("release", "ms/"+set.GetName(), "--reason=from an old laptop", "-n", g.Name, "--installation="+g.Name)
	require.Equal(t, []string{anchor}, g.Stored(set))
	require.Contains(t, run("audit", "--records", suite.WriteFile(t, string(g.Pods[0].Stdout()))), "from an old laptop")
}

func TestTheReleasesValuesAndConfigFilesMeanTheSame(t *testing.T) { eachRelease(t, compareValues) }

func compareValues(t *testing.T, release suite.Release) {
	files, err := filepath.Glob(release.Path(t, "examples/values/*.yaml"))
	require.NoError(t, err)
	require.Len(t, files, 3)
	everyKey := map[suite.Release]string{suite.V010: "values-v1.yaml", suite.V020: "values-v2.yaml"}[release]
	everyKey, err = filepath.Abs("testdata/" + everyKey)
	require.NoError(t, err)
	for _, file := range append(files, release.Chart(t)+"/values.yaml", everyKey) {
		configOf := func(chart string) *config.Config {
			args := []string{"template", "topology-guard", chart, "--kube-version=1.30.0", "--values", file}
			out, err := plane.Command{Program: "helm", Args: args}.Run()
			require.NoError(t, err)
			parsed, err := config.Strict.ParseConfigMap(suite.Find[corev1.ConfigMap](t, out.Stdout, "ConfigMap").Data)
			require.NoError(t, err, file)
			return parsed
		}
		then, now := configOf(release.Chart(t)), configOf(plane.Chart())
		requireSameRules(t, then, now)
		now.Digest, now.Rules, now.Named = then.Digest, then.Rules, then.Named
		require.Equal(t, order.Audit, now.DeletionOrder.Mode, "an upgrade refuses nothing new")
		now.DeletionOrder = then.DeletionOrder
		if release == suite.V010 {
			now.Installation, now.Deletions, now.SelfTest = "", false, config.SelfTest{}
		}
		require.Equal(t, then, now, file)
	}

	then, err := config.Load(release.Path(t, "internal/config/default.yaml"))
	require.NoError(t, err)
	now, err := config.Load("")
	require.NoError(t, err)
	requireSameRules(t, then, now)
}

// requireSameRules allows a new rule, if it refuses nothing.
func requireSameRules(t *testing.T, then, now *config.Config) {
	t.Helper()
	require.NotEmpty(t, then.Rules)
	today := map[string]policy.Spec{}
	for _, rule := range now.Rules {
		today[rule.Name] = rule.Spec
	}
	for _, rule := range then.Rules {
		spec := today[rule.Name]
		if rule.Name == "cluster-api" && len(spec.Groups) == len(rule.Groups)+1 { // It left out a provider that it was meant to cover.
			spec.Groups = slices.DeleteFunc(slices.Clone(spec.Groups), func(group string) bool { return strings.HasPrefix(group, "vmware.") })
		}
		require.Equal(t, rule.Spec, spec)
		delete(today, rule.Name)
	}
	for name, added := range today {
		require.Equal(t, policy.ModeAudit, added.Mode, name)
	}
}

func TestTheReleasesLogsFlagsAndMetricsLiveOn(t *testing.T) {
	eachRelease(t, compareLogsFlagsAndMetrics)
}

func compareLogsFlagsAndMetrics(t *testing.T, release suite.Release) {
	g := installReleased(t, release, "helm")
	exercise := func() (log string, series []string) {
		pod, set := g.Start(), g.MachineSet()
		require.NoError(t, suite.Shared.Patch(ctx, set, suite.Strip))
		require.NoError(t, suite.Shared.Delete(ctx, set))
		g.RunFromDenial(suite.Shared.Patch(ctx, set, suite.Strip), "kubectl patch")
		suite.Await(t, func() error {
			page, err := plane.Get(http.DefaultClient, pod.Metrics+"/metrics")
			if err == nil && !strings.Contains(page, suite.Objects) {
				return os.ErrNotExist
			}
			series = regexp.MustCompile(`(?m)^topology_guard_\S+`).FindAllString(regexp.MustCompile(`version=".*"`).ReplaceAllString(page, ""), -1)
			return err
		})
		require.NoError(t, pod.Terminate())
		return string(pod.Stdout()), series
	}
	oldLog, oldSeries := exercise()
	g.Binary = ""
	newLog, newSeries := exercise()
	require.Greater(t, len(oldSeries), 20)
	require.Subset(t, newSeries, oldSeries)

	stored, err := os.ReadFile(release.Path(t, "pkg/audit/testdata/record.log"))
	require.NoError(t, err)
	log := string(stored) + oldLog
	out, err := suite.CLI(t, suite.Shared, "audit", "--records", "--decision=injected,restored,denied,released", "--dry-runs", suite.WriteFile(t, log)).Run()
	require.NoError(t, err)
	read, today := fieldsOf(t, out.Stdout), fieldsOf(t, newLog)[0]
	require.Len(t, read, 5)
	for i, written := range fieldsOf(t, log) {
		for field, value := range written {
			require.Contains(t, today, field)
			if field != "logger" {
				require.JSONEq(t, string(value), string(read[i][field]), field)
			}
		}
	}

	flag := regexp.MustCompile(`(?m)^ +(-\w, )?--[-\w]+`)
	commands := []string{"serve", "doctor", "scan", "release", "audit"}
	if release != suite.V010 {
		commands = append(commands, "why", "cleanup")
	}
	for _, command := range commands {
		then, err := suite.Shared.Command(release.Binary(t), command, "--help").Run()
		require.NoError(t, err)
		now, err := suite.CLI(t, suite.Shared, command, "--help").Run()
		require.NoError(t, err)
		require.Greater(t, len(flag.FindAllString(then.Stdout, -1)), 3)
		require.Subset(t, flag.FindAllString(now.Stdout, -1), flag.FindAllString(then.Stdout, -1))
	}
}

func fieldsOf(t *testing.T, log string) (records []map[string]json.RawMessage) {
	for line := range strings.Lines(log) {
		var record map[string]json.RawMessage
		require.NoError(t, json.Unmarshal([]byte(line), &record))
		records = append(records, record)
	}
	return records
}

// The tracker is tested on today's receipts, so it reads the release's if they are alike.
func TestTheReleasesReceiptsAreLikeTodays(t *testing.T) { eachRelease(t, compareReceipts) }

func compareReceipts(t *testing.T, release suite.Release) {
	g := installReleased(t, release, "helm")
	g.Start()
	child := g.Child("child")
	require.NoError(t, suite.Shared.Delete(ctx, child))
	suite.AwaitEqual(t, 1, func() int { return len(g.Receipts()) })
	then := g.Receipts()[0]
	now := receipt.New(child.OwnerReferences[0], *then.Related)
	require.Equal(t, child.UID, then.Related.UID)
	require.Equal(t, []string{then.Name, then.Namespace, then.Reason}, []string{now.Name, now.Namespace, now.Reason})
	require.Equal(t, then.Labels, now.Labels)
	require.Equal(t, then.InvolvedObject, now.InvolvedObject)
}
