// Package gatewaytest is the conformance suite that every [protocol.Gateway] must pass, built in
// or not, and the harness that the suite uses: the server's own runner over an [Engine] in memory.
package gatewaytest

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
	"headgate/tests/history" //nolint:depguard // only tests import this package
)

// Row is what the suite puts into a source. The gateway's event for it must be a JSON object with
// the number "n". Rows with the same Key must keep their order.
type Row struct {
	N   int64  `json:"n"` // unique, and growing from 0
	Key string `json:"k"`
}

// JSON returns the row as a JSON object.
func (r Row) JSON() []byte { return fmt.Appendf(nil, `{"n":%d,"k":%q}`, r.N, r.Key) }

// Source is one source, and a gateway that follows it from its start.
type Source struct {
	Setup
	// Append adds rows to the source in order, and returns once they are safe there.
	Append func(rows []Row)
	// AppendBad, if set, adds one item that cannot become a JSON event.
	AppendBad func()
	// Finite, if set, is options under which the gateway ends when the source runs out.
	Finite string
	// Row, if set, finds a row's JSON in an event that wraps it.
	Row func(protocol.Event) []byte
}

// Run runs the suite. prepare makes a new, empty source for each test.
func Run(t *testing.T, prepare func(t *testing.T) Source) {
	for _, test := range []struct {
		name string
		run  func(*trial)
	}{
		{"stopped at random points", stoppedAtRandom},
		{"waits while batches are refused", waitsWhileRefused},
		{"a bad item is one dead letter", badItem},
		{"events keep their IDs", stableIDs},
		{"a finite source finishes, and goes on when it has grown", finishes},
	} {
		t.Run(test.name, func(t *testing.T) {
			test.run(&trial{T: t, Source: prepare(t), random: rand.New(rand.NewPCG(7, 1))})
		})
	}
}

type trial struct {
	*testing.T
	Source
	engine  Engine
	history history.History
	random  *rand.Rand
}

// add appends n rows to the source.
func (t *trial) add(n int) {
	keys, rows := make([]string, n), make([]Row, n)
	for i := range keys {
		keys[i] = fmt.Sprint("k", t.random.IntN(5))
	}
	batch := t.history.Send(keys...)
	for i := range rows {
		rows[i] = Row{int64(batch.ID(i)), keys[i]}
	}
	t.Append(rows)
	batch.Ack()
}

func (t *trial) shared() bool {
	config := t.Config(nil)
	gateway, err := t.Kind(config.Env, config.Specs[0])
	require.NoError(t, err)
	return gateway.Shared()
}

func (t *trial) numberOf(event protocol.Event) history.ID {
	if t.Row != nil {
		event.Data = t.Row(event)
	}
	row := Row{N: -1}
	require.NoError(t, json.Unmarshal(event.Data, &row))
	return history.ID(row.N)
}

// verify waits until every row has come, then holds the gateway to its promise.
func (t *trial) verify(running *Running) {
	var held []history.ID
	distinct := map[history.ID]bool{}
	read := func() bool {
		for _, event := range t.engine.Events()[len(held):] {
			held = append(held, t.numberOf(event))
			distinct[held[len(held)-1]] = true
		}
		return len(distinct) >= t.history.Counts().Acked
	}
	running.Await("every row", read)
	running.Stop()
	read()
	promise := history.ExactlyOnce
	if t.shared() {
		promise = history.AtLeastOnce
	}
	require.NoError(t, t.history.Check(held, promise))
}

func reportOf(outcome protocol.Outcome, code string) *protocol.Report {
	return &protocol.Report{Outcome: outcome, Errors: []protocol.Problem{{Code: code, Message: "caused by the test"}}}
}

// stoppedAtRandom kills the engine just before or just after a commit. The gateway never hears
// how that commit went, and a new one starts from what the engine holds.
func stoppedAtRandom(t *trial) {
	for range 8 {
		survive, afterCommit := t.random.IntN(3), t.random.IntN(2) == 0
		var dead atomic.Bool
		t.engine.Intercept(func(request *protocol.Request, commit func() *protocol.Report) *protocol.Report {
			if !dead.Load() {
				if len(request.Events) == 0 {
					return commit()
				}
				if survive--; survive >= 0 {
					return commit()
				}
				if afterCommit {
					commit()
				}
				dead.Store(true)
			}
			return reportOf(protocol.Unknown, protocol.CodeInternal)
		})
		t.add(1 + t.random.IntN(60))
		running := t.Start(t, &t.engine)
		running.Await("the kill", func() bool {
			if len(t.engine.Events()) >= t.history.Counts().Acked {
				t.add(1 + t.random.IntN(60))
			}
			return dead.Load()
		})
		running.Stop()
	}
	t.engine.Intercept(nil)
	t.add(10)
	t.verify(t.Start(t, &t.engine))
}

func waitsWhileRefused(t *trial) {
	t.engine.Intercept(func(*protocol.Request, func() *protocol.Report) *protocol.Report {
		return reportOf(protocol.NotProduced, protocol.CodeJournalFull)
	})
	t.add(20)
	running := t.Start(t, &t.engine)
	running.Await("the refusal to show", func() bool {
		status := running.Status()
		return status.State == "paused" && status.LastError == "journal_full: caused by the test"
	})
	t.add(20)
	t.engine.Intercept(nil)
	running.AwaitState("running")
	t.verify(running)
	require.Len(t, t.engine.Events(), 40, "a refused batch is sent again, and not read again")
}

func badItem(t *trial) {
	if t.AppendBad == nil {
		t.Log("this source cannot hold a bad item")
		return
	}
	t.add(3)
	t.AppendBad()
	t.add(3)
	running := t.Start(t, &t.engine)
	running.Await("the dead letter", func() bool { return running.Status().DeadLetters > 0 })
	t.verify(running)
	require.Len(t, t.engine.DeadLetters(), 1)
	require.NotEmpty(t, t.engine.DeadLetters()[0].Version, "a dead letter says where it came from")
}

// stableIDs has the gateway read rows, fail to commit them, and read them again in other batches.
func stableIDs(t *trial) {
	var first Engine
	t.engine.Intercept(func(request *protocol.Request, commit func() *protocol.Report) *protocol.Report {
		if len(request.Events) == 0 {
			return commit()
		}
		first.commit(request)
		return reportOf(protocol.NotProduced, protocol.CodeUnavailable)
	})
	t.add(10)
	running := t.Start(t, &t.engine)
	running.Await("a first reading", func() bool { return len(first.Events()) > 0 })
	running.Stop()

	t.engine.Intercept(nil)
	t.add(10)
	running = t.Start(t, &t.engine)
	t.verify(running)
	require.NotEmpty(t, running.Status().Version)

	ids, rows := map[history.ID]protocol.ID{}, map[protocol.ID]history.ID{}
	for _, event := range t.engine.Events() {
		require.False(t, event.ID.IsZero(), "an event has an ID")
		require.NotEmpty(t, event.Version, "an event has a version")
		ids[t.numberOf(event)], rows[event.ID] = event.ID, t.numberOf(event)
	}
	require.Len(t, rows, 20, "each row has an ID of its own")
	for _, event := range first.Events() {
		require.Equal(t, event.ID, ids[t.numberOf(event)], "a row that is read again keeps its ID")
	}
}

func finishes(t *trial) {
	if t.Finite == "" {
		t.Log("this source never ends")
		return
	}
	t.Options = t.Finite
	for _, n := range []int{25, 0, 25} {
		if n > 0 {
			t.add(n)
		}
		running := t.Start(t, &t.engine)
		status := running.AwaitState("finished")
		require.Len(t, t.engine.Events(), t.history.Counts().Acked, "all is committed before the finish")
		require.EqualValues(t, t.history.Counts().Acked, status.Events)
		t.verify(running)
	}
}
