//go:build upgrade

package upgrade

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/test/plane"
	"github.com/topology-guard/topology-guard/test/suite"
)

// These tests hold today's commands against those of the last release.

// addStuck adds a Machine whose Cluster is gone, and a leaked template of that name.
func addStuck(g *suite.Guard, template string) {
	g.Add("Machine", "m", "terminating finalizer=machine.cluster.x-k8s.io")
	g.Add("AcmeMachine", "m", "terminating finalizer=acme.test/vm owner=Machine/m")
	g.Add("AcmeMachineTemplate", template, "label="+plane.OwnedLabel)
}

// fieldPaths adds the path of each field in some JSON.
func fieldPaths(t *testing.T, to sets.Set[string], path string, value json.RawMessage) sets.Set[string] {
	var object map[string]json.RawMessage
	var list []json.RawMessage
	if json.Unmarshal(value, &object) != nil && json.Unmarshal(value, &list) != nil {
		require.True(t, json.Valid(value), string(value))
	}
	for key, field := range object {
		fieldPaths(t, to.Insert(path+"."+key), path+"."+key, field)
	}
	for _, item := range list {
		fieldPaths(t, to, path+"[]", item)
	}
	return to
}

func TestEachFieldOfTheReleasesJSONIsStillThere(t *testing.T) {
	t.Parallel()
	g := suite.Install(t)
	addStuck(g, "for-json")
	for _, args := range [][]string{
		{"why", "cluster/prod", "--stuck-after=0s"}, {"scan", "--stuck-after=0s"}, {"cleanup", "--older-than=0s", "--dry-run"},
		{"release", "cluster/prod", "--blockers", "--stuck-after=0s", "--reason=test", "--dry-run"},
	} {
		fields := func(binary string) []string {
			out, err := suite.Shared.Command(binary, append(args, "-o", "json", "-n", g.Name, "--installation="+g.Name)...).Run()
			require.NoError(t, err)
			return sets.List(fieldPaths(t, sets.New[string](), "", json.RawMessage(out.Stdout)))
		}
		then := fields(releasedBinary(t))
		require.Greater(t, len(then), 5)
		require.Subset(t, fields(suite.CLI(t, suite.Shared).Program), then, args[0])
	}
}
