package plane

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// partYAML is an object of the Cluster prod. A Machine refers to the AcmeMachine of its own name.
func partYAML(kind, namespace, name string) string {
	group, spec := "cluster.x-k8s.io", "{}"
	switch kind {
	case "MachineSet", "MachineDeployment":
		return strings.Replace(WorkerYAML(kind, namespace, name), "TestMachineTemplate", "AcmeMachineTemplate", 1)
	case "Cluster":
		spec = "{infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: AcmeCluster, name: " + name + "}}"
	case "Machine":
		spec = "{clusterName: prod, bootstrap: {dataSecretName: none}, infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: AcmeMachine, name: " + name + "}}"
	case "IPAddressClaim":
		group = "ipam." + group
	case "AcmeCluster":
		group, spec = "infrastructure."+group, "{secretRef: {name: prod-credentials}, network: {id: net-"+name+"}}"
	case "AcmeMachine":
		group, spec = "infrastructure."+group, "{providerID: 'acme://"+name+"'}"
	default:
		group = "infrastructure." + group
	}
	return fmt.Sprintf("{apiVersion: %s/v1beta2, kind: %s, metadata: {namespace: %s, name: %s, labels: {cluster.x-k8s.io/cluster-name: prod}}, spec: %s}",
		group, kind, namespace, name, spec)
}

// InstallAcme installs the kinds of a provider that has no controller.
func (p *Plane) InstallAcme() error {
	crds := ProviderCRD("cluster-api", "ipam.cluster.x-k8s.io", "IPAddressClaim")
	for _, kind := range []string{"AcmeCluster", "AcmeMachine", "AcmeMachineTemplate"} {
		crds += ProviderCRD("infrastructure-acme", "infrastructure.cluster.x-k8s.io", kind)
	}
	return errors.Join(p.ApplyYAML(crds), p.InstallClusterAPI("machines"))
}

// AddPart stores a part of a cluster. The words are terminating, finalizer=NAME, owner=KIND/NAME, label=KEY and
// annotation=KEY=VALUE. The status, if any, is JSON.
func (p *Plane) AddPart(namespace, kind, name, words string, status ...string) (*unstructured.Unstructured, error) {
	ctx, obj := context.Background(), Object(partYAML(kind, namespace, name))
	labels, annotations := obj.GetLabels(), map[string]string{}
	for word := range strings.FieldsSeq(words) {
		switch key, value, _ := strings.Cut(word, "="); key {
		case "finalizer":
			obj.SetFinalizers(append(obj.GetFinalizers(), value))
		case "label":
			labels[value] = ""
		case "annotation":
			key, value, _ = strings.Cut(value, "=")
			annotations[key] = value
		case "owner":
			kind, name, _ := strings.Cut(value, "/")
			owner := Object(partYAML(kind, namespace, name))
			if err := p.Get(ctx, client.ObjectKeyFromObject(owner), owner); err != nil {
				return nil, err
			}
			obj.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())})
		}
	}
	obj.SetLabels(labels)
	obj.SetAnnotations(annotations)
	err := p.Create(ctx, obj)
	if err == nil && strings.Contains(words, "terminating") {
		err = p.Terminate(obj)
	}
	for _, text := range status {
		err = errors.Join(err, p.Status().Patch(ctx, obj, client.RawPatch(types.MergePatchType, []byte(`{"status":`+text+`}`))))
	}
	return obj, err
}

// Terminate deletes as a controller does, so that it needs no replica of the guard. It returns once the API server's cache, from
// which a write is first admitted, has the result.
func (p *Plane) Terminate(obj client.Object) error {
	ctx, key := context.Background(), client.ObjectKeyFromObject(obj)
	if err := p.controller.Delete(ctx, obj); err != nil {
		return err
	}
	stored := obj.DeepCopyObject().(client.Object)
	if err := p.Get(ctx, key, stored); err != nil {
		return client.IgnoreNotFound(err)
	}
	fromCache := &client.GetOptions{Raw: &metav1.GetOptions{ResourceVersion: stored.GetResourceVersion()}}
	return client.IgnoreNotFound(p.Get(ctx, key, stored, fromCache))
}

// NoCredentials is the status of a provider's machine that misses the Secret which its AcmeCluster names.
const NoCredentials = `{"conditions":[{"type":"InstanceReady","status":"False","reason":"NoCredentials","message":"Secret \"prod-credentials\" not found"}]}`

// SetManager gives the cluster the Deployment of a provider's manager, which runs nowhere, and plays its controller.
func (p *Plane) SetManager(prefix, provider string, ready int) error {
	ctx := context.Background()
	obj := Object(fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment,
		metadata: {namespace: %s-system, name: %[1]s-controller-manager, labels: {cluster.x-k8s.io/provider: %q}},
		spec: {selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}}, spec: {serviceAccountName: %[1]s-manager,
		containers: [{name: manager, image: manager, args: [--feature-gates=ClusterTopology=true]}]}}}}`, prefix, provider))
	for _, obj := range []client.Object{Object("{apiVersion: v1, kind: Namespace, metadata: {name: " + prefix + "-system}}"), obj} {
		if err := p.Create(ctx, obj); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	return p.Status().Patch(ctx, obj, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status":{"replicas":1,"readyReplicas":%d}}`, ready)))
}

// ManagerPod names the pod of a manager that SetManager made.
func ManagerPod(prefix string) string { return prefix + "-controller-manager-6d9f7c-k2x8q" }

// SetLease says when a manager that SetManager made last renewed its Lease.
func (p *Plane) SetLease(prefix string, renewed time.Time) error {
	return p.ApplyYAML(fmt.Sprintf(`---
{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {namespace: %s-system, name: controller-leader-elect-%[1]s},
  spec: {holderIdentity: %s_0, renewTime: %q}}`, prefix, ManagerPod(prefix), renewed.UTC().Format(metav1.RFC3339Micro)))
}

// AddWebhook gives a manager that SetManager made a webhook on updates of a provider's resource. Nothing answers it.
func (p *Plane) AddWebhook(prefix, resource string) error {
	return errors.Join(p.ApplyYAML(fmt.Sprintf(`---
{apiVersion: v1, kind: Service, metadata: {namespace: %s-system, name: webhook}, spec: {selector: {app: %[1]s}, ports: [{port: 443}]}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: %[1]s-webhooks}
webhooks:
  - name: validation.%[2]s.test
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {namespace: %[1]s-system, name: webhook}}
    rules: [{operations: [UPDATE], apiGroups: [infrastructure.cluster.x-k8s.io], apiVersions: ["*"], resources: [%[2]s]}]
`, prefix, resource)), p.AwaitWebhooks())
}

// AnswerRetries plays a provider that keeps failing: when an AcmeMachine is asked to try again, it repeats its condition in an Event.
func (p *Plane) AnswerRetries() error {
	repeat := reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
		machine := Object(partYAML("AcmeMachine", req.Namespace, req.Name))
		if err := p.Get(ctx, req.NamespacedName, machine); err != nil {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
		conditions, _, _ := unstructured.NestedSlice(machine.Object, "status", "conditions")
		if machine.GetAnnotations()["topology-guard.io/retry"] == "" || len(conditions) == 0 {
			return reconcile.Result{}, nil
		}
		message, _, _ := unstructured.NestedString(conditions[0].(map[string]any), "message")
		return reconcile.Result{}, p.Create(ctx, FailureEvent(machine, message))
	})
	stop, err := StartManager(p.Config, ctrl.Options{}, func(mgr ctrl.Manager) error {
		return ctrl.NewControllerManagedBy(mgr).For(Object(partYAML("AcmeMachine", "any", "any"))).
			WithEventFilter(predicate.AnnotationChangedPredicate{}).Complete(repeat)
	})
	if err == nil {
		p.onStop(func() { _ = stop() }) // The API server goes next, whatever comes of this.
	}
	return err
}

// FailureEvent is one in which the provider's controller says why it could not delete an object.
func FailureEvent(obj client.Object, message string) *corev1.Event {
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: obj.GetNamespace(), GenerateName: obj.GetName()},
		InvolvedObject: corev1.ObjectReference{Namespace: obj.GetNamespace(), UID: obj.GetUID()},
		Type:           corev1.EventTypeWarning, Reason: "FailedDelete", Message: message, EventTime: metav1.NowMicro(),
		ReportingController: "acme-controller", ReportingInstance: "acme", Action: "Delete",
	}
}
