// Package transports carries records from a request's commit to their destinations. The
// [Journal] keeps a queue for each destination, on disk as far as the acks demand, and drains it
// in rounds through a [protocol.Sink]. The transports themselves are in the packages below.
package transports

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"headgate/internal/store"
	"headgate/protocol"
)

const (
	// A queue holds this much in memory, and all queues together so much. The rest waits on disk.
	queueMemory   = 16 << 20
	journalMemory = 64 << 20
	// Whatever the others hold, a queue has room for a little: stuck destinations must not send
	// all the rest to disk. A paused queue is given no more than this.
	queueReserve = 64 << 10
	// Batches that need no disk, because their senders wait for them, have this much besides.
	awaitedMemory = 128 << 20
	// maxCommit keeps a group of commits well within what the store can write at once.
	maxCommit = 1 << 30
	// maxQueues bounds the destinations that are busy at once.
	maxQueues = 10_000
)

// Config is what a journal is made of.
type Config struct {
	Store      *store.Store
	Transports map[string]protocol.Transport
	// Schemas turns refused records back into JSON for their dead letters.
	Schemas protocol.Schemas
	// MaxBytes bounds all backlogs together, and MaxDestinationBytes each; it is half of MaxBytes
	// unless set.
	MaxBytes, MaxDestinationBytes int64
	// Hold, if set, returns the cause while records that carry schema ids must stay out of a
	// transport.
	Hold   func(transport string) error
	Logger *slog.Logger
}

// Journal holds every record from its request's commit until its destination has it.
type Journal struct {
	Config
	delivered func(Delivery)
	ctx       context.Context
	stop      context.CancelFunc
	drains    sync.WaitGroup
	letters   atomic.Int64

	mu      sync.Mutex
	queues  map[Address]*queue
	seq     uint64 // of the newest entry, in any queue
	bytes   int64  // of all backlogs
	memory  int64
	awaited int64 // what is in use of awaitedMemory
	spilled int64 // how many queues have entries that are only in the store
	closed  bool
	scratch []byte
}

// Commit is all that one request writes. It is atomic.
type Commit struct {
	Ack     protocol.Ack
	Batches []*Batch
	Letters []Letter
	// Writes are other keys of the store. A nil value deletes.
	Writes []protocol.StateWrite
	// Synced is called once the commit is durable, unless it is held in memory. It must
	// not block.
	Synced func()

	// inMemory is set by Submit for a lone Replicated batch, which waits in memory only: its
	// sender hears nothing until the destination has it, so a crash breaks no promise.
	inMemory bool

	taken, withdrawn bool
	tickets          []ticket
	first            [1]ticket
}

type ticket struct {
	queue *queue
	entry *entry
}

// Open finds the backlogs in the store. Nothing drains until [Journal.Start].
func Open(config Config) (*Journal, error) {
	config.MaxDestinationBytes = cmp.Or(config.MaxDestinationBytes, config.MaxBytes/2)
	j := &Journal{Config: config, queues: map[Address]*queue{}}
	if err := j.recoverQueues(); err != nil {
		return nil, err
	}
	j.ctx, j.stop = context.WithCancel(context.Background())
	return j, nil
}

// Start drains the backlogs. It calls delivered, which must not block, with each batch's fate.
func (j *Journal) Start(delivered func(Delivery)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.delivered = delivered
	for _, q := range j.queues {
		q.rouse()
	}
}

// Submit takes a commit whole, without waiting for I/O, or returns the problem for which it took
// none of it.
func (j *Journal) Submit(c *Commit) error {
	tickets, size := c.first[:0], int64(0)
	for _, b := range c.Batches {
		count := len(b.Records)
		e := &entry{batch: b, tally: tally{int64(count), b.size()}, memory: b.memory(), left: count}
		tickets, size = append(tickets, ticket{entry: e}), size+e.tally.bytes
	}
	for i := range c.Letters {
		size += int64(len(c.Letters[i].Dump))
	}
	if size > maxCommit {
		return protocol.Problemf(protocol.CodeJournalFull, "the request would take %s in the journal, and the most is %s: send fewer records at a time",
			protocol.Size(size), protocol.Size(maxCommit))
	}

	j.mu.Lock()
	defer j.mu.Unlock()
	c.tickets = tickets
	if err := j.admit(c); err != nil {
		c.tickets = nil
		return err
	}
	c.taken = true
	for _, t := range c.tickets {
		j.seq++
		t.entry.seq, t.entry.durable = j.seq, !c.inMemory
		t.entry.before = t.queue.total
		t.queue.total.add(t.entry.tally)
	}
	if !c.inMemory {
		// Under the lock, so that the store has entries in the order of their numbers, and before
		// any note that names them.
		j.Store.Commit(func(w store.Batch) { j.write(w, c) }, paced(c))
	}
	for _, t := range c.tickets {
		t.queue.push(t.entry)
	}
	return nil
}

// admit finds each batch's queue, and checks that all have room.
func (j *Journal) admit(c *Commit) (err error) {
	if j.closed {
		return protocol.Problemf(protocol.CodeDraining, "the server is stopping")
	}
	if c.withdrawn {
		return protocol.Problemf(protocol.CodeTimeout, "the request was withdrawn")
	}
	for i, b := range c.Batches {
		q := j.queues[b.Address]
		if q == nil {
			if q, err = j.addQueue(b.Address); err != nil {
				return err
			}
		}
		c.tickets[i].queue = q
		if b.Tap {
			continue // its room was checked at Validate, where it could still become dead letters
		}
		if c.Ack == protocol.Replicated {
			if cause := q.down(); cause != nil {
				return q.unavailable(cause)
			}
		}
	}
	c.inMemory = c.Ack == protocol.Replicated && len(c.Batches) == 1 && !c.Batches[0].Tap &&
		len(c.Letters)+len(c.Writes) == 0 && (c.tickets[0].queue.fitsAwaited() || c.tickets[0].queue.fitsInMemory())
	if c.inMemory {
		return nil
	}
	for _, t := range c.tickets {
		if !t.entry.batch.Tap {
			if err := j.room(t.queue); err != nil {
				return err
			}
		}
	}
	return j.Store.Room()
}

// room checks the bounds on the journal and, unless it is nil, on q.
func (j *Journal) room(q *queue) error {
	switch {
	case q != nil && q.backlog.bytes >= j.MaxDestinationBytes:
		return protocol.Problemf(protocol.CodeJournalFull, "the backlog of %s has reached its limit of %s%s",
			q, protocol.Size(j.MaxDestinationBytes), because(q.down()))
	case j.bytes >= j.MaxBytes:
		return protocol.Problemf(protocol.CodeJournalFull, "the journal has reached journal.max_bytes (%s)", protocol.Size(j.MaxBytes))
	}
	return nil
}

func because(cause error) string {
	if cause == nil {
		return ""
	}
	return ", because: " + cause.Error()
}

// Room returns a problem while the journal would refuse records for the address. The zero
// address asks about the journal as a whole.
func (j *Journal) Room(address Address) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return cmp.Or(j.room(j.queues[address]), j.Store.Room())
}

func (j *Journal) addQueue(address Address) (*queue, error) {
	if strings.Contains(address.Transport+address.Destination, "\x00") { // it ends a name in a key
		return nil, protocol.Problemf(protocol.CodeInvalidSpec, "the destination %q has a NUL in its name", address.Destination)
	}
	if len(j.queues) >= maxQueues {
		for a, q := range j.queues {
			if !q.draining {
				delete(j.queues, a)
			}
		}
	}
	if len(j.queues) >= maxQueues {
		return nil, protocol.Problemf(protocol.CodeJournalFull, "%d destinations are in use, which is the most there can be", maxQueues)
	}
	q := newQueue(j, address)
	j.queues[address] = q
	q.rouse() // so that it is not taken for idle before its first batch is in
	return q, nil
}

func (j *Journal) write(w store.Batch, c *Commit) {
	for _, t := range c.tickets {
		j.scratch = t.queue.writeEntry(w, t.entry, j.scratch)
	}
	if cap(j.scratch) > 1<<20 {
		j.scratch = nil
	}
	for _, write := range c.Writes {
		if write.Value == nil {
			w.Delete(write.Key)
		} else {
			w.Set(write.Key, write.Value)
		}
	}
	j.writeLetters(w, c.Letters)
}

// Withdraw is for a commit whose sender has stopped waiting. It reports true if it took the
// commit back: none of it was written, nor will be, and no delivery follows.
func (j *Journal) Withdraw(c *Commit) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !c.taken {
		c.withdrawn = true
		return true
	}
	for _, t := range c.tickets {
		delete(t.queue.watchers, t.entry.seq)
	}
	if !c.inMemory || !c.tickets[0].queue.withdraw(c.tickets[0].entry) {
		return false
	}
	q := c.tickets[0].queue
	at := slices.Index(q.entries, c.tickets[0].entry)
	q.entries = slices.Delete(q.entries, at, at+1)
	return true
}

// Flush waits until all that was submitted before it has reached its final fate.
func (j *Journal) Flush(ctx context.Context) error {
	return j.await(ctx, func(*queue) bool { return true })
}

func (j *Journal) await(ctx context.Context, matters func(*queue) bool) error {
	j.mu.Lock()
	upTo := j.seq
	j.mu.Unlock()
	behind := func() bool {
		j.mu.Lock()
		defer j.mu.Unlock()
		for _, q := range j.queues {
			if head, ok := q.head(); ok && head <= upTo && matters(q) {
				return true
			}
		}
		return false
	}
	for began := time.Now(); behind(); {
		// A gateway waits here between batches, so a short wait must not be rounded up by much.
		pause := min(200*time.Microsecond+time.Since(began)/8, 10*time.Millisecond)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Close takes no more commits, lets working destinations drain until ctx ends, and leaves the
// rest in the store for the next start.
func (j *Journal) Close(ctx context.Context) {
	j.mu.Lock()
	j.closed = true
	j.mu.Unlock()
	_ = j.await(ctx, func(q *queue) bool { return q.draining && q.down() == nil }) // what is left is safe
	j.stop()
	j.drains.Wait()
}
