package store

import (
	"bytes"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2"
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
	losses, err = copyMending(current, scratch, options)
	if err != nil {
		return nil, err
	}
	kept, unreadable, err := copyReadable(scratch, rebuilt, options)
	if err != nil {
		return nil, err
	}
	losses = append(losses, unreadable...)
	if len(losses) == 0 { // or else the gap is among them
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

// copyReadable copies every key that can be read into a new database.
func copyReadable(from, to string, options Options) (kept extent, losses []string, err error) {
	mended := readOnlyOptions(options)
	mended.DisableConsistencyCheck = true // a table that was replaced has another size
	source, err := pebble.Open(from, mended)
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
	for start := []byte{0}; start != nil; {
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
	// Each failed seek is slow, so the search is no finer than eight bytes past the end of the key.
	high, finest := new(big.Int), new(big.Int).Lsh(big.NewInt(1), uint(8*max(0, width-len(bytes.TrimRight(from, "\x00"))-8)))
	for step := new(big.Int).Set(finest); !readable(high.Add(low, step)); step.Lsh(step, 4) {
		low.Set(high)
	}
	for i := 0; i < 64 && new(big.Int).Sub(high, low).Cmp(finest) > 0; i++ {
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
