package transports

import (
	"slices"

	"headgate/internal/store"
	"headgate/internal/wire"
)

// A note records how far a destination has come, so that a restart can send the very round that
// was under way. It has the sink's own note and, for each entry that a round has reached, the
// state of each record, as runs:
//
//	q transport 0 destination 0  ->  sink-note entry-count (seq run-count (state length)...)...
type note struct {
	sink    []byte
	entries []notedEntry
}

type notedEntry struct {
	seq  uint64
	runs []run
}

type run struct {
	state  recordState
	length int
}

func appendNote(dst, sinkNote []byte, entries []*entry) []byte {
	dst = wire.AppendInt(wire.AppendBytes(dst, sinkNote), len(entries))
	var runs []run
	for _, e := range entries {
		runs = runs[:0]
		for i, state := range e.states {
			if i == 0 || state != e.states[i-1] {
				runs = append(runs, run{state: state})
			}
			runs[len(runs)-1].length++
		}
		dst = wire.AppendInt(wire.AppendInt(dst, int64(e.seq)), len(runs))
		for _, r := range runs {
			dst = wire.AppendInt(wire.AppendInt(dst, r.state), r.length)
		}
	}
	return dst
}

func decodeNote(value []byte) (note, error) {
	r := wire.NewReader(value)
	n := note{sink: r.Bytes()}
	for count := r.Count(); count > 0 && r.Err() == nil; count-- {
		e := notedEntry{seq: uint64(r.Int())}
		for runs := r.Count(); runs > 0 && r.Err() == nil; runs-- {
			e.runs = append(e.runs, run{recordState(r.UpTo(int(done))), r.UpTo(1 << 30)})
		}
		n.entries = append(n.entries, e)
	}
	return n, r.Err()
}

// expand returns the state of each record, or nil if the runs do not cover exactly count.
func (e notedEntry) expand(count int) []recordState {
	states := make([]recordState, 0, count)
	for _, r := range e.runs {
		if r.length > count-len(states) {
			return nil
		}
		states = append(states, slices.Repeat([]recordState{r.state}, r.length)...)
	}
	if len(states) < count {
		return nil
	}
	return states
}

// resume rebuilds the round that the last run had under way, if there was one.
func (d *drain) resume() error {
	value, err := d.journal.Store.Get(d.noteKey)
	if err != nil || value == nil {
		return err
	}
	n, err := decodeNote(value)
	if err != nil {
		return err
	}
	var through uint64
	for _, noted := range n.entries {
		through = noted.seq
	}
	if err := d.refill(through); err != nil {
		return err
	}

	d.journal.mu.Lock()
	defer d.journal.mu.Unlock()
	d.dirty = true
	whole := true
	held := map[uint64]*entry{}
	for _, e := range d.queue.entries {
		held[e.seq] = e
	}
	for _, noted := range n.entries {
		e := held[noted.seq]
		if e != nil {
			e.states = noted.expand(len(e.batch.Records))
		}
		if e == nil || e.states == nil {
			whole = false
			continue
		}
		e.seen, e.touched = true, true
		d.seen = append(d.seen, e)
		for i, state := range e.states {
			switch state {
			case done:
				e.left--
			case inRound:
				d.include(e, i)
			case waiting:
			}
		}
	}
	if !whole {
		// Only a repair leaves a note without its entries. The round cannot be sent as it was.
		d.log.Warn("part of the round that was under way is lost; the rest may be delivered twice")
		for _, s := range d.slots {
			s.entry.states[s.index] = waiting
		}
		d.dropRound()
	}
	d.openRound(len(d.slots), n.sink)
	d.noted = len(d.slots) > 0
	return nil
}

// record syncs the drain's progress: the entries it has finished, the dead letters it has made,
// and the note of the round that it is about to send or is retrying. An entry that was only in
// memory goes into the store too, since the note is no use without it.
func (d *drain) record() {
	q, j := d.queue, d.journal
	var promoted []*entry
	j.mu.Lock()
	d.seen = slices.DeleteFunc(d.seen, func(e *entry) bool { return e.withdrawn })
	kept := make([]*entry, 0, len(d.seen))
	for _, e := range d.seen {
		if !e.durable && e.touched {
			e.durable = true
			promoted = append(promoted, e)
		}
		if e.durable {
			kept = append(kept, e)
		}
	}
	j.mu.Unlock()

	j.Store.Write(func(w store.Batch) {
		for _, gone := range d.finished {
			w.Delete(withSeq(q.prefix, gone.seq))
			w.Delete(pendingKey(gone.request, gone.seq))
		}
		for _, e := range promoted {
			q.writeEntry(w, e, nil)
		}
		j.writeLetters(w, d.letters)
		if len(kept) == 0 {
			w.Delete(d.noteKey)
		} else {
			w.Set(d.noteKey, appendNote(nil, d.round.Note, kept))
		}
	})
	d.finished, d.letters, d.dirty = d.finished[:0], nil, false
	d.noted = len(d.slots) > 0
}
