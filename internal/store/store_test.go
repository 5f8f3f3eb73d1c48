package store

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"
)

const testDir = "/srv/headgate/data"

func on(fs vfs.FS) Options { return Options{FS: fs, Logger: slog.New(slog.DiscardHandler)} }

func mustOpen(t *testing.T, fs vfs.FS) *Store {
	t.Helper()
	s, err := Open(testDir, on(fs))
	require.NoError(t, err)
	return s
}

func TestFirstWriteToANewDirectorySurvivesAPowerCut(t *testing.T) {
	fs := vfs.NewCrashableMem()
	s := mustOpen(t, fs)
	s.Write(func(w Batch) { w.Set(State.Key("k"), []byte("v")) })
	after := mustOpen(t, fs.CrashClone(vfs.CrashCloneCfg{}))
	value, err := after.Get(State.Key("k"))
	require.NoError(t, err)
	require.Equal(t, "v", string(value))
	require.NoError(t, s.Close())
	require.NoError(t, after.Close())
}

func TestPowerCutAtAnyStepOfAStartLeavesAStoreThatOpens(t *testing.T) {
	fs, random := vfs.NewCrashableMem(), rand.New(rand.NewPCG(1, 2))
	s := mustOpen(t, fs)
	s.Write(func(w Batch) { w.Set(State.Key("k"), []byte("v")) })
	require.NoError(t, s.Close())

	var mu sync.Mutex
	var left []*vfs.MemFS
	s = mustOpen(t, errorfs.Wrap(fs, errorfs.InjectorFunc(func(op errorfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		if op.Kind == errorfs.OpFileSync { // of a directory, which is when the most names are in doubt
			for range 8 {
				left = append(left, fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50, RNG: random}))
			}
		}
		return nil
	})))
	require.NoError(t, s.Close())
	require.NotEmpty(t, left)
	for _, disk := range left {
		s = mustOpen(t, disk)
		value, err := s.Get(State.Key("k"))
		require.NoError(t, err)
		require.Equal(t, "v", string(value))
		require.NoError(t, s.Close())
	}
}

func TestCommitsAreSyncedInOrderAndByClose(t *testing.T) {
	fs := vfs.NewCrashableMem()
	s := mustOpen(t, fs)
	var filled, synced []int
	var writers sync.WaitGroup
	for i := range 500 {
		writers.Go(func() {
			s.Commit(func(w Batch) {
				filled = append(filled, i)
				w.Set(State.Key(strconv.Itoa(i)), nil)
			}, func() { synced = append(synced, i) })
		})
	}
	writers.Wait()
	require.NoError(t, s.Close())
	require.Equal(t, filled, synced)

	s, count := mustOpen(t, fs.CrashClone(vfs.CrashCloneCfg{})), 0
	require.NoError(t, s.Scan(State.Key(), After(State.Key()), func(_, _ []byte) bool { count++; return true }))
	require.Equal(t, 500, count)
	require.NoError(t, s.Close())
}

func TestNewerFormatIsRefusedAndLeftAlone(t *testing.T) {
	fs := vfs.NewMem()
	s := mustOpen(t, fs)
	s.Write(func(w Batch) { w.Set(formatKey, []byte(strconv.Itoa(Format+1))) })
	require.NoError(t, s.Close())
	before, refusal := fs.String(), fmt.Sprintf("it has format %d", Format+1)

	_, err := Open(testDir, on(fs))
	require.ErrorContains(t, err, refusal)
	_, err = Repair(testDir, on(fs))
	require.ErrorContains(t, err, refusal)
	require.Equal(t, before, fs.String())
}

func TestLogNoticesALostEntry(t *testing.T) {
	s := mustOpen(t, vfs.NewMem())
	defer s.Close()
	log := s.Log(Catalog)
	require.NoError(t, log.Append([]byte("a"), []byte("b")))
	require.NoError(t, log.Append([]byte("c")))
	entries, err := log.Load()
	require.NoError(t, err)
	require.Equal(t, [][]byte{[]byte("a"), []byte("b"), []byte("c")}, entries)

	s.Write(func(w Batch) { w.Delete(log.key(1)) })
	_, err = log.Load()
	require.ErrorContains(t, err, "lost entry 1 of the catalog")
}
