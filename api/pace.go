package api

import (
	"io"
	"net/http"
	"sync"
	"time"
)

const (
	paceBytes = 4 << 10 // what a sender must deliver within each period of patience
	paceTicks = 4       // how often in such a period it is looked at
)

// pace cuts off a sender whose body stalls. A read deadline would cost every request a clock
// reading and a timer update. This timer belongs to a pooled [Body] instead, and is set again
// only after it has fired, so the thousands of quick requests in between share one setting.
type pace struct {
	patience time.Duration

	mu      sync.Mutex
	timer   *time.Timer
	armed   bool
	conn    http.ResponseWriter // nil unless a body is being read
	stalled int                 // ticks since the last progress
}

func (p *pace) start(conn http.ResponseWriter) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conn, p.stalled = conn, 0
	if p.timer == nil {
		p.timer = time.AfterFunc(p.patience/paceTicks, p.tick)
	} else if !p.armed {
		p.timer.Reset(p.patience / paceTicks)
	}
	p.armed = true
}

// advance notes that n bytes came after size bytes.
func (p *pace) advance(size, n int) {
	if size/paceBytes == (size+n)/paceBytes {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stalled <= paceTicks {
		p.stalled = 0
	}
}

// stop reports whether the sender was cut off.
func (p *pace) stop() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conn = nil
	return p.stalled > paceTicks
}

func (p *pace) tick() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.armed = false
	if p.conn == nil {
		return
	}
	if p.stalled++; p.stalled > paceTicks {
		setReadDeadline(p.conn, time.Now())
		return
	}
	p.armed = true
	p.timer.Reset(p.patience / paceTicks)
}

// idleReader fails a read that waits longer than idle.
type idleReader struct {
	body io.Reader
	conn http.ResponseWriter
	idle time.Duration
}

func (r idleReader) Read(p []byte) (int, error) {
	setReadDeadline(r.conn, time.Now().Add(r.idle))
	return r.body.Read(p)
}
