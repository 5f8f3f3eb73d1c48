package sql

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"headgate/internal/jsonscan"
	"headgate/protocol"
)

// wantsColumn reports whether a field that has no column should get one. Without a schema, a null
// does not tell its type.
func wantsColumn(r item, value []byte) bool {
	return r.Format == protocol.Avro || !isNull(value)
}

// growth returns the statements that give a table what the round's records need.
func (s *sink) growth(t *table) []string {
	var (
		definitions []string
		first       *protocol.Record // the first add, whose key a new table gets
		needsKey    bool
		added       = fieldNames{}
	)
	define := func(name string, f field) {
		added[strings.ToLower(name)] = name
		definitions = append(definitions, s.dialect.quote(name)+" "+s.dialect.typeFor(f))
	}
	for _, r := range s.items {
		if r.Op == protocol.Delete {
			continue
		}
		if r.Op == protocol.Add {
			if first == nil {
				first = r.Record
			}
			_, err := t.keyFor(r.Record)
			needsKey = needsKey || t.exists() && errors.Is(err, errLacking)
		}
		// What is skipped here, a malformed value included, is refused when the record is added.
		_ = jsonscan.Members(r.object, func(member, value []byte) bool {
			name := string(member)
			if t.find(member) == nil && added[strings.ToLower(name)] == "" && wantsColumn(r, value) &&
				checkColumnName(name) == nil && len(t.columns)+len(added) < maxColumns {
				define(name, r.layout.field(name, value))
			}
			return true
		})
	}

	var primary []string
	if !t.exists() && first != nil && first.Key != nil {
		for _, name := range keyFields(first) {
			primary = append(primary, s.dialect.quote(added[strings.ToLower(name)]))
		}
		if needsKey = len(primary) == 0 || slices.Contains(primary, s.dialect.quote("")); needsKey {
			primary = nil
		}
	}
	if needsKey && t.exact[keyColumn] == nil {
		define(keyColumn, field{kind: kindText})
	}
	statements := t.define(definitions, primary)
	if needsKey {
		statements = append(statements, s.dialect.indexKey(t.name))
	}
	return statements
}

// define creates the table with the given columns, or adds them to it.
func (t *table) define(columns, primary []string) (statements []string) {
	if t.exists() || len(columns) == 0 {
		for _, column := range columns {
			statements = append(statements, fmt.Sprintf("ALTER TABLE %s ADD COLUMN %s", t.quoted, column))
		}
		return statements
	}
	if primary != nil {
		columns = append(columns, fmt.Sprintf("PRIMARY KEY (%s)", strings.Join(primary, ", ")))
	}
	return []string{fmt.Sprintf("CREATE TABLE %s (%s)", t.quoted, strings.Join(columns, ", "))}
}
