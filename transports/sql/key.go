package sql

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"headgate/protocol"
)

// errLacking means that the table needs to be created or extended before it can take a record.
var errLacking = errors.New("the table lacks something")

// keyFields returns the top-level fields that a record's key was made of, if it was made of those.
func keyFields(r *protocol.Record) []string {
	if r.Key == nil || slices.ContainsFunc(r.KeyPaths, func(path string) bool { return strings.ContainsAny(path, ".[") }) {
		return nil
	}
	return r.KeyPaths
}

// keyFor returns the columns that find a record's row: none, if it is simply appended. It returns
// errLacking if the table needs keyColumn.
func (t *table) keyFor(r *protocol.Record) ([]*column, error) {
	if r.Key == nil {
		return t.primary, nil
	}
	fields := keyFields(r)
	if key := t.uniqueOn(fields...); key != nil {
		return key, nil
	}
	if key := t.uniqueOn(keyColumn); key != nil {
		return key, nil
	}
	switch {
	case len(fields) > 0:
		return nil, fmt.Errorf("the record's key is (%s), and the table %q has no primary key or unique index on that; create one",
			strings.Join(fields, ", "), t.name)
	case len(r.KeyPaths) == 0 && t.primary != nil:
		return t.primary, nil
	}
	return nil, errLacking
}

// keyParts cuts a key into the text of each of its n columns.
func keyParts(key []byte, n int) ([][]byte, error) {
	if n == 1 {
		return [][]byte{key}, nil
	}
	parts := bytes.SplitN(key, []byte("|"), n+1)
	if len(parts) != n {
		return nil, fmt.Errorf("the table's key has %d columns, so a key needs as many parts, joined by |", n)
	}
	return parts, nil
}
