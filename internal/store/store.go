// Package store is the one Pebble database in a data directory. A single writer syncs commits in
// groups, in the order they were made, so a commit is durable only if every earlier one is.
package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/time/rate"
)

// Format is the version of the keys and values that this build reads and writes.
const Format = 1

var formatKey = meta.Key("format")

// Options adjusts a store. Its zero value suits a server.
type Options struct {
	// MinFree is the free disk space below which [Store.Room] refuses.
	MinFree int64
	Logger  *slog.Logger
	// FS replaces the file system, to simulate power cuts and I/O errors.
	FS vfs.FS
	// Fatal is called when a write or sync has failed. No later write could be trusted, so it must
	// not return. It ends the process unless set.
	Fatal func(cause string)
}

// Store is an open data directory.
type Store struct {
	dir     string
	options Options
	lock    io.Closer
	db      *pebble.DB
	witness *witness

	mu       sync.Mutex
	open     *group // gathers commits while the writer syncs the group before
	wake     chan struct{}
	unsynced atomic.Int64
	free     atomic.Int64

	reclaims chan span
	stop     context.CancelFunc
	running  sync.WaitGroup
}

func (o Options) withDefaults() Options {
	o.Logger = cmp.Or(o.Logger, slog.Default())
	if o.FS == nil {
		o.FS = vfs.Default
	}
	if o.Fatal == nil {
		o.Fatal = func(string) { os.Exit(1) }
	}
	return o
}

// Open opens the store in dir, and creates it if there is none. It refuses a directory that
// another server holds, one from a newer format, and one that has lost synced data, and
// leaves what it refuses as it was.
func Open(dir string, options Options) (_ *Store, err error) {
	s := &Store{dir: dir, options: options.withDefaults(), wake: make(chan struct{}, 1), reclaims: make(chan span, 64)}
	if s.lock, err = lockDir(s.options.FS, dir); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.release())
		}
	}()
	s.measureSpace()
	if s.witness, err = openWitness(s.options.FS, dir); err != nil {
		return nil, s.explain(err)
	}
	if s.witness.last, err = s.inspect(); err != nil {
		return nil, err
	}
	if s.db, err = openDatabase(databaseDir(s.options.FS, dir), s.options); err != nil {
		return nil, s.explain(err)
	}
	s.open = s.newGroup()
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.running.Go(func() { s.writeGroups(ctx) })
	s.running.Go(func() { s.watchSpace(ctx) })
	s.running.Go(func() { s.reclaimSpans(ctx) })
	return s, nil
}

// openDatabase opens Pebble for writing.
func openDatabase(dir string, o Options) (*pebble.DB, error) {
	db, err := pebble.Open(dir, pebbleOptions(o))
	if err != nil {
		return nil, err
	}
	if text, err := get(db, formatKey); err != nil {
		return nil, errors.Join(err, db.Close())
	} else if text != nil {
		return db, nil
	}
	// Pebble starts a new store's log before it raises the format, and that first log cannot tell
	// damage from a torn tail. Reopening starts one that can.
	if err := errors.Join(db.Set(formatKey, []byte(strconv.Itoa(Format)), pebble.Sync), db.Close()); err != nil {
		return nil, err
	}
	return pebble.Open(dir, pebbleOptions(o))
}

func pebbleOptions(o Options) *pebble.Options {
	// Pebble retries a failed flush or compaction at once, for as long as the cause lasts.
	upkeep, damage := &rate.Sometimes{Interval: 10 * time.Second}, &rate.Sometimes{Interval: 10 * time.Second}
	p := &pebble.Options{
		Merger:                      adder,
		FS:                          orderedFS{o.FS},
		Logger:                      pebbleLogger{o},
		FormatMajorVersion:          pebble.FormatValueSeparation,
		CacheSize:                   32 << 20, // the memtables are counted against it
		MemTableSize:                8 << 20,
		MemTableStopWritesThreshold: 4,
		L0CompactionThreshold:       8,
		L0StopWritesThreshold:       64,
		LBaseMaxBytes:               1 << 30,
		FlushDelayDeleteRange:       10 * time.Second,
		EventListener: &pebble.EventListener{
			BackgroundError: func(err error) {
				upkeep.Do(func() { o.Logger.Error("the store's upkeep failed", "error", err) })
			},
			// Readers get the error too, and stop where they are. By default the process would end.
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				damage.Do(func() {
					o.Logger.Error("a file of the store is damaged: stop the server and run `headgate repair`", "file", info.Path)
				})
			},
		},
	}
	p.TargetFileSizes[0] = 16 << 20
	// Most lookups of an idempotency key or a session find nothing. Deeper levels inherit this.
	p.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	// Most values are deleted soon after they are written, so compressing them is wasted work.
	p.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	return p
}

type pebbleLogger struct{ Options }

func (l pebbleLogger) Infof(format string, args ...any) { l.Logger.Debug(fmt.Sprintf(format, args...)) }
func (l pebbleLogger) Errorf(format string, args ...any) {
	l.Logger.Error(fmt.Sprintf(format, args...))
}

func (l pebbleLogger) Fatalf(format string, args ...any) {
	cause := fmt.Sprintf(format, args...)
	l.Logger.Error("the store cannot write; stopping, so that nothing is acked in vain", "error", cause)
	l.Fatal(cause)
	panic("store: Fatal returned")
}

// explain adds the directory to an error and, for damage, the remedy.
func (s *Store) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case pebble.IsCorruptionError(err):
		return fmt.Errorf("the store in %s is damaged (%w): %s", s.dir, err, s.remedy())
	}
	return fmt.Errorf("the store in %s: %w", s.dir, err)
}

func (s *Store) remedy() string {
	return fmt.Sprintf("with the server stopped, `headgate repair --data-dir %s` lists what is lost and keeps the rest", s.dir)
}

// Get returns a copy of key's value, or nil. Like Scan, it may see a commit that is not yet synced.
func (s *Store) Get(key []byte) ([]byte, error) {
	value, err := get(s.db, key)
	return value, s.explain(err)
}

func get(db *pebble.DB, key []byte) ([]byte, error) {
	value, closer, err := db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return append([]byte{}, value...), closer.Close()
}

// Scan visits the keys in [from, to) in order, until visit returns false. The slices are valid
// only during the visit. A scan pins memory and files, so visit must not wait on a client.
func (s *Store) Scan(from, to []byte, visit func(key, value []byte) bool) error {
	if bytes.Compare(from, to) >= 0 {
		return nil
	}
	it, err := s.db.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to})
	if err != nil {
		return s.explain(err)
	}
	for ok := it.First(); ok && visit(it.Key(), it.Value()); {
		ok = it.Next()
	}
	return s.explain(it.Close())
}

// Last returns a copy of the last key that starts with prefix and of its value, or nils.
func (s *Store) Last(prefix []byte) (key, value []byte, err error) {
	it, err := s.db.NewIter(&pebble.IterOptions{LowerBound: prefix, UpperBound: After(prefix)})
	if err != nil {
		return nil, nil, s.explain(err)
	}
	if it.Last() {
		key, value = bytes.Clone(it.Key()), bytes.Clone(it.Value())
	}
	return key, value, s.explain(it.Close())
}

// Close syncs what was committed and releases the directory. No other call may follow or overlap.
func (s *Store) Close() error {
	s.stop()
	s.running.Wait()
	return errors.Join(s.open.batch.Close(), s.release())
}

func (s *Store) release() (err error) {
	if s.witness != nil {
		err = s.witness.file.Close()
	}
	if s.db != nil {
		err = errors.Join(err, s.db.Close())
	}
	return errors.Join(err, s.lock.Close())
}
