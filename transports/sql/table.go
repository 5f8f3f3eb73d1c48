package sql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// class says how a JSON value becomes a column's value.
type class uint8

const (
	classText class = iota // a string's content or any other value's JSON, for the database to read
	classJSON
	classArray
	classBytes
	classBoolean
	classInteger
	classDecimal
	classFloat
	classDate
	classTime
)

type column struct {
	name, quoted string
	typ          string
	index        int
	class        class
	places       int // digits kept after the point, if rounds
	rounds       bool
	zoneless     bool // of a time: the database would ignore a value's offset
	strict       bool // it takes only values of its class, as in PostgreSQL
	// filled columns get a value from the database, and are left alone by a record that lacks them.
	filled bool
}

// table is a destination's shape. One that does not exist has no columns.
type table struct {
	name, quoted string
	columns      []*column
	exact        map[string]*column
	folded       map[string]*column
	primary      []*column
	unique       [][]*column // the primary key among them
}

func (t *table) exists() bool { return len(t.columns) > 0 }

// find returns a field's column: the one with its very name, or else one that differs in case, as
// the columns of a table made without quotes do.
func (t *table) find(name []byte) *column {
	if c := t.exact[string(name)]; c != nil {
		return c
	}
	return t.folded[strings.ToLower(string(name))]
}

// uniqueOn returns the named columns, if together they are a unique key.
func (t *table) uniqueOn(fields ...string) []*column {
	columns := make([]*column, len(fields))
	for i, name := range fields {
		columns[i] = t.find([]byte(name))
	}
	for _, key := range t.unique {
		if len(key) == len(columns) && !slices.ContainsFunc(key, func(c *column) bool { return c == nil || !slices.Contains(columns, c) }) {
			return columns
		}
	}
	return nil
}

func describe(ctx context.Context, conn *sql.Conn, d dialect, name string) (*table, error) {
	t := &table{name: name, quoted: d.quote(name), exact: map[string]*column{}, folded: map[string]*column{}}
	err := eachRow(ctx, conn, d.columnsQuery(), name, func(rows *sql.Rows) error {
		var stored string
		var modifier int
		c := &column{index: len(t.columns)}
		if err := rows.Scan(&stored, &c.name, &c.typ, &modifier, &c.filled); err != nil {
			return err
		}
		if stored != name {
			return fmt.Errorf("the table %q is in the way, since the database ignores case; set the ingestor's destination", stored)
		}
		c.quoted, c.filled = d.quote(c.name), c.filled || c.name == keyColumn
		d.classify(c, modifier)
		t.columns, t.exact[c.name], t.folded[strings.ToLower(c.name)] = append(t.columns, c), c, c
		return nil
	})
	if err != nil || !t.exists() {
		return t, err
	}
	var current string
	return t, eachRow(ctx, conn, d.keysQuery(), name, func(rows *sql.Rows) error {
		var key, member string
		var primary bool
		if err := rows.Scan(&key, &primary, &member); err != nil {
			return err
		}
		if len(t.unique) == 0 || key != current {
			t.unique, current = append(t.unique, nil), key
		}
		last := &t.unique[len(t.unique)-1]
		if *last = append(*last, t.exact[member]); primary {
			t.primary = *last
		}
		return nil
	})
}

func eachRow(ctx context.Context, conn *sql.Conn, query, argument string, visit func(*sql.Rows) error) error {
	rows, err := conn.QueryContext(ctx, query, argument)
	if err != nil {
		return err
	}
	defer rows.Close()
	for err == nil && rows.Next() {
		err = visit(rows)
	}
	return errors.Join(err, rows.Err())
}
