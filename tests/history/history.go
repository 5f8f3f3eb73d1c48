// Package history checks Headgate's promises against what a destination holds.
//
// A test notes each batch before it sends it, puts each record's ID in its payload, and notes the
// answer. A batch with no answer is unknown: each of its records may be there or not.
//
//	batch := h.Send("alice", "bob")
//	switch send(batch.ID(0), batch.ID(1)) {
//	case 200: batch.Ack()
//	case 503: batch.Refuse()
//	}
//	err := h.Check(idsInTheDestination, history.ExactlyOnce)
package history

import "sync"

// ID names a record. IDs count from 0, in the order of the calls to [History.Send].
type ID int64

type fate uint8

const (
	unknown fate = iota
	acked
	refused
)

// History is what was sent, and what its senders were told. Its zero value is empty, and its
// methods may be called from many goroutines. It takes 12 bytes a record.
type History struct {
	mu      sync.Mutex
	records []record
	acks    []int32 // for each batch, how many had been sent when it was first acked
	keys    map[string]int32
	names   []string // of the keys
}

type record struct {
	batch int32
	key   int32 // -1 for none
	fate  fate
}

// Batch is records that were sent together, in order.
type Batch struct {
	history *History
	first   ID
	size    int
	index   int32
}

// Send notes a batch with one record for each key. A record whose key is "" may be stored in any
// order.
func (h *History) Send(keys ...string) Batch {
	h.mu.Lock()
	defer h.mu.Unlock()
	b := Batch{h, ID(len(h.records)), len(keys), int32(len(h.acks))}
	h.acks = append(h.acks, 0)
	for _, key := range keys {
		h.records = append(h.records, record{batch: b.index, key: h.intern(key)})
	}
	return b
}

func (h *History) intern(key string) int32 {
	if key == "" {
		return -1
	}
	n, ok := h.keys[key]
	if !ok {
		if h.keys == nil {
			h.keys = map[string]int32{}
		}
		n = int32(len(h.names))
		h.keys[key], h.names = n, append(h.names, key)
	}
	return n
}

// ID returns the ID of the batch's ith record.
func (b Batch) ID(i int) ID { return b.first + ID(i) }

// Ack notes that the sender was told that the records are safe, but for those at the places in
// except, which it was told are not written.
func (b Batch) Ack(except ...int) { b.settle(acked, except) }

// Refuse notes that the sender was told that none of the records was written, nor will be.
func (b Batch) Refuse() { b.settle(refused, nil) }

func (b Batch) settle(f fate, except []int) {
	h := b.history
	h.mu.Lock()
	defer h.mu.Unlock()
	if f == acked && h.acks[b.index] == 0 {
		h.acks[b.index] = int32(len(h.acks))
	}
	records := h.records[b.first:b.ID(b.size)]
	for i := range records {
		records[i].fate = f
	}
	for _, i := range except {
		records[i].fate = refused
	}
}

// Counts is how many records met each fate. A test uses it to show that it exercised what it
// meant to.
type Counts struct{ Acked, Refused, Unknown int }

// Counts counts the records so far.
func (h *History) Counts() Counts {
	h.mu.Lock()
	defer h.mu.Unlock()
	var n [3]int
	for _, r := range h.records {
		n[r.fate]++
	}
	return Counts{Acked: n[acked], Refused: n[refused], Unknown: n[unknown]}
}
