package store

import (
	"context"
	"runtime"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// Batch gathers the writes of a commit. It copies the bytes that it is given.
type Batch struct{ batch *pebble.Batch }

// Pebble's batch methods fail only on indexed batches, which the store does not use.

// Set writes a key.
func (b Batch) Set(key, value []byte) { _ = b.batch.Set(key, value, nil) }

// Delete removes a key.
func (b Batch) Delete(key []byte) { _ = b.batch.Delete(key, nil) }

// DeleteRange removes the keys in [from, to). Each slows reads until the next flush, so it is
// for occasional use.
func (b Batch) DeleteRange(from, to []byte) { _ = b.batch.DeleteRange(from, to, nil) }

// group is the commits that share one sync.
type group struct {
	batch   *pebble.Batch
	commits int
	awaited int // the number of commits at which the writer wants waking, besides the first
	synced  []func()
}

func (s *Store) newGroup() *group {
	// Keeping a busy group's buffer saves growing a new one for each sync.
	return &group{batch: s.db.NewBatch(pebble.WithMaxRetainedSizeBytes(4 << 20))}
}

// Commit calls fill, whose writes become one atomic commit, and returns without waiting. Once
// they are durable it calls synced, if that is not nil. Neither function may block.
func (s *Store) Commit(fill func(Batch), synced func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := s.open
	before := g.batch.Len()
	fill(Batch{g.batch})
	s.unsynced.Add(int64(g.batch.Len() - before))
	if synced != nil {
		g.synced = append(g.synced, synced)
	}
	if g.commits++; g.commits == 1 || g.commits == g.awaited {
		select {
		case s.wake <- struct{}{}:
		default:
		}
	}
}

// Write is Commit, and waits until the writes and all before them are durable.
func (s *Store) Write(fill func(Batch)) {
	done := make(chan struct{})
	s.Commit(fill, func() { close(done) })
	<-done
}

func (s *Store) writeGroups(ctx context.Context) {
	spare := s.newGroup()
	for stopping, busy := false, 0; !stopping; {
		select {
		case <-s.wake:
			if !s.gather(busy) {
				busy = 0
			}
		case <-ctx.Done():
			stopping = true
		}
		s.mu.Lock()
		g := s.open
		s.open = spare
		s.mu.Unlock()

		s.sync(g)
		s.mu.Lock()
		busy = max(busy, g.commits+s.open.commits)
		s.mu.Unlock()
		for _, synced := range g.synced {
			synced()
		}
		clear(g.synced)
		spare = s.newGroup()
		spare.synced = g.synced[:0]
	}
	_ = spare.batch.Close()
}

// gather waits, for a millisecond at most, for most of the committers that have been busy to come
// back, and reports whether they did. A sync costs as much CPU as several requests do. On one
// core it also holds up everything else, so without the wait a few connections would take turns
// with the writer and starve the rest. A few committers are never kept waiting.
func (s *Store) gather(busy int) bool {
	const few, enoughBytes = 8, 256 << 10
	if s.unsynced.Load() >= enoughBytes {
		return false
	}
	runtime.Gosched() // lets in those that are ready
	s.mu.Lock()
	s.open.awaited = busy * 3 / 4
	full := s.open.commits >= s.open.awaited
	s.mu.Unlock()
	if busy <= few || full {
		return true
	}
	select {
	case <-s.wake:
		return true
	case <-time.After(time.Millisecond):
		return false
	}
}

func (s *Store) sync(g *group) {
	defer g.batch.Close()
	if g.batch.Empty() {
		return
	}
	size := int64(g.batch.Len() - emptyBatchLen)
	s.witness.stamp(g.batch)
	if err := g.batch.Commit(pebble.Sync); err != nil {
		pebbleLogger{s.options}.Fatalf("commit: %v", err)
	}
	s.witness.testify(s.options.Logger)
	s.unsynced.Add(-size)
	s.free.Add(-size)
}

var emptyBatchLen = new(pebble.Batch).Len()
