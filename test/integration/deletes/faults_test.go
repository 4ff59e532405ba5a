package deletes

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/test/cases"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

const impatient = "webhook: {timeoutSeconds: 2}"

func (f *fleet) requireAllPass() {
	f.t.Helper()
	require.NoError(f.t, try(f.network))
	require.NoError(f.t, try(f.secret))
}

func TestAReplicaThatHangsIsAnOutage(t *testing.T) {
	t.Parallel()
	f := newFleet(t, impatient)
	f.awaitRefusal(f.secret, "AcmeCluster")
	f.Pods[0].Hang()
	require.ErrorContains(t, try(f.network), `failed calling webhook "protect.topology-guard.io"`)
	require.NoError(t, try(f.secret))
}

// requirePutOff requires the refusal that client-go tries again by itself.
func requirePutOff(t *testing.T, err error, cause string) {
	t.Helper()
	require.True(t, apierrors.IsTooManyRequests(err), err)
	seconds, _ := apierrors.SuggestsClientDelay(err)
	require.Positive(t, seconds)
	require.Regexp(t, "could not be checked, so it stays for now.\nThe cause: .*"+cause, err)
}

func TestNoPartGoesWhileTheServiceHasLostItsPermissions(t *testing.T) {
	t.Parallel()
	f, person := protectedFleet(t), once(t, suite.Shared, alice)
	parts := []client.Object{f.network, f.machine, f.addKey(), f.Add("MachineDeployment", "md", ""), f.Add("MachineSet", "set", "")}
	f.awaitRefusal(f.secret, "is still needed")
	role := &rbacv1.ClusterRole{}
	require.NoError(t, suite.Shared.Get(ctx, client.ObjectKey{Name: f.Name}, role))
	role.Rules = slices.DeleteFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Resources, "*") })
	require.NoError(t, suite.Shared.Update(ctx, role))
	suite.AwaitEqual(t, true, func() bool { return apierrors.IsTooManyRequests(person.Delete(ctx, f.network, client.DryRunAll)) })
	require.ErrorContains(t, try(f.secret), "is still needed", "what it last knew still counts")

	f.Restart()
	for _, part := range parts {
		requirePutOff(t, person.Delete(ctx, part), "forbidden")
	}
	require.Equal(t, len(parts), f.Metric(checked, `result="postponed"`))
	other, listener := f.addSecret(f.Name, "other", "Opaque"), suite.As(t, alice, "system:masters")
	require.NoError(t, listener.Delete(ctx, other))
	require.Regexp(t, "could not tell whether .* is still needed: .*forbidden", listener.Heard()[0])
	require.Equal(t, []string{"deleted unchecked"}, f.Decisions(other))
	require.Equal(t, 1, f.Metric(checked, `result="unsure"`))

	f.Follow(f.FixFor("deletion-order failed the service cannot read"))
	f.awaitRefusal(f.network, "belongs to the protected")
	f.awaitRefusal(f.secret, "AcmeCluster")
}

// The service must give up before the API server does, or its refusal would not say why.
func TestASlowReadPutsTheDeleteOffEveryTime(t *testing.T) {
	t.Parallel()
	f, person := newFleet(t, impatient), once(t, suite.Shared, alice)
	_, reading, resume := f.startWithHeldRead()
	for range 2 {
		requirePutOff(t, person.Delete(ctx, f.network), "deadline")
		<-reading
	}
	require.NoError(t, try(f.addSecret(f.Name, "unused", "Opaque")), "what needs no such read is not held up")

	go func() {
		<-reading
		<-reading
		resume()
	}()
	_, err := suite.Shared.Kubectl("delete", "acmecluster/prod", "-n", f.Name)
	require.ErrorContains(t, err, "is still needed by Machine", "kubectl has tried again by itself")
}

// startWithHeldRead replaces the replica with one whose check of the AcmeCluster stops at the read of its Cluster, until resume is called.
// That returns when the read has been answered.
func (f *fleet) startWithHeldRead() (pod *plane.Pod, reading <-chan struct{}, resume func()) {
	f.Pods[0].Crash()
	reached, held := make(chan struct{}, 1), make(chan struct{})
	var unanswered atomic.Int64
	proxy := suite.NewProxy(f.t)
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if !strings.HasSuffix(r.URL.Path, "/clusters/prod") {
			forward.ServeHTTP(w, r)
			return
		}
		unanswered.Add(1)
		defer unanswered.Add(-1)
		select {
		case reached <- struct{}{}:
		default:
		}
		<-held
		forward.ServeHTTP(w, r)
		_ = http.NewResponseController(w).Flush()
	})
	resume = sync.OnceFunc(func() {
		close(held)
		suite.AwaitEqual(f.t, 0, unanswered.Load)
	})
	f.t.Cleanup(resume)
	return f.StartVia(proxy.Config), reached, resume
}

// requireNoRefusal waits for the check of one delete, which must not be counted or logged as a refusal that held.
func (f *fleet) requireNoRefusal() {
	f.t.Helper()
	f.AwaitMetric(1, checked)
	require.Zero(f.t, f.Metric(checked, `result="protected"`)+f.Metric(checked, `result="postponed"`))
	for _, record := range f.records() {
		require.False(f.t, record.Enforced, "%v", record)
	}
}

func TestAReplicaThatWakesTooLateLogsNoRefusal(t *testing.T) {
	t.Parallel()
	f := protectedFleet(t)
	pod, reading, resume := f.startWithHeldRead()
	deleted := make(chan error)
	go func() { deleted <- suite.As(t, cases.Provider).Delete(ctx, f.network) }()
	<-reading
	pod.Hang()
	require.NoError(t, <-deleted)
	resume()
	pod.Signal(syscall.SIGCONT)
	f.requireNoRefusal()
}

// A replica that was hanging when the review arrived has no clock to go by. It finds the connection closed, as this one does. It
// wakes to the end of the connection and to the answer to its read at once, so the two race.
func TestARefusalThatNobodyHearsIsNotLoggedAsEnforced(t *testing.T) {
	t.Parallel()
	f := protectedFleet(t)
	pod, reading, resume := f.startWithHeldRead()
	waiting, giveUp := context.WithCancel(ctx)
	go func() {
		<-reading
		pod.Hang()
		giveUp()
	}()
	require.ErrorIs(t, suite.As(t, cases.Provider).Delete(waiting, f.network), context.Canceled)
	suite.AwaitEqual(t, 0, pod.Connections)
	resume()
	pod.Signal(syscall.SIGCONT)
	f.requireNoRefusal()
}

func TestAReplicaIsNotReadyUntilItKnowsWhoNeedsWhat(t *testing.T) {
	t.Parallel()
	f, proxy := newFleet(t), suite.NewProxy(t)
	f.Pods[0].Crash()
	listing, listed := make(chan struct{}, 1), make(chan struct{})
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/acmeclusters") && !r.URL.Query().Has("watch") {
			listing <- struct{}{}
			<-listed
		}
		forward.ServeHTTP(w, r)
	})
	go func() {
		<-listing
		// The list is held for longer than a replica takes to listen, which is all that its readiness would otherwise wait for.
		time.AfterFunc(2*time.Second, func() { close(listed) })
	}()
	f.StartVia(proxy.Config)
	require.ErrorContains(t, try(f.secret), "is still needed by AcmeCluster")
}

func TestTheWatchGoesOnAfterItIsCut(t *testing.T) {
	t.Parallel()
	f, proxy := newFleet(t), suite.NewProxy(t)
	f.Pods[0].Crash()
	f.StartVia(proxy.Config)
	f.awaitRefusal(f.secret, "AcmeCluster")
	release := proxy.Hold("acmeclusters")
	f.patch(f.network, `{"spec":{"secretRef":{"name":"new"}}}`)
	require.NoError(t, try(f.secret), "a stale watch refuses nothing")
	proxy.Cut("acmeclusters")
	release()
	f.awaitRefusal(f.addSecret(f.Name, "new", "Opaque"), "AcmeCluster")
}

func TestAChangeOfModeNeedsNoRollout(t *testing.T) {
	t.Parallel()
	const deny = "mode: restore"
	f := newFleet(t, "mode: audit")
	f.requireAllPass()
	f.Upgrade(deny)
	require.Error(t, try(f.network))
	f.Upgrade("deletionOrder: {mode: off}") // To YAML that is false.
	f.requireAllPass()
	require.Contains(t, f.Entries(), "order.topology-guard.io")

	f.Restart()
	f.Upgrade("deletionOrder: {mode: deny}")
	requirePutOff(t, once(t, suite.Shared, alice).Delete(ctx, f.network), "a rollout may be under way")
	suite.RequireResult(t, f.FixFor("deletion-order failed the replica that answered checks no delete"), "wait for the rollout")
}

func TestDoctorWarnsOfReleasersThatAdmitTheNamespaceController(t *testing.T) {
	t.Parallel()
	results, _ := newFleet(t, `releasers: ["system:serviceaccount:*:*"]`).Doctor()
	suite.RequireResult(t, results, "deletion-order warning the value releasers or controllers admits the namespace controller")
}

func ownPlane(t *testing.T) *plane.Plane {
	p := suite.OwnPlane(t)
	require.NoError(t, errors.Join(p.ApplyYAML(identities), p.InstallAcme(), p.InstallClusterAPI("clusters", "machinepools")))
	return p
}

func TestNothingPassesWhileTheAPIServerRestarts(t *testing.T) {
	t.Parallel()
	p := ownPlane(t)
	f := newFleetOn(t, p)
	f.awaitRefusal(f.secret, "is still needed")
	p.KillAPIServer()
	started := make(chan error, 1)
	go func() { started <- p.StartAPIServer() }()
	// These go on from before the API server first answers until the service has long been connected again.
	const settled = 100
	refusals := 0
	suite.Await(t, func() error {
		for _, obj := range []client.Object{f.secret, f.network} {
			err := p.Delete(ctx, obj, client.DryRunAll)
			require.Error(t, err, obj.GetName())
			if strings.Contains(err.Error(), "is still needed") {
				refusals++
			}
		}
		if refusals < settled {
			return errors.New("the service is not connected again")
		}
		return nil
	})
	require.NoError(t, <-started)
}

func TestAThousandIdentitiesAndAKindThatHangs(t *testing.T) {
	t.Parallel()
	p := ownPlane(t)
	require.NoError(t, errors.Join(p.ApplyYAML(plane.ProviderCRD("infrastructure-slow", infrastructure, "SlowCluster")), p.AwaitCRDs(),
		p.SetManager("acme", "infrastructure-acme", 1)))
	f := newFleetOn(t, p, "webhook: {namespaceSelector: null}")
	f.Pods[0].Crash()
	suite.InParallel(t, 1000, func(i int) error {
		const identity = "{apiVersion: %s/v1beta2, kind: AcmeIdentity, metadata: {name: i%d}, spec: {secretRef: keys}}"
		return p.Create(ctx, plane.Object(fmt.Sprintf(identity, infrastructure, i)))
	})
	require.NoError(t, p.Patch(ctx, f.network, suite.Merge(`{"spec":{"identityRef":{"kind":"AcmeIdentity","name":"i999"}}}`)))
	keys := f.addSecret("acme-system", "keys", "Opaque")
	proxy, err := p.NewProxy()
	require.NoError(t, err)
	t.Cleanup(proxy.Close)
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/slowclusters") {
			<-r.Context().Done()
		}
		forward.ServeHTTP(w, r)
	})
	pod := f.StartVia(proxy.Config)
	defer pod.Crash()
	suite.AwaitEqual(t, true, func() bool { return p.Delete(ctx, keys, client.DryRunAll) != nil })
	for range 3 {
		require.ErrorContains(t, p.Delete(ctx, keys), "is still needed by AcmeCluster")
	}
}
