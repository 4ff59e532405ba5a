//go:build upgrade

package upgrade

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/topology-guard/topology-guard/internal/cli/why"
	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/receipt"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
	"github.com/topology-guard/topology-guard/pkg/policy"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// These tests open the files that users have stored with each release.

// The commits that set those format versions of the values and the config which the tests tell apart.
const version1, version2, version4 = "45f5a69", "7a1d482", "48ba08b"

func stored(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(plane.Root(), "test/integration/upgrade/testdata", pattern))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	return paths
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// render returns the config that a chart makes of some values files.
func render(t *testing.T, chart string, files ...string) *config.Config {
	t.Helper()
	args := []string{"template", "topology-guard", chart, "--kube-version=1.30.0"}
	for _, file := range files {
		args = append(args, "--values", file)
	}
	out, err := plane.Command{Program: "helm", Args: args}.Run()
	require.NoError(t, err)
	data := suite.Find[corev1.ConfigMap](t, out.Stdout, "ConfigMap").Data
	require.Len(t, data, 1, "the chart writes one config file")
	parsed, err := config.Strict.ParseConfigMap(data)
	require.NoError(t, err)
	return parsed
}

// formerDefaults returns a file with the values that the changelog gives for keeping the behaviour of 0.3.0.
func formerDefaults(t *testing.T) string {
	block := regexp.MustCompile("(?s)behaviour of 0.3.0:\n\n```yaml\n(.*?)```").FindStringSubmatch(read(t, filepath.Join(plane.Root(), "CHANGELOG.md")))
	require.NotNil(t, block)
	return suite.WriteFile(t, block[1])
}

func TestStoredValuesOverTheFormerDefaultsMeanWhatTheirStoredConfigDoes(t *testing.T) {
	t.Parallel()
	for _, file := range stored(t, "*/values/*.yaml") {
		commit := filepath.Base(filepath.Dir(filepath.Dir(file)))
		t.Run(commit+"/"+filepath.Base(file), func(t *testing.T) {
			then, err := config.Load(strings.Replace(file, "/values/", "/config/", 1))
			require.NoError(t, err)
			now := render(t, plane.Chart(), formerDefaults(t), file)
			if filepath.Base(file) == "namesake.yaml" { // The former defaults are for the shipped rule of its name.
				now = render(t, plane.Chart(), suite.WriteFile(t, suite.Injecting), file)
			}
			if commit == version4 { // Its defaults are today's.
				now = render(t, plane.Chart(), file)
			}
			requireSameRules(t, commit, then, now)
			now.DeletionOrder.Groups = withoutRancher(now.DeletionOrder.Groups)
			then.DeletionOrder.Groups = withoutRancher(then.DeletionOrder.Groups)

			now.Digest, now.Rules, now.Named = then.Digest, then.Rules, then.Named
			if commit != version4 || filepath.Base(file) != "every-key.yaml" { // That one has a selector of its own.
				require.Equal(t, deletes.DefaultProtection().String(), now.Protection.String(), "only the label protects a Cluster")
				now.Protection, now.HasProtection = then.Protection, then.HasProtection
			}
			if commit == version1 || commit == version2 {
				now.DeletionOrder = then.DeletionOrder
			}
			if commit == version1 {
				now.Installation, now.Deletions, now.SelfTest = "", false, config.SelfTest{}
			}
			require.Equal(t, then, now)
			require.NotEmpty(t, render(t, plane.Chart(), file).Rules, "they work over today's defaults too")
		})
	}
}

// helm upgrade --reuse-values puts the old chart's defaults in place of the new chart's.
func TestTheChartWorksOnEachStoredSetOfDefaults(t *testing.T) {
	t.Parallel()
	for _, file := range stored(t, "*/values/defaults.yaml") {
		chart := t.TempDir()
		require.NoError(t, os.CopyFS(chart, os.DirFS(plane.Chart())))
		require.NoError(t, plane.WriteFiles(chart, map[string][]byte{"values.yaml": []byte(read(t, file))}))
		rules := render(t, chart).Rules
		require.Equal(t, !strings.Contains(file, version4), rules[len(rules)-1].Inject, file)
	}
}

// withoutRancher leaves out the API groups that have joined the defaults since the last format version.
func withoutRancher(groups []string) []string {
	return slices.DeleteFunc(slices.Clone(groups), func(group string) bool { return strings.HasSuffix(group, ".cattle.io") })
}

// requireSameRules allows a new rule that refuses nothing, and the restoring of what Cluster API overwrites.
func requireSameRules(t *testing.T, commit string, then, now *config.Config) {
	t.Helper()
	require.NotEmpty(t, then.Rules)
	today := map[string]policy.Spec{}
	for _, rule := range now.Rules {
		today[rule.Name] = rule.Spec
	}
	for _, rule := range then.Rules {
		spec := today[rule.Name]
		spec.Groups = withoutRancher(spec.Groups)
		if commit != version4 {
			spec.RestoreWhenAdding = nil
		}
		if commit == version2 { // Its groups left out a provider that they were meant to cover.
			spec.Groups = slices.DeleteFunc(slices.Clone(spec.Groups), func(group string) bool { return strings.HasPrefix(group, "vmware.") })
		}
		require.Equal(t, rule.Spec, spec)
		delete(today, rule.Name)
	}
	for name, added := range today {
		require.Equal(t, policy.ModeAudit, added.Mode, name)
	}
}

func TestEveryFieldOfAStoredLogIsRead(t *testing.T) {
	t.Parallel()
	for _, file := range stored(t, "*/audit.log") {
		out, err := suite.CLI(t, suite.Shared, "audit", "--records", "--dry-runs", "--decision=injected,restored,denied,released,cleared", file).Run()
		require.NoError(t, err)
		written, printed := fieldsOf(t, read(t, file)), fieldsOf(t, out.Stdout)
		require.Len(t, printed, len(written))
		for i, record := range written {
			delete(record, "logger")
			for field, value := range record {
				require.JSONEq(t, string(value), string(printed[i][field]), "%s: %s", file, field)
			}
		}
	}
}

// The tracker is tested on today's receipts, so it reads a stored one if they are alike.
func TestAStoredReceiptIsLikeTodays(t *testing.T) {
	t.Parallel()
	var then corev1.Event
	require.NoError(t, json.Unmarshal([]byte(read(t, stored(t, "*/receipt.json")[0])), &then))
	owner := then.InvolvedObject
	now := receipt.New(metav1.OwnerReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name, UID: owner.UID}, *then.Related)
	require.Equal(t, []string{then.Name, then.Namespace, then.Reason}, []string{now.Name, now.Namespace, now.Reason})
	require.Equal(t, then.Labels, now.Labels)
	require.Equal(t, then.InvolvedObject, now.InvolvedObject)
}

func TestAStoredBackupIsRestoredAndIsLikeTodays(t *testing.T) {
	t.Parallel()
	g := suite.InstallOn(t, suite.Shared)
	then := regexp.MustCompile(`namespace: .*`).ReplaceAllString(read(t, stored(t, "*/backup.yaml")[0]), "namespace: "+g.Name)
	_, err := suite.Shared.Kubectl("create", "-f", suite.WriteFile(t, then))
	require.NoError(t, err)
	path := t.TempDir() + "/backup.yaml"
	_, err = g.Run("cleanup", "--older-than=0s", "--yes", "--backup", path)
	require.NoError(t, err)
	require.Equal(t, then, read(t, path))
}

func TestAStoredSnapshotOpensWhole(t *testing.T) {
	t.Parallel()
	file := stored(t, "*/snapshot.json")[0]
	loaded, err := snapshot.Load(nil, file)
	require.NoError(t, err)
	var again strings.Builder
	require.NoError(t, loaded.Save(&again))
	require.JSONEq(t, read(t, file), again.String())

	out, err := suite.CLI(t, suite.Shared, "why", "-f", file, "-o", "json").Run()
	require.NoError(t, err)
	var report why.Report
	require.NoError(t, json.Unmarshal([]byte(out.Stdout), &report))
	require.Len(t, report.Blockers, 1)
	require.Equal(t, []string{"acme://m"}, report.Blockers[0].ProviderIDs)
}
