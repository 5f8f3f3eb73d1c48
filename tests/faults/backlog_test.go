package faults

import (
	"io/fs"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
	"headgate/tests/rig"
)

const memoryCap = 400_000_000

func backlog(t *testing.T, cluster *rig.Cluster) {
	goal := size[int64](48<<20, 2<<30)
	s := newScene(t, cluster, "backlog", mix{acks: []protocol.Ack{protocol.Persisted}, most: 400, pad: 1000})
	s.proxy.cut()
	var peak int64
	var slowestStart time.Duration
	build := func(bytes int64) {
		stop := load(t, s.post, 4, s.ledger)
		await(t, func() error {
			s.ledger.advance(t, 8)
			return unless(s.destination(t, "backlog").BacklogBytes >= bytes, "the backlog is too small")
		})
		stop()
	}
	restart := func() {
		peak = max(peak, s.peakMemory(t))
		s.Kill()
		start := time.Now()
		s.Start()
		await(t, func() error {
			return unless(s.ledger.send(t.Context(), s.post, s.ledger.pack(protocol.Persisted, "x")), "the server acks nothing")
		})
		slowestStart = max(slowestStart, time.Since(start))
	}

	build(goal / 2)
	restart()
	build(goal)
	restart()
	built, onDisk := s.destination(t, "backlog").BacklogBytes, diskUse(t, s.DataDir)
	require.GreaterOrEqual(t, built, goal)

	// Half of it drains, a request at a time, so that the kill finds the rest still there.
	turns := make(chan struct{})
	s.proxy.turns.Store(&turns)
	s.proxy.shut.Store(false)
	start := time.Now()
	await(t, func() error {
		select {
		case turns <- struct{}{}:
		default:
		}
		return unless(s.destination(t, "backlog").BacklogBytes < goal/2, "the backlog does not drain")
	})
	restart()
	require.Greater(t, s.destination(t, "backlog").BacklogBytes, goal/4)
	close(turns)
	s.awaitDrained(t, "backlog")
	draining := time.Since(start)
	await(t, func() error {
		used := diskUse(t, s.DataDir)
		return unless(used < goal/16, "the tables still take %d bytes", used)
	})
	peak = max(peak, s.peakMemory(t))
	t.Logf("a backlog of %d MB took %d MB of tables, and %d MB once it had drained in %v; at most %d MB resident; slowest start to the first ack %v",
		built/1e6, onDisk/1e6, diskUse(t, s.DataDir)/1e6, draining.Round(time.Second), peak/1e6, slowestStart.Round(time.Millisecond))
	require.Less(t, peak, int64(memoryCap))
	if *full {
		require.Less(t, slowestStart, 5*time.Second)
	}
	s.verify(t)
}

// diskUse adds up the store's tables. Its logs are of a bounded size, and are kept to be reused.
func diskUse(t *testing.T, dir string) (bytes int64) {
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if info, err := entry.Info(); err == nil && filepath.Ext(path) == ".sst" {
			bytes += info.Size()
		}
		return nil
	}))
	return bytes
}
