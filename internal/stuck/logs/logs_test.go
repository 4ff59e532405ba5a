package logs

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/internal/capi"
	"github.com/topology-guard/topology-guard/internal/stuck/snapshot"
)

var (
	machine = capi.Reference{Namespace: "team", Kind: "AWSMachine", Name: "m0"}
	start   = time.Date(2026, 12, 26, 12, 0, 0, 0, time.UTC)
)

// stamped puts the kubelet's time before each line.
func stamped(second int, record string) (log string) {
	for line := range strings.Lines(record + "\n") {
		log += start.Add(time.Duration(second)*time.Second).Format(time.RFC3339Nano) + " " + line
	}
	return log
}

func digest(log string) []snapshot.LogLine {
	d := NewDigest(sets.New(machine))
	d.Read([]byte(log))
	return d.Lines()
}

func klog(severity, message, values string) string {
	return fmt.Sprintf(`%s1226 12:00:00.000000       1 controller.go:353] %q %s`, severity, message, values)
}

const about = `controller="awsmachine" controllerKind="AWSMachine" AWSMachine="team/m0" namespace="team" name="m0"`

func failure(err string) string {
	return klog("E", "Reconciler error", fmt.Sprintf("err=%q %s", err, about))
}

func TestEachFormOfAnError(t *testing.T) {
	for name, tc := range map[string]struct{ record, want string }{
		"klog":               {failure(`Secret "keys" not found`), `Secret "keys" not found`},
		"with a message":     {klog("E", "unable to delete", `err="no route" `+about), "unable to delete: no route"},
		"over several lines": {klog("E", "Reconciler error", "err=<\n\tfailed:\n\tkey=value\n > "+about), "failed: key=value"},
		"with no controller": {klog("E", "failed", `AWSMachine="team/m0"`), "failed"},
		"with CRLF":          {failure("no route") + "\r", "no route"},
		"component-base's JSON": {
			`{"ts":1.7e12,"msg":"Reconciler error","controllerKind":"AWSMachine","AWSMachine":{"name":"m0","namespace":"team"},"err":"no route"}`,
			"no route",
		},
		"zap's console form": {
			"2026-12-26T11:58:00Z\tERROR\tReconciler error\t" + `{"controllerKind": "AWSMachine", "AWSMachine": {"name": "m0", "namespace": "team"}, ` +
				`"error": "no route"}` + "\nsigs.k8s.io/controller-runtime.reconcileHandler\n\t/go/controller.go:329",
			"no route",
		},
		"the kind in lower case": {`{"level":"error","msg":"no route","awsmachine":"team/m0"}`, "no route"},
		"zap's JSON": {
			`{"level":"error","msg":"Reconciler error","controllerKind":"AWSMachine","namespace":"team","name":"m0","error":"no route"}`, "no route",
		},
	} {
		want := []snapshot.LogLine{{Object: machine, Text: tc.want, Error: true, Last: start}}
		require.Equal(t, want, digest(stamped(0, tc.record)), name)
	}
}

func TestWhatIsNotAboutTheObject(t *testing.T) {
	for name, record := range map[string]string{
		"a longer name":         strings.ReplaceAll(failure("no"), "m0", "m01"),
		"another namespace":     strings.ReplaceAll(failure("no"), "team", "other-team"),
		"its owner's reconcile": klog("E", "Reconciler error", `err="no" controllerKind="Machine" Machine="team/m0" AWSMachine="team/m0"`),
		"its name in an error":  klog("E", "Reconciler error", fmt.Sprintf("err=%q", about)),
		"a lost race":           failure("the object has been modified; please apply your changes"),
		"JSON that was cut":     `{"msg":"Reconciler error","controllerKind":"AWSMachine","namespace":"team","name":"m0`,
	} {
		require.Empty(t, digest(stamped(0, record)), name)
	}
}

func TestTheLastWord(t *testing.T) {
	progress := klog("I", "Deleting", about)
	line := func(text string, second time.Duration) snapshot.LogLine {
		at := start.Add(second * time.Second)
		return snapshot.LogLine{Object: machine, Text: text, Error: text != "Deleting", Last: at}
	}
	failing := stamped(0, failure("first")) + stamped(30, progress) + stamped(40, failure("second")+` reconcileID="2"`)
	require.Equal(t, []snapshot.LogLine{line("second", 40)}, digest(failing+stamped(41, progress+` reconcileID="2"`)), "the same try")
	require.Equal(t, []snapshot.LogLine{line("second", 40), line("Deleting", 41)}, digest(failing+stamped(41, progress)), "another try")
	require.Equal(t, []snapshot.LogLine{line("Deleting", 100)}, digest(failing+stamped(100, progress)), "the error has passed")
}

func FuzzRead(f *testing.F) {
	f.Add(stamped(0, failure("no")) + stamped(1, klog("E", "x", "err=<\n\ta\n > "+about)))
	f.Fuzz(func(t *testing.T, log string) {
		for _, line := range digest(log) {
			require.Equal(t, machine, line.Object)
		}
	})
}
