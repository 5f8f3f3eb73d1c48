package sql

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"headgate/internal/sqlconn"
)

// maxLag bounds the work of counting the rows that remain.
const maxLag = 1_000_000

// query is SQL under construction. Values from rows are only ever its arguments.
type query struct {
	text string
	args []any
}

// bind adds an argument to compare with a column, and returns its placeholder. Placeholders must
// appear in the text in the order in which they were made.
func (s *source) bind(q *query, c *column, m mark) string {
	q.args = append(q.args, m.argument())
	switch {
	case s.db.Dialect == sqlconn.Postgres:
		return "$" + strconv.Itoa(len(q.args))
	case c.scale >= 0 && m[0] == 's': // MySQL compares a number with a string as floats
		return fmt.Sprintf("CAST(? AS DECIMAL(65, %d))", c.scale)
	}
	return "?"
}

// compare returns the condition that the cursor is after a place (">"), or at or after it (">=").
func (s *source) compare(q *query, operator string, p place) string {
	if p == nil {
		return "1 = 1"
	}
	columns := s.cursor[:len(p)]
	if s.db.Dialect != sqlconn.MySQL {
		values := make([]string, len(p))
		for i, m := range p {
			values[i] = s.bind(q, columns[i], m)
		}
		return fmt.Sprintf("(%s) %s (%s)", join(columns, ", ", (*column).reference), operator, strings.Join(values, ", "))
	}
	// MySQL uses no index for a comparison of rows.
	var text string
	last := len(p) - 1
	for i, c := range columns[:last] {
		text += fmt.Sprintf("(%s > %s OR %[1]s = %[3]s AND ", c.ref, s.bind(q, c, p[i]), s.bind(q, c, p[i]))
	}
	return text + columns[last].ref + " " + operator + " " + s.bind(q, columns[last], p[last]) + strings.Repeat(")", last)
}

func (s *source) notNull() string {
	return join(s.cursor, " AND ", func(c *column) string { return c.ref + " IS NOT NULL" })
}

// Where a row's first cursor column lies, against the horizon.
const (
	zoneSettled = iota // below it: no row can join these
	zoneEdge           // at it: more rows may tie with these
	zoneOpen           // above it: rows may still appear anywhere among these
)

// What a page's rows start with. The cursor's columns follow, and then the event's.
const (
	atZone = iota
	atBeyond
	atDeleted
	atCursor
)

// page selects the rows at and after from, in order.
func (s *source) page(from, horizon, furthest place, limit int) *query {
	q := &query{}
	first := s.cursor[0]
	zone, deleted := strconv.Itoa(zoneOpen), "1 = 0"
	if horizon != nil {
		zone = fmt.Sprintf("CASE WHEN %s < %s THEN %d WHEN %[1]s = %[4]s THEN %d ELSE %d END",
			first.ref, s.bind(q, first, horizon[0]), zoneSettled, s.bind(q, first, horizon[0]), zoneEdge, zoneOpen)
	}
	if s.DeletedWhen != "" {
		deleted = s.DeletedWhen + "\n"
	}
	selected := []string{zone, flag(s.compare(q, ">", furthest)), flag(deleted)}
	for _, c := range s.cursor {
		selected = append(selected, c.asMark)
	}
	for _, c := range s.columns {
		selected = append(selected, c.asValue)
	}
	q.text = fmt.Sprintf("SELECT %s%s WHERE %s AND %s ORDER BY %s LIMIT %d", strings.Join(selected, ", "), s.from,
		s.notNull(), s.compare(q, ">=", from), join(s.cursor, ", ", (*column).reference), limit)
	return q
}

func flag(condition string) string { return "CASE WHEN (" + condition + ") THEN 1 ELSE 0 END" }

// top returns the highest value of the first cursor column, or nil. It leaves out times in the
// future, since one such row would put all those written until then below the floor.
func (s *source) top(ctx context.Context) (place, error) {
	first, where := s.cursor[0], s.notNull()
	if first.latest != "" {
		where += " AND " + first.ref + " <= " + first.latest
	}
	value, err := s.one(ctx, &query{text: fmt.Sprintf("SELECT %s%s WHERE %s ORDER BY %s DESC LIMIT 1", first.asMark, s.from, where, first.ref)})
	if value == nil {
		return nil, err
	}
	return place{markOf(value, first)}, err
}

// countAfter counts the rows after a place, up to maxLag.
func (s *source) countAfter(ctx context.Context, p place) (int64, error) {
	q := &query{}
	q.text = fmt.Sprintf("SELECT count(*) FROM (SELECT 1 AS one%s WHERE %s AND %s LIMIT %d) AS rest", s.from, s.notNull(), s.compare(q, ">", p), maxLag)
	value, err := s.one(ctx, q)
	count, _ := value.(int64)
	return count, err
}

func (s *source) hasNullCursor(ctx context.Context) (bool, error) {
	anyNull := join(s.cursor, " OR ", func(c *column) string { return c.ref + " IS NULL" })
	value, err := s.one(ctx, &query{text: "SELECT 1" + s.from + " WHERE " + anyNull + " LIMIT 1"})
	return value != nil, err
}
