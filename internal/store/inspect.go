package store

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2"
)

// extent is how much of its history a database holds: its newest mark, and how many groups.
type extent struct {
	mark
	count sum
}

// gap describes the groups that are missing before the newest.
func (e extent) gap() []string {
	if missing := e.group - int64(e.count); missing > 0 {
		return []string{fmt.Sprintf("%d synced writes, made before %s", missing, e.time())}
	}
	return nil
}

// shortOf describes the groups that are missing after the newest.
func (e extent) shortOf(seen mark) []string {
	if seen.group > e.group {
		return []string{seen.lossSince(e.mark)}
	}
	return nil
}

// inspect returns the newest mark of a store that may be opened. It only reads, because opening
// to write deletes the files that a damaged store no longer knows of.
func (s *Store) inspect() (mark, error) {
	kept, err := readExtent(databaseDir(s.options.FS, s.dir), s.options)
	if err != nil {
		return mark{}, s.explain(err)
	}
	if losses := append(kept.gap(), kept.shortOf(s.witness.seen)...); losses != nil {
		return mark{}, fmt.Errorf("the store in %s is damaged: it has lost %s; %s", s.dir, strings.Join(losses, ", and "), s.remedy())
	}
	return kept.mark, nil
}

func readExtent(dir string, o Options) (_ extent, err error) {
	if _, err := o.FS.Stat(dir); errors.Is(err, os.ErrNotExist) {
		return extent{}, nil
	}
	db, err := pebble.Open(dir, readOnlyOptions(o))
	if errors.Is(err, pebble.ErrDBDoesNotExist) {
		return extent{}, nil
	} else if err != nil {
		return extent{}, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if err := checkFormat(db); err != nil {
		return extent{}, err
	}
	newest, err := get(db, markKey)
	if err != nil {
		return extent{}, err
	}
	count, err := get(db, countKey)
	return extent{decodeMark(newest), decodeSum(count)}, err
}

func readOnlyOptions(o Options) *pebble.Options {
	options := pebbleOptions(o)
	options.ReadOnly, options.EventListener.DataCorruption = true, func(pebble.DataCorruptionInfo) {}
	return options
}

// checkFormat passes a database of this format, and one so new that it has none yet.
func checkFormat(db *pebble.DB) error {
	text, err := get(db, formatKey)
	if err == nil && text != nil && string(text) != strconv.Itoa(Format) {
		return fmt.Errorf("it has format %s, and this Headgate reads format %d: run the newer Headgate that wrote it", text, Format)
	}
	return err
}
