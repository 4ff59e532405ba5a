package server

import (
	"sync"
	"time"
)

// Calls come thick when there are this many within this time. A handshake for each would then cost a tenth of a core.
const (
	thickCalls  = 150
	thickWithin = 3 * time.Second
)

// pace says whether a connection is worth keeping. One that is kept may hold up the pod's shutdown for 90 seconds.
type pace struct {
	mu sync.Mutex
	// calls is a ring of the latest times, and oldest is its start.
	calls    [thickCalls]time.Time
	oldest   int
	draining bool
}

// keeps notes a call, and reports whether its connection may stay open.
func (p *pace) keeps(now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	isThick := now.Sub(p.calls[p.oldest]) < thickWithin
	p.calls[p.oldest] = now
	p.oldest = (p.oldest + 1) % thickCalls
	return isThick && !p.draining
}

// drain keeps no connection from now on.
func (p *pace) drain() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.draining = true
}
