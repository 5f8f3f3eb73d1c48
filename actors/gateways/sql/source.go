package sql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"headgate/internal/sqlconn"
)

// source is the table or query, with its columns as they were last described.
type source struct {
	*options
	db       *sqlconn.DB
	from     string
	columns  []*column // those that make the event
	cursor   []*column
	listedAt time.Time // when open transactions were last listed
}

func newSource(o *options, db *sqlconn.DB) *source {
	from := "(" + o.Query + "\n)" // the query may end in a comment
	if o.Table != "" {
		parts := strings.Split(o.Table, ".")
		for i, part := range parts {
			parts[i] = db.Dialect.Quote(part)
		}
		from = strings.Join(parts, ".")
	}
	return &source{options: o, db: db, from: " FROM " + from + " AS source"}
}

// describe reads the source's columns, and finds those that the options name.
func (s *source) describe(ctx context.Context) error {
	all, err := s.allColumns(ctx)
	if err != nil {
		if s.db.File != "" {
			err = fmt.Errorf("%s: %w", s.db.File, err)
		}
		return err
	}
	var errs []error
	find := func(option, name string) *column {
		at := slices.IndexFunc(all, func(c *column) bool { return c.name == name })
		if at < 0 {
			at = slices.IndexFunc(all, func(c *column) bool { return strings.EqualFold(c.name, name) })
		}
		if at < 0 {
			errs = append(errs, fmt.Errorf("%s names the column %q, and the source has only %s", option, name,
				join(all, ", ", func(c *column) string { return c.name })))
			return &column{}
		}
		return all[at]
	}

	s.cursor, s.columns = nil, slices.Clone(all)
	for _, name := range s.Cursor {
		c := find("cursor", name)
		// MySQL sorts these one way and compares them another.
		if s.db.Dialect == sqlconn.MySQL && slices.Contains([]string{"FLOAT", "ENUM", "SET", "BIT"}, c.typ) {
			errs = append(errs, fmt.Errorf("the column %q is a %s, which cannot be part of a cursor", name, c.typ))
		}
		s.cursor = append(s.cursor, c)
	}
	for _, name := range s.Omit {
		omitted := find("omit", name)
		s.columns = slices.DeleteFunc(s.columns, func(c *column) bool { return c == omitted })
	}
	for _, name := range slices.Sorted(maps.Keys(s.Types)) {
		find("types", name).declare(s.db.Dialect, declaredClasses[s.Types[name]])
	}
	return errors.Join(errs...)
}

func (s *source) allColumns(ctx context.Context) ([]*column, error) {
	var all []*column
	err := s.query(ctx, &query{text: "SELECT *" + s.from + " LIMIT 0"}, func(rows *sql.Rows) error {
		types, err := rows.ColumnTypes()
		for _, typ := range types {
			all = append(all, newColumn(s.db.Dialect, typ))
		}
		return err
	})
	return all, err
}

func (s *source) query(ctx context.Context, q *query, read func(*sql.Rows) error) error {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(s.Timeout))
	defer cancel()
	rows, err := s.db.QueryContext(ctx, q.text, q.args...)
	if err == nil {
		defer rows.Close()
		err = errors.Join(read(rows), rows.Err())
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("a query took over %s; the cursor's columns need an index: %w", time.Duration(s.Timeout), err)
	}
	return err
}

// each visits a query's rows until visit returns false.
func (s *source) each(ctx context.Context, q *query, visit func(row []any) bool) error {
	return s.query(ctx, q, func(rows *sql.Rows) error {
		names, err := rows.Columns()
		row, into := make([]any, len(names)), make([]any, len(names))
		for i := range row {
			into[i] = &row[i]
		}
		for more := true; err == nil && more && rows.Next(); {
			err = rows.Scan(into...)
			more = err == nil && visit(row)
		}
		return err
	})
}

// one returns the first value of a query's first row, or nil.
func (s *source) one(ctx context.Context, q *query) (value any, err error) {
	err = s.each(ctx, q, func(row []any) bool {
		value = row[0]
		return true
	})
	return value, err
}

func join(columns []*column, separator string, text func(*column) string) string {
	parts := make([]string, len(columns))
	for i, c := range columns {
		parts[i] = text(c)
	}
	return strings.Join(parts, separator)
}
