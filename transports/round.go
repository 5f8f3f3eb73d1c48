package transports

import (
	"context"
	"fmt"
	"slices"

	"headgate/protocol"
)

// A sink is offered up to so many records and bytes at a time.
const (
	roundRecords = 16384
	roundBytes   = 4 << 20
)

// slot is the place of a record in its entry.
type slot struct {
	entry *entry
	index int
}

func (d *drain) include(e *entry, index int) {
	d.round.Records = append(d.round.Records, e.batch.Records[index])
	d.slots = append(d.slots, slot{e, index})
}

// openRound keeps the first n records as the round.
func (d *drain) openRound(n int, note []byte) {
	clear(d.round.Records[n:])
	clear(d.slots[n:])
	d.round.Records, d.slots, d.round.Note = d.round.Records[:n], d.slots[:n], note
	d.round.Results = slices.Grow(d.round.Results[:0], n)[:n]
	clear(d.round.Results)
	d.noted = false
}

func (d *drain) dropRound() { d.openRound(0, nil) }

// plan opens the next round, unless there is nothing to send. With nothing to send it is a probe.
func (d *drain) plan(ctx context.Context) error {
	d.gather()
	var n int
	var note []byte
	err := d.call(func(sink protocol.Sink) (err error) {
		if hold := d.journal.Hold; hold != nil && len(d.slots) > 0 {
			if err := hold(d.queue.Transport); err != nil && slices.ContainsFunc(d.round.Records, carriesSchemaID) {
				return err
			}
		}
		n, note, err = sink.Plan(ctx, d.round.Records)
		return err
	})
	if offered := len(d.slots); err == nil && offered > 0 && (n < 1 || n > offered) {
		err = fmt.Errorf("the transport planned a round of %d records out of %d", n, offered)
	}
	if err != nil || len(d.slots) == 0 {
		d.dropRound()
		return err
	}
	d.openRound(n, note)
	durable, ok := d.claim()
	if !ok {
		d.dropRound()
		return nil
	}
	// Even a round that needs no note waits for the last note to be cleared: a store can tell a
	// resent round from new data only while it is among the latest.
	if durable {
		d.record()
	} else if d.dirty {
		d.recordWithoutRound()
	}
	return nil
}

func carriesSchemaID(r protocol.Record) bool { return r.SchemaID != 0 }

// recordWithoutRound syncs earlier progress, and leaves the open round's entries in memory.
func (d *drain) recordWithoutRound() {
	seen, slots := d.seen, d.slots
	d.seen, d.slots = nil, nil
	d.record()
	d.seen, d.slots = seen, slots
}

// gather lists the oldest waiting records, to be offered to the sink.
func (d *drain) gather() {
	d.journal.mu.Lock()
	defer d.journal.mu.Unlock()
	size := 0
	for _, e := range d.queue.entries {
		meta := headerSize(e.batch.Meta)
		for i := e.next; i < len(e.batch.Records); i++ {
			if e.seen && e.states[i] == done {
				continue
			}
			if len(d.slots) >= d.limit || size >= roundBytes {
				return
			}
			d.include(e, i)
			r := &e.batch.Records[i]
			size += len(r.Key) + len(r.Value) + headerSize(r.Headers) + meta
		}
	}
}

// claim marks the round's entries as possibly written, unless one was withdrawn while the sink
// planned. It reports whether the round needs a note.
func (d *drain) claim() (durable, ok bool) {
	d.journal.mu.Lock()
	defer d.journal.mu.Unlock()
	if slices.ContainsFunc(d.slots, func(s slot) bool { return s.entry.withdrawn }) {
		return false, false
	}
	for _, s := range d.slots {
		e := s.entry
		if !e.seen {
			e.seen, e.states = true, make([]recordState, len(e.batch.Records))
			d.seen = append(d.seen, e)
		}
		e.touched, e.states[s.index] = true, inRound
	}
	return slices.ContainsFunc(d.seen, func(e *entry) bool { return e.durable }), true
}

// settle takes in a round that has no undecided record, and reports whether it moved on.
func (d *drain) settle(ctx context.Context) (progress bool) {
	var written, refused, suspects int
	for i, s := range d.slots {
		e, result := s.entry, &d.round.Results[i]
		if result.Fate == protocol.Suspect && len(d.slots) == 1 {
			result.Fate = protocol.Poison
		}
		record := &d.round.Records[i]
		position := protocol.Position{Partition: result.Partition, Offset: result.Offset, Index: record.Index, Size: int32(len(record.Value))}
		switch result.Fate {
		case protocol.Written:
			written++
			e.delivery.note(result)
		case protocol.Poison:
			refused++
			position.Offset = -1
			d.refuse(ctx, e, s.index, result.Err)
		case protocol.Suspect:
			suspects++
			fallthrough
		default:
			e.states[s.index] = waiting
			continue
		}
		e.states[s.index] = done
		e.left--
		if e.batch.Positions {
			if e.delivery.Positions == nil {
				e.delivery.Positions = make([]protocol.Position, len(e.states))
			}
			e.delivery.Positions[s.index] = position
		}
	}
	switch {
	case suspects > 0:
		d.limit = max(1, len(d.slots)/2)
	case refused == 0:
		d.limit = min(2*d.limit, roundRecords)
	}
	d.dirty = d.dirty || d.noted
	d.dropRound()
	d.finish(written, refused)
	return written+refused+suspects > 0
}

// finish takes the entries that have no record left out of the queue, and tells their fates.
func (d *drain) finish(written, refused int) {
	q, j := d.queue, d.journal
	complete := make([]*entry, 0, len(d.seen))
	j.mu.Lock()
	d.seen = slices.DeleteFunc(d.seen, func(e *entry) bool {
		for e.next < len(e.states) && e.states[e.next] == done {
			e.next++
		}
		e.touched = e.left < len(e.states)
		if e.left == 0 {
			complete = append(complete, e)
			if e.durable {
				d.finished = append(d.finished, finishedEntry{e.seq, e.batch.Request})
			}
		}
		return e.left == 0 || e.withdrawn
	})
	if refused > 0 { // a dead letter is durable before anyone is told of it
		j.mu.Unlock()
		d.record()
		j.mu.Lock()
	}
	for _, e := range complete {
		q.uncount(e)
	}
	q.urgent = false
	q.entries = slices.DeleteFunc(q.entries, func(e *entry) bool {
		q.urgent = q.urgent || e.left > 0 && e.batch.Ack == protocol.Replicated
		return e.left == 0
	})
	q.delivered += int64(written)
	q.deadLettered += int64(refused)
	acks := q.dueAcks()
	j.mu.Unlock()

	for _, ack := range acks {
		ack()
	}
	for _, e := range complete {
		b := e.batch
		e.delivery.Request, e.delivery.Name, e.delivery.Watcher = b.Request, b.Name, b.Watcher
		j.delivered(e.delivery)
		b.Release()
	}
}
