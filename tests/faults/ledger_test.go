package faults

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
	"headgate/tests/history"
)

var (
	full = flag.Bool("full", false, "run the full forms, which take most of an hour")
	seed = flag.Uint64("seed", 1, "the seed of the load and the faults")
)

// size picks between a test's short and full form.
func size[T any](short, long T) T {
	if *full {
		return long
	}
	return short
}

var streamsOfChance atomic.Uint64

func newRandom() *rand.Rand { return rand.New(rand.NewPCG(*seed, streamsOfChance.Add(1))) }

// await waits until try succeeds. Its patience is for a machine that is very busy.
func await(t *testing.T, try func() error) {
	t.Helper()
	deadline := time.Now().Add(size(2*time.Minute, 10*time.Minute))
	tick := time.NewTicker(5 * time.Millisecond)
	defer tick.Stop()
	for err := try(); err != nil; err = try() {
		require.True(t, time.Now().Before(deadline), "waited in vain: %v", err)
		<-tick.C
	}
}

func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// row is the record that every test sends.
type row struct {
	N   history.ID `json:"n"`
	K   string     `json:"k"`
	Pad string     `json:"pad"`
}

const rowSchema = `{"type":"record","name":"Row","fields":[
	{"name":"n","type":"long"},{"name":"k","type":"string"},{"name":"pad","type":"string"}]}`

// poison is the padding of a row that the fake broker refuses.
const poison = "poison"

// parcel is one request.
type parcel struct {
	stream      string
	ack         protocol.Ack
	idempotency string
	rows        [][]byte
	batch       history.Batch
	tried       bool // an earlier try may have been written
}

// post sends a parcel. With no reply, the outcome is unknown.
type post func(context.Context, *parcel) protocol.Outcome

// mix is what a ledger sends.
type mix struct {
	acks    []protocol.Ack
	most    int  // records in a request
	pad     int  // bytes of padding in a record
	poison  bool // some records are refused by the destination, and must be among the dead letters
	crashes bool // the server may be cut off, so that noack promises nothing
}

var allAcks = []protocol.Ack{protocol.Replicated, protocol.Replicated, protocol.Persisted, protocol.Persisted, protocol.NoAck}

// ledger sends to one stream, and keeps the history of it. A third of its requests have an
// idempotency key. It repeats those until they are answered, and some after that too.
type ledger struct {
	history.History
	mix

	stream   string
	answered atomic.Int64 // requests that were acked or accepted
	failed   atomic.Int64 // those that were not
	repeats  atomic.Int64

	mu     sync.Mutex
	random *rand.Rand
	again  []*parcel
}

func newLedger(stream string, m mix) *ledger {
	return &ledger{stream: stream, mix: m, random: newRandom()}
}

// pack notes a request with one record for each padding.
func (l *ledger) pack(ack protocol.Ack, pads ...string) *parcel {
	l.mu.Lock()
	defer l.mu.Unlock()
	keys := make([]string, len(pads))
	for i, pad := range pads {
		if pad != poison { // a dead letter has no place in the order
			keys[i] = fmt.Sprint("k", l.random.IntN(16))
		}
	}
	p := &parcel{stream: l.stream, ack: ack, batch: l.Send(keys...)}
	for i, key := range keys {
		p.rows = append(p.rows, fmt.Appendf(nil, `{"n":%d,"k":"%s","pad":"%s"}`, p.batch.ID(i), key, pads[i]))
	}
	return p
}

func (l *ledger) next() *parcel {
	l.mu.Lock()
	if len(l.again) > 0 {
		defer l.mu.Unlock()
		p := l.again[0]
		l.again = l.again[1:]
		l.repeats.Add(1)
		return p
	}
	pads := slices.Repeat([]string{strings.Repeat("x", l.pad)}, 1+l.random.IntN(l.most))
	if l.poison && len(pads) > 1 && l.random.IntN(10) == 0 {
		pads[l.random.IntN(len(pads))] = poison
	}
	ack, keyed, key := l.acks[l.random.IntN(len(l.acks))], l.random.IntN(3) == 0, l.random.Uint64()
	l.mu.Unlock()
	p := l.pack(ack, pads...)
	if keyed {
		p.idempotency = fmt.Sprint(key)
	}
	return p
}

// send posts a parcel, notes the reply, and reports whether it was taken.
func (l *ledger) send(ctx context.Context, via post, p *parcel) (taken bool) {
	outcome := via(ctx, p)
	switch outcome {
	case protocol.Produced, protocol.Accepted, protocol.Partial:
		if taken = true; p.ack != protocol.NoAck || !l.crashes {
			p.batch.Ack()
		}
		l.answered.Add(1)
	case protocol.Unknown:
		l.failed.Add(1)
	default:
		if !p.tried {
			p.batch.Refuse()
		}
		l.failed.Add(1)
	}
	p.tried = p.tried || taken || outcome == protocol.Unknown
	l.mu.Lock()
	defer l.mu.Unlock()
	if p.idempotency != "" && p.tried && (!taken || l.random.IntN(4) == 0) {
		l.again = append(l.again, p)
	}
	return taken
}

// load sends to each ledger from so many goroutines, until stop is called.
func load(t *testing.T, via post, senders int, ledgers ...*ledger) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	for _, l := range slices.Repeat(ledgers, senders) {
		running.Go(func() {
			for ctx.Err() == nil {
				if !l.send(ctx, via, l.next()) {
					select { // as a sender that backs off
					case <-time.After(20 * time.Millisecond):
					case <-ctx.Done():
					}
				}
			}
		})
	}
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

// advance waits until so many more requests have been taken.
func (l *ledger) advance(t *testing.T, requests int) {
	t.Helper()
	goal := l.answered.Load() + int64(requests)
	await(t, func() error { return unless(l.answered.Load() >= goal, "%s takes no requests", l.stream) })
}

// verify fails unless held is what the senders were promised.
func (l *ledger) verify(t *testing.T, held []history.ID) {
	t.Helper()
	t.Logf("%s: records %+v, %d stored; %d repeated requests", l.stream, l.Counts(), len(held), l.repeats.Load())
	require.NoError(t, errors.Join(l.Check(held, history.ExactlyOnce), unless(l.Counts().Acked > 0, "nothing was acked")))
}
