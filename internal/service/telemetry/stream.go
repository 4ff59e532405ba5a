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
	out   io.Writer
	limit int
	// report is called for each line that is lost. It is also called, with no line, for the first failure in a row.
	report func(err error, line []byte)

	mu      sync.Mutex
	queue   []*pending
	size    int
	failure error // of the last write
}

type pending struct {
	line  []byte
	since time.Time
	done  chan struct{}
}

// NewStream returns a Stream that holds at most limit bytes.
func NewStream(out io.Writer, limit int, report func(err error, line []byte)) *Stream {
	return &Stream{out: out, limit: limit, report: report}
}

// Write takes one line. It never fails, as a loss is reported.
func (s *Stream) Write(line []byte) (int, error) {
	p := &pending{line: bytes.Clone(line), since: time.Now(), done: make(chan struct{})}
	deadline, queued := s.enqueue(p)
	if !queued {
		s.report(errors.New("the buffer is full, as nothing can be written"), line)
		return len(line), nil
	}
	select {
	case <-p.done:
	case <-time.After(time.Until(deadline)):
	}
	return len(line), nil
}

// enqueue adds a line to the queue, and returns the time at which the stream counts as stalled.
func (s *Stream) enqueue(p *pending) (deadline time.Time, queued bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.size > 0 && s.size+len(p.line) > s.limit {
		return time.Time{}, false
	}
	s.queue = append(s.queue, p)
	s.size += len(p.line)
	if len(s.queue) == 1 {
		go s.drain(p)
	}
	return s.queue[0].since.Add(patience), true
}

// drain writes lines until the queue is empty.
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
	s.size -= len(first.line)
	s.queue[0] = nil // The array must not keep the line.
	s.queue = s.queue[1:]
	if len(s.queue) == 0 {
		return nil
	}
	return s.queue[0]
}

// write puts out one line. It goes on from where a write was cut, so that a full disk joins no line to another.
func (s *Stream) write(p *pending) {
	for rest := p.line; ; time.Sleep(retryEvery) {
		n, err := s.out.Write(rest)
		s.mu.Lock()
		first := s.failure == nil
		s.failure = err
		s.mu.Unlock()
		rest = rest[n:]
		switch {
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
