package restproxy

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"
)

// maxAhead is about the most that is read from an upload while its earlier records are being sent.
const maxAhead = 256 << 10

var errStalled = errors.New("a record that had begun came too slowly (limits.read_timeout)")

// inflow reads an upload in the background. One read of a chunked body gives a few kilobytes at
// best, and cannot tell whether the next would wait.
type inflow struct {
	mu      sync.Mutex
	arrived []byte
	err     error // why no more will arrive

	grown, taken chan struct{} // each holds at most one signal
	quit, done   chan struct{}
}

func readAhead(source io.Reader) *inflow {
	in := &inflow{grown: make(chan struct{}, 1), taken: make(chan struct{}, 1), quit: make(chan struct{}), done: make(chan struct{})}
	go in.run(source)
	return in
}

func (in *inflow) run(source io.Reader) {
	defer close(in.done)
	piece := make([]byte, 4<<10)
	for {
		n, err := source.Read(piece)
		in.mu.Lock()
		in.arrived, in.err = append(in.arrived, piece[:n]...), err
		full := len(in.arrived) >= maxAhead
		select {
		case <-in.taken: // an old signal
		default:
		}
		in.mu.Unlock()
		if n == len(piece) && n < maxAhead/4 {
			piece = make([]byte, 2*n) // only a busy upload gets a large one
		}
		if signal(in.grown); err != nil {
			return
		}
		if full {
			select {
			case <-in.taken:
			case <-in.quit:
			}
		}
		select {
		case <-in.quit:
			return
		default:
		}
	}
}

func signal(to chan struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

// take appends all that has arrived to dst. If that is nothing it waits, until ctx ends or late fires.
func (in *inflow) take(ctx context.Context, dst []byte, late <-chan time.Time) ([]byte, error) {
	for {
		in.mu.Lock()
		n, err := len(in.arrived), in.err
		dst, in.arrived = append(dst, in.arrived...), in.arrived[:0]
		signal(in.taken)
		in.mu.Unlock()
		if n > 0 {
			return dst, nil
		} else if err != nil {
			return dst, err
		}
		select {
		case <-in.grown:
		case <-late:
			return dst, errStalled
		case <-ctx.Done():
			return dst, ctx.Err()
		}
	}
}

// complete reports whether the whole upload has been read.
func (in *inflow) complete() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return errors.Is(in.err, io.EOF)
}

// stop returns when the source is no longer being read. It calls interrupt to fail a read that is
// waiting, and again if one had not yet begun.
func (in *inflow) stop(interrupt func()) {
	close(in.quit)
	for !in.complete() {
		interrupt()
		select {
		case <-in.done:
			return
		case <-time.After(10 * time.Millisecond):
		}
	}
	<-in.done
}

// waiting reports whether take would give bytes at once.
func (in *inflow) waiting() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.arrived) > 0
}
