package suite

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/topology-guard/topology-guard/internal/cli/doctor"
	"github.com/topology-guard/topology-guard/test/plane"
)

// CommandIn returns the command in a denial that starts with those words.
func CommandIn(t testing.TB, denial error, program string) string {
	t.Helper()
	require.Error(t, denial)
	return strings.TrimSpace(regexp.MustCompile("(?m)^  " + program + " .*").FindString(denial.Error()))
}

// RunFromDenial gives a reason in a command from a denial, and pastes it into a shell.
func (g *Guard) RunFromDenial(denial error, program string) {
	g.t.Helper()
	_, err := g.Plane.Paste(g.CommandFrom(denial, program))
	require.NoError(g.t, err)
}

// CommandFrom is CommandIn, for this installation.
func (g *Guard) CommandFrom(denial error, program string) string {
	g.t.Helper()
	command := CommandIn(g.t, denial, program)
	require.NotEmpty(g.t, command)
	if strings.HasPrefix(command, "topology-guard") {
		command += " --installation=" + g.Name
	}
	return command
}

// Run runs a command on this installation and its namespace.
func (g *Guard) Run(args ...string) (plane.Output, error) {
	return CLI(g.t, g.Plane, append(args, "--installation="+g.Name, "-n", g.Name)...).Run()
}

// KubeconfigOf returns the --kubeconfig flag for a config.
func KubeconfigOf(t *testing.T, config *rest.Config) string {
	t.Helper()
	path, err := Shared.WriteKubeconfig(config)
	require.NoError(t, err)
	return "--kubeconfig=" + path
}

// DoctorOf returns a line for each result: its check, status, detail and fix.
func DoctorOf(t testing.TB, p *plane.Plane, args ...string) (lines string, exit error) {
	t.Helper()
	out, exit := CLI(t, p, append([]string{"doctor", "-o", "json"}, args...)...).Run()
	var report struct{ Items []doctor.Result }
	require.NoError(t, json.Unmarshal([]byte(out.Stdout), &report), "%v", exit)
	for _, r := range report.Items {
		require.True(t, r.Status != doctor.Failed || r.Fix != "", "a failure with no fix: %v", r)
		lines += strings.Join(r.Cells(), " ") + "\n"
	}
	require.Equal(t, regexp.MustCompile(`(?m)^\S+ failed `).MatchString(lines), exit != nil, "the exit status\n%s", lines)
	return lines, exit
}

// Doctor is DoctorOf for this installation.
func (g *Guard) Doctor(args ...string) (string, error) {
	g.t.Helper()
	return DoctorOf(g.t, g.Plane, append(args, "--installation="+g.Name)...)
}

// RequireResult requires a line of DoctorOf that starts with the pattern.
func RequireResult(t testing.TB, lines, pattern string) {
	t.Helper()
	require.Regexp(t, "(?m)^"+pattern, lines)
}

// HelmTest runs helm test, and plays the kubelet for its pod. It returns what the pod printed.
func (g *Guard) HelmTest() (report string, err error) {
	g.t.Helper()
	done := make(chan error, 1)
	go func() { _, err := g.Helm("test"); done <- err }()
	pod := &corev1.Pod{}
	AwaitEqual(g.t, corev1.PodPending, func() corev1.PodPhase {
		_ = Shared.Get(ctx, client.ObjectKey{Namespace: g.Name, Name: g.Name + "-doctor"}, pod)
		return pod.Status.Phase
	})
	cmd, err := Shared.Container(g.Name, pod.Spec, Shared.Config)
	require.NoError(g.t, err)
	out, err := cmd.Run()
	require.NotRegexp(g.t, "(?m)^(webhook-entries|replicas|ca-bundle|cert-manager|reachable|providers|clusterctl-move|releasers|topology-gate) .*forbidden", out.Stdout, "the test's rights are enough")
	pod.Status.Phase = map[bool]corev1.PodPhase{true: corev1.PodSucceeded, false: corev1.PodFailed}[err == nil]
	require.NoError(g.t, Shared.Status().Update(ctx, pod))
	return out.Stdout, <-done
}

// FixFor returns the fix of the one result of doctor that starts with the pattern.
func (g *Guard) FixFor(pattern string, args ...string) string {
	g.t.Helper()
	results, _ := g.Doctor(args...)
	return FixIn(g.t, results, pattern)
}

// FixIn is FixFor on the lines of DoctorOf.
func FixIn(t testing.TB, lines, pattern string) string {
	t.Helper()
	RequireResult(t, lines, pattern+".* Fix: .")
	_, fix, _ := strings.Cut(regexp.MustCompile("(?m)^"+pattern+".* Fix: .*").FindString(lines), " Fix: ")
	return fix
}

// Follow pastes a fix's command into a shell in the checkout, after replacing each placeholder by the text that follows it.
func (g *Guard) Follow(fix string, placeholders ...string) {
	g.t.Helper()
	_, command, found := strings.Cut(fix, "run: ")
	require.True(g.t, found, "there is no command in: %s", fix)
	helm, err := exec.LookPath(g.HelmProgram)
	require.NoError(g.t, err)
	cmd := g.Plane.Command("sh", "-c", `cd "$0" && `+strings.NewReplacer(placeholders...).Replace(command), plane.Root())
	cmd.Env = append(cmd.Env, "PATH="+filepath.Dir(helm)+":"+os.Getenv("PATH"))
	_, err = cmd.Run()
	require.NoError(g.t, err)
	require.NoError(g.t, g.Plane.AwaitWebhooks())
}
