package faults

import (
	"context"
	"crypto/rand"
	"errors"
	"path"
	"runtime/pprof"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"headgate/protocol"
	"headgate/tests/history"
)

func isLog(name string) bool { return path.Ext(name) == ".log" }

// rotatingLog reports whether the Pebble whose goroutines have a label is between two logs. A
// failure there ends the whole process, with a panic that cannot be recovered, so a test in that
// process must play the end itself.
func rotatingLog(label string) bool {
	var stacks strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1) // a Builder takes everything
	return slices.ContainsFunc(strings.Split(stacks.String(), "\n\n"), func(stack string) bool {
		return strings.Contains(stack, label) && strings.Contains(stack, "(*DB).rotateWAL")
	})
}

// liveUntilDiskFails runs a server under load, and fails one of its writes or syncs. The server
// may carry on or give up. It reports true if it gave up, which in a process of its own ends it.
func (s *site) liveUntilDiskFails(t *testing.T) (gaveUp bool) {
	l, config := newLife(s.broker), s.crashConfig()
	cause := []error{syscall.EIO, syscall.ENOSPC}[s.random.IntN(2)]
	var fuse atomic.Int64
	ended, end := context.WithCancel(t.Context())
	defer end()
	l.setup.store.Fatal = func(string) {
		l.cut()
		end()
		select {} // as a process that has ended, it holds its locks and does nothing more
	}
	label := rand.Text()
	disk := errorfs.Wrap(s.disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && fuse.Add(-1) == 0 {
			if rotatingLog(label) {
				l.setup.store.Fatal(cause.Error())
			}
			return cause
		}
		return nil
	}))
	pprof.Do(t.Context(), pprof.Labels("life", label), func(context.Context) { require.NoError(t, l.start(disk)) })
	fuse.Store(1 + s.random.Int64N(200))
	stop := load(t, func(ctx context.Context, p *parcel) protocol.Outcome {
		outcome := make(chan protocol.Outcome, 1)
		go func() { outcome <- l.post(ctx, p) }()
		select {
		case o := <-outcome:
			return o
		case <-l.dark:
			return protocol.Unknown
		}
	}, 3, s.sent, s.kept, s.both)
	await(t, func() error { return unless(fuse.Load() < -100 || !l.on(), "the server neither goes on nor gives up") })
	stop()
	gaveUp = !l.cut()
	left := s.disk.CrashClone(config)
	if !gaveUp {
		closed := make(chan error, 1)
		go func() { closed <- l.close() }()
		select {
		case err := <-closed:
			require.NoError(t, err)
		case <-ended.Done(): // a failure in the background may come to light this late
			gaveUp = true
		}
	}
	s.disk = left
	return gaveUp
}

func TestDiskErrors(t *testing.T) {
	t.Parallel()
	var total history.Counts
	var failures, gaveUp int
	for failures < size(20, 500) {
		s := newSite()
		for range 20 {
			if failures++; s.liveUntilDiskFails(t) {
				gaveUp++
			}
		}
		require.NoError(t, s.audit(t), "after %d failures", failures)
		s.addCounts(&total)
	}
	t.Logf("%d failed writes and syncs, of which %d stopped the server; records %+v", failures, gaveUp, total)
	require.Positive(t, total.Acked)
	require.Positive(t, gaveUp)
}

// meteredDisk reports the free space that it is told to.
type meteredDisk struct {
	*vfs.MemFS
	free atomic.Uint64
}

func (d *meteredDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{AvailBytes: d.free.Load()}, nil
}

func requireRefused(t *testing.T, l *life, book *ledger, code, cause string) {
	t.Helper()
	p := book.pack(protocol.Persisted, "x")
	report := l.submit(t.Context(), p)
	require.Equal(t, protocol.NotProduced, report.Outcome)
	require.Equal(t, code, report.Errors[0].Code)
	require.Contains(t, report.Errors[0].Message, cause)
	p.batch.Refuse()
}

func TestFullDiskRefusesAndRecovers(t *testing.T) {
	t.Parallel()
	disk, l := &meteredDisk{MemFS: vfs.NewMem()}, newLife(newBroker())
	hasBallast := func() bool { return strings.Contains(disk.String(), "BALLAST") }
	var outage atomic.Bool
	outage.Store(true)
	disk.free.Store(10 << 30)
	l.setup.store.MinFree = 256 << 20
	l.wire = func(context.Context, string) error { return unless(!outage.Load(), "the broker is down") }
	require.NoError(t, l.start(disk))
	defer l.stop(t)
	sent, kept := newLedger("sent", mix{acks: []protocol.Ack{protocol.Persisted, protocol.NoAck}, most: 4}), newLedger("kept", steadyMix)
	stop := load(t, l.post, 2, sent, kept)
	sent.advance(t, 50)
	require.True(t, hasBallast())

	disk.free.Store(1 << 20)
	await(t, func() error { return unless(l.engine.Ready() != nil && !hasBallast(), "the full disk is not noticed") })
	requireRefused(t, l, sent, protocol.CodeJournalFull, "journal.min_free_bytes")
	outage.Store(false)
	await(t, func() error {
		return unless(len(l.broker.held("sent")) > 0, "the backlog does not drain while the disk is full")
	})

	disk.free.Store(10 << 30)
	await(t, func() error { return errors.Join(l.engine.Ready(), unless(hasBallast(), "the ballast is not back")) })
	sent.advance(t, 50)
	kept.advance(t, 50)
	stop()
	require.NoError(t, l.engine.Flush(t.Context()))
	sent.verify(t, l.sent(t, "sent"))
	kept.verify(t, l.kept(t, "kept"))
}
