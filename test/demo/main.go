// Command demo shows the guard at work on a local control plane. Run it with make demo.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"al.essio.dev/pkg/shellescape"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/topology-guard/topology-guard/test/plane"
)

func main() {
	keep := flag.Bool("keep", false, "stay up afterwards, until Ctrl-C")
	flag.Parse()
	if err := run(*keep); err != nil {
		fmt.Fprintln(os.Stderr, "The demo failed:", err)
		os.Exit(1)
	}
}

func run(keep bool) error {
	// Piped into head, the demo still has to clean up. It cannot stop on this signal, which any closed socket raises too.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	fmt.Println("Building topology-guard, and starting etcd and kube-apiserver with Cluster API's CRDs...")
	binary, err := plane.Binary()
	if err != nil {
		return err
	}
	p, err := plane.Start()
	if err != nil {
		return err
	}
	defer p.Stop()

	d := &demo{plane: p, binary: binary}
	done := make(chan error, 1)
	go func() { done <- d.play() }()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case err := <-done:
		if err != nil {
			return err
		}
	}
	if keep {
		kubectl, _ := exec.LookPath("kubectl")
		fmt.Printf("\nStill running; Ctrl-C cleans up. In another terminal:\n\n  export KUBECONFIG=%s PATH=%s:$PATH\n"+
			"  kubectl get machinesets\n  %s doctor\n\nAudit lines follow as they come.\n",
			shellescape.Quote(p.Kubeconfig), shellescape.Quote(filepath.Dir(kubectl)), shellescape.Quote(binary))
		d.follow(ctx)
	}
	fmt.Println("\nDone. Cleaning up.")
	return nil
}

type demo struct {
	plane  *plane.Plane
	binary string
	pod    *plane.Pod
	shown  int   // bytes of the audit log
	err    error // the first thing that went otherwise than the demo says
}

func (*demo) scene(title string) { fmt.Printf("\n== %s\n", title) }

// kubectl shows a command and its output, which must hold want.
func (d *demo) kubectl(want string, args ...string) {
	d.kubectlWith("", want, args...)
}

func (d *demo) kubectlWith(stdin, want string, args ...string) {
	cmd := d.plane.Command("kubectl", args...)
	cmd.Stdin = stdin
	d.show(cmd, want)
}

func (d *demo) show(cmd plane.Command, want string) {
	if d.err != nil {
		return
	}
	fmt.Println("$", filepath.Base(cmd.Program), shellescape.QuoteCommand(cmd.Args))
	out, _ := cmd.Run() // Some are meant to fail.
	text := strings.TrimSpace(out.Stderr + out.Stdout)
	fmt.Println(text)
	if !strings.Contains(text, want) {
		d.err = fmt.Errorf("%s did not print %q", cmd.Program, want)
	}
}

// audit waits for a decision, and shows the audit lines that are new.
func (d *demo) audit(decision string) {
	if d.err != nil {
		return
	}
	d.err = plane.Await(func() error {
		if !strings.Contains(string(d.pod.Stdout()[d.shown:]), `"decision":"`+decision+`"`) {
			return fmt.Errorf("no audit line says %q", decision)
		}
		return nil
	})
	d.showAudit()
}

func (d *demo) showAudit() {
	for line := range strings.Lines(string(d.pod.Stdout()[d.shown:])) {
		fmt.Print("audit> ", line)
		d.shown += len(line)
	}
}

func (d *demo) follow(ctx context.Context) {
	wait.UntilWithContext(ctx, func(context.Context) { d.showAudit() }, 200*time.Millisecond)
}
