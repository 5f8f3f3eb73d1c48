package actors

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"headgate/protocol"
)

// outcomeLog holds the traces of recent requests in a ring. A request's serial, which is part of
// its ID, says where.
type outcomeLog struct {
	salt   uint32
	serial atomic.Uint64 // of the newest request
	ring   []atomic.Pointer[trace]
	bulky  bulky

	watchers atomic.Int32
	mu       sync.Mutex
	feed     []*trace // a ring of the traces that changed, while someone watches
	changes  int      // how many were ever put in feed
	changed  chan struct{}
}

func newOutcomeLog(keep int) *outcomeLog {
	l := &outcomeLog{salt: rand.Uint32(), ring: make([]atomic.Pointer[trace], keep), feed: make([]*trace, 8192)}
	l.serial.Store(rand.Uint64N(1 << 47)) // with the salt, keeps the IDs of nodes and runs apart
	return l
}

func (l *outcomeLog) slot(serial uint64) *atomic.Pointer[trace] {
	return &l.ring[serial%uint64(len(l.ring))]
}

func (l *outcomeLog) begin(m *protocol.Metadata, records int) *trace {
	t := &trace{start: time.Now(), stream: m.Stream, principal: m.Principal, ack: m.Ack, records: records}
	t.id = protocol.NewRequestID(t.start, l.salt, l.serial.Add(1))
	t.shares, t.moments = t.firstShare[:0], t.firstMoments[:0]
	l.slot(t.id.Serial()).Store(t)
	return t
}

func (l *outcomeLog) find(id protocol.ID) *trace {
	if t := l.slot(id.Serial()).Load(); t != nil && t.id == id {
		return t
	}
	return nil
}

// announce tells watchers that a request was answered or delivered.
func (l *outcomeLog) announce(t *trace) {
	if l.watchers.Load() == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.feed[l.changes%len(l.feed)] = t
	l.changes++
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

// since returns the changes after the given count, how many of them are gone, and the new count.
// If there are none, it returns a channel that is closed at the next.
func (l *outcomeLog) since(seen int) (traces []*trace, missed, now int, next <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if seen == l.changes {
		if l.changed == nil {
			l.changed = make(chan struct{})
		}
		return nil, 0, seen, l.changed
	}
	missed = max(0, l.changes-seen-len(l.feed))
	for i := seen + missed; i < l.changes; i++ {
		traces = append(traces, l.feed[i%len(l.feed)])
	}
	return traces, missed, l.changes, nil
}

// Watch calls visit with the requests answered or delivered since its last call, and the number
// that it was too slow to see, until ctx ends or visit fails. The first call is empty.
func (e *Engine) Watch(ctx context.Context, visit func(reports []*protocol.Report, missed int) error) error {
	const pace = 25 * time.Millisecond // between visits, so that each has many requests under load
	l := e.outcomes
	l.watchers.Add(1)
	defer l.watchers.Add(-1)
	l.mu.Lock()
	seen := l.changes
	l.mu.Unlock()
	tick := time.NewTicker(pace)
	defer tick.Stop()

	for err := visit(nil, 0); ; {
		if err != nil {
			return err
		}
		traces, missed, now, next := l.since(seen)
		var paced <-chan time.Time
		if seen = now; next == nil {
			paced, err = tick.C, visit(e.lookOnce(traces), missed)
		}
		select {
		case <-next:
		case <-paced:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (e *Engine) lookOnce(traces []*trace) []*protocol.Report {
	reports := make([]*protocol.Report, 0, len(traces))
	shown := make(map[*trace]struct{}, len(traces))
	for _, t := range traces {
		if _, again := shown[t]; !again {
			shown[t] = struct{}{}
			reports = append(reports, t.look(e.config.Env.Node, false))
		}
	}
	return reports
}

// Recent returns up to limit of the recent requests that keep accepts, newest first.
func (e *Engine) Recent(limit int, keep func(*protocol.Report) bool) []*protocol.Report {
	var reports []*protocol.Report
	newest := e.outcomes.serial.Load()
	for back := range uint64(len(e.outcomes.ring)) {
		t := e.outcomes.slot(newest - back).Load()
		if len(reports) >= limit {
			break
		} else if t == nil || t.id.Serial() != newest-back {
			continue
		}
		if r := t.look(e.config.Env.Node, false); r != nil && keep(r) {
			reports = append(reports, r)
		}
	}
	return reports
}

// Request returns a request's present state, after waiting up to wait for its deliveries to end.
func (e *Engine) Request(ctx context.Context, id protocol.ID, wait time.Duration) (*protocol.Report, error) {
	return e.lookUp(ctx, id, nil, wait)
}

// lookUp is Request. For one that has left the ring, it starts from a summary if there is one.
func (e *Engine) lookUp(ctx context.Context, id protocol.ID, known *summary, wait time.Duration) (*protocol.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	t := e.outcomes.find(id)
	if t == nil {
		var err error
		_ = poll(ctx, func() bool { // when the wait is over, the state is returned as it stands
			if t != nil && known == nil {
				known = summarize(t) // once it is delivered, the store has nothing more to say
			}
			t, err = e.recall(id, known)
			return err != nil || !t.pending()
		})
		if err != nil {
			return nil, err
		}
	} else if settled := t.whenSettled(); settled != nil {
		select {
		case <-settled:
		case <-ctx.Done():
		}
	}
	return t.look(e.config.Env.Node, true), nil
}
