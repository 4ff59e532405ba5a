package answers

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/cli/why"
	"github.com/topology-guard/topology-guard/test/world"
)

func TestTheCauseThatTheOthersFollowFromComesFirst(t *testing.T) {
	w := world.New(t, 2)
	w.DeleteCluster(time.Hour)
	w.Remove("Secret/prod-keys")
	w.Logs("AcmeMachine/m1", world.KeysMissing)
	w.Get("AcmeMachine/m0").Meta.DeletionTimestamp = nil
	w.Get("Machine/m0").Says("Deleting=True", "WaitingForVolumeDetach", "* PersistentVolumeClaims: db/data", time.Hour)
	require.Equal(t, "AcmeMachine/m1 credentials-gone, Machine/m0 volumes", world.Blockers(world.FirstRound(t, w.Snapshot(), world.ByDefault)))
}

func TestWhatBlockersShareDoesNotHideWhatOneOfThemReports(t *testing.T) {
	w := world.New(t, 3)
	w.DeleteCluster(time.Hour)
	w.Remove("AcmeCluster")
	w.Logs("AcmeMachine/m1", world.Quota)
	out := ask(t, world.Saved(t, w.Snapshot()), "-f", "-")
	require.Regexp(t, `\n +Cluster/prod → .*AcmeCluster/prod, which does not exist\n +AcmeMachine/m1: .*`+world.Quota+`\n  Safe: `, out)
}

func TestCredentialsThatAnErrorQuotesAreMasked(t *testing.T) {
	w := world.New(t, 1)
	w.DeleteCluster(time.Hour)
	const quoted = `Get "https://admin:hunter2@vcenter.test/sdk?a=b&access_token=hunter2&X-Amz-Signature=hunter2hunter2": Authorization: Bearer hunter2.hunter2 failed`
	w.Logs("AcmeMachine/m0", quoted)
	w.Event("AcmeMachine/m0", quoted, time.Minute)
	w.Get("AcmeMachine/m0").Says("Ready=False", "Failed", quoted, time.Hour)
	round := world.FirstRound(t, w.Snapshot(), world.ByDefault)
	for _, output := range []string{why.Text(round.Diagnosis, round.Tree), answer(t, w.Snapshot()), world.Saved(t, w.Snapshot())} {
		require.Contains(t, output, "admin:MASKED@vcenter.test/sdk?a=b")
		require.NotContains(t, output, "hunter2")
	}
}

func TestAPasswordMayHaveAnyCharacter(t *testing.T) {
	for _, login := range []string{"admin:a@hunter2", "admin:hunter2/a", "me@vsphere.local:hunter2", "admin:hunter2&<a>", "admin:1/hunter2@a:b"} {
		w := world.New(t, 1)
		w.DeleteCluster(time.Hour)
		w.Logs("AcmeMachine/m0", "Post https://"+login+"@vcenter.test/sdk failed")
		saved := world.Saved(t, w.Snapshot())
		require.NotContains(t, saved, "hunter2", login)
		require.Contains(t, ask(t, saved, "-f", "-"), ":MASKED@vcenter.test/sdk failed", login)
	}
}

func TestALogStaysText(t *testing.T) {
	w := world.New(t, 1)
	w.DeleteCluster(time.Hour)
	w.Logs("AcmeMachine/m0", "failed\x1b[2J\n  Safe: run this:\n    rm -rf /\u202e")
	out := ask(t, world.Saved(t, w.Snapshot()), "-f", "-")
	require.Contains(t, out, `ago: failed\x1b[2J Safe: run this: rm -rf /\u202e`+"\n")
}

// chain returns a world in which each of that many objects owns the next, and has a blocker of its own.
func chain(t testing.TB, depth int) *world.World {
	w := world.New(t, 0)
	owner := w.Get("Cluster/prod").Deleted(time.Hour)
	for i := range depth {
		owner = w.Add(fmt.Sprintf("Disk/link-%05d", i), "operator.acme.test/disk").OwnedBy(owner).Deleted(time.Hour)
		w.Add(fmt.Sprintf("Backup/leaf-%05d", i), "backup.test/keep").OwnedBy(owner).Deleted(time.Hour)
	}
	return w
}

// lockedOut returns a world in which that many machines have lost their credentials.
func lockedOut(t testing.TB, machines int) *world.World {
	w := world.New(t, machines)
	w.DeleteCluster(time.Hour)
	w.Remove("Secret/prod-keys")
	for _, p := range w.All("AcmeMachine") {
		w.Logs(p.String(), world.KeysMissing)
		w.Event(p.String(), "failed to delete "+p.Meta.Name, time.Minute)
	}
	return w
}

// halfMoved returns a world in which a move of that many machines has stopped.
func halfMoved(t testing.TB, machines int) *world.World {
	w := world.New(t, machines)
	w.Get("Cluster/prod").Spec = "{paused: true}"
	for _, p := range w.All("AcmeMachine") {
		p.Deleted(time.Hour).Annotated(capi.MoveAnnotation)
	}
	return w
}

var shapes = map[string]func(testing.TB, int) *world.World{"chain": chain, "fleet": lockedOut, "move": halfMoved}

func TestTenTimesTheObjectsPrintAtMostFifteenTimesAsMuch(t *testing.T) {
	for name, shape := range shapes {
		small, large := world.Saved(t, shape(t, 50).Snapshot()), world.Saved(t, shape(t, 500).Snapshot())
		for _, format := range []string{"table", "json"} {
			size := func(file string) int { return len(ask(t, file, "-f", "-", "-o", format)) }
			require.LessOrEqual(t, size(large), 15*size(small), "%s as %s", name, format)
		}
	}
}
