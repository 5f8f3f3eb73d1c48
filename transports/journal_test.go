package transports

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"headgate/internal/store"
	"headgate/protocol"
)

// stage is a transport and its sinks, whose rounds wait for the test to decide them.
type stage struct {
	plans  atomic.Int64
	down   atomic.Bool
	rounds chan *protocol.Round
	fates  chan protocol.Fate
}

func newStage() *stage {
	return &stage{rounds: make(chan *protocol.Round), fates: make(chan protocol.Fate)}
}

func (*stage) Check(context.Context, string, []protocol.Record) ([]protocol.Problem, error) {
	return nil, nil
}

func (s *stage) Open(string) protocol.Sink { return s }
func (*stage) Close() error                { return nil }
func (*stage) Warnings(string) []string    { return nil }

func (s *stage) Down() error {
	if s.down.Load() {
		return errors.New("the store is down")
	}
	return nil
}

func (s *stage) Plan(_ context.Context, records []protocol.Record) (int, []byte, error) {
	return len(records), fmt.Append(nil, "round ", s.plans.Add(1)), s.Down()
}

func (s *stage) Send(ctx context.Context, round *protocol.Round) error {
	select {
	case s.rounds <- round:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case fate := <-s.fates:
		round.SetAll(protocol.Result{Fate: fate})
		return s.Down()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// running is a journal on a stage, until the test ends or stop is called.
type running struct {
	*Journal
	stage     *stage
	withdrawn chan Delivery
	stop      func()
}

func startJournal(t *testing.T, fs vfs.FS, s *stage) *running {
	log := slog.New(slog.DiscardHandler)
	data, err := store.Open("data", store.Options{FS: fs, Logger: log})
	require.NoError(t, err)
	j, err := Open(Config{Store: data, Transports: map[string]protocol.Transport{"stage": s}, MaxBytes: 1 << 40, Logger: log})
	require.NoError(t, err)
	r, stopped := &running{Journal: j, stage: s, withdrawn: make(chan Delivery, 64)}, false
	r.stop = func() {
		if !stopped {
			stopped = true
			ended, cancel := context.WithCancel(context.Background())
			cancel()
			j.Close(ended)
			require.NoError(t, data.Close())
		}
	}
	t.Cleanup(r.stop)
	j.Start(func(d Delivery) {
		if d.Err != nil {
			r.withdrawn <- d
		}
	})
	return r
}

func commitOf(ack protocol.Ack, destination, value string) *Commit {
	b := NewBatch(len(value))
	b.Address, b.Name, b.Bytes = Address{"stage", destination}, value[:1], append(b.Bytes, value...)
	b.Origin = protocol.Origin{Request: protocol.DeriveID(value[:1]), Ack: ack, Format: protocol.JSON}
	b.Records = append(b.Records, protocol.Record{Origin: &b.Origin, Value: b.Bytes})
	return &Commit{Ack: ack, Batches: []*Batch{b}}
}

func (r *running) submit(t *testing.T, ack protocol.Ack, value string) *Commit {
	c := commitOf(ack, "orders", value)
	require.NoError(t, r.Submit(c))
	return c
}

// next waits for a round, and returns its note and values.
func (r *running) next() string {
	round := <-r.stage.rounds
	text := string(round.Note) + ":"
	for _, record := range round.Records {
		text += " " + string(record.Value)
	}
	return text
}

func TestOnlyWhatCannotHaveBeenWrittenIsWithdrawn(t *testing.T) {
	r := startJournal(t, vfs.NewMem(), newStage())
	sending := r.submit(t, protocol.Replicated, "a")
	require.Equal(t, "round 1: a", r.next())
	waiting, journaled := r.submit(t, protocol.Replicated, "b"), r.submit(t, protocol.Persisted, "c")

	require.False(t, r.Withdraw(sending))
	require.True(t, r.Withdraw(waiting))
	require.False(t, r.Withdraw(journaled))
	r.stage.fates <- protocol.Written
	require.Equal(t, "round 2: c", r.next())
	r.stage.fates <- protocol.Written
	require.NoError(t, r.Flush(t.Context()))
	require.Zero(t, r.Statuses()[0].BacklogBytes)
}

func TestOutageJournalsWhatIsInDoubtAndRefusesTheRest(t *testing.T) {
	fs, s := vfs.NewMem(), newStage()
	r := startJournal(t, fs, s)
	r.submit(t, protocol.Replicated, "a")
	require.Equal(t, "round 1: a", r.next())
	r.submit(t, protocol.Replicated, "b")
	s.down.Store(true)
	r.stage.fates <- protocol.Undecided

	withdrawn := <-r.withdrawn
	require.Equal(t, "b", withdrawn.Name)
	require.ErrorContains(t, withdrawn.Err, "the store is down")
	require.ErrorContains(t, r.Submit(commitOf(protocol.Replicated, "orders", "c")), "the store is down")
	r.submit(t, protocol.Persisted, "d")
	r.stop()

	s.down.Store(false)
	r = startJournal(t, fs, s)
	require.Equal(t, "round 1: a", r.next())
	r.stage.fates <- protocol.Written
	require.Equal(t, "round 2: d", r.next())
	r.stage.fates <- protocol.Written
}

func TestManyBacklogsShareTheMemoryAfterARestart(t *testing.T) {
	const backlogs, entries, entrySize = 32, 12, 250 << 10
	t.Chdir(t.TempDir()) // under the race detector, so much takes far longer in memory
	fs, s := vfs.Default, newStage()
	s.down.Store(true)
	r := startJournal(t, fs, s)
	for n := range backlogs {
		for range entries {
			require.NoError(t, r.Submit(commitOf(protocol.Persisted, fmt.Sprint("topic", n), string(make([]byte, entrySize)))))
		}
		r.Store.Write(func(store.Batch) {})
	}
	r.stop()

	r = startJournal(t, fs, s)
	var held int64
	require.Eventually(t, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		held = r.memory
		for _, q := range r.queues {
			if len(q.entries) == 0 {
				return false
			}
		}
		return true
	}, 5*time.Minute, time.Millisecond)
	require.Less(t, held, int64(journalMemory+backlogs*300<<10))
}

func TestQueueUnderSteadyLoadReturnsToMemory(t *testing.T) {
	// Another commit arrives during every sync, and so during every read of the backlog.
	var loaded atomic.Pointer[running]
	var arrived atomic.Int64
	r := startJournal(t, errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if r := loaded.Load(); r != nil && op.Kind == errorfs.OpFileSyncData {
			arrived.Add(1)
			_ = r.Submit(commitOf(protocol.Persisted, "orders", "b")) // it is refused as the test ends
		}
		return nil
	})), newStage())
	r.submit(t, protocol.Persisted, "a")
	require.NotEmpty(t, r.next())
	r.submit(t, protocol.Persisted, string(make([]byte, queueMemory)))
	r.Store.Write(func(store.Batch) {})
	loaded.Store(r)
	r.submit(t, protocol.Persisted, "c")
	spilled := func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.spilled > 0
	}
	require.True(t, spilled())
	for rounds := int64(0); spilled(); rounds++ {
		require.Less(t, rounds, 20+arrived.Load()/5000) // a round reads at least so many of those that piled up
		r.stage.fates <- protocol.Written
		r.next()
	}
}

func TestCommitsThatTheStoreCannotHoldAreRefused(t *testing.T) {
	r := startJournal(t, vfs.NewMem(), newStage())
	require.ErrorContains(t, r.Submit(commitOf(protocol.Persisted, "a\x00b", "a")), "NUL")

	huge := commitOf(protocol.Persisted, "orders", string(make([]byte, 1<<20)))
	for b := huge.Batches[0]; len(b.Records) < 1100; {
		b.Records = append(b.Records, b.Records[0])
	}
	require.ErrorContains(t, r.Submit(huge), "send fewer records at a time")
}

func TestPacingDoesNotKeepAcksFromAStuckDestination(t *testing.T) {
	r := startJournal(t, vfs.NewMem(), newStage())
	value, acked := strings.Repeat("x", 1<<20-1), make(chan struct{})
	for range 2 * queueMemory >> 20 { // through the paced range, and on to disk
		c := commitOf(protocol.Persisted, "orders", value)
		c.Synced = func() { acked <- struct{}{} }
		require.NoError(t, r.Submit(c))
		<-acked
	}
	require.EqualValues(t, 2*queueMemory>>20, r.Statuses()[0].Backlog)
}

func TestLargeAwaitedBatchesStayOffTheDiskUpToABound(t *testing.T) {
	r := startJournal(t, vfs.NewMem(), newStage())
	const size = 8 << 20
	value := strings.Repeat("x", size)
	var held []*Commit
	for range awaitedMemory / size {
		held = append(held, r.submit(t, protocol.Replicated, value))
		require.True(t, held[len(held)-1].inMemory)
		if len(held) == 1 {
			<-r.stage.rounds
		}
	}
	require.True(t, r.Withdraw(held[len(held)-1]))
	for range 1 + queueMemory/size {
		require.True(t, r.submit(t, protocol.Replicated, value).inMemory)
	}
	require.False(t, r.submit(t, protocol.Replicated, value).inMemory)
}

func TestAwaitedBatchesLeaveRoomInASmallJournal(t *testing.T) {
	r := startJournal(t, vfs.NewMem(), newStage())
	r.MaxBytes, r.MaxDestinationBytes = 64<<20, 32<<20
	value := strings.Repeat("x", 4<<20)
	for range 16 {
		if err := r.Submit(commitOf(protocol.Replicated, "stuck", value)); err != nil {
			require.ErrorContains(t, err, "has reached its limit")
		}
	}
	require.NoError(t, r.Submit(commitOf(protocol.Persisted, "healthy", "a")))
}
