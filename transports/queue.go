package transports

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"headgate/internal/store"
	"headgate/protocol"
)

// queue is one destination's entries, in order. Its head is in memory. Once that is full, the
// rest is only in the store, until the drain has caught up. The journal's lock guards it.
type queue struct {
	Address
	journal *Journal
	monitor protocol.Monitor // nil if the transport is none
	prefix  []byte           // of its entries' keys

	entries []*entry
	memory  int64
	// The entries numbered from spilledFrom to spilledTo are only in the store; there are none
	// if spilledFrom is zero. Watchers holds, by number, the senders that still wait for them.
	spilledFrom, spilledTo uint64
	watchers               map[uint64]watcher
	urgent                 bool // a sender waits for an entry in memory
	// While the drain reads spilled entries, those that arrive are kept as well, as far as tailRoom
	// goes. Without them a queue under steady load would never catch up with its own end.
	tail     []*entry
	tailRoom int64

	total, backlog          tally
	delivered, deadLettered int64
	paused                  error // why, once a failure has outlasted its grace

	heldAcks []func() // see paced

	draining bool // a drain goroutine is running
	wake     chan struct{}
}

type watcher struct {
	value     any
	positions bool
}

func newQueue(j *Journal, address Address) *queue {
	q := &queue{Address: address, journal: j, prefix: address.key(store.Journal), wake: make(chan struct{}, 1)}
	q.monitor, _ = j.Transports[address.Transport].(protocol.Monitor)
	return q
}

func (q *queue) String() string { return fmt.Sprintf("%q on transport %q", q.Destination, q.Transport) }

// down returns the cause while the destination is known to take nothing.
func (q *queue) down() error {
	if q.paused == nil && q.monitor != nil {
		return q.monitor.Down()
	}
	return q.paused
}

func (q *queue) unavailable(cause error) error {
	return protocol.Problemf(protocol.CodeUnavailable, "%s is unavailable: %v", q, cause)
}

func (q *queue) fitsInMemory() bool {
	return q.spilledFrom == 0 &&
		(q.memory < queueReserve || q.paused == nil && q.memory < queueMemory && q.journal.memory < journalMemory)
}

// fitsAwaited reports whether a batch that its sender waits for can be held beside the queue's memory.
// Such batches count as backlog, so they must not fill a small journal.
func (q *queue) fitsAwaited() bool {
	return q.spilledFrom == 0 && q.journal.awaited < min(awaitedMemory, q.journal.MaxBytes/8)
}

// spill notes that the entries from this one on are only in the store.
func (q *queue) spill(from uint64) {
	q.spilledFrom, q.watchers = from, map[uint64]watcher{}
	q.journal.spilled++
}

func (q *queue) writeEntry(w store.Batch, e *entry, scratch []byte) []byte {
	key := withSeq(q.prefix, e.seq)
	scratch = e.encode(slices.Grow(scratch[:0], int(e.tally.bytes)))
	w.Set(key, scratch)
	w.Set(pendingKey(e.batch.Request, e.seq), key)
	return scratch
}

// push adds an entry. If it does not fit in memory, it must already be in a commit.
func (q *queue) push(e *entry) {
	q.backlog.add(e.tally)
	q.journal.bytes += e.tally.bytes
	b := e.batch
	awaited := b.Ack == protocol.Replicated && !b.Tap
	if !e.durable && q.fitsAwaited() {
		e.awaited, e.memory = e.memory, 0
	}
	if !e.durable || q.fitsInMemory() {
		q.hold(e)
		if len(q.entries) == 1 || awaited && !q.urgent {
			q.rouse()
		}
		q.urgent = q.urgent || awaited
		return
	}
	if q.spilledFrom == 0 {
		q.spill(e.seq)
	}
	q.spilledTo = e.seq
	if awaited {
		q.watchers[e.seq] = watcher{b.Watcher, b.Positions}
	}
	if q.tailRoom > 0 {
		q.tail, q.tailRoom = append(q.tail, e), q.tailRoom-e.memory
		return
	}
	b.Release()
	e.batch = nil
}

func (q *queue) hold(e *entry) {
	q.entries = append(q.entries, e)
	q.memory += e.memory
	q.journal.memory += e.memory
	q.journal.awaited += e.awaited
}

// uncount takes an entry in memory off the books.
func (q *queue) uncount(e *entry) {
	q.memory -= e.memory
	q.journal.memory -= e.memory
	q.journal.awaited -= e.awaited
	q.journal.bytes -= min(e.tally.bytes, q.backlog.bytes)
	q.backlog.sub(e.tally)
}

// withdraw takes back an entry that is only in memory, if none of it can have been written. Its
// batch is left to the garbage collector, since a sink may be planning with it.
func (q *queue) withdraw(e *entry) bool {
	if e.durable || e.touched || e.withdrawn {
		return false
	}
	e.withdrawn = true
	q.uncount(e)
	return true
}

// head returns the number of the oldest entry.
func (q *queue) head() (seq uint64, ok bool) {
	if len(q.entries) > 0 {
		return q.entries[0].seq, true
	}
	return q.spilledFrom, q.spilledFrom != 0
}

// rouse makes sure that the drain looks at the queue.
func (q *queue) rouse() {
	if !q.draining {
		q.draining = true
		q.journal.drains.Go(newDrain(q).run)
		return
	}
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

// Statuses returns the state of each destination, in the order of their names.
func (j *Journal) Statuses() []protocol.DestinationStatus {
	j.mu.Lock()
	statuses := make([]protocol.DestinationStatus, 0, len(j.queues))
	used := map[string]bool{}
	for _, q := range j.queues {
		statuses = append(statuses, q.status())
		used[q.Transport] = true
	}
	j.mu.Unlock()
	for name := range j.Transports {
		if !used[name] {
			statuses = append(statuses, newQueue(j, Address{Transport: name}).status())
		}
	}
	slices.SortFunc(statuses, func(a, b protocol.DestinationStatus) int {
		return strings.Compare(a.Transport+"\x00"+a.Destination, b.Transport+"\x00"+b.Destination)
	})
	return statuses
}

func (q *queue) status() protocol.DestinationStatus {
	s := protocol.DestinationStatus{
		Transport: q.Transport, Destination: q.Destination, State: "ok",
		Backlog: q.backlog.records, BacklogBytes: q.backlog.bytes,
		Delivered: q.delivered, DeadLettered: q.deadLettered,
	}
	if len(q.entries) > 0 {
		s.BacklogSeconds = q.entries[0].age().Round(time.Millisecond).Seconds()
	}
	if cause := q.down(); cause != nil {
		s.State, s.LastError = "paused", cause.Error()
	}
	if q.monitor != nil && q.Destination != "" {
		s.Warnings = q.monitor.Warnings(q.Destination)
	}
	return s
}
