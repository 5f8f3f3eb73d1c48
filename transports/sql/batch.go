package sql

import (
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"unicode/utf8"

	"headgate/internal/jsonscan"
	"headgate/protocol"
)

// batch is a round's records as values of one table's columns, cut into runs.
type batch struct {
	table   *table
	runs    []run
	cells   []cell // row after row
	text    []byte
	updates int64

	lastRun map[uint64]int // for each key's hash, how many runs there were once its row had one
	seed    maphash.Seed

	// The record in hand.
	values  [][]byte // JSON text, by column index
	columns []*column
	// The key last looked up, which the records of a request share.
	origin *protocol.Origin
	keyed  bool
	key    []*column
	keyErr error
}

// run is consecutive rows that one statement can apply: they have the same operation and columns,
// and no key comes twice.
type run struct {
	op      protocol.Op
	columns []*column
	keys    int // how many of the first columns are the key
	first   int // cell
	rows    int
}

func (r *run) sameShape(other *run) bool {
	return r.op == other.op && r.keys == other.keys && slices.Equal(r.columns, other.columns)
}

// cell is a value's place in the batch's text. It is NULL if end is negative.
type cell struct{ start, end int }

func (b *batch) reset(t *table) {
	if b.lastRun == nil {
		b.lastRun, b.seed = map[uint64]int{}, maphash.MakeSeed()
	}
	clear(b.lastRun)
	b.table, b.runs, b.cells, b.text, b.updates, b.origin = t, b.runs[:0], b.cells[:0], b.text[:0], 0, nil
	b.values = make([][]byte, len(t.columns))
}

// value returns the text of a row's ith column, and false for NULL.
func (b *batch) value(r *run, row, i int) ([]byte, bool) {
	c := b.cells[r.first+row*len(r.columns)+i]
	if c.end < 0 {
		return nil, false
	}
	return b.text[c.start:c.end], true
}

// item is a record with its value as a JSON object, and its schema's layout.
type item struct {
	*protocol.Record
	object []byte
	layout *layout
}

// add takes a record. While the table may still grow it returns
// errLacking for what is missing. Any other error is the record's own fault.
func (b *batch) add(r item, mayGrow bool) error {
	if b.origin != r.Origin || b.keyed != (r.Key != nil) {
		b.origin, b.keyed = r.Origin, r.Key != nil
		b.key, b.keyErr = b.table.keyFor(r.Record)
	}
	absent := !b.table.exists() || errors.Is(b.keyErr, errLacking)
	switch {
	case absent && r.Op != protocol.Add: // no row can have the key
		if r.Op == protocol.Update {
			b.updates++
		}
		return nil
	case absent && mayGrow:
		return errLacking
	case !b.table.exists():
		return errors.New("the record has no field to make a column of")
	case absent:
		return fmt.Errorf("the table %q needs a unique text column %q for this key", b.table.name, keyColumn)
	case b.keyErr != nil:
		return b.keyErr
	}
	if err := b.read(r, mayGrow); err != nil {
		return err
	}

	key := b.key
	if r.Key == nil && slices.ContainsFunc(key, func(c *column) bool { return isNull(b.values[c.index]) }) {
		key = nil // the database may fill its own key in
	}
	b.columns = append(b.columns[:0], key...)
	for _, c := range b.table.columns {
		// An add replaces the whole row, so it clears the columns that it does not mention.
		if (b.values[c.index] != nil || r.Op == protocol.Add && !c.filled) && !slices.Contains(key, c) {
			b.columns = append(b.columns, c)
		}
	}
	switch {
	case len(b.columns) == 0:
		return errors.New("the record has no value for any column")
	case r.Op == protocol.Update && len(b.columns) == len(key):
		return nil
	}
	return b.appendRow(r, len(key))
}

// read finds each field's column.
func (b *batch) read(r item, mayGrow bool) (err error) {
	clear(b.values)
	if r.Op == protocol.Delete {
		return nil
	}
	malformed := jsonscan.Members(r.object, func(name, value []byte) bool {
		switch c := b.table.find(name); {
		case c != nil && b.values[c.index] != nil:
			err = fmt.Errorf("two fields share the column %q", c.name)
		case c != nil:
			b.values[c.index] = value
		case mayGrow && wantsColumn(r, value):
			err = errLacking
		case !isNull(value):
			err = fmt.Errorf("the table %q has no column %.80q, and cannot be given it: create is off, or it has %d columns",
				b.table.name, name, maxColumns)
		}
		return err == nil
	})
	if malformed != nil {
		return errors.New("the record is not a JSON object")
	}
	return err
}

func (b *batch) appendRow(r item, keys int) error {
	if err := b.fillKey(r, b.columns[:keys]); err != nil {
		return err
	}
	first, start := len(b.cells), len(b.text)
	var hash uint64
	for i, c := range b.columns {
		at := cell{len(b.text), -1}
		if value := b.values[c.index]; !isNull(value) {
			var err error
			if b.text, err = c.appendValue(b.text, value); err != nil {
				b.cells = b.cells[:first]
				return fmt.Errorf("the column %q (%s) %w", c.name, c.typ, err)
			}
			at.end = len(b.text)
		}
		if b.cells = append(b.cells, at); i == keys-1 {
			hash = maphash.Bytes(b.seed, b.text[start:])
		}
	}

	n := len(b.runs)
	next := run{op: r.Op, columns: b.columns, keys: keys, first: first}
	if n == 0 || !next.sameShape(&b.runs[n-1]) || keys > 0 && b.lastRun[hash] == n {
		b.runs = append(b.runs, run{op: r.Op, columns: slices.Clone(b.columns), keys: keys, first: first})
		n++
	}
	b.runs[n-1].rows++
	b.lastRun[hash] = n
	if r.Op == protocol.Update {
		b.updates++
	}
	return nil
}

// fillKey takes from the record's key the columns that its value does not give. Only an add is
// identified by its own fields.
func (b *batch) fillKey(r item, key []*column) error {
	for i, c := range key {
		if r.Op == protocol.Add && !isNull(b.values[c.index]) {
			continue
		}
		parts, err := keyParts(r.Key, len(key))
		if err != nil {
			return err
		}
		if !utf8.Valid(parts[i]) {
			return errors.New("the key is not UTF-8 text")
		}
		b.values[c.index] = r.layout.keyValue(c.name, parts[i])
	}
	return nil
}

func isNull(value []byte) bool { return value == nil || value[0] == 'n' }
