package answers

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/topology-guard/topology-guard/internal/cli/scan"
	"github.com/topology-guard/topology-guard/internal/cli/why"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/world"
)

const sample = "testdata/written/aws-credentials-rejected.yaml"

func readSample(t *testing.T) string {
	content, err := os.ReadFile(sample)
	require.NoError(t, err)
	return string(content)
}

func ask(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	out, _, err := world.Execute(why.NewCommand(), stdin, args...)
	require.NoError(t, err)
	return out
}

// items returns the JSON of each object in the sample.
func items(t *testing.T) (all []string) {
	var list struct{ Items []json.RawMessage }
	require.NoError(t, yaml.Unmarshal([]byte(readSample(t)), &list))
	for _, item := range list.Items {
		all = append(all, string(item))
	}
	return all
}

// asList is what kubectl get -o yaml writes.
func asList(t *testing.T, objects []string) string {
	list, err := yaml.JSONToYAML([]byte(`{"apiVersion":"v1","kind":"List","items":[` + strings.Join(objects, ",") + "]}"))
	require.NoError(t, err)
	return string(list)
}

func TestAFileAsPeopleSaveItGivesTheSameAnswer(t *testing.T) {
	want, objects := ask(t, "", "-f", sample), items(t)
	require.Contains(t, want, "AuthFailure")
	for form, clean := range map[string]string{
		"YAML":          readSample(t),
		"JSON":          `{"apiVersion":"v1","kind":"List","items":[` + strings.Join(objects, ",\n") + "]}",
		"documents":     "---\n" + strings.Join(objects, "\n---\n") + "\n---\n",
		"a JSON stream": strings.Join(objects, "\n"),
		"an array":      "[" + strings.Join(objects, ",\n") + "]",
		"one appended":  asList(t, objects[:5]) + asList(t, objects[5:]),
		"cluster-info": `{"kind":"PodList","apiVersion":"v1","metadata":{},"items":null}` + "\n==== START logs for container a ====\nI1226 {\n" +
			"==== END logs for container a ====\n" + strings.Join(objects, "\n"),
		"two that agree": readSample(t) + "---\n" + readSample(t),
		"a snapshot":     world.Saved(t, load(t, sample)),
	} {
		wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
		require.NoError(t, err)
		for habit, content := range map[string]string{
			"clean": clean, "CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "a BOM": "\ufeff" + clean, "blank lines": "\n\n" + clean + "\n\n",
			"UTF-16": wide,
		} {
			require.Equal(t, want, ask(t, content, "-f", "-"), "%s, %s", form, habit)
		}
	}
}

func TestAFolder(t *testing.T) {
	dir, objects := t.TempDir(), items(t)
	require.NoError(t, os.Mkdir(filepath.Join(dir, "more"), 0o700))
	for name, content := range map[string]string{
		"first.json": strings.Join(objects[:3], ""), "more/rest.YML": strings.Join(objects[3:], "\n---\n"), "empty.yaml": "", "notes.txt": "{",
		"number.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, annotations: {revision: 3}}}", "version.json": `{"major": 4}`,
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	require.Equal(t, ask(t, "", "-f", sample), ask(t, "", "-f", dir))
	_, notes, _ := world.Execute(why.NewCommand(), "", "-f", dir)
	require.Regexp(t, `^note: went without the file \S+version.json: it is neither`, notes)

	require.NoError(t, os.WriteFile(filepath.Join(dir, "cut.json"), []byte(`{"apiVersion": "cluster.x-k8s.io/v1beta2", "ki`), 0o600))
	_, _, err := world.Execute(why.NewCommand(), "", "-f", dir)
	require.ErrorContains(t, err, "cut.json")
}

func TestASupportBundle(t *testing.T) {
	dir := t.TempDir()
	var crds, rest []string
	for _, object := range items(t) {
		if crd, isCRD := strings.CutPrefix(object, `{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition",`); isCRD {
			crds = append(crds, "{"+crd)
		} else {
			rest = append(rest, object)
		}
	}
	require.NotEmpty(t, crds)
	masked := strings.ReplaceAll(asList(t, rest), "\n  spec:\n", "\n  spec:\n    address: ***HIDDEN***\n")
	require.Contains(t, masked, "HIDDEN")
	require.NoError(t, plane.WriteFiles(dir, map[string][]byte{
		"crds.json": []byte(`{"metadata":{},"items":[` + strings.Join(crds, ",") + "]}"), "objects.yaml": []byte(masked),
	}))
	require.Equal(t, ask(t, "", "-f", sample), ask(t, "", "-f", dir))

	require.NoError(t, os.Symlink("nowhere", filepath.Join(dir, "link.yaml")))
	out, _, err := world.Execute(why.NewCommand(), "", "-f", dir)
	require.Contains(t, out, "AuthFailure")
	require.ErrorContains(t, err, "link.yaml")
}

func TestABadObjectIsNotTakenForAbsent(t *testing.T) {
	for _, kind := range []string{"Cluster", "AWSCluster"} {
		objects := items(t)
		i := slices.IndexFunc(objects, func(object string) bool { return strings.Contains(object, `"kind":"`+kind+`","metadata"`) })
		objects[i] = strings.Replace(objects[i], `"creationTimestamp":"`, `"creationTimestamp":"about `, 1)
		var name struct{ Metadata struct{ Name string } }
		require.NoError(t, json.Unmarshal([]byte(objects[i]), &name))

		out, _, err := world.Execute(why.NewCommand(), asList(t, objects), "-f", "-", kind+"/"+name.Metadata.Name)
		require.ErrorContains(t, err, "is not in what could be read, and may be in the file standard input")
		require.Empty(t, out)
		out, _, err = world.Execute(scan.NewCommand(), asList(t, objects), "-f", "-")
		require.ErrorContains(t, err, "the answer is incomplete")
		require.Contains(t, out, "awsmachines/")
		require.NotContains(t, out, "is gone")
	}
}

func TestAConfigWithNoEnd(t *testing.T) {
	_, _, err := world.Execute(why.NewCommand(), "", "-f", sample, "--config=/dev/zero")
	require.ErrorContains(t, err, "larger than the limit of 4 MiB")
}

func TestFilesGiveNoAllClearOnWhatTheyDoNotShow(t *testing.T) {
	const dump = `{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {namespace: a, name: prod, finalizers: [cluster.cluster.x-k8s.io],
		creationTimestamp: "2026-01-01T00:00:00Z", deletionTimestamp: "2026-02-01T00:00:00Z"}}`
	out, _, _ := world.Execute(scan.NewCommand(), dump, "-f", "-")
	require.Regexp(t, `clusters/prod +stuck +an unknown time`, out)
	_, _, err := world.Execute(scan.NewCommand(), dump, "-f", "-", "-n", "b")
	require.EqualError(t, err, "the files have nothing in namespace b")
	_, _, err = world.Execute(why.NewCommand(), dump, "-f", "-", "cluster/prdo")
	require.EqualError(t, err, "the files do not have Cluster/prdo")
}

func TestAKindThatTheFilesLackWasNotRead(t *testing.T) {
	var kept []string
	for _, object := range items(t) {
		if !strings.Contains(object, `"kind":"AWSMachine","metadata"`) && !strings.Contains(object, `"name":"awsmachines.`) {
			kept = append(kept, object)
		}
	}
	out, _, err := world.Execute(why.NewCommand(), strings.Join(kept, "\n"), "-f", "-", "--stuck-after=0s")
	require.ErrorContains(t, err, "the answer is incomplete")
	require.Contains(t, out, "It may wait for awsmachines")
	require.NotContains(t, out, "topology-guard release")
}

func TestABadFileGetsAClearError(t *testing.T) {
	whole := world.Saved(t, load(t, sample))
	for name, tc := range map[string]struct{ content, want string }{
		"empty":                 {"", "it holds no object"},
		"comments":              {"# nothing\n---\n", "it holds no object"},
		"an empty list":         {"{apiVersion: v1, kind: List, items: []}", "it holds no object"},
		"prose":                 {"Dear all,\nthe cluster is stuck.", "neither a saved snapshot nor Kubernetes objects"},
		"values":                {"mode: deny\n", "neither a saved snapshot nor Kubernetes objects"},
		"kubectl's table":       {"NAME   PHASE\nprod   Deleting\n", "neither a saved snapshot nor Kubernetes objects"},
		"kubectl describe":      {"Name:         prod\r\nNamespace:    a\r\nLabels:       <none>\r\n", "kubectl describe, which leaves out too much; give that of kubectl get -o yaml"},
		"2,000 nested lists":    {strings.Repeat(`{"kind":"List","items":[`, 2000) + strings.Repeat("]}", 2000), "nested more than 4 deep"},
		"times in another form": {strings.ReplaceAll(readSample(t), "-12-", "/12/"), "parsing time"},
		"binary":                {"\x00\x01\x02", "neither YAML nor JSON"},
		"a tarball":             {"\x1f\x8b\x08\x00\x00", "unpack it"},
		"one with no gzip":      {strings.Repeat("\x00", 257) + "ustar", "unpack it"},
		"900 aliases":           {"a: &a " + strings.Repeat("x", 2<<20) + "\nb: [" + strings.Repeat("*a,", 900) + "]", "aliases would expand"},
		"a manifest":            {"{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}", "they are manifests"},
		"a snapshot, cut":       {whole[:len(whole)/2], "cut short"},
		"kubectl's YAML, cut":   {"apiVersion: v1\nitems:\n- " + items(t)[0] + "\n", "cut short"},
		"a later snapshot":      {strings.Replace(whole, `"version": 1`, `"version": 2`, 1), "version 2, and this program reads up to 1"},
		"a damaged snapshot":    {strings.Replace(whole, `"kinds": [`, `"kinds": [3,`, 1), "the snapshot is damaged"},
		"two snapshots":         {whole + whole, "must be read alone"},
	} {
		out, _, err := world.Execute(why.NewCommand(), tc.content, "-f", "-")
		require.ErrorContains(t, err, tc.want, name)
		require.Empty(t, out, name)
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestAHugeFileIsNotReadToItsEnd(t *testing.T) {
	_, err := snapshot.Load(io.MultiReader(strings.NewReader("a: "), endless{}), "-")
	require.ErrorContains(t, err, "more than 128 MiB")
}

func TestASavedFileHoldsNoSecret(t *testing.T) {
	const secrets = `
---
apiVersion: v1
kind: Secret
metadata:
  {namespace: team-bill, name: keys, labels: {cluster.x-k8s.io/cluster-name: bill},
   annotations: {kubectl.kubernetes.io/last-applied-configuration: hunter2}}
data: {key: hunter2}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfig
metadata: {namespace: team-bill, name: boot}
spec: {files: [{content: hunter2}], users: [{name: hunter2, passwd: hunter2}], joinConfiguration: {discovery: {token: hunter2}}}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSMachine
metadata: {namespace: team-bill, name: other}
spec: {userData: hunter2, clientSecret: hunter2, credentials: {password: hunter2}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: capa-system, name: other}
spec: {template: {spec: {containers: [{name: manager, args: [--token=hunter2], env: [{name: KEY, value: hunter2}]}]}}}
`
	s, err := snapshot.Load(bytes.NewBufferString(readSample(t)+secrets), "-")
	require.NoError(t, err)
	require.Contains(t, world.Saved(t, s), `"name": "keys"`)
	require.NotContains(t, world.Saved(t, s), "hunter2")
}
