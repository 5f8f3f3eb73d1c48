package transports

import (
	"cmp"
	"encoding/binary"
	"fmt"

	"headgate/internal/store"
	"headgate/internal/wire"
)

// recoverQueues makes a queue for each backlog in the store, reading only its two ends.
func (j *Journal) recoverQueues() error {
	from, end := store.Journal.Key(), store.After(store.Journal.Key())
	for {
		var first *entry
		var malformed error
		err := j.Store.Scan(from, end, func(key, value []byte) bool {
			first, malformed = decodeEntry(key, value)
			return false
		})
		if err := cmp.Or(err, malformed); err != nil {
			return err
		}
		if first == nil {
			return j.startNumbering()
		}
		q := newQueue(j, first.batch.Address)
		key, value, err := j.Store.Last(q.prefix)
		if err != nil {
			return err
		}
		last, err := decodeEntry(key, value)
		if err != nil {
			return err
		}
		q.spill(first.seq)
		q.spilledTo = last.seq
		q.total = last.before
		q.total.add(last.tally)
		q.backlog = q.total
		q.backlog.sub(first.before)
		j.bytes += q.backlog.bytes
		j.seq = max(j.seq, last.seq)
		j.queues[q.Address] = q
		from = store.After(q.prefix)
	}
}

// startNumbering moves past every number that an earlier run can have used, so that no note or
// deletion of that run applies to an entry of this one. The top bits of a number count the runs.
func (j *Journal) startNumbering() error {
	const runShift = 40
	key := store.Notes.Key()
	value, err := j.Store.Get(key)
	if err != nil {
		return err
	}
	if len(value) == 8 {
		j.seq = max(j.seq, binary.BigEndian.Uint64(value))
	}
	j.seq = (j.seq>>runShift + 1) << runShift
	j.Store.Write(func(w store.Batch) { w.Set(key, withSeq(nil, j.seq)) })
	return nil
}

// refill brings spilled entries into memory, once those in memory are gone. It reads at least as
// far as the entry numbered through.
func (d *drain) refill(through uint64) error {
	q, j := d.queue, d.journal
	j.mu.Lock()
	from, to, held := q.spilledFrom, q.spilledTo, len(q.entries)
	// A destination that is stuck keeps what it has read, so the backlogs share one allowance.
	allowance := min(max(journalMemory/max(j.spilled, 1), queueReserve), 2*roundBytes)
	if from == 0 || held > 0 {
		j.mu.Unlock()
		return nil
	}
	q.tailRoom = allowance / 2
	j.mu.Unlock()
	if to > d.readable {
		j.Store.Write(func(store.Batch) {}) // their commits may still be on the way
		d.readable = to
	}

	var loaded []*entry
	var memory int64
	var malformed error
	next := to + 1
	err := j.Store.Scan(withSeq(q.prefix, from), withSeq(q.prefix, next), func(key, value []byte) bool {
		var e *entry
		if e, malformed = decodeEntry(key, value); malformed != nil {
			return false
		}
		loaded = append(loaded, e)
		if memory += e.memory; memory < allowance || e.seq < through {
			return true
		}
		next = e.seq + 1
		return false
	})

	j.mu.Lock()
	defer j.mu.Unlock()
	tail := q.tail
	q.tail, q.tailRoom = nil, 0
	if err := cmp.Or(err, malformed); err != nil {
		return fmt.Errorf("cannot read the backlog: %w", err)
	}
	d.unreclaimed += memory
	if next > to && len(tail) > 0 {
		loaded, next = append(loaded, tail...), tail[len(tail)-1].seq+1
	}
	for _, e := range loaded {
		if w, ok := q.watchers[e.seq]; ok {
			e.batch.Watcher, e.batch.Positions = w.value, w.positions
			delete(q.watchers, e.seq)
		}
		q.hold(e)
	}
	q.urgent = true
	if q.spilledFrom = next; next > q.spilledTo {
		q.spilledFrom, q.watchers = 0, nil
		j.spilled--
	}
	return nil
}

// reclaim gives back the disk space of a backlog as it drains, and when it is gone.
func (d *drain) reclaim(empty bool) {
	const least, step = 4 << 20, 256 << 20
	if d.unreclaimed < least || d.unreclaimed < step && !empty {
		return
	}
	d.unreclaimed = 0
	if d.dirty {
		d.record() // the stored note must not name entries that are about to go
	}
	q, j := d.queue, d.journal
	j.mu.Lock()
	head, ok := q.head()
	if !ok {
		head = j.seq + 1
	}
	j.mu.Unlock()
	end := withSeq(q.prefix, head)
	j.Store.Commit(func(w store.Batch) { w.DeleteRange(q.prefix, end) }, func() { j.Store.Reclaim(q.prefix, end) })
}

// Waiting returns the batches of a request that are in the store, without their records.
func (j *Journal) Waiting(request [16]byte) ([]Batch, error) {
	var keys [][]byte
	prefix := store.Pending.Key(string(request[:]))
	err := j.Store.Scan(prefix, store.After(prefix), func(_, key []byte) bool {
		keys = append(keys, append([]byte(nil), key...))
		return true
	})
	if err != nil {
		return nil, err
	}
	var batches []Batch
	for _, key := range keys {
		value, err := j.Store.Get(key)
		if err != nil {
			return nil, err
		}
		if value == nil {
			continue // delivered meanwhile
		}
		e, err := decodeEntry(key, value)
		if err != nil {
			return nil, wire.ErrMalformed
		}
		b := *e.batch
		b.Records, b.Bytes = nil, nil
		batches = append(batches, b)
		e.batch.Release()
	}
	return batches, nil
}
