package actors

import (
	"slices"
	"sync"
	"unsafe"

	"headgate/protocol"
)

// The outcome log is bounded by its count of requests, but one with a hundred errors or offsets is
// many times the usual size. Those above bulkyTrace share bulkyBudget, and the oldest are abridged.
const (
	bulkyTrace  = 2 << 10
	bulkyBudget = 32 << 20
)

// bulky queues the large traces that are still whole, oldest first.
type bulky struct {
	mu     sync.Mutex
	traces []bulk
	bytes  int
}

type bulk struct {
	trace *trace
	bytes int
}

// weigh counts what a trace has gained, once its sender has had the whole reply.
func (l *outcomeLog) weigh(t *trace) {
	gained := t.gained()
	if gained < bulkyTrace {
		return
	}
	b := &l.bulky
	b.mu.Lock()
	defer b.mu.Unlock()
	b.traces, b.bytes = append(b.traces, bulk{t, gained}), b.bytes+gained
	for b.bytes > bulkyBudget {
		b.traces[0].trace.abridge()
		b.bytes -= b.traces[0].bytes
		b.traces[0], b.traces = bulk{}, b.traces[1:]
	}
}

// gained returns by about how many bytes the trace's lists have grown since it was last called.
func (t *trace) gained() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	weight := cap(t.moments) * int(unsafe.Sizeof(moment{}))
	for i := range t.shares {
		weight += cap(t.shares[i].offsets) * int(unsafe.Sizeof(protocol.Range{}))
	}
	if d := t.detail; d != nil {
		for i := range d.problems {
			weight += int(unsafe.Sizeof(protocol.Problem{})) + len(d.problems[i].Path) + len(d.problems[i].Message)
		}
		for _, path := range d.dropped {
			weight += int(unsafe.Sizeof(path)) + len(path)
		}
	}
	gained := weight - t.weighed
	t.weighed = weight
	return gained
}

// abridge lets go of a trace's offsets and the middle of its other lists. Its outcome stays.
func (t *trace) abridge() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if kept := ends(t.moments, 8); len(kept) < len(t.moments) {
		t.moments, t.ignorers = kept, nil // without every Join, who ignored it cannot be told
	}
	t.weighed = 0
	for i := range t.shares {
		t.shares[i].offsets = nil
	}
	if d := t.detail; d != nil {
		d.problems, d.dropped = ends(d.problems, 1), ends(d.dropped, 1)
	}
}

// ends returns the first and the last n items of a list.
func ends[T any](list []T, n int) []T {
	if len(list) <= 2*n {
		return list
	}
	return slices.Concat(list[:n], list[len(list)-n:])
}
