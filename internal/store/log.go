package store

import (
	"bytes"
	"encoding/binary"
	"fmt"
)

// Log is a list that only grows, in a key space of its own. A key is the entry's number.
type Log struct {
	store *Store
	space Space
}

// Log returns the list in a space.
func (s *Store) Log(space Space) Log { return Log{s, space} }

func (l Log) key(number uint64) []byte { return binary.BigEndian.AppendUint64(l.space.Key(), number) }

// Load returns every entry, in order.
func (l Log) Load() (entries [][]byte, err error) {
	whole := true
	err = l.store.Scan(l.space.Key(), After(l.space.Key()), func(key, value []byte) bool {
		whole = bytes.Equal(key, l.key(uint64(len(entries))))
		entries = append(entries, bytes.Clone(value))
		return whole
	})
	if err == nil && !whole {
		err = fmt.Errorf("the store in %s has lost entry %d of %s: restore the data directory from a copy", l.store.dir, len(entries)-1, describe(l.space.Key()))
	}
	return entries, err
}

// Append adds entries in one commit, and waits until they are durable. Calls must not overlap.
func (l Log) Append(entries ...[]byte) error {
	last, _, err := l.store.Last(l.space.Key())
	if err != nil {
		return err
	}
	var next uint64
	if last != nil {
		next = binary.BigEndian.Uint64(last[1:]) + 1
	}
	l.store.Write(func(w Batch) {
		for i, entry := range entries {
			w.Set(l.key(next+uint64(i)), entry)
		}
	})
	return nil
}
