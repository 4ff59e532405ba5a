package suite

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topology-guard/topology-guard/test/plane"
)

// Interruption is what happens to a command once the API server has stored one of its writes.
type Interruption int

// The interruptions.
const (
	// Kill ends the process before it has the reply.
	Kill Interruption = iota
	// Outage loses the reply, and fails each later write.
	Outage
)

// InterruptEachWrite runs a command again and again. Each run is interrupted at the first write that no earlier run has made, and
// check follows. It returns the output of the run that made no new write, and how many came before.
func InterruptEachWrite(t *testing.T, p *plane.Plane, how Interruption, check func(), args ...string) (plane.Output, int) {
	t.Helper()
	proxy, err := p.NewProxy()
	require.NoError(t, err)
	defer proxy.Close()
	kubeconfig, err := p.WriteKubeconfig(proxy.Config)
	require.NoError(t, err)
	spec, dir, made := CLI(t, p, append(args, "--kubeconfig="+kubeconfig)...), t.TempDir(), sets.New[string]()
	for runs := 0; ; runs++ {
		require.Less(t, runs, 200)
		var stdout, stderr strings.Builder
		cmd := exec.Command(spec.Program, spec.Args...)
		cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &stdout, &stderr
		var mu sync.Mutex
		isInterrupted := false
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
			if r.Method == http.MethodGet || r.URL.Query().Has("dryRun") {
				forward.ServeHTTP(w, r)
				return
			}
			body, _ := io.ReadAll(r.Body) // A write that is cut short is refused.
			r.Body = io.NopCloser(bytes.NewReader(body))
			write := r.Method + r.URL.Path + string(body)
			mu.Lock()
			defer mu.Unlock()
			switch {
			case isInterrupted:
			case made.Has(write):
				forward.ServeHTTP(w, r)
				return
			default:
				made.Insert(write)
				isInterrupted = true
				forward.ServeHTTP(httptest.NewRecorder(), r)
				if how == Kill {
					_ = cmd.Process.Kill() // It is waiting for this reply.
				}
			}
			w.WriteHeader(http.StatusInternalServerError)
		})
		mu.Lock()
		require.NoError(t, cmd.Start())
		mu.Unlock()
		err := cmd.Wait()
		mu.Lock()
		isDone := !isInterrupted
		mu.Unlock()
		if isDone {
			require.NoError(t, err, "%s%s", &stderr, &stdout)
			return plane.Output{Stdout: stdout.String(), Stderr: stderr.String()}, runs
		}
		check()
	}
}
