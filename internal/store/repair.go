package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/big"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/batchrepr"
	"github.com/cockroachdb/pebble/v2/record"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/wal"
)

// Repair rebuilds the store in dir from all of it that can still be read, and returns a line for
// each thing that is lost. If anything is, the damaged store is kept beside the new one.
func Repair(dir string, options Options) (losses []string, err error) {
	options = options.withDefaults()
	fs := options.FS
	current := databaseDir(fs, dir)
	if _, err := fs.Stat(dir); err != nil {
		return nil, fmt.Errorf("there is no store in %s: %w", dir, err)
	}
	lock, err := lockDir(fs, dir)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	scratch, rebuilt := current+".scratch", current+".rebuilt"
	// A repair that was cut short between its two renames has left only the rebuilt store.
	if _, err := fs.Stat(current); err != nil && fs.Rename(rebuilt, current) != nil {
		return nil, fmt.Errorf("there is no store in %s: %w", dir, err)
	}
	clean := func() error { return errors.Join(fs.RemoveAll(scratch), fs.RemoveAll(rebuilt)) }
	defer func() { err = errors.Join(err, clean()) }()
	if err := clean(); err != nil {
		return nil, err
	}

	w, err := openWitness(fs, dir)
	if err != nil {
		return nil, err
	}
	if err := w.file.Close(); err != nil {
		return nil, err
	}
	losses, err = copyMendingLogs(fs, current, scratch)
	if err != nil {
		return nil, err
	}
	kept, unreadable, err := copyReadable(scratch, rebuilt, options)
	if err != nil {
		return nil, err
	}
	losses = append(losses, unreadable...)
	if len(losses) == 0 {
		losses = kept.gap()
	}
	losses = append(losses, kept.shortOf(w.seen)...)
	if len(losses) == 0 {
		return nil, nil
	}
	aside := current + ".damaged-" + time.Now().UTC().Format("20060102T150405.000")
	if err := fs.Rename(current, aside); err != nil {
		return nil, err
	}
	if err := fs.Rename(rebuilt, current); err != nil {
		return nil, err
	}
	return losses, errors.Join(fs.Remove(fs.PathJoin(dir, witnessFile)), syncDir(fs, dir))
}

// copyMendingLogs copies a database, leaving the unreadable parts out of its logs.
func copyMendingLogs(fs vfs.FS, from, to string) (losses []string, err error) {
	names, err := fs.List(from)
	if err != nil {
		return nil, err
	}
	if err := fs.MkdirAll(to, 0o700); err != nil {
		return nil, err
	}
	for _, name := range names {
		source, target := fs.PathJoin(from, name), fs.PathJoin(to, name)
		if number, _, ok := wal.ParseLogFilename(name); ok {
			var lost []string
			lost, err = mendLog(fs, source, target, number)
			losses = append(losses, lost...)
		} else if strings.HasSuffix(name, ".sst") {
			err = vfs.LinkOrCopy(fs, source, target)
		} else {
			err = vfs.Copy(fs, source, target)
		}
		if err != nil {
			return nil, err
		}
	}
	return losses, nil
}

// mendLog copies a log's intact batches. After a fault it starts again at the next block, which
// is where the format lets a reader find its footing.
func mendLog(fs vfs.FS, source, target string, number wal.NumWAL) (losses []string, err error) {
	const blockSize = 32 << 10
	in, err := fs.Open(source)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(in)
	if err := errors.Join(err, in.Close()); err != nil {
		return nil, err
	}
	out, err := fs.Create(target, vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	writer := record.NewWriter(out)
	var last mark
	for start := int64(0); start < int64(len(data)) && err == nil; {
		reader := readLog(record.NewReader, data[start:], number)
		var offset int64
		for err == nil {
			offset = max(offset, reader.Offset())
			batch, unreadable := nextBatch(reader)
			if unreadable != nil {
				break
			}
			if m := markOf(batch); m.group > 0 {
				if (last.group > 0 || start > 0) && m.group > last.group+1 {
					losses = append(losses, mark{m.group - 1, m.at}.lossSince(last))
				}
				last = m
			}
			_, err = writer.WriteRecord(batch)
		}
		start += (offset/blockSize + 1) * blockSize
	}
	return losses, errors.Join(err, writer.Close(), out.Close())
}

// readLog calls a constructor whose type for a log's number is internal to Pebble.
func readLog[N ~uint64](open func(io.Reader, N) *record.Reader, data []byte, number wal.NumWAL) *record.Reader {
	return open(bytes.NewReader(data), N(number))
}

func nextBatch(reader *record.Reader) ([]byte, error) {
	r, err := reader.Next()
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

func markOf(batch []byte) mark {
	for r := batchrepr.Read(batch); ; {
		_, key, value, ok, _ := r.Next()
		if !ok {
			return mark{}
		}
		if bytes.Equal(key, markKey) {
			return decodeMark(value)
		}
	}
}

// copyReadable copies every key that can be read into a new database.
func copyReadable(from, to string, options Options) (kept extent, losses []string, err error) {
	source, err := openToRead(from, options)
	if err != nil {
		return kept, nil, fmt.Errorf("the store's list of files is beyond repair; restore the data directory from a copy: %w", err)
	}
	defer func() { err = errors.Join(err, source.Close()) }()
	if err := checkFormat(source); err != nil && !pebble.IsCorruptionError(err) {
		return kept, nil, err
	}
	target, err := openDatabase(to, options)
	if err != nil {
		return kept, nil, err
	}
	defer func() {
		// The new store is whole by its own count.
		err = errors.Join(err, target.Set(countKey, sum(kept.group).encode(), pebble.NoSync), target.Flush(), target.Close())
	}()

	var last []byte
	for start := []byte{}; start != nil; {
		it, err := source.NewIter(nil)
		if err != nil {
			return kept, nil, err
		}
		for ok := it.SeekGE(start); ok && err == nil; ok = it.Next() {
			last = append(last[:0], it.Key()...)
			if bytes.Equal(last, markKey) {
				kept.mark = decodeMark(it.Value())
			} else if bytes.Equal(last, countKey) {
				kept.count = decodeSum(it.Value())
			}
			err = target.Set(it.Key(), it.Value(), pebble.NoSync)
		}
		if damage := it.Close(); err != nil || !pebble.IsCorruptionError(damage) {
			return kept, losses, errors.Join(err, damage)
		}
		if bytes.Compare(last, start) > 0 {
			start = last
		}
		var next []byte
		start, next = pastDamage(source, start)
		losses = append(losses, fmt.Sprintf("what was stored between %s and %s", describe(last), describe(next)))
	}
	return kept, losses, nil
}

// pastDamage finds the least place after from at which the database can be read again, and the
// first key there. Taking keys as numbers, it gallops until a seek works and then bisects.
func pastDamage(db *pebble.DB, from []byte) (place, key []byte) {
	const width = 640 // longer than any key that holds two names
	low := new(big.Int).SetBytes(append(bytes.Clone(from), make([]byte, width)...)[:width])
	top := new(big.Int).Lsh(big.NewInt(1), 8*width)
	readable := func(n *big.Int) bool {
		if n.Cmp(top) >= 0 {
			return true
		}
		it, err := db.NewIter(nil)
		if err != nil {
			return false
		}
		at := n.FillBytes(make([]byte, width))
		var first []byte
		if it.SeekGE(at) {
			first = bytes.Clone(it.Key())
		}
		if it.Close() != nil {
			return false
		}
		place, key = at, first
		return true
	}
	high := new(big.Int)
	for step := big.NewInt(1); !readable(high.Add(low, step)); step.Lsh(step, 1) {
		low.Set(high)
	}
	for range 64 {
		if middle := new(big.Int).Add(low, high); readable(middle.Rsh(middle, 1)) {
			high = middle
		} else {
			low = middle
		}
	}
	return place, key
}

// describe names the part of the store that holds key, without any of the users' data.
func describe(key []byte) string {
	if len(key) == 0 {
		return "the edge of the store"
	}
	names := strings.SplitN(string(key[1:]), "\x00", 3)
	switch space := Space(key[0]); {
	case space == Journal && len(names) == 3:
		return fmt.Sprintf("the backlog of %q on transport %q", names[1], names[0])
	case space == Local:
		return fmt.Sprintf("the local stream %q", names[0])
	default:
		return map[Space]string{
			Catalog: "the catalog", DeadLetters: "the dead letters", State: "the gateways' state",
			Idempotency: "the idempotency keys", meta: "the store's header", LocalEnds: "the list of local streams",
			Notes: "the notes of rounds", Pending: "the index of pending requests",
		}[space]
	}
}
