package store

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"headgate/protocol"
)

const (
	// maxUnsynced bounds the commits that wait in memory for a slow disk.
	maxUnsynced = 64 << 20
	// ballastSize is set aside while the disk has room and given up when it has none, so that a
	// store on a disk that something else has filled can still open, drain and delete.
	ballastSize = 128 << 20
)

// Room returns a problem while the store should be given no new data. Commits that finish earlier
// work are made regardless: the floor is there to leave space for them.
func (s *Store) Room() error {
	if free := s.free.Load(); free < s.options.MinFree {
		return protocol.Problemf(protocol.CodeJournalFull, "the data directory's disk has %s free, less than journal.min_free_bytes (%s)",
			protocol.Size(max(free, 0)), protocol.Size(s.options.MinFree))
	}
	if s.unsynced.Load() > maxUnsynced {
		return protocol.Problemf(protocol.CodeJournalFull, "the disk has not kept up: more than %s waits to be synced", protocol.Size(maxUnsynced))
	}
	return nil
}

func (s *Store) watchSpace(ctx context.Context) {
	tick := time.NewTicker(250 * time.Millisecond)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			s.measureSpace()
		case <-ctx.Done():
			return
		}
	}
}

func (s *Store) measureSpace() {
	fs, floor := s.options.FS, s.options.MinFree
	usage, err := fs.GetDiskUsage(s.dir)
	if err != nil || floor == 0 {
		s.free.Store(math.MaxInt64) // a file system that cannot tell has no floor
		return
	}
	free := int64(usage.AvailBytes)
	s.free.Store(free)

	path := fs.PathJoin(s.dir, "BALLAST")
	switch _, missing := fs.Stat(path); {
	case missing == nil && free < floor/2:
		err = fs.Remove(path)
	case missing != nil && free > floor+2*ballastSize:
		var file vfs.File
		if file, err = fs.Create(path, vfs.WriteCategoryUnspecified); err == nil {
			err = errors.Join(file.Preallocate(0, ballastSize), file.Close())
		}
	}
	if err != nil {
		s.options.Logger.Warn("cannot adjust the ballast file", "error", err)
	}
}

type span struct{ from, to []byte }

// Reclaim gives back, in the background, the disk space of deleted keys in [from, to). Pebble
// would otherwise wait for more writes.
func (s *Store) Reclaim(from, to []byte) {
	select {
	case s.reclaims <- span{from, to}:
	default: // so much is being deleted that compactions run anyway
	}
}

func (s *Store) reclaimSpans(ctx context.Context) {
	for {
		select {
		case span := <-s.reclaims:
			if err := s.db.Compact(ctx, span.from, span.to, false); err != nil && ctx.Err() == nil {
				s.options.Logger.Warn("cannot reclaim disk space", "error", s.explain(err))
			}
		case <-ctx.Done():
			return
		}
	}
}
