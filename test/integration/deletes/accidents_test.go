package deletes

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/test/cases"
	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// The columns of the README's table, after the accident's name.
const (
	withoutIt = iota
	asInstalled
	inAnOutage
)

// promised returns the first word of each cell of the README's table, by accident.
func promised(t *testing.T) map[string][]string {
	readme, err := os.ReadFile(filepath.Join(plane.Root(), "README.md"))
	require.NoError(t, err)
	_, table, _ := strings.Cut(string(readme), "| In an outage |\n")
	table, _, _ = strings.Cut(table, "\n\n")
	rows := map[string][]string{}
	for _, row := range regexp.MustCompile(`(?m)^\| (.*?) \| (\w+).*?\| (\w+).*?\| (\w+)`).FindAllStringSubmatch(table, -1) {
		rows[row[1]] = row[2:]
	}
	return rows
}

// accident is a write in a dry run, so that one fleet serves every column.
type accident func() (isUndone bool, err error)

func strip(user *suite.User, obj client.Object) accident {
	return func() (bool, error) {
		stored := obj.DeepCopyObject().(client.Object)
		stored.SetFinalizers(nil)
		err := user.Patch(ctx, stored, suite.Strip, client.DryRunAll)
		return len(stored.GetFinalizers()) > 0, err
	}
}

func remove(obj client.Object) accident { return func() (bool, error) { return false, try(obj) } }

func (f *fleet) accidents() map[string][]accident {
	person, vm := suite.As(f.t, "alice", "system:masters"), "finalizer="+cases.ProvidersVM
	live, going := f.Add("AcmeMachine", "live", vm), f.Add("AcmeMachine", "going", "terminating "+vm)
	moving := f.Add("AcmeMachine", "moving", "terminating "+vm)
	f.patch(moving, `{"metadata":{"annotations":{"`+plane.MoveAnnotation+`":""}}}`)
	crd := plane.Object(plane.ProviderCRD("infrastructure-acme", infrastructure, "AcmeMachine"))
	set := f.Add("MachineSet", "set", "")
	worker := f.Add("Machine", "a", "owner=MachineSet/set finalizer=machine.cluster.x-k8s.io")
	adopted := f.addSecret(f.Name, "adopted", "Opaque")
	f.adopt(f.network, adopted)
	f.patch(f.network, `{"spec":{"credentialsRef":{"name":"adopted"}}}`)
	f.awaitRefusal(adopted, "is still needed")
	moved := f.addSecret(f.Name, "moved", "Opaque")
	f.patch(moved, `{"metadata":{"labels":{"clusterctl.cluster.x-k8s.io/move":""}}}`)
	f.patch(f.network, `{"spec":{"identityRef":{"kind":"Secret","name":"moved"}}}`)
	f.awaitRefusal(moved, "is still needed")
	f.patch(f.cluster, withGroups(twoGroups))
	edit := func(user *suite.User, patch string) accident {
		return func() (bool, error) {
			stored := f.cluster.DeepCopy()
			err := user.Patch(ctx, stored, suite.Merge(patch), client.DryRunAll)
			return patch == dropLabel && stored.GetLabels()[protectLabel] != "", err
		}
	}
	return map[string][]accident{
		"Flux or Argo CD drops the label that you set with kubectl":   {edit(suite.As(f.t, cases.Flux), dropLabel), edit(suite.As(f.t, cases.Argo), dropLabel)},
		"A patch drops a protected topology's workers":                {edit(person, `{"spec":{"topology":{"workers":null}}}`)},
		"A person strips a live machine's finalizer":                  {strip(person, live)},
		"A person strips a terminating machine's finalizer":           {strip(person, going)},
		"Flux, Argo CD or a cluster-admin job strips one":             {strip(suite.As(f.t, cases.Flux), going), strip(suite.As(f.t, cases.Argo), going)},
		"A protected Cluster is deleted":                              {remove(f.cluster)},
		"A protected Cluster's control plane or workers are deleted":  {remove(f.addControlPlane()), remove(f.Add("MachineDeployment", "md", "")), remove(set)},
		"A protected Cluster's namespace is deleted":                  {remove(f.namespace())},
		"A provider's machine is deleted in place of its Machine":     {remove(f.Add("AcmeMachine", "a", "owner=Machine/a "+vm))},
		"A cluster's keys are deleted":                                {remove(f.addKey())},
		"A provider's cluster or CRD is deleted before the machines":  {remove(f.network), remove(crd)},
		"Credentials that `clusterctl move` would take go too early":  {remove(adopted), remove(moved)},
		"Any other Secret with credentials is deleted too early":      {remove(f.secret)},
		"An unprotected Cluster, or one worker's Machine, is deleted": {remove(f.Add("Cluster", "other", "")), remove(worker)},

		"No accident: a provider finishes, or `clusterctl move` takes an object": {
			strip(suite.As(f.t, cases.Provider), going), strip(person, moving),
		},
	}
}

func (f *fleet) outcome(happen accident) string {
	before := len(f.Pods[0].Stdout())
	isUndone, err := happen()
	switch {
	case err != nil:
		require.ErrorContains(f.t, err, `.topology-guard.io"`)
		return "Refused"
	case isUndone:
		return "Undone"
	case len(f.Pods[0].Stdout()) > before:
		return "Logged"
	}
	return "Passes"
}

// Every installation is shown the delete of a CRD, so this one runs alone.
func TestTheAccidentsInTheReadme(t *testing.T) {
	f := protectedFleet(t)
	rows, accidents := promised(t), f.accidents()
	require.Len(t, rows, len(accidents))
	requireColumn := func(column int) {
		for name, ways := range accidents {
			require.Contains(t, rows, name)
			for _, way := range ways {
				require.Equal(t, rows[name][column], f.outcome(way), "%s, column %d", name, column)
			}
		}
	}
	f.awaitRefusal(f.secret, "is still needed")
	requireColumn(asInstalled)

	f.Pods[0].Crash()
	requireColumn(inAnOutage)

	_, err := f.Plane.Kubectl("delete", "mutatingwebhookconfiguration,validatingwebhookconfiguration", f.Name)
	require.NoError(t, errors.Join(err, f.Plane.AwaitWebhooks()))
	requireColumn(withoutIt)
}
