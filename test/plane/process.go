package plane

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Process is a program that runs in the background, with its output in files.
type Process struct {
	cmd  *exec.Cmd
	logs string
	done chan struct{}
	err  error
}

// Spawn starts a program that ends, at the latest, with the plane.
func (p *Plane) Spawn(env []string, program string, args ...string) (*Process, error) {
	return p.spawn(Streams{}, env, program, args)
}

// Streams take the place of a process's files, where they are set.
type Streams struct{ Stdout, Stderr *os.File }

func (p *Plane) spawn(streams Streams, env []string, program string, args []string) (*Process, error) {
	logs, err := os.MkdirTemp(p.Dir, filepath.Base(program)+"-")
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(program, args...)
	cmd.Env = append(os.Environ(), env...)
	cmd.SysProcAttr = childAttributes()
	for name, stream := range map[string]*io.Writer{"stdout": &cmd.Stdout, "stderr": &cmd.Stderr} {
		file, err := os.Create(filepath.Join(logs, name))
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }() // The child has its own copy.
		*stream = file
	}
	if streams.Stdout != nil {
		cmd.Stdout = streams.Stdout
	}
	if streams.Stderr != nil {
		cmd.Stderr = streams.Stderr
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("%w (make fetches the tools and puts them on PATH)", err)
	}
	process := &Process{cmd: cmd, logs: logs, done: make(chan struct{})}
	go func() {
		process.err = cmd.Wait()
		close(process.done)
	}()
	p.onStop(process.Kill)
	return process, nil
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Hang returns once every thread of the process has stopped.
func (p *Process) Hang() {
	p.Signal(syscall.SIGSTOP)
	for {
		if _, err := syscall.Wait4(p.PID(), nil, syscall.WUNTRACED, nil); !errors.Is(err, syscall.EINTR) {
			return
		}
	}
}

// Wait returns the process's exit status.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Ended reports whether the process has.
func (p *Process) Ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Kill ends the process at once.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.done
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stdout is what the process has printed so far.
func (p *Process) Stdout() []byte { return p.output("stdout") }

// Stderr is what the process has logged so far.
func (p *Process) Stderr() string { return string(p.output("stderr")) }

func (p *Process) output(name string) []byte {
	text, _ := os.ReadFile(filepath.Join(p.logs, name))
	return text[:bytes.LastIndexByte(text, '\n')+1] // The last line may be half written.
}

// AwaitOK waits until the URL answers 200, and gives up early if the process ends.
func (p *Process) AwaitOK(client *http.Client, url string) error {
	err := Await(func() error {
		if p.Ended() {
			return Final(fmt.Errorf("it ended: %w", errors.Join(p.err, errors.New(p.cmd.ProcessState.String()))))
		}
		_, err := Get(client, url)
		return err
	})
	if err != nil {
		log := p.Stderr()
		return fmt.Errorf("%s is not ready: %w\n%s", p.cmd.Path, err, log[max(0, len(log)-3000):])
	}
	return nil
}

// Get returns the body at the URL, or an error if the status is not 200.
func Get(client *http.Client, url string) (string, error) {
	resp, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", resp.Status, body)
	}
	return string(body), err
}

// Patience bounds every wait. It is generous because it is only ever used up by a failure.
const Patience = 2 * time.Minute

type finalError struct{ error }

// Final marks an error after which Await must not try again.
func Final(err error) error { return finalError{err} }

// Await retries until check passes, and otherwise returns its last error.
func Await(check func() error) (err error) {
	backoff := wait.Backoff{Duration: 10 * time.Millisecond, Factor: 1.3, Steps: 100, Cap: 250 * time.Millisecond}
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	_ = backoff.DelayFunc().Until(ctx, true, true, func(context.Context) (bool, error) {
		err = check()
		_, final := errors.AsType[finalError](err)
		return err == nil || final, nil
	})
	return err
}

// Ports come from below the ephemeral range, so that no outgoing connection takes one before it is bound.
const firstPort, ports = 15000, 15000

var (
	portOffset = rand.Int64N(ports)
	portsTaken atomic.Int64
)

// FreeAddress returns a loopback address that nothing listens on.
func FreeAddress() string {
	var address string
	for range 100 { // If all are taken, whoever binds the last one reports why.
		address = "127.0.0.1:" + strconv.FormatInt(firstPort+(portOffset+portsTaken.Add(1))%ports, 10)
		if listener, err := net.Listen("tcp", address); err == nil {
			_ = listener.Close()
			break
		}
	}
	return address
}
