package edits_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/topology-guard/topology-guard/internal/deletes"
	"github.com/topology-guard/topology-guard/internal/edits"
)

func TestWhatAnEditDoes(t *testing.T) {
	const (
		protected = "metadata: {labels: {topology-guard.io/protect: 'yes'}}\n"
		going     = "metadata: {deletionTimestamp: '2027-01-01T00:00:00Z', labels: {topology-guard.io/protect: 'yes'}, annotations: {cluster.x-k8s.io/paused: ''}}\n"
		workers   = "spec: {topology: {workers: {machineDeployments: [{name: a, replicas: 2}, {name: empty, replicas: 0}], machinePools: [{name: scaled}]}}}"
	)
	for _, row := range []struct{ name, before, after, want string }{
		{"nothing that matters", protected + workers, protected + workers, ""},
		{"the label is left out", protected, "", "unprotects drops-label"},
		{"the label says false", protected, "metadata: {labels: {topology-guard.io/protect: 'false'}}", "unprotects"},
		{"a label that said false is left out", "metadata: {labels: {topology-guard.io/protect: 'false'}}", "", ""},
		{"a live Cluster is unpaused", "spec: {paused: true}", "", ""},
		{"a terminating one is, by a PUT with no deletionTimestamp", going + "spec: {paused: true}", protected, "drops-pause drops-annotation"},
		{"every group goes", protected + workers, protected, "a scaled"},
		{"a group becomes a pool of its name", protected + workers, protected + "spec: {topology: {workers: {machinePools: [{name: a}, {name: scaled}]}}}", "a"},
		{"the label goes along with them", protected + workers, "", "unprotects drops-label a scaled"},
		{"an unprotected Cluster's groups go", workers, "", ""},
		{"a terminating Cluster's groups go", going + workers, going, ""},
	} {
		e := edits.Edit{Protection: deletes.DefaultProtection()}
		require.NoError(t, yaml.Unmarshal([]byte(row.before), &e.Old))
		require.NoError(t, yaml.Unmarshal([]byte(row.after), &e.New))
		var got []string
		for _, question := range []struct {
			word string
			ask  func() bool
		}{{"unprotects", e.Unprotects}, {"drops-label", e.DropsLabel}, {"drops-pause", e.DropsPause}, {"drops-annotation", e.DropsPauseAnnotation}} {
			if question.ask() {
				got = append(got, question.word)
			}
		}
		require.Equal(t, row.want, strings.Join(append(got, e.DroppedWorkers()...), " "), row.name)
	}
}
