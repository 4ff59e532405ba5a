package stuck

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/topology-guard/topology-guard/internal/stuck/causes"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// ownProvider installs one that no other test has, and returns a live Cluster with its terminating machine m.
func ownProvider(t *testing.T, prefix, label string) (g *suite.Guard, kind string) {
	kind = strings.ToUpper(prefix[:1]) + prefix[1:] + "Machine"
	suite.InstallKind(t, "infrastructure-"+prefix, "infrastructure.cluster.x-k8s.io", kind)
	require.NoError(t, suite.Shared.SetManager(prefix, label, 1))
	g = healthy(t)
	obj := g.Add(kind, "m", going+vm)
	t.Cleanup(func() { _ = suite.Shared.Patch(ctx, obj, suite.Strip) }) // It may have gone.
	return g, kind
}

func TestTheErrorIsFarBackInTheLeadersLog(t *testing.T) {
	g, kind := ownProvider(t, "log", "infrastructure-log")
	var log string
	require.NoError(t, errors.Join(
		suite.Shared.ServeLog("log", "log-controller-manager-6d9f7c-aaaaa", func() string { return "a standby waits for its Lease\n" }),
		suite.Shared.ServeLog("log", plane.ManagerPod("log"), func() string { return log }), suite.Shared.SetLease("log", time.Now())))
	header := time.Now().Format(plane.KlogTime) + " 1 controller.go:353] "
	for form, line := range map[string]string{
		"klog": "E" + header + `"Reconciler error" err="disk is \x1b[2Jlocked" controllerKind=%q %[1]s="%s/%s"` + "\n",
		"JSON": `{"msg":"Reconciler error","err":"disk is \u001b[2Jlocked","controllerKind":%q,%[1]q:{"namespace":%q,"name":%q}}` + "\n",
	} {
		for _, back := range []int{1_400, 40_000} {
			log = fmt.Sprintf(line, kind, g.Name, "m") + strings.Repeat(fmt.Sprintf(line, kind, g.Name, "another"), back)
			out, _, err := run(t, g, "why", "cluster/prod")
			require.NoError(t, err)
			require.Regexp(t, `log-controller-manager, \w+ ago: disk is \\x1b\[2Jlocked\n`, out, "%s, %d lines back", form, back)
		}
	}
	found, err := suite.Shared.Paste(ask(t, g, "cluster/prod").Blockers[0].Cause.Command)
	require.NoError(t, err)
	require.Contains(t, found.Stdout, "locked")
}

func TestAManagerThatPanicsOnTheObject(t *testing.T) {
	g, kind := ownProvider(t, "crash", "infrastructure-crash")
	log := fmt.Sprintf(`I%s 1 controller.go:347] "Observed a panic in reconciler: nil pointer dereference" controllerKind=%q %[2]s="%s/m"`+
		"\npanic: nil pointer dereference [recovered]\n", time.Now().Format(plane.KlogTime), kind, g.Name)
	require.NoError(t, errors.Join(
		suite.Shared.ServeLog("crash", plane.ManagerPod("crash"), func() string { return log }),
		suite.Shared.SetManager("crash", "infrastructure-crash", 0)))
	proxy := suite.NewProxy(t)
	cause := ask(t, g, "cluster/prod", suite.KubeconfigOf(t, proxy.Config)).Blockers[0].Cause
	require.Regexp(t, "panics on this very object.*nil pointer dereference", fmt.Sprint(cause.Message, cause.Details))
	require.Regexp(t, `/log\?\S*previous=true`, fmt.Sprint(proxy.Requests("GET")))
	paste(t, cause.Remedies[1].Command)
	require.Empty(t, left(t, g, "crashmachines"))
}

func TestAManagerWithNoLabelAndItsOwnWebhook(t *testing.T) {
	g, _ := ownProvider(t, "helm", "")
	require.NoError(t, errors.Join(suite.Shared.AddWebhook("helm", "helmmachines"), suite.Shared.SetManager("helm", "", 0)))
	cause := ask(t, g, "cluster/prod").Blockers[0].Cause
	require.Equal(t, "Its controller, helm-system/helm-controller-manager, is not ready", cause.Message)

	proxy := suite.NewProxy(t)
	_, advice, err := run(t, g, append(giveUp, "--stuck-after=0s", suite.KubeconfigOf(t, proxy.Config))...)
	require.Error(t, err)
	require.Contains(t, advice, "ValidatingWebhookConfiguration/helm-webhooks does not answer")
	for _, request := range proxy.Requests("PATCH") {
		require.Contains(t, request, "dryRun=All")
	}

	for _, remedy := range cause.Remedies[:3] { // The Deployment, its log, and the webhook's removal.
		paste(t, remedy.Command)
	}
	require.NoError(t, suite.Shared.AwaitWebhooks())
	_, _, err = run(t, g, append(giveUp, "--stuck-after=0s")...)
	require.NoError(t, err)
	require.Empty(t, left(t, g, "helmmachines"))
}

func TestAHealthyWebhookThatRefuses(t *testing.T) {
	g, _ := ownProvider(t, "tagged", "infrastructure-tagged")
	server := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
		return admission.Denied("every machine needs an owner tag")
	})})
	defer server.Close()
	suite.Shared.LetDial(server.Listener.Addr().String())
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	require.NoError(t, errors.Join(suite.Shared.ApplyYAML(fmt.Sprintf(`---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: policies}, webhooks: [{
  name: tags.policy.test, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: %q, caBundle: %s},
  rules: [{operations: [UPDATE], apiGroups: ["*"], apiVersions: ["*"], resources: [taggedmachines]}]}]}`,
		server.URL, base64.StdEncoding.EncodeToString(authority))), suite.Shared.AwaitWebhooks()))
	defer paste(t, "kubectl delete validatingwebhookconfiguration policies")

	cause := ask(t, g, "cluster/prod", "--stuck-after=0s").Blockers[0].Cause
	require.Equal(t, causes.WebhookRefuses, cause.Reason)
	require.Contains(t, cause.Message, "tags.policy.test of ValidatingWebhookConfiguration/policies")
	require.Contains(t, cause.Details[0], "every machine needs an owner tag")
	paste(t, cause.Remedies[1].Command)
	paste(t, `KUBE_EDITOR="sed -i s/UPDATE/CREATE/" `+cause.Remedies[0].Command)
	require.NoError(t, suite.Shared.AwaitWebhooks())
	require.NotEqual(t, causes.WebhookRefuses, ask(t, g, "cluster/prod", "--stuck-after=0s").Blockers[0].Cause.Reason)
}

func TestItSaysWhenItMayNotMakeADryRun(t *testing.T) {
	t.Parallel()
	g, proxy := bare(t), suite.NewProxy(t)
	withoutCredentials(g, 1)
	answer(proxy, "/acmemachines/m0", http.StatusForbidden)
	out, notes, err := run(t, g, "why", "cluster/prod", suite.KubeconfigOf(t, proxy.Config))
	require.NoError(t, err)
	require.Contains(t, out, "Its credentials are gone")
	require.Contains(t, notes, "went without the answer to a dry run")
}

func TestAnotherOperatorsObjectIsFoundWithItsError(t *testing.T) {
	t.Parallel()
	g := bare(t)
	g.Add("Cluster", "prod", going+cluster)
	owner := g.Add("AcmeMachine", "m", going+vm)
	child := plane.Object(fmt.Sprintf(`{apiVersion: autoscaler.test/v1beta2, kind: NodeClass, metadata: {namespace: %s, name: child,
		finalizers: [autoscaler.test/keep], ownerReferences: [{apiVersion: %s, kind: AcmeMachine, name: m, uid: %s}]}}`,
		g.Name, owner.GetAPIVersion(), owner.GetUID()))
	require.NoError(t, errors.Join(suite.Shared.Create(ctx, child), suite.Shared.Delete(ctx, child),
		suite.Shared.Status().Patch(ctx, child, suite.Merge(`{"status":`+condition(`"reason":"Failed","message":"ScopeLocked"`)+`}`))))
	out, _, err := run(t, g, "why", "cluster/prod")
	require.NoError(t, err)
	require.Regexp(t, `(?s)AcmeMachine/m\n +└─ NodeClass/child.*ScopeLocked`, out)
}

func TestAProvidersCRDIsBeingDeleted(t *testing.T) {
	g, kind := ownProvider(t, "leaving", "infrastructure-leaving")
	g.Add(kind, "live", vm, plane.NoCredentials)
	const crd = "leavingmachines.infrastructure.cluster.x-k8s.io"
	t.Cleanup(func() { // A kind that goes in the middle of a reading would leave other tests' answers incomplete.
		paste(t, "kubectl get -A -o name "+crd+" | xargs -r kubectl patch -n "+g.Name+` --type=merge -p '{"metadata":{"finalizers":null}}'`)
		paste(t, "kubectl delete crd --ignore-not-found "+crd)
	})
	paste(t, "kubectl delete crd --wait=false "+crd)
	suite.AwaitEqual(t, 2, func() int { return len(ask(t, g, "crd/"+crd).Blockers) })
	require.Equal(t, causes.ControllerFailing, ask(t, g, "crd/"+crd).Blockers[0].Cause.Reason)
	out, _, err := run(t, g, "scan", "-A", "--stuck-after=0s")
	require.NoError(t, err)
	require.Contains(t, out, "customresourcedefinitions/"+crd)
}

func TestALogThatSaysNothingIsNotTakenForSilence(t *testing.T) {
	g, _ := ownProvider(t, "gap", "infrastructure-gap")
	var log string
	require.NoError(t, errors.Join(suite.Shared.ServeLog("gap", plane.ManagerPod("gap"), func() string { return log }),
		suite.Shared.SetLease("gap", time.Now())))
	line := func(age time.Duration) string {
		return "I" + time.Now().Add(-age).Format(plane.KlogTime) + ` 1 main.go:1] "Starting"` + "\n"
	}
	for gap, content := range map[string]string{"it is empty": "", "its form is not known": "level=info msg=hello\n", "after the deletion did": line(-time.Minute)} {
		log = content
		out, notes, err := run(t, g, "why", "cluster/prod")
		require.NoError(t, err)
		require.NotContains(t, out, "reports no failure")
		require.Contains(t, notes, gap)
	}
	log = line(time.Minute)
	out, _, err := run(t, g, "why", "cluster/prod")
	require.NoError(t, err)
	require.Contains(t, out, "reports no failure")
}

func TestAManagerOnTheHostsNetworkAndAHooksOwner(t *testing.T) {
	g, kind := ownProvider(t, "host", "infrastructure-host")
	const onItsNode = `{"spec":{"template":{"spec":{"hostNetwork":true}}}}`
	paste(t, "kubectl patch deployment host-controller-manager -n host-system -p '"+onItsNode+"'")
	failure := func(kind, words string) string {
		return fmt.Sprintf("2026-12-26T11:58:00Z\tERROR\tReconciler error\t{\"controllerKind\": %q, \"name\": \"m\", \"namespace\": %q, \"error\": %q}\n", kind, g.Name, words)
	}
	leader := metav1.ObjectMeta{Namespace: "host-system", Name: "host-controller-manager-6d9f7c-aaaaa", Labels: map[string]string{"app": "host"}}
	require.NoError(t, errors.Join(suite.Shared.ServeLog("host", "host-controller-manager-6d9f7c-00000", func() string { return "" }),
		suite.Shared.ServePodLog(leader, "manager", func() string { return failure(kind, "disk is locked") })))
	// The holder is the name of the leader's node.
	require.NoError(t, errors.Join(suite.Shared.Create(ctx, plane.Object(`{apiVersion: coordination.k8s.io/v1, kind: Lease,
		metadata: {namespace: host-system, name: leader}, spec: {holderIdentity: node-`+leader.Name+`_0}}`))))
	require.Contains(t, ask(t, g, kind+"/m").Blockers[0].Cause.Details[0], "disk is locked")

	require.NoError(t, errors.Join(suite.Shared.SetManager("backup", "", 1),
		suite.Shared.ServeLog("backup", plane.ManagerPod("backup"), func() string { return failure("Machine", "the bucket is full") })))
	g.Add("Machine", "m", going+machine+"annotation=pre-terminate.delete.hook.machine.cluster.x-k8s.io/a=backup")
	require.Contains(t, ask(t, g, "machine/m").Blockers[0].Cause.Details[0], "the bucket is full")
}

func TestAnOwnerOfAnotherOperatorWasForcedOut(t *testing.T) {
	t.Parallel()
	g := bare(t)
	secret := plane.Object(`{apiVersion: v1, kind: Secret, metadata: {namespace: ` + g.Name + `, name: store, finalizers: [autoscaler.test/keep],
		ownerReferences: [{apiVersion: autoscaler.test/v1beta2, kind: NodeClass, name: gone, uid: gone}]}}`)
	require.NoError(t, errors.Join(suite.Shared.Create(ctx, secret), suite.Shared.Delete(ctx, secret)))
	require.Equal(t, causes.OtherFinalizer, ask(t, g, "secret/store").Blockers[0].Cause.Reason, "its operator may still be at work")
	require.Equal(t, causes.OwnerGone, ask(t, g, "secret/store", "--stuck-after=0s").Blockers[0].Cause.Reason)
}
