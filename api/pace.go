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
	paceTotal = 30      // how many such periods a whole body may take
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
	ticks   int                 // since the start
	stalled int                 // ticks since the last progress
	cut     bool
}

func (p *pace) start(conn http.ResponseWriter) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conn, p.ticks, p.stalled, p.cut = conn, 0, 0, false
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
	p.stalled = 0
}

// stop reports whether the sender was cut off.
func (p *pace) stop() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conn = nil
	return p.cut
}

func (p *pace) tick() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.armed = false
	if p.conn == nil {
		return
	}
	p.ticks++
	if p.stalled++; p.stalled > paceTicks || p.ticks > paceTicks*paceTotal {
		p.cut = true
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
