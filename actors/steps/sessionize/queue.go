package sessionize

import (
	"bytes"
	"container/heap"
	"encoding/binary"
	"slices"
	"strings"

	"headgate/protocol"
)

// item is an entry of a queue.
type item struct {
	key    string          // the queue's prefix, a time, and what makes it unique
	event  *protocol.Event // nil in the queue of sessions, and until a stored event is read
	dump   []byte          // a stored event
	stored bool
	popped bool
}

const timeEnd = 1 + 8 // where the time ends in a key

func (it *item) time() int64 {
	return int64(binary.BigEndian.Uint64([]byte(it.key[1:timeEnd])) ^ 1<<63)
}

func (it *item) size() int {
	const overhead = 96
	if it.event != nil {
		return overhead + len(it.key) + it.event.Size()
	}
	return overhead + len(it.key) + len(it.dump)
}

// queue is a priority queue in a step's state, ordered by time, with only its front in memory.
// An item that comes and goes between two commits is never written.
type queue struct {
	state  protocol.State
	prefix byte
	limit  int // on size, kept at each commit

	front   items  // every item before the horizon
	size    int    // of front
	horizon string // the first key that may be missing from front
	end     string // a horizon past every key
	pushed  []*item
	beyond  []*item // those of pushed that are not in front
	deleted []protocol.StateWrite
}

func newQueue(state protocol.State, prefix byte, limit int) *queue {
	return &queue{state: state, prefix: prefix, limit: limit, horizon: string(prefix), end: string(prefix + 1)}
}

func (q *queue) push(at int64, unique []byte, event *protocol.Event) {
	key := binary.BigEndian.AppendUint64(append(make([]byte, 0, 64), q.prefix), uint64(at)^1<<63)
	it := &item{key: string(append(key, unique...)), event: event}
	q.pushed = append(q.pushed, it)
	q.place(it)
}

func (q *queue) place(it *item) {
	if it.key >= q.horizon {
		q.beyond = append(q.beyond, it)
		return
	}
	heap.Push(&q.front, it)
	q.size += it.size()
}

// peek returns the first item, or nil.
func (q *queue) peek() (*item, error) {
	if len(q.front) == 0 && q.horizon != q.end {
		if err := q.refill(); err != nil {
			return nil, err
		}
	}
	if len(q.front) == 0 {
		return nil, nil //nolint:nilnil // an empty queue is no error
	}
	return q.front[0], nil
}

// pop removes the item that peek returned.
func (q *queue) pop() {
	it := q.front[0]
	heap.Pop(&q.front)
	q.size -= it.size()
	if it.popped = true; it.stored {
		q.deleted = append(q.deleted, protocol.StateWrite{Key: []byte(it.key)})
	}
}

func (q *queue) refill() error {
	from := q.horizon
	q.horizon = q.end
	err := q.state.Scan([]byte(from), []byte(q.end), func(key, value []byte) bool {
		if q.size > q.limit/2 {
			q.horizon = string(key)
			return false
		}
		q.place(&item{key: string(key), dump: bytes.Clone(value), stored: true})
		return true
	})
	beyond := q.beyond
	q.beyond = nil
	for _, it := range beyond {
		q.place(it)
	}
	return err
}

// changes appends the writes since its last call, and brings the queue's memory within its limit.
func (q *queue) changes(writes []protocol.StateWrite) []protocol.StateWrite {
	writes = append(writes, q.deleted...)
	for _, it := range q.pushed {
		if it.popped {
			continue
		}
		value := []byte{0}
		if it.stored = true; it.event != nil {
			value = it.event.Dump(make([]byte, 0, 2*it.size()), nil, protocol.ID{})
		}
		writes = append(writes, protocol.StateWrite{Key: []byte(it.key), Value: value})
	}
	q.deleted, q.pushed, q.beyond = nil, nil, nil
	if q.size > q.limit {
		// A sorted list is a heap too.
		slices.SortFunc(q.front, func(a, b *item) int { return strings.Compare(a.key, b.key) })
		for q.size > q.limit/2 {
			last, _ := q.front.Pop().(*item)
			q.size, q.horizon = q.size-last.size(), last.key
		}
	}
	return writes
}

// items implements [heap.Interface].
type items []*item

func (h *items) Len() int           { return len(*h) }
func (h *items) Less(i, j int) bool { return (*h)[i].key < (*h)[j].key }
func (h *items) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }

func (h *items) Push(x any) {
	it, _ := x.(*item)
	*h = append(*h, it)
}

func (h *items) Pop() any {
	n := len(*h) - 1
	it := (*h)[n]
	(*h)[n], *h = nil, (*h)[:n]
	return it
}
