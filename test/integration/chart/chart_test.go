package chart

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/pkg/policy"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

func TestTheDefaultRulesAreTheCharts(t *testing.T) {
	t.Parallel()
	builtIn, err := config.Load("")
	require.NoError(t, err)
	charts, err := config.Strict.ParseConfigMap(suite.Find[corev1.ConfigMap](t, suite.Render(t, ""), "ConfigMap").Data)
	require.NoError(t, err)
	require.Len(t, charts.Rules, 3)
	charts.Digest, charts.Installation, charts.Deletions = builtIn.Digest, "", false
	charts.SelfTest = config.SelfTest{}
	require.Equal(t, "deny true topology-guard.io/protect,topology-guard.io/protect notin (0,false,no)",
		fmt.Sprint(charts.DeletionOrder.Mode, " ", charts.DeletionOrder.Secrets, " ", charts.Protection))
	charts.DeletionOrder.Mode, charts.DeletionOrder.Secrets = "off", false
	charts.Protection, charts.HasProtection = builtIn.Protection, false
	require.Equal(t, builtIn, charts)
}

func TestMistakesAreRefusedByHelmAndByServe(t *testing.T) {
	t.Parallel()
	rule := func(fields string) string { return "rules: {mine: {resource: pods, " + fields + "}}" }
	selector := func(text string) string { return rule("finalizers: [a.io/b], selector: " + text) }
	// Each pattern is the field's path. Helm and serve separate its parts differently.
	for values, path := range map[string]string{
		"moed: deny":                    "moed",
		"rules:":                        "rules",
		"deletionOrder: {mode: refuse}": "deletionOrder mode",
		"deletionOrder: {mode: true}":   "deletionOrder mode",
		rule("finalizers: [a.io/b, plain], inject: true"): "rules mine finalizers 1",
		"mode: warn":                                                   "mode",
		"releasers: [a, 'pasted\u00a0']":                               "releasers 1",
		"releasers: ['']":                                              "releasers 0",
		"expectations: {window: soon}":                                 "expectations window",
		"backfill: {patchesPerSecond: 0}":                              "backfill patchesPerSecond",
		"backfill: {stuckAfter: 0s}":                                   "backfill stuckAfter",
		"expectations: {resources: [{resource: Pod}]}":                 "expectations resources 0 resource",
		"rules: {Bad_Name: {resource: pods, finalizers: [a.io/b]}}":    "Bad_Name",
		rule("finalisers: [a.io/b]"):                                   "rules mine finalisers",
		rule("finalizers: ['*'], inject: true"):                        "rules mine inject",
		rule("finalizers: ['*', a.io/b]"):                              "rules mine finalizers",
		rule("finalizers: [a.io/b], group: apps, groups: [batch]"):     "rules mine groups",
		rule("finalizers: [a.io/b], groups: [apps/v1]"):                "rules mine groups 0",
		rule("finalizers: [a.io/b], groups: ['*']"):                    "rules mine groups 0",
		rule("finalizers: [a.io/b], groups: []"):                       "rules mine groups",
		rule("inject: true"):                                           "rules mine finalizers",
		rule("finalizers: []"):                                         "rules mine finalizers",
		rule("finalizers: ['no spaces']"):                              "rules mine finalizers 0",
		rule("finalizers: [a.io/b], mode: Deny"):                       "rules mine mode",
		rule("finalizers: [a.io/b], group: apps/v1"):                   "rules mine group",
		rule("finalizers: [a.io/b], inject: 'yes'"):                    "rules mine inject",
		rule("finalizers: [a.io/b], handover: {annotation: a}"):        "rules mine handover requires",
		selector("{matchLabels: {a: 'b c'}}"):                          "rules mine selector matchLabels",
		selector("{matchExpressions: [{key: a, operator: Is}]}"):       "rules mine selector matchExpressions 0 operator",
		selector("{matchExpressions: [{key: a, operator: In}]}"):       "rules mine selector matchExpressions 0 values",
		selector("{matchExpressions: [{key: '!', operator: Exists}]}"): "rules mine selector matchExpressions 0 key",
	} {
		pattern := strings.ReplaceAll(path, " ", `([./\[\]]+|': (missing property|additional properties) ')`)
		out, err := suite.Template(t, values)
		require.Error(t, err, values)
		require.Regexp(t, pattern, out.Stderr)
		out, err = suite.CLI(t, suite.Shared, "serve", "--config", suite.WriteFile(t, values)).Run()
		require.Error(t, err, values)
		require.Regexp(t, "^error: config .*"+pattern, out.Stderr)
	}
	_, err := suite.Template(t, "tls: {source: secret}")
	require.ErrorContains(t, err, "tls/secretName")
}

func TestRenderingIsRepeatable(t *testing.T) {
	t.Parallel()
	for _, values := range []string{"", "tls: {source: secret, secretName: mine}\nmode: deny\n"} {
		clean := suite.Render(t, values)
		require.Equal(t, clean, suite.Render(t, "\ufeff\r\n"+strings.ReplaceAll(values, "\n", "\r\n\r\n")))
	}
}

func TestAConfigChangeRestartsThePods(t *testing.T) {
	t.Parallel()
	pods := func(values string) corev1.PodTemplateSpec {
		return suite.Find[appsv1.Deployment](t, suite.Render(t, values), "Deployment").Spec.Template
	}
	require.NotEqual(t, pods(""), pods("releasers: [someone]"))
	require.Equal(t, pods(""), pods("replicaCount: 3"))
}

func TestPodsMeetTheRestrictedLevel(t *testing.T) {
	t.Parallel()
	namespace := suite.Unique("restricted")
	require.NoError(t, suite.Shared.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: namespace, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}))
	try := func(spec corev1.PodSpec) error {
		return suite.Shared.Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "p"}, Spec: spec}, client.DryRunAll)
	}
	manifests := suite.Render(t, "")
	spec := suite.Find[appsv1.Deployment](t, manifests, "Deployment").Spec.Template.Spec
	require.NoError(t, try(spec))
	require.NoError(t, try(suite.Find[corev1.Pod](t, manifests, "Pod").Spec))
	spec.SecurityContext = nil
	require.ErrorContains(t, try(spec), "restricted")
}

func TestTheServiceGetsOnlyTheRightsThatItUses(t *testing.T) {
	t.Parallel()
	rights := func(values string) (all []string) {
		for _, rule := range suite.Find[rbacv1.ClusterRole](t, suite.Render(t, values, "--show-only=templates/rbac.yaml"), "ClusterRole").Rules {
			all = append(all, fmt.Sprint(rule.Resources, rule.Verbs))
		}
		return all
	}
	require.Equal(t, []string{
		"[subjectaccessreviews] [create]", "[events] [create patch]", "[pods] [get]", "[machines] [get]", "[machinesets] [get]",
		"[*] [get list watch]", "[*] [get list]", "[namespaces] [get]", "[events] [list]", "[customresourcedefinitions] [get]", "[deployments] [list]",
		"[*] [get list watch]",
		"[machinedeployments] [list watch]", "[machinesets] [list watch]", "[clusters machines] [list watch]", "[*] [list]",
		"[validatingwebhookconfigurations] [get]",
	}, rights(""))
	require.Contains(t, rights(suite.Injecting), "[machinesets] [list watch patch]")
	require.Contains(t, rights(suite.Injecting+"\nmode: audit"), "[machinesets] [list watch]")
	require.Equal(t, []string{"[subjectaccessreviews] [create]"},
		rights("{backfill: {enabled: false}, expectations: {enabled: false}, events: {enabled: false}, deletionOrder: {mode: off}}"))
	require.NotContains(t, suite.Render(t, "deletionOrder: {secrets: false}", "--show-only=templates/rbac.yaml"), "resources.azure.com")

	wide := suite.Render(t, `rules: {cluster-api: {groups: ["", apps, acme.test]}}`+"\ndeletionOrder: {secrets: false}", "--show-only=templates/rbac.yaml")
	for _, rule := range suite.Find[rbacv1.ClusterRole](t, wide, "ClusterRole").Rules {
		if slices.Contains(rule.Resources, "*") {
			require.NotContains(t, rule.APIGroups, "", "that would be a right on Secrets")
			require.Contains(t, rule.APIGroups, "acme.test")
		}
	}
}

func TestTheAPIServerAcceptsEveryOption(t *testing.T) {
	t.Parallel()
	accept := func(manifests string) {
		cmd := suite.Shared.Command("kubectl", "create", "--dry-run=server", "--validate=strict", "-f", "-")
		cmd.Stdin = manifests
		_, err := cmd.Run()
		require.NoError(t, err)
	}
	manifests := suite.Render(t, `
networkPolicy: {enabled: true, webhookFrom: [{ipBlock: {cidr: 127.0.0.0/8}}]}
metrics: {dashboard: {enabled: true}}
hostNetwork: true
image: {repository: example.test/guard, digest: "sha256:`+strings.Repeat("a", 64)+`"}
imagePullSecrets: [{name: pull}]
nodeSelector: {pool: system}
affinity: {podAntiAffinity: {}}
topologySpreadConstraints: [{topologyKey: rack, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}]
priorityClassName: system-cluster-critical
podDisruptionBudget: {minAvailable: 50%}
podAnnotations: {note: "a: b # {{ c }}"}
podLabels: {team: "123"}
commonLabels: {cost: "true"}
nameOverride: guard
serviceAccount: {name: mine, annotations: {a: b}}
extraArgs: ["--log-level=debug"]
rules: {machines: {enabled: true}, clusters: {enabled: true}, machinesets-core: {enabled: true}, machinedeployments-core: {enabled: true}}
`)
	accept(manifests)
	pods := suite.Find[appsv1.Deployment](t, manifests, "Deployment").Spec.Template
	require.Equal(t, "a: b # {{ c }}", pods.Annotations["note"])
	require.Subset(t, pods.Labels, map[string]string{"team": "123", "cost": "true"})
	require.Equal(t, "example.test/guard@sha256:"+strings.Repeat("a", 64), pods.Spec.Containers[0].Image)
	require.NotNil(t, pods.Spec.TopologySpreadConstraints[0].LabelSelector)
	accept(suite.Render(t, "{mode: audit, rules: {machinesets: null, machinedeployments: {enabled: false}}, expectations: {enabled: false}}"))

	examples, err := filepath.Glob(filepath.Join(plane.Root(), "examples/values/*.yaml"))
	require.NoError(t, err)
	require.Len(t, examples, 4)
	for _, example := range examples {
		manifests := suite.Render(t, "", "--values", example)
		accept(manifests)
		_, err := config.Strict.ParseConfigMap(suite.Find[corev1.ConfigMap](t, manifests, "ConfigMap").Data)
		require.NoError(t, err)
	}
}

func TestEveryMetricInTheAlertsAndTheDashboardIsExported(t *testing.T) {
	t.Parallel()
	g := suite.Install(t, "backfill: {stuckAfter: 1ms}", "selfTest: {interval: 100ms}")
	g.AwaitMetric(1, "topology_guard_reachable")
	g.RequireRestores()
	g.Add("Cluster", "prod", "terminating finalizer=test.io/a")
	g.AwaitMetric(1, suite.Objects, `state="protected"`)
	g.Add("AcmeCluster", "prod", "terminating finalizer=acme.test/network")
	g.AwaitMetric(1, "topology_guard_stuck_deletions", `kind="AcmeCluster"`, `cluster_namespace="`+g.Name+`"`, `cluster_name="prod"`)
	g.AwaitMetric(1, "topology_guard_stuck_deletions", `kind="Cluster"`, `cluster_namespace="`+g.Name+`"`, `cluster_name="prod"`)
	page, err := plane.Get(http.DefaultClient, g.Pods[0].Metrics+"/metrics")
	require.NoError(t, err)

	manifests := suite.Render(t, "metrics: {serviceMonitor: {enabled: true}, prometheusRule: {enabled: true}, dashboard: {enabled: true}}",
		"--show-only=templates/monitoring.yaml")
	require.True(t, json.Valid([]byte(suite.Find[corev1.ConfigMap](t, manifests, "ConfigMap").Data["topology-guard.json"])))
	runbook, err := os.ReadFile(filepath.Join(plane.Root(), "docs/troubleshooting.md"))
	require.NoError(t, err)
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(manifests, -1) {
		require.Contains(t, string(runbook), "\n### "+alert[1]+"\n")
	}
	selectors := regexp.MustCompile(`(\w+)\{job=[^}]*\}`).FindAllStringSubmatch(strings.ReplaceAll(manifests, `\"`, `"`), -1)
	require.Greater(t, len(selectors), 10)
	for _, selector := range selectors {
		if selector[1] == "up" { // Prometheus makes this one.
			continue
		}
		series := regexp.MustCompile(`(?m)^`+selector[1]+`[{ ].*`).FindAllString(page, -1)
		require.NotEmpty(t, series, selector[0])
		for _, label := range regexp.MustCompile(`,(\w+)=~?"([^"]*)"`).FindAllStringSubmatch(selector[0], -1) {
			if label[1] != "namespace" {
				require.Regexp(t, label[1]+`="(`+label[2]+`)"`, strings.Join(series, "\n"), selector[0])
			}
		}
	}
}

func TestTheDistributionsExamples(t *testing.T) {
	t.Parallel()
	layered := func(names ...string) *config.Config {
		var args []string
		for _, name := range names {
			args = append(args, "--values", filepath.Join(plane.Root(), "examples/values", name+".yaml"))
		}
		c, err := config.Strict.ParseConfigMap(suite.Find[corev1.ConfigMap](t, suite.Render(t, "", args...), "ConfigMap").Data)
		require.NoError(t, err)
		return c
	}
	openShift, hyperShift := layered("openshift"), layered("openshift", "hypershift")
	require.Len(t, openShift.Rules, 1, "it has no ClusterTopology")
	require.Equal(t, "cluster-api restore", fmt.Sprint(openShift.Rules[0].Name, " ", openShift.Rules[0].Mode))
	require.True(t, openShift.Rules[0].IsReleaser("system:serviceaccount:openshift-cluster-api:capi-controllers"))
	require.Subset(t, hyperShift.Releasers, openShift.Releasers)
}

func TestARuleOfTheUsersOwnNamedLikeTheShippedOne(t *testing.T) {
	t.Parallel()
	manifests := suite.Render(t, "rules: {cluster-api: {group: cluster.x-k8s.io, resource: machinepools, finalizers: [a.io/b]}}")
	c, err := config.Strict.ParseConfigMap(suite.Find[corev1.ConfigMap](t, manifests, "ConfigMap").Data)
	require.NoError(t, err)
	require.Equal(t, policy.Spec{Group: "cluster.x-k8s.io", Resource: "machinepools", Finalizers: []string{"a.io/b"},
		Mode: policy.ModeRestore, Releasers: []string{plane.Manager}}, c.Rules[0].Spec)
}

func TestOnlyEntriesThatCanActAreLive(t *testing.T) {
	t.Parallel()
	for mode, want := range map[string][]string{
		"audit": {"guard"}, "restore": {"mutate", "guard", "witness"},
		"deny": {"mutate", "guard", "witness"}, "deny, restoreWhenAdding: []": {"guard", "witness"},
	} {
		manifests := suite.Render(t, "rules: {cluster-api: {mode: "+mode+"}}")
		var live []string
		note := func(name string, rules int) {
			if role, ours := strings.CutPrefix(strings.TrimSuffix(name, ".topology-guard.io"), "cluster-api."); ours && rules > 0 {
				live = append(live, role)
			}
		}
		for _, entry := range suite.Find[registrationv1.MutatingWebhookConfiguration](t, manifests, "MutatingWebhookConfiguration").Webhooks {
			note(entry.Name, len(entry.Rules))
		}
		for _, entry := range suite.Find[registrationv1.ValidatingWebhookConfiguration](t, manifests, "ValidatingWebhookConfiguration").Webhooks {
			note(entry.Name, len(entry.Rules))
		}
		require.Equal(t, want, live, mode)
	}
}

func TestAnInstallWithThePlaceholderImageFailsAtOnce(t *testing.T) {
	t.Parallel()
	_, err := suite.Prepare(t, suite.Shared).Helm("install", plane.Chart(), "--wait")
	require.ErrorContains(t, err, "make image IMAGE=")
}
