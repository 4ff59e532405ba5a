package telemetry

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// patience is how long a line may wait before the stream counts as stalled. It is well within a webhook's timeout.
	patience = time.Second
	// retryEvery is the pause after a write that failed for a reason that may pass, such as a full disk.
	retryEvery = 200 * time.Millisecond
)

// Stream stands before standard output or error, whose reader may stall or go. A Write waits until its line is out, unless
// the stream is stalled. Then lines wait in order, up to a limit.
type Stream struct {
	out io.Writer
	// descriptor is negative unless out may be written by the caller.
	descriptor int32
	limit      int
	// report hears of each line that is lost, and with no line of the first failure in a row.
	report func(err error, line []byte)

	mu      sync.Mutex
	queue   []*pending
	size    int
	failure error // of the last write
}

type pending struct {
	line    []byte
	written int
	since   time.Time
	done    chan struct{}
}

// NewStream returns a Stream that holds at most limit bytes.
func NewStream(out io.Writer, limit int, report func(err error, line []byte)) *Stream {
	return &Stream{out: out, descriptor: -1, limit: limit, report: report}
}

// Write takes one line. It never fails, as a loss is reported.
func (s *Stream) Write(line []byte) (int, error) {
	s.mu.Lock()
	if s.size > 0 && s.size+len(line) > s.limit {
		s.mu.Unlock()
		s.report(errors.New("the buffer is full, as nothing can be written"), line)
		return len(line), nil
	}
	p := &pending{line: bytes.Clone(line), since: time.Now(), done: make(chan struct{})}
	s.queue, s.size = append(s.queue, p), s.size+len(line)
	first, deadline := len(s.queue) == 1, s.queue[0].since.Add(patience)
	s.mu.Unlock()
	if first && s.writeAtOnce(p) {
		if next := s.advance(p); next != nil {
			go s.drain(next)
		}
		return len(line), nil
	} else if first {
		go s.drain(p)
	}
	select {
	case <-p.done:
	case <-time.After(time.Until(deadline)):
	}
	return len(line), nil
}

// drain runs while the queue is not empty.
func (s *Stream) drain(p *pending) {
	for p != nil {
		s.write(p)
		p = s.advance(p)
	}
}

// advance takes the first line off the queue, and returns the next, if any.
func (s *Stream) advance(first *pending) *pending {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(first.done)
	if s.queue[0], s.queue, s.size = nil, s.queue[1:], s.size-len(first.line); len(s.queue) == 0 {
		return nil
	}
	return s.queue[0]
}

// pipeRoom is what a pipe takes without blocking, once it says that it is ready.
const pipeRoom = 4096

// writeAtOnce spares a healthy stream the cost of waking another thread. Should the write block after all, it holds up
// this caller alone.
func (s *Stream) writeAtOnce(p *pending) (done bool) {
	if s.descriptor < 0 || len(p.line) > pipeRoom || s.Check() != nil {
		return false
	}
	ready := []unix.PollFd{{Fd: s.descriptor, Events: unix.POLLOUT}}
	if _, err := unix.Poll(ready, 0); err != nil || ready[0].Revents != unix.POLLOUT {
		return false
	}
	p.written, _ = s.out.Write(p.line) // An error comes again with the rest.
	return p.written == len(p.line)
}

// write goes on from where a write was cut, so that a full disk joins no line to another.
func (s *Stream) write(p *pending) {
	for rest := p.line[p.written:]; ; time.Sleep(retryEvery) {
		n, err := s.out.Write(rest)
		s.mu.Lock()
		first := s.failure == nil
		s.failure = err
		s.mu.Unlock()
		switch rest = rest[n:]; {
		case err == nil:
			return
		case closed(err):
			s.report(err, p.line)
			return
		case first:
			s.report(err, nil)
		}
	}
}

func closed(err error) bool { return errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.EBADF) }

// Check returns an error while lines do not get out.
func (s *Stream) Check() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure == nil && len(s.queue) > 0 && time.Since(s.queue[0].since) > patience {
		return fmt.Errorf("it is not being read, and %d lines wait", len(s.queue))
	}
	return s.failure
}

// Closed reports whether the reader has gone, which only a restart can mend.
func (s *Stream) Closed() bool { return closed(s.Check()) }

// Waiting counts the lines that are not out yet.
func (s *Stream) Waiting() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.queue)
}

// Flush gives the lines that wait a last chance, and reports those that miss it as lost. It returns how many did.
func (s *Stream) Flush(timeout time.Duration) (lost int) {
	s.mu.Lock()
	queue := slices.Clone(s.queue)
	s.mu.Unlock()
	expired := make(chan struct{})
	defer time.AfterFunc(timeout, func() { close(expired) }).Stop()
	for _, p := range queue {
		select {
		case <-p.done:
		case <-expired:
			s.report(errors.New("it was still waiting at shutdown"), p.line)
			lost++
		}
	}
	return lost
}
