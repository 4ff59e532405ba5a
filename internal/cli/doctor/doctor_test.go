package doctor

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/certs"
	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/config"
	"github.com/topology-guard/topology-guard/internal/kube"
	"github.com/topology-guard/topology-guard/internal/webhooks"
)

const (
	manager = "system:serviceaccount:capi-system:capi-manager"
	guard   = "machinesets.guard.topology-guard.io"
)

// healthy returns the facts of an installation with the default rules, of which every check passes.
func healthy(t *testing.T) *facts {
	c, err := config.Parse([]byte("{installation: guard, deletionOrder: {mode: deny}, protection: {selector: {matchLabels: {protect: 'true'}}}}"))
	require.NoError(t, err)
	byHelm := metav1.ObjectMeta{Name: "guard", Annotations: map[string]string{
		"meta.helm.sh/release-name": "guard", "meta.helm.sh/release-namespace": "ops", webhooks.TLSSourceAnnotation: "secret",
	}}
	f := &facts{now: time.Now(), kubernetes: "v1.34.3", config: c, installed: &kube.Installation{
		Key: client.ObjectKey{Namespace: "ops", Name: "guard"}, Validating: &registrationv1.ValidatingWebhookConfiguration{ObjectMeta: byHelm},
	}}
	ca, err := certs.NewCA()
	require.NoError(t, err)
	pair, err := ca.Issue(f.now.AddDate(0, 1, 0), f.host())
	require.NoError(t, err)
	f.chain.value = pair.Cert
	f.render(t, ca.PEM)
	f.deployment.value = &appsv1.Deployment{Status: appsv1.DeploymentStatus{ReadyReplicas: 2}}
	f.deployment.value.Spec.Replicas = new(int32(2))
	f.deployment.value.Spec.Template.Spec.Containers = []corev1.Container{{Ports: []corev1.ContainerPort{{Name: "https", ContainerPort: 9443}}}}
	f.answer.value = webhooks.ProbeReply{Digest: c.Digest, Checks: "3 provider kinds"}

	f.crds.value = []capi.CRD{{GroupResource: capi.MachineSets, Provider: capi.CoreProvider}}
	f.managers.value = capi.Managers{{
		Namespace: "capi-system", Name: "capi", Provider: capi.CoreProvider, Account: "capi-manager", Ready: true, Topology: true,
	}}
	f.accounts = map[string]reading[bool]{manager: {value: true}}
	f.coverage.value = map[string]coverage{}
	for _, rule := range c.Rules {
		obj := &metav1.ObjectMeta{Name: "x", Labels: map[string]string{capi.OwnedLabel: ""}, Finalizers: rule.Finalizers}
		if rule.Wildcard() {
			obj.Finalizers = []string{"acme.test/vm"}
		}
		tried := &strip{rule: rule, before: obj, user: readingOf("admin", nil), after: readingOf(obj, nil), warnings: "topology-guard (audit mode)"}
		f.coverage.value[rule.Name] = coverage{kinds: readingOf(1, nil), census: readingOf(census{protected: 1}, nil), strip: tried}
	}
	return f
}

// render plays the chart, with one webhook. test/integration has the real one.
func (f *facts) render(t *testing.T, ca []byte) {
	e := entry{kind: validatingKind}
	e.Name, e.FailurePolicy, e.NamespaceSelector = guard, new(registrationv1.Fail), &metav1.LabelSelector{}
	e.ClientConfig.CABundle = ca
	e.ClientConfig.Service = &registrationv1.ServiceReference{Namespace: "ops", Name: "guard", Path: new("/validate")}
	e.MatchConditions = []registrationv1.MatchCondition{{Expression: "true"}}
	f.entries.value = []entry{e}

	record, err := json.Marshal(map[string]rendering{guard: {FailurePolicy: "Fail", Path: "/validate", Filter: filterDigest(e.MatchConditions)}})
	require.NoError(t, err)
	f.installed.Validating.Annotations[webhooks.RenderedAnnotation] = string(record)
	f.installed.Validating.Annotations[webhooks.DigestAnnotation] = f.config.Digest
}

func (f *facts) guardEntry() *entry {
	return &f.entries.value[slices.IndexFunc(f.entries.value, func(e entry) bool { return e.Name == guard })]
}

func (f *facts) changeRule(change func(*coverage)) {
	c := f.coverage.value["machinesets"]
	change(&c)
	f.coverage.value["machinesets"] = c
}

func (f *facts) addCRD(name string) {
	f.crds.value = append(f.crds.value, capi.CRD{GroupResource: schema.ParseGroupResource(name), Provider: "infrastructure-acme"})
}

func (f *facts) addAcme(isTool reading[bool]) {
	f.addCRD("acmemachines.infrastructure.cluster.x-k8s.io")
	acme := capi.Manager{Namespace: "acme-system", Name: "acme", Provider: "infrastructure-acme", Account: "manager", Ready: true}
	f.managers.value = append(f.managers.value, acme)
	f.tools = map[string]reading[bool]{acme.User(): isTool}
}

func (f *facts) inject(version string, gate bool) {
	f.config.Rules[2].Inject = true
	f.managers.value[0].Version, f.managers.value[0].Topology = version, gate
}

func callFails(words string) func(*facts) {
	return func(f *facts) {
		f.answer = reading[webhooks.ProbeReply]{err: errors.New(`failed calling webhook "` + webhooks.Probe + `": ` + words)}
	}
}

// complaints returns a line for each result that is not OK.
func complaints(t *testing.T, f *facts) string {
	var lines []string
	for _, r := range conclude(*f, Options{}) {
		require.True(t, r.Status != Failed || r.Fix != "", "a failure with no fix: %v", r)
		if r.Status != OK {
			lines = append(lines, strings.Join(r.Cells(), " "))
		}
	}
	return strings.Join(lines, "\n")
}

func TestAHealthyInstallationHasNoComplaint(t *testing.T) {
	require.Empty(t, complaints(t, healthy(t)))
}

func TestNeitherAnOrdinaryProviderNorClusterAPIsVersionIsAFault(t *testing.T) {
	f := healthy(t)
	f.addAcme(readingOf(false, nil))
	f.managers.value[0].Version = "1.15.0"
	f.changeRule(func(c *coverage) { c.census.value.protected = 0 })
	require.Empty(t, complaints(t, f))
}

func TestWhatEachFaultLeadsTo(t *testing.T) {
	forbidden := apierrors.NewForbidden(schema.GroupResource{Resource: "secrets"}, "", errors.New("no"))
	for _, row := range []struct {
		name  string
		fault func(*facts)
		// first is a pattern for the first complaint.
		first string
	}{
		{"an old cluster", func(f *facts) { f.kubernetes = "v1.29.9-eks" }, "kubernetes-version failed v1.29.9-eks is too old"},
		{"no installation", func(f *facts) { f.installed, f.certManagerErr = nil, kube.ErrAbsent },
			"installation warning not installed.*\ncert-manager warning .*tls.source=helm"},
		{"two installations", func(f *facts) { f.config, f.installErr = nil, kube.ChoiceError{Names: []string{"a", "b"}} },
			"installation failed .*--installation=a or --installation=b"},
		{"a namespace that is gone", func(f *facts) { f.config, f.installErr, f.namespaceGone = nil, errors.New("not found"), true },
			"installation failed .*to finish the uninstall"},

		{"a missing entry", func(f *facts) { f.guardEntry().Name = "other" },
			"webhook-entries failed other is not in the config; " + guard + ` is missing.*"name":"other".*helm rollback guard -n ops`},
		{"an entry that fails open", func(f *facts) { f.guardEntry().FailurePolicy = new(registrationv1.Ignore) },
			"webhook-entries failed .* wrong failurePolicy"},
		{"an entry with no filter", func(f *facts) { f.guardEntry().MatchConditions = nil }, "webhook-entries failed .* wrong matchConditions"},
		{"an entry for one namespace", func(f *facts) { f.guardEntry().NamespaceSelector.MatchLabels = map[string]string{"a": "b"} },
			"webhook-entries failed .* wrong namespaceSelector"},
		{"an entry of another config", func(f *facts) { f.installed.Validating.Annotations[webhooks.DigestAnnotation] = "old" },
			"webhook-entries failed .* another config.* run: helm rollback"},
		{"an entry with another path", func(f *facts) { f.guardEntry().ClientConfig.Service.Path = new("/old") },
			"webhook-entries failed .* wrong path"},

		{"a replica that is not ready", func(f *facts) { f.deployment.value.Status.ReadyReplicas = 1 }, "replicas warning 1 of 2 ready"},
		{"a Secret that may not be read", func(f *facts) { f.chain.err = forbidden }, "ca-bundle not checked .*forbidden"},
		{"a Secret with no certificate", func(f *facts) { f.chain.value = nil }, "ca-bundle failed .*is of no use.*kubectl create secret tls"},
		{"an empty bundle", func(f *facts) { f.guardEntry().ClientConfig.CABundle = nil }, "ca-bundle failed .*does not trust.*tls.caBundle"},
		{"a certificate near its end", func(f *facts) { f.now = f.now.AddDate(0, 0, 27) }, "ca-bundle warning .*but expires at"},
		{"a firewall", callFails("i/o timeout"), "reachable failed .*reach port 9443"},
		{"a proxy", callFails(`Post "https://guard": Service Unavailable`), "reachable failed .*NO_PROXY"},
		{"an old image", func(f *facts) {
			f.answer.value.Digest = "other"
			f.deployment.value.Labels = map[string]string{"app.kubernetes.io/version": "0.4.0"}
			f.deployment.value.Spec.Template.Spec.Containers[0].Image = "example.test/guard:0.3.0"
		}, "reachable warning .*image.tag=TAG"},
		{"a rollout", func(f *facts) { f.answer.value.Digest = "other" }, "reachable warning .*rollout restart"},

		{"a manager under another name", func(f *facts) { f.managers.value[0].Account = "other" },
			"releasers failed .*'releasers={" + manager + ",system:serviceaccount:capi-system:other}'"},
		{"a releaser that does not exist, and no manager", func(f *facts) { f.accounts[manager], f.managers.value = reading[bool]{}, nil },
			"(?s)providers not checked.*releasers failed .*releasers={USER}"},
		{"a manager with every right", func(f *facts) { f.addAcme(readingOf(true, nil)) },
			"controllers failed .*are not in controllers.*acme-system:manager.*'controllers={.*:capa-system:.*:acme-system:manager}'"},
		{"a manager whose rights may not be asked for", func(f *facts) { f.addAcme(readingOf(false, error(forbidden))) },
			"controllers not checked whether .*acme-system:manager would be taken for a tool"},
		{"injection with the topology gate off", func(f *facts) { f.inject("1.14.2", false) }, "topology-gate failed .*ClusterTopology=true"},
		{"injection on 1.15", func(f *facts) { f.inject("1.15.0", true) }, "topology-gate failed .*does not use.*rules.machinesets.inject=false"},
		{"injection on an unknown version", func(f *facts) { f.inject("", true) }, "topology-gate warning .*does not tell its version"},
		{"a provider in a subgroup", func(f *facts) { f.addCRD("acmemachines.acme.infrastructure.cluster.x-k8s.io") },
			`coverage warning no rule covers .*: acmemachines.acme.infrastructure.*cluster-api.groups=.*,acme.infrastructure.cluster.x-k8s.io}`},
		{"a provider, with the rule for it off", func(f *facts) {
			f.addCRD("acmemachines.infrastructure.cluster.x-k8s.io")
			f.config.Rules = f.config.Rules[1:]
			f.entries.value = slices.DeleteFunc(f.entries.value, func(e entry) bool { return strings.HasPrefix(e.Name, wholeStack) })
		}, `coverage warning no rule covers .*: acmemachines.*rules.cluster-api.enabled=true`},

		{"a kind that is not served", func(f *facts) { f.changeRule(func(c *coverage) { c.kinds.err = kube.ErrAbsent }) },
			"coverage failed .*rules.machinesets.enabled=false"},
		{"an API server that is overloaded", func(f *facts) {
			f.changeRule(func(c *coverage) { c.census.err = apierrors.NewTooManyRequests("slow down", 1) })
		}, "coverage failed slow down.*run doctor again"},
		{"a strip that goes through", func(f *facts) { f.changeRule(func(c *coverage) { c.strip.after.value = &metav1.ObjectMeta{} }) },
			"dry-run-strip failed .* is not restored"},
		{"a protected Cluster whose delete goes through", func(f *facts) { f.protection.value = protection{clusters: 2, protected: 1, sample: "a/b"} },
			"protection failed 1 of 2 Clusters match protect=true, but a dry-run delete of a/b went through"},
		{"a service that cannot read", func(f *facts) { f.answer.value.CannotCheck = "forbidden" }, "deletion-order failed .*forbidden"},
		{"a stale version in a DELETED event", func(f *facts) { f.watch = new(readingOf(deleteVersions{"7", "7"}, nil)) },
			"watch-versions failed .*replay history"},
	} {
		t.Run(row.name, func(t *testing.T) {
			f := healthy(t)
			row.fault(f)
			require.Regexp(t, "^"+row.first, complaints(t, f))
		})
	}
}

func TestAManagedClustersExclusionsAreNoFault(t *testing.T) {
	f := healthy(t)
	for _, e := range f.entries.value {
		e.NamespaceSelector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: "managed", Operator: "NotIn", Values: []string{"aks"}}}
	}
	require.Empty(t, complaints(t, f))
	require.Len(t, f.compareEntries().excluded, 1)
}
