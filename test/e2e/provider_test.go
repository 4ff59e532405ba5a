//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlcontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/topology-guard/topology-guard/test/plane"
)

// The provider "acme" is one that the product has never heard of. Its machines are entries in cloud, and Nodes of the
// workload cluster.
const (
	providerUser     = "system:serviceaccount:acme-system:acme-manager"
	addressFinalizer = "testmachine.infrastructure.cluster.x-k8s.io/address"
	clusterNameLabel = "cluster.x-k8s.io/cluster-name"
)

var (
	cloud sync.Map // of provider IDs
	// waitsForMachines holds the namespaces in which its cluster object outlasts the machines, as with some providers.
	waitsForMachines sync.Map
	// needsNothing holds those in which it deletes a machine with neither its cluster object nor its Secret.
	needsNothing sync.Map
)

const providerIdentity = `
{apiVersion: v1, kind: Namespace, metadata: {name: acme-system}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: acme-system, name: acme-manager}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: acme-manager}
rules:
  - {apiGroups: [infrastructure.cluster.x-k8s.io, controlplane.cluster.x-k8s.io, bootstrap.cluster.x-k8s.io, ipam.cluster.x-k8s.io], resources: ["*"], verbs: ["*"]}
  - {apiGroups: [cluster.x-k8s.io], resources: [clusters], verbs: [get]}
  - {apiGroups: [""], resources: [secrets, events], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], verbs: [get, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: acme-manager}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: acme-manager}
subjects: [{kind: ServiceAccount, namespace: acme-system, name: acme-manager}]
`

// controller reconciles one of the provider's kinds.
type controller struct {
	client.Client
	kind, finalizer string
	// create returns the object's status. Both may be called again and again.
	create func(*controller, *unstructured.Unstructured) (status string, err error)
	remove func(*controller, *unstructured.Unstructured) error
}

func startProvider(m *plane.Management) error {
	if err := errors.Join(m.ApplyYAML("---"+providerIdentity), m.SetManager("acme", "infrastructure-acme", 1)); err != nil {
		return err
	}
	kubeconfig, err := m.ServiceAccountKubeconfig("acme-system", "acme-manager", m.Config)
	if err != nil {
		return err
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1
	always := func(status string) func(*controller, *unstructured.Unstructured) (string, error) {
		return func(*controller, *unstructured.Unstructured) (string, error) { return status, nil }
	}
	// It tries again at a steady pace, so that no test waits for a back-off.
	const pace = 300 * time.Millisecond
	steady := ctrlcontroller.Options{RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](pace, pace)}
	_, err = plane.StartManager(config, ctrl.Options{}, func(mgr ctrl.Manager) (err error) {
		for _, c := range []*controller{
			{kind: "TestCluster", finalizer: "testcluster.infrastructure.cluster.x-k8s.io", create: createCluster, remove: removeCluster},
			{kind: "TestConfig", create: always(`{"dataSecretName":"none","initialization":{"dataSecretCreated":true}}`)},
			{kind: "TestControlPlane", finalizer: "acme.controlplane.cluster.x-k8s.io", create: createControlPlane},
			{kind: "TestMachine", finalizer: "acme.test/vm", create: createMachine, remove: removeMachine},
		} {
			c.Client = mgr.GetClient()
			err = errors.Join(err, ctrl.NewControllerManagedBy(mgr).For(newObject(c.kind, "", "")).WithOptions(steady).Complete(c))
		}
		return err
	})
	return err
}

func newObject(kind, namespace, name string) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(newList(kind).GroupVersionKind().GroupVersion().WithKind(kind))
	obj.SetNamespace(namespace)
	obj.SetName(name)
	return obj
}

func (c *controller) Reconcile(_ context.Context, req reconcile.Request) (reconcile.Result, error) {
	return reconcile.Result{}, client.IgnoreNotFound(c.reconcile(newObject(c.kind, req.Namespace, req.Name)))
}

func (c *controller) reconcile(obj *unstructured.Unstructured) error {
	if err := c.Get(ctx, client.ObjectKeyFromObject(obj), obj); err != nil {
		return err
	}
	// As real providers do, it waits for its Cluster.
	cluster := newObject("Cluster", obj.GetNamespace(), obj.GetLabels()[clusterNameLabel])
	err := c.Get(ctx, client.ObjectKeyFromObject(cluster), cluster)
	if paused, _, _ := unstructured.NestedBool(cluster.Object, "spec", "paused"); err != nil || paused {
		return errors.New("its Cluster is absent or paused")
	}
	if obj.GetDeletionTimestamp() != nil {
		if c.remove != nil {
			if err := c.remove(c, obj); err != nil {
				return err
			}
		}
		return c.change(obj, controllerutil.RemoveFinalizer, c.finalizer)
	}
	if err := c.change(obj, controllerutil.AddFinalizer, c.finalizer); err != nil {
		return err
	}
	status, err := c.create(c, obj)
	if err != nil {
		return err
	}
	return c.Status().Patch(ctx, obj, merge(`{"status":`+status+`}`))
}

func (c *controller) change(obj *unstructured.Unstructured, how func(client.Object, string) bool, finalizer string) error {
	before := obj.DeepCopy()
	if finalizer == "" || !how(obj, finalizer) {
		return nil
	}
	return c.Patch(ctx, obj, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

func childOf(owner *unstructured.Unstructured, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: owner.GetNamespace(), Name: name, Labels: map[string]string{clusterNameLabel: owner.GetLabels()[clusterNameLabel]},
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())},
	}
}

func createControlPlane(c *controller, obj *unstructured.Unstructured) (string, error) {
	kubeconfig, err := os.ReadFile(workload.Kubeconfig)
	if err != nil {
		return "", err
	}
	secret := &corev1.Secret{ObjectMeta: childOf(obj, obj.GetLabels()[clusterNameLabel]+"-kubeconfig"), Data: map[string][]byte{"value": kubeconfig}}
	version, _, _ := unstructured.NestedString(obj.Object, "spec", "version")
	return `{"version":"` + version + `","externalManagedControlPlane":true,"initialization":{"controlPlaneInitialized":true}}`,
		client.IgnoreAlreadyExists(c.Create(ctx, secret))
}

func providerID(machine client.Object) string {
	return "acme://" + machine.GetNamespace() + "/" + machine.GetName()
}

func nodeOf(machine client.Object) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: machine.GetNamespace() + "-" + machine.GetName()},
		Spec:       corev1.NodeSpec{ProviderID: providerID(machine)},
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{
			{Type: corev1.NodeReady, Status: "True"}, {Type: corev1.NodeMemoryPressure, Status: "False"},
			{Type: corev1.NodeDiskPressure, Status: "False"}, {Type: corev1.NodePIDPressure, Status: "False"},
		}},
	}
}

func createMachine(c *controller, obj *unstructured.Unstructured) (string, error) {
	claim, meta := newObject("IPAddressClaim", obj.GetNamespace(), obj.GetName()), childOf(obj, "")
	claim.SetLabels(meta.Labels)
	claim.SetOwnerReferences(meta.OwnerReferences)
	claim.SetFinalizers([]string{addressFinalizer})
	claim.Object["spec"] = map[string]any{"poolRef": map[string]any{"apiGroup": "ipam.acme.test", "kind": "Pool", "name": "pool"}}
	if err := client.IgnoreAlreadyExists(c.Create(ctx, claim)); err != nil {
		return "", err
	}
	cloud.Store(providerID(obj), true)
	return `{"initialization":{"provisioned":true}}`, errors.Join(
		client.IgnoreAlreadyExists(workload.Create(ctx, nodeOf(obj))),
		c.Patch(ctx, obj, merge(fmt.Sprintf(`{"spec":{"providerID":%q}}`, providerID(obj)))))
}

// has reports whether the spec switches a behaviour on.
func has(obj *unstructured.Unstructured, field string) bool {
	on, _, _ := unstructured.NestedBool(obj.Object, "spec", field)
	return on
}

func createCluster(_ *controller, obj *unstructured.Unstructured) (string, error) {
	if has(obj, "network") {
		cloud.Store(providerID(obj), true)
	}
	return `{"initialization":{"provisioned":true}}`, nil
}

func removeCluster(c *controller, obj *unstructured.Unstructured) error {
	if _, waits := waitsForMachines.Load(obj.GetNamespace()); waits && len(machinesAt(obj.GetNamespace())) > 0 {
		return errors.New("it still has machines")
	}
	if _, exists := cloud.Load(providerID(obj)); exists {
		if err := c.logIn(obj); err != nil {
			return err
		}
		cloud.Delete(providerID(obj))
	}
	if !has(obj, "deletesSecret") { // As vSphere's does.
		return nil
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: obj.GetNamespace(), Name: "prod-credentials"}}
	return client.IgnoreNotFound(c.Delete(ctx, secret))
}

// logIn needs what a real provider does: its cluster object, and the Secret that this names.
func (c *controller) logIn(obj *unstructured.Unstructured) error {
	if _, free := needsNothing.Load(obj.GetNamespace()); free {
		return nil
	}
	clusters := newList("TestCluster")
	if err := c.List(ctx, clusters, client.InNamespace(obj.GetNamespace())); err != nil || len(clusters.Items) == 0 {
		return errors.Join(errors.New("the TestCluster is not available"), err)
	}
	name, _, _ := unstructured.NestedString(clusters.Items[0].Object, "spec", "secretRef", "name")
	secret := plane.Object("{apiVersion: v1, kind: Secret}")
	if err := c.Get(ctx, client.ObjectKey{Namespace: obj.GetNamespace(), Name: name}, secret); !apierrors.IsNotFound(err) {
		return err
	}
	if retry := obj.GetAnnotations()["topology-guard.io/retry"]; retry != "" { // It has no log to answer in.
		event := plane.FailureEvent(obj, `Secret "`+name+`" not found`)
		event.Name = fmt.Sprintf("%s.%x", obj.GetName(), retry)
		_ = c.Create(ctx, event) // It is there already on each try but the first.
	}
	return errors.Join(errors.New("no credentials"), c.Status().Patch(ctx, obj, merge(`{"status":`+plane.NoCredentials+`}`)))
}

func removeMachine(c *controller, obj *unstructured.Unstructured) error {
	if err := c.logIn(obj); err != nil {
		return err
	}
	claim := newObject("IPAddressClaim", obj.GetNamespace(), obj.GetName())
	err := c.Get(ctx, client.ObjectKeyFromObject(claim), claim)
	if err == nil {
		err = c.change(claim, controllerutil.RemoveFinalizer, addressFinalizer)
	}
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	cloud.Delete(providerID(obj))
	return errors.Join(client.IgnoreNotFound(c.Delete(ctx, claim)), client.IgnoreNotFound(workload.Delete(ctx, nodeOf(obj))))
}

// machinesAt returns the provider IDs that the cloud holds for a namespace.
func machinesAt(namespace string) (ids []string) {
	cloud.Range(func(id, _ any) bool {
		if strings.HasPrefix(id.(string), "acme://"+namespace+"/") {
			ids = append(ids, id.(string))
		}
		return true
	})
	return ids
}
