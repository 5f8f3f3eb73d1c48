package history

import (
	"errors"
	"fmt"
	"strings"
)

// Promise says whether a record may be stored twice.
type Promise uint8

// The promises.
const (
	ExactlyOnce Promise = iota
	AtLeastOnce         // repeats are allowed, and the first copies must be in order
)

// The broken promises that [History.Check] finds. Test for them with errors.Is.
var (
	ErrLost       = errors.New("acked, and not in the destination")
	ErrDuplicate  = errors.New("in the destination more than once")
	ErrRefused    = errors.New("refused, and yet in the destination")
	ErrOutOfOrder = errors.New("stored after a later record with the same key")
	ErrNeverSent  = errors.New("in the destination, and never sent")
)

// Check compares the history with the IDs that a destination holds, in the order in which it
// holds them. Partitions may be given one after another.
//
// Of two records with the same key, one must come first if it was earlier in the same batch, or
// was acked before the other was sent.
func (h *History) Check(held []ID, promise Promise) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	lost, duplicate, ghost := finding{kind: ErrLost}, finding{kind: ErrDuplicate}, finding{kind: ErrRefused}
	disorder, stranger := finding{kind: ErrOutOfOrder}, finding{kind: ErrNeverSent}

	seen := make([]bool, len(h.records))
	newest := make([]ID, len(h.names)) // by key, the highest ID so far
	inBatch := map[[2]int32]ID{}       // the same by key and batch
	for _, id := range held {
		if id < 0 || id >= ID(len(h.records)) {
			stranger.add("%d", id)
			continue
		}
		if seen[id] {
			if promise == ExactlyOnce {
				duplicate.add("%d", id)
			}
			continue
		}
		seen[id] = true
		r := h.records[id]
		if r.fate == refused {
			ghost.add("%d", id)
		}
		if r.key < 0 {
			continue
		}
		group := [2]int32{r.key, r.batch}
		if later := inBatch[group]; later > id {
			disorder.add("%d after %d (key %q)", id, later, h.names[r.key])
		} else if later := newest[r.key]; r.fate == acked && h.records[later].batch >= h.acks[r.batch] {
			disorder.add("%d after %d (key %q)", id, later, h.names[r.key])
		}
		inBatch[group], newest[r.key] = max(inBatch[group], id), max(newest[r.key], id)
	}
	for id, r := range h.records {
		if r.fate == acked && !seen[id] {
			lost.add("%d", id)
		}
	}
	return errors.Join(lost.err(), duplicate.err(), ghost.err(), disorder.err(), stranger.err())
}

// finding counts one kind of broken promise, and keeps its first few cases.
type finding struct {
	kind  error
	count int
	cases []string
}

func (f *finding) add(format string, args ...any) {
	if f.count++; f.count <= 10 {
		f.cases = append(f.cases, fmt.Sprintf(format, args...))
	}
}

func (f *finding) err() error {
	if f.count == 0 {
		return nil
	}
	return fmt.Errorf("%w: %d records, starting with %s", f.kind, f.count, strings.Join(f.cases, ", "))
}
