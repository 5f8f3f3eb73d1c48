package sql

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"time"

	"headgate/internal/sqlconn"
)

// dialect is what differs between databases.
type dialect interface {
	quote(name string) string
	// begin starts a transaction that no other node's writer of the table runs beside.
	begin(table string, timeout time.Duration) string
	// columnsQuery lists, for the table named $1: that name as it is stored, and each column's
	// name, type, type modifier and whether the database fills it in.
	columnsQuery() string
	// keysQuery lists each unique key's name and whether it is primary, once for each of its
	// columns, in order, with the column's name.
	keysQuery() string
	// classify sets the column's class and places from its type.
	classify(c *column, modifier int)
	// typeFor returns the type of a new column.
	typeFor(f field) string
	// indexKey makes keyColumn unique.
	indexKey(table string) string
	// apply runs the batch, and returns how many of its updates found a row.
	apply(ctx context.Context, conn *sql.Conn, b *batch) (updated int64, err error)
	// blamesRow reports whether an error is about the rows, rather than the database or access.
	blamesRow(err error) bool
	probe(ctx context.Context, db *sqlconn.DB, tables []string, create bool) []error
}

// list joins the text that each column gives.
func list(columns []*column, separator string, text func(i int, c *column) string) string {
	parts := make([]string, len(columns))
	for i, c := range columns {
		parts[i] = text(i, c)
	}
	return strings.Join(parts, separator)
}

func names(columns []*column) string {
	return list(columns, ", ", func(_ int, c *column) string { return c.quoted })
}

// equate sets or compares the run's columns from..to, given the expression for each one's value.
func (r *run) equate(from, to int, prefix, separator string, value func(i int, c *column) string) string {
	return list(r.columns[from:to], separator, func(i int, c *column) string {
		return prefix + c.quoted + " = " + value(from+i, c)
	})
}

// onConflict makes the run's insert replace the row that has the same key.
func (r *run) onConflict() string {
	switch r.keys {
	case 0:
		return ""
	case len(r.columns):
		return fmt.Sprintf(" ON CONFLICT (%s) DO NOTHING", names(r.columns))
	}
	return fmt.Sprintf(" ON CONFLICT (%s) DO UPDATE SET %s", names(r.columns[:r.keys]),
		r.equate(r.keys, len(r.columns), "", ", ", func(_ int, c *column) string { return "excluded." + c.quoted }))
}
