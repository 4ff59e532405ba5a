package plane

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// Root is the checkout's top folder. It is found from the working directory, as -trimpath hides the sources' paths.
var Root = sync.OnceValue(func() string {
	out, err := Command{Program: "go", Args: []string{"env", "GOMOD"}}.Run()
	if err != nil {
		panic(err)
	}
	return filepath.Dir(strings.TrimSpace(out.Stdout))
})

// Chart is the chart under test: the checkout's, unless TOPOLOGY_GUARD_CHART names another.
func Chart() string {
	if chart := os.Getenv("TOPOLOGY_GUARD_CHART"); chart != "" {
		return chart
	}
	return filepath.Join(Root(), "charts", "topology-guard")
}

// Binary is the binary under test: built from the checkout, unless TOPOLOGY_GUARD_BINARY names another.
var Binary = sync.OnceValues(func() (string, error) {
	if binary := os.Getenv("TOPOLOGY_GUARD_BINARY"); binary != "" {
		return binary, nil
	}
	return Build("./cmd/topology-guard")
})

// Build builds a command of the checkout, with the race detector if the caller has it.
func Build(pkg string) (string, error) {
	dir, args := "plain", []string{"-C", Root(), "build"}
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		dir, args = "race", append(args, "-race")
	}
	path := filepath.Join(Root(), ".tools", dir, filepath.Base(pkg))
	// Test packages run side by side, and one must not start a file that another is still writing.
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	lock, err := os.Open(filepath.Dir(path))
	if err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	_, err = Command{Program: "go", Args: append(args, "-o", path, pkg), Slow: true}.Run()
	return path, err
}

// ModuleDir returns the source of a module that the go.mod in dir, relative to Root, requires.
func ModuleDir(dir, module string) (string, error) {
	out, err := Command{
		Program: "go", Args: []string{"-C", filepath.Join(Root(), dir), "mod", "download", "-json", module}, Slow: true,
		Env: []string{"GOFLAGS="}, // make test-newest names another go.mod there.
	}.Run()
	if err != nil {
		return "", err
	}
	var download struct{ Dir string }
	err = json.Unmarshal([]byte(out.Stdout), &download)
	return download.Dir, err
}

// Command is a program to run to its end.
type Command struct {
	Program string
	Args    []string
	Env     []string
	Stdin   string
	// Slow lifts the time limit, for what may compile or download.
	Slow bool
}

// Output is what a command printed.
type Output struct{ Stdout, Stderr string }

// Run runs the command. Its error includes the output.
func (c Command) Run() (Output, error) {
	ctx := context.Background()
	if !c.Slow {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, Patience)
		defer cancel()
	}
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, c.Program, c.Args...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = append(os.Environ(), c.Env...), strings.NewReader(c.Stdin), &stdout, &stderr
	err := cmd.Run()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s%s", filepath.Base(c.Program), strings.Join(c.Args, " "), err, &stdout, &stderr)
	}
	return Output{stdout.String(), stderr.String()}, err
}

// Paste runs a command line that the product has printed, in the checkout, as bash would for a user. Like a user, it
// first puts a reason, "testing", in place of REASON.
func (p *Plane) Paste(line string) (Output, error) {
	return p.PasteAsPrinted(strings.ReplaceAll(line, "REASON", "testing"))
}

// PasteAsPrinted is Paste with nothing replaced.
func (p *Plane) PasteAsPrinted(line string) (Output, error) {
	binary, err := Binary()
	if err != nil {
		return Output{}, err
	}
	return p.Command("bash", "-c", `topology-guard() { "$0" "$@"; }; cd "$1" && `+line, binary, Root()).Run()
}

// Command returns a command that talks to this plane as its administrator, and keeps its caches in the plane's folder.
func (p *Plane) Command(program string, args ...string) Command {
	env := []string{"KUBECONFIG=" + p.Kubeconfig, "KUBECACHEDIR=" + filepath.Join(p.Dir, "cache")}
	return Command{Program: program, Args: args, Env: env}
}

// Kubectl runs kubectl.
func (p *Plane) Kubectl(args ...string) (Output, error) { return p.Command("kubectl", args...).Run() }

// ApplyYAML applies manifests.
func (p *Plane) ApplyYAML(manifests string) error {
	cmd := p.Command("kubectl", "apply", "--server-side", "--force-conflicts", "-f", "-")
	cmd.Stdin = manifests
	_, err := cmd.Run()
	return err
}

// InstallCRDs applies files, or folders of them, and waits until they are served.
func (p *Plane) InstallCRDs(paths ...string) error {
	files := "--filename=" + strings.Join(paths, ",")
	if _, err := p.Kubectl("apply", "--server-side", files); err != nil {
		return err
	}
	return p.AwaitCRDs()
}

// AwaitCRDs waits until every CRD is in discovery, which follows a moment after it is established.
func (p *Plane) AwaitCRDs() error {
	crds, err := p.Kubectl("get", "crds", "--no-headers", "-o", "custom-columns=:metadata.name")
	if err != nil {
		return err
	}
	return Await(func() error {
		served, err := p.Kubectl("api-resources", "-o", "name")
		if err != nil {
			return err
		}
		for crd := range strings.FieldsSeq(crds.Stdout) {
			if !slices.Contains(strings.Fields(served.Stdout), crd) {
				return fmt.Errorf("%s is not served", crd)
			}
		}
		return nil
	})
}
