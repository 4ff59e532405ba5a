// Package deletes tests the webhooks on deletes, beside Kubernetes' own garbage collector and namespace controller.
package deletes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/test/cases"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

const (
	infrastructure = "infrastructure.cluster.x-k8s.io"
	alice          = "alice"
	checked        = "topology_guard_deletes_checked_total"
)

var ctx = context.Background()

var identities = strings.NewReplacer("identitys", "identities", "Namespaced", "Cluster").
	Replace(plane.ProviderCRD("infrastructure-acme", infrastructure, "AcmeIdentity"))

func TestMain(m *testing.M) {
	suite.Main(m, func() error {
		p := suite.Shared
		return errors.Join(
			p.ApplyYAML(identities+plane.ProviderCRD("infrastructure-acme", "controlplane.cluster.x-k8s.io", "AcmeControlPlane")+
				plane.ProviderCRD("bootstrap-acme", "bootstrap.cluster.x-k8s.io", "AcmeConfig")),
			p.InstallAcme(), p.InstallClusterAPI("machinepools"), p.CreateManagerAccount(), p.StartGarbageCollector())
	})
}

// fleet is the Cluster prod with one Machine. Its AcmeCluster names its Secret.
type fleet struct {
	*suite.Guard
	t                                 *testing.T
	cluster, network, machine, secret *unstructured.Unstructured
}

func newFleet(t *testing.T, values ...string) *fleet { return newFleetOn(t, suite.Shared, values...) }

func newFleetOn(t *testing.T, p *plane.Plane, values ...string) *fleet {
	f := &fleet{Guard: suite.InstallOn(t, p, values...), t: t}
	f.cluster = f.Add("Cluster", "prod", "")
	f.network = f.Add("AcmeCluster", "prod", "owner=Cluster/prod finalizer=acmecluster."+infrastructure)
	f.machine = f.Add("Machine", "worker", "")
	f.secret = f.addSecret(f.Name, "prod-credentials", "Opaque")
	f.Start()
	return f
}

func (f *fleet) create(format string, args ...any) *unstructured.Unstructured {
	f.t.Helper()
	obj := plane.Object(fmt.Sprintf(format, args...))
	require.NoError(f.t, f.Plane.Create(ctx, obj))
	return obj
}

// password is in every Secret, and in base64 is "bmV2ZXItdG8tYmUtc2hvd24h".
const password = "never-to-be-shown!"

func (f *fleet) addSecret(namespace, name, kind string) *unstructured.Unstructured {
	return f.create("{apiVersion: v1, kind: Secret, metadata: {namespace: %s, name: %s}, type: %q, stringData: {password: %q}}",
		namespace, name, kind, password)
}

// addKey adds the Secret prod-ca, as Cluster API makes it.
func (f *fleet) addKey() *unstructured.Unstructured {
	return f.create(`{apiVersion: v1, kind: Secret, metadata: {namespace: %s, name: prod-ca, labels: {cluster.x-k8s.io/cluster-name: prod}},
		type: cluster.x-k8s.io/secret, stringData: {tls.key: %q}}`, f.Name, password)
}

// addControlPlane gives the Cluster one that has no finalizer, as Kamaji's may not.
func (f *fleet) addControlPlane() *unstructured.Unstructured {
	f.patch(f.cluster, `{"spec":{"controlPlaneRef":{"apiGroup":"controlplane.cluster.x-k8s.io","kind":"AcmeControlPlane","name":"prod"}}}`)
	return f.addMember("controlplane", "AcmeControlPlane", "prod")
}

func (f *fleet) addMember(area, kind, name string) *unstructured.Unstructured {
	return f.create("{apiVersion: %s.cluster.x-k8s.io/v1beta2, kind: %s, metadata: {namespace: %s, name: %s, labels: {cluster.x-k8s.io/cluster-name: prod}}}",
		area, kind, f.Name, name)
}

// adopt makes the owner the object's controller.
func (f *fleet) adopt(owner, obj *unstructured.Unstructured) {
	reference, err := json.Marshal(metav1.NewControllerRef(owner, owner.GroupVersionKind()))
	require.NoError(f.t, err)
	f.patch(obj, `{"metadata":{"ownerReferences":[`+string(reference)+`]}}`)
}

func (f *fleet) patch(obj client.Object, patch string) {
	f.t.Helper()
	require.NoError(f.t, suite.Shared.Patch(ctx, obj, suite.Merge(patch)))
	f.awaitCached(obj)
}

// finish removes the object's finalizers, as its provider would.
func (f *fleet) finish(obj client.Object) {
	f.t.Helper()
	require.NoError(f.t, suite.As(f.t, cases.Provider).Patch(ctx, obj, suite.Strip))
	f.awaitCached(obj)
}

// awaitCached waits for the API server's cache, from which it takes the copy that it first admits a delete with.
func (f *fleet) awaitCached(obj client.Object) {
	f.t.Helper()
	key := client.ObjectKeyFromObject(obj)
	if err := suite.Shared.Get(ctx, key, obj); apierrors.IsNotFound(err) {
		return
	}
	fromCache := &client.GetOptions{Raw: &metav1.GetOptions{ResourceVersion: obj.GetResourceVersion()}}
	require.NoError(f.t, client.IgnoreNotFound(suite.Shared.Get(ctx, key, obj, fromCache)))
}

// try deletes in a dry run.
func try(obj client.Object) error { return suite.Shared.Delete(ctx, obj, client.DryRunAll) }

// once returns a client that does not try again after a 429, as client-go otherwise does for ten seconds.
func once(t *testing.T, p *plane.Plane, user string) client.Client {
	config := p.As(user, "system:masters")
	if user != alice && user != plane.Manager { // The others have only their own permissions.
		config = p.As(user)
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return withoutRetryAfter{next} })
	c, err := plane.NewClient(config)
	require.NoError(t, err)
	return c
}

type withoutRetryAfter struct{ next http.RoundTripper }

func (w withoutRetryAfter) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := w.next.RoundTrip(req)
	if err == nil && req.Method == http.MethodDelete {
		resp.Header.Del("Retry-After")
	}
	return resp, err
}

// awaitRefusal allows for the service's watches, and for rights that were just granted.
func (f *fleet) awaitRefusal(obj client.Object, words string) {
	f.t.Helper()
	suite.Await(f.t, func() error {
		if err := f.Plane.Delete(ctx, obj, client.DryRunAll); err == nil || !strings.Contains(err.Error(), words) {
			return errors.Join(fmt.Errorf("want a refusal with %q", words), err)
		}
		return nil
	})
}

func (f *fleet) awaitGone(obj client.Object) {
	f.t.Helper()
	suite.Await(f.t, func() error {
		if err := suite.Shared.Get(ctx, client.ObjectKeyFromObject(obj), obj); err != nil {
			return client.IgnoreNotFound(err)
		}
		return fmt.Errorf("%s is still there", obj.GetName())
	})
}

// account returns a ServiceAccount of the fleet's namespace that has these rules everywhere. They must let it delete Secrets.
func (f *fleet) account(name, rules string) *suite.User {
	role, user := f.Name+"-"+name, "system:serviceaccount:"+f.Name+":"+name
	f.create("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s}, rules: %s}", role, rules)
	f.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %s},
		roleRef: {kind: ClusterRole, name: %[1]s}, subjects: [{kind: User, name: %q}]}`, role, user)
	account, absent := suite.As(f.t, user), plane.Object("{apiVersion: v1, kind: Secret, metadata: {namespace: default, name: absent}}")
	suite.Await(f.t, func() error { return client.IgnoreNotFound(account.Delete(ctx, absent)) })
	return account
}
