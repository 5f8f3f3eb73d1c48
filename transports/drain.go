package transports

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	"headgate/internal/panics"
	"headgate/internal/store"
	"headgate/protocol"
)

const (
	// linger is how long records that no sender waits for are left to gather, since each round of
	// them costs a sync.
	linger = 10 * time.Millisecond
	// grace is how long a destination may fail before it counts as down. It covers a leader
	// election, which senders would rather wait out than be told of.
	grace = 2 * time.Second

	minBackoff, maxBackoff = 20 * time.Millisecond, 2 * time.Second
	maxRetryAfter          = 10 * time.Minute
	// idleLife is how long an empty queue keeps its goroutine and connections.
	idleLife = time.Minute
)

// drain is the goroutine that moves one queue into its sink.
type drain struct {
	queue   *queue
	journal *Journal
	log     *slog.Logger
	noteKey []byte
	sink    protocol.Sink
	timer   *time.Timer
	resumed bool

	round protocol.Round // under way, if it has records
	slots []slot         // where each of the round's records came from
	noted bool           // the store has the round's note
	limit int            // the most records in a round; it shrinks to find one that is refused
	seen  []*entry       // the unfinished entries that a round has reached, in order

	// What the store has not been told yet.
	dirty    bool
	finished []finishedEntry
	letters  []Letter

	readable    uint64 // entries up to this number are known to be in the store
	unreclaimed int64
	failingFor  time.Time // since when; zero while all is well
	backoff     time.Duration
}

type finishedEntry struct {
	seq     uint64
	request protocol.ID
}

func newDrain(q *queue) *drain {
	return &drain{
		queue: q, journal: q.journal, noteKey: q.key(store.Notes), limit: roundRecords, timer: time.NewTimer(idleLife),
		log: q.journal.Logger.With("transport", q.Transport, "destination", q.Destination),
	}
}

func (d *drain) run() {
	ctx := d.journal.ctx
	defer d.timer.Stop()
	for ctx.Err() == nil {
		if !d.awaitWork(ctx) {
			d.closeSink()
			return
		}
		if err := d.attempt(ctx); err == nil {
			d.recovered()
		} else if ctx.Err() == nil {
			d.failed(ctx, err)
		}
	}
	d.setAside(protocol.Problemf(protocol.CodeDraining, "the server is stopping"))
	d.closeSink()
}

func (d *drain) closeSink() {
	if d.sink != nil {
		if err := d.sink.Close(); err != nil {
			d.log.Warn("cannot close the destination", "error", err)
		}
	}
}

// awaitWork returns when there is something to do, or false when the drain has retired.
func (d *drain) awaitWork(ctx context.Context) bool {
	q, j := d.queue, d.journal
	for lingered, idle := false, false; ctx.Err() == nil; {
		j.mu.Lock()
		_, work := q.head()
		now := q.urgent || q.spilledFrom != 0 || q.memory >= roundBytes/2 || len(d.seen) > 0
		if idle && !work {
			q.draining = false
			j.mu.Unlock()
			return false
		}
		if !work { // after a restart the counts were estimates
			j.bytes -= q.backlog.bytes
			q.backlog = tally{}
		}
		j.mu.Unlock()

		switch {
		case !d.failingFor.IsZero(), work && (now || lingered):
			return true
		case work, d.dirty && !lingered:
			lingered = d.sleep(ctx, linger, q.wake)
		case d.dirty:
			d.record()
		default:
			d.reclaim(true)
			lingered = false
			idle = d.sleep(ctx, idleLife, q.wake)
		}
	}
	return true
}

// sleep reports whether the whole time passed.
func (d *drain) sleep(ctx context.Context, length time.Duration, wake <-chan struct{}) bool {
	d.timer.Reset(length)
	select {
	case <-d.timer.C:
		return true
	case <-wake:
	case <-ctx.Done():
	}
	return false
}

// attempt takes the queue one round further.
func (d *drain) attempt(ctx context.Context) (err error) {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if !d.resumed {
		if err := d.resume(); err != nil {
			return err
		}
		d.resumed = true
	}
	if len(d.slots) == 0 {
		if err := d.refill(0); err != nil {
			return err
		}
		if err := d.plan(ctx); err != nil || len(d.slots) == 0 {
			return err
		}
	}
	err = d.call(func(sink protocol.Sink) error { return sink.Send(ctx, &d.round) })
	if slices.ContainsFunc(d.round.Results, func(r protocol.Result) bool { return r.Fate == protocol.Undecided }) {
		return cmp.Or(err, errors.New("the transport left records undecided"))
	}
	if progress := d.settle(ctx); !progress && err == nil {
		return errors.New("the transport wrote none of a round")
	}
	d.reclaim(false)
	return err
}

// call runs a method of the sink, and turns its panic into an error.
func (d *drain) call(method func(protocol.Sink) error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			panics.Log(d.log, "the transport panicked", r)
			err = errors.New("the transport panicked; the server's log has the stack")
		}
	}()
	if d.sink == nil {
		transport := d.journal.Transports[d.queue.Transport]
		if transport == nil {
			return errors.New("the config no longer declares this transport; declare it again to deliver its backlog")
		}
		d.sink = transport.Open(d.queue.Destination)
	}
	return method(d.sink)
}

func (d *drain) failed(ctx context.Context, cause error) {
	q, j := d.queue, d.journal
	if d.failingFor.IsZero() {
		d.failingFor = time.Now()
	}
	d.backoff = min(max(2*d.backoff, minBackoff), maxBackoff)
	wait := d.backoff/2 + rand.N(d.backoff/2)
	if asked, ok := errors.AsType[*protocol.RetryAfterError](cause); ok {
		wait = max(wait, min(asked.Wait, maxRetryAfter))
	}
	if time.Since(d.failingFor)+wait >= grace || q.monitor != nil && q.monitor.Down() != nil {
		j.mu.Lock()
		first := q.paused == nil
		q.paused = cause
		j.mu.Unlock()
		if first {
			d.log.Warn("the destination is paused, and will be retried", "error", cause)
		}
		d.setAside(q.unavailable(cause))
	}
	d.sleep(ctx, wait, nil)
}

func (d *drain) recovered() {
	if d.failingFor.IsZero() {
		return
	}
	d.failingFor, d.backoff = time.Time{}, 0
	d.journal.mu.Lock()
	defer d.journal.mu.Unlock()
	if d.queue.paused != nil {
		d.queue.paused = nil
		d.log.Info("the destination takes records again")
	}
}

// setAside settles the entries that are only in memory, when they cannot be delivered soon. Those
// that certainly were not written are withdrawn; the others go into the store.
func (d *drain) setAside(cause error) {
	q, j := d.queue, d.journal
	var withdrawn []*entry
	unsafe := false
	j.mu.Lock()
	q.entries = slices.DeleteFunc(q.entries, func(e *entry) bool {
		if q.withdraw(e) {
			withdrawn = append(withdrawn, e)
		} else if !e.durable {
			unsafe = true
		}
		return e.withdrawn
	})
	j.mu.Unlock()
	for _, e := range withdrawn {
		j.delivered(Delivery{Request: e.batch.Request, Name: e.batch.Name, Watcher: e.batch.Watcher, Err: cause})
	}
	if unsafe || d.dirty && !d.noted {
		d.record()
	}
}
