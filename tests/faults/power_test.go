package faults

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"headgate/protocol"
	"headgate/tests/history"
)

// site is a disk, a broker and their senders, which outlast the lives of a server.
type site struct {
	disk             *vfs.MemFS
	broker           *broker
	random           *rand.Rand
	sent, kept, both *ledger

	// A power cut keeps one of these percentages of the blocks that were not synced.
	unsynced      []int
	wrapDisk      func(vfs.FS) vfs.FS
	wrapTransport func(protocol.Transport) protocol.Transport
	duringStart   int
}

func newSite() *site {
	m := mix{acks: allAcks, most: 8, pad: 200, poison: true, crashes: true}
	s := &site{
		disk: vfs.NewCrashableMem(), broker: newBroker(), random: newRandom(), unsynced: []int{0, 0, 30, 70, 100},
		sent: newLedger("sent", m), kept: newLedger("kept", m), both: newLedger("both", m),
		wrapDisk: func(fs vfs.FS) vfs.FS { return fs },
	}
	s.broker.unsteady = true
	return s
}

func (s *site) crashConfig() vfs.CrashCloneCfg {
	return vfs.CrashCloneCfg{UnsyncedDataPercent: s.unsynced[s.random.IntN(len(s.unsynced))], RNG: s.random}
}

// liveUntilCut runs a server under load, and cuts the power just before some step of it: a write
// or sync on the disk, or a message to the broker.
func (s *site) liveUntilCut(t *testing.T) {
	const stepsOfAStart = 40
	l, config, left := newLife(s.broker), s.crashConfig(), make(chan *vfs.MemFS, 1)
	var fuse atomic.Int64
	if s.random.IntN(10) == 0 {
		fuse.Store(1 + s.random.Int64N(stepsOfAStart))
	}
	step := func() {
		if fuse.Add(-1) == 0 && l.cut() {
			left <- s.disk.CrashClone(config)
		}
	}
	l.wrap, l.wire = s.wrapTransport, func(context.Context, string) error { step(); return nil }
	steps := 1 + s.random.Int64N(300)
	require.NoError(t, l.start(s.wrapDisk(errorfs.Wrap(s.disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
			step()
		}
		return nil
	})))))
	if l.on() {
		fuse.Store(steps)
		stop := load(t, l.post, 3, s.sent, s.kept, s.both)
		<-l.dark
		stop()
	} else {
		s.duringStart++
	}
	disk := <-left
	l.stop(t)
	s.disk = disk
}

// audit starts the server once more, lets it deliver, and returns the promises that it broke.
func (s *site) audit(t *testing.T) error {
	l := newLife(s.broker)
	l.wrap = s.wrapTransport
	require.NoError(t, l.start(s.disk))
	defer l.stop(t)
	require.NoError(t, l.engine.Flush(t.Context()))
	sent, kept := l.sent(t, "both"), l.kept(t, "both")
	return errors.Join(
		s.sent.Check(l.sent(t, "sent"), history.ExactlyOnce),
		s.kept.Check(l.kept(t, "kept"), history.ExactlyOnce),
		s.both.Check(sent, history.ExactlyOnce),
		s.both.Check(kept, history.ExactlyOnce),
		unless(slices.Equal(slices.Sorted(slices.Values(sent)), slices.Sorted(slices.Values(kept))), "a request reached only one of its two destinations"),
	)
}

func (s *site) addCounts(total *history.Counts) {
	for _, l := range []*ledger{s.sent, s.kept, s.both} {
		c := l.Counts()
		total.Acked, total.Refused, total.Unknown = total.Acked+c.Acked, total.Refused+c.Refused, total.Unknown+c.Unknown
	}
}

// cutsOfASite bounds a disk's size, since each power cut copies it.
const cutsOfASite = 25

func TestPowerCuts(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var total history.Counts
	var cuts, duringStart, resent int
	var sites errgroup.Group
	sites.SetLimit(8) // a site spends most of its time waiting
	for range size(50, 5000) / cutsOfASite {
		sites.Go(func() error {
			t.Run("site", func(t *testing.T) {
				s := newSite()
				for range cutsOfASite {
					s.liveUntilCut(t)
				}
				require.NoError(t, s.audit(t))
				mu.Lock()
				defer mu.Unlock()
				s.addCounts(&total)
				cuts, duringStart, resent = cuts+cutsOfASite, duringStart+s.duringStart, resent+s.broker.repeats
			})
			return nil
		})
	}
	require.NoError(t, sites.Wait())
	t.Logf("%d power cuts, %d of them during a start; records %+v; the broker dropped %d resent batches", cuts, duringStart, total, resent)
	require.Positive(t, total.Acked)
	require.Positive(t, resent)
}

// brokenBy cuts the power at sites that change has spoiled, until the checker finds a fault.
func brokenBy(t *testing.T, change func(*site)) error {
	for range 20 {
		s := newSite()
		change(s)
		for range 8 {
			s.liveUntilCut(t)
		}
		if err := s.audit(t); err != nil {
			return err
		}
	}
	return nil
}

func TestCheckerFailsWithoutTheSync(t *testing.T) {
	t.Parallel()
	require.ErrorIs(t, brokenBy(t, func(s *site) {
		s.unsynced, s.wrapDisk = []int{0}, func(fs vfs.FS) vfs.FS { return unsyncedLogs{fs} }
	}), history.ErrLost)
}

func TestCheckerFailsWithoutTheNote(t *testing.T) {
	t.Parallel()
	err := brokenBy(t, func(s *site) {
		s.wrapTransport = func(t protocol.Transport) protocol.Transport { return withoutNotes{t} }
	})
	require.ErrorIs(t, err, history.ErrDuplicate)
	require.NotErrorIs(t, err, history.ErrLost)
}

// unsyncedLogs is a disk on which syncing the store's log does nothing.
type unsyncedLogs struct{ vfs.FS }

func (fs unsyncedLogs) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.Create(name, category)
	if err == nil && isLog(name) {
		file = unsyncedFile{file}
	}
	return file, err
}

type unsyncedFile struct{ vfs.File }

func (unsyncedFile) Sync() error     { return nil }
func (unsyncedFile) SyncData() error { return nil }
