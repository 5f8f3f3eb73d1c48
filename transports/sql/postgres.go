package sql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"headgate/internal/sqlconn"
	"headgate/protocol"
)

const (
	// lockSpace is the first half of each advisory lock's key: "hgat".
	lockSpace = 0x68676174
	// maxNumericPrecision is the most that a numeric column can declare.
	maxNumericPrecision = 1000
)

type postgres struct{}

func (postgres) quote(name string) string { return sqlconn.Postgres.Quote(name) }

// begin lets one node at a time write a table: two that upsert the same keys in different orders
// would deadlock. The idle timeout frees the lock of a node that lost power. A commit is synced
// even where the default says otherwise, since the journal then drops its own copy.
func (postgres) begin(table string, timeout time.Duration) string {
	return fmt.Sprintf("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = %d; "+
		"SET LOCAL statement_timeout = %[1]d; SELECT pg_advisory_xact_lock(%d, %d); SET LOCAL lock_timeout = '5s'; "+
		"SELECT set_config('synchronous_commit', 'local', true) WHERE current_setting('synchronous_commit') = 'off'",
		min(timeout.Milliseconds(), math.MaxInt32), lockSpace, crc32.ChecksumIEEE([]byte(table))>>1)
}

// columnsQuery gives each type without its modifier or domain. A cast to varchar(5) would cut a
// value silently, where assigning it to the column is an error.
func (postgres) columnsQuery() string {
	return `SELECT c.relname, a.attname,
			format_type(CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.oid END, -1),
			CASE t.typtype WHEN 'd' THEN t.typtypmod ELSE a.atttypmod END,
			a.atthasdef OR a.attidentity <> ''
		FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid JOIN pg_type t ON t.oid = a.atttypid
		WHERE c.oid = to_regclass(quote_ident($1)) AND a.attnum > 0 AND NOT a.attisdropped
		ORDER BY a.attnum`
}

func (postgres) keysQuery() string {
	return `SELECT i.indexrelid::text, i.indisprimary, a.attname
		FROM pg_index i CROSS JOIN unnest(i.indkey) WITH ORDINALITY k(attnum, place)
			JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = k.attnum
		WHERE i.indrelid = to_regclass(quote_ident($1)) AND i.indisunique AND i.indisvalid AND i.indimmediate
			AND i.indpred IS NULL AND i.indexprs IS NULL AND k.place <= i.indnkeyatts
		ORDER BY i.indexrelid, k.place`
}

func (postgres) classify(c *column, modifier int) {
	c.strict = true
	switch c.typ {
	case "boolean":
		c.class = classBoolean
	case "real", "double precision":
		c.class = classFloat
	case "json", "jsonb":
		c.class = classJSON
	case "bytea":
		c.class = classBytes
	case "smallint", "integer", "bigint":
		c.class, c.rounds = classInteger, true
	case "numeric":
		// The scale is the low 11 bits, signed, after a header of 4.
		c.class, c.rounds, c.places = classDecimal, modifier >= 0, ((modifier-4)&0x7ff^0x400)-0x400
	case "date":
		c.class = classDate
	case "timestamp with time zone", "timestamp without time zone", "time with time zone", "time without time zone":
		c.zoneless = strings.HasSuffix(c.typ, "without time zone")
		if c.class, c.rounds, c.places = classTime, true, modifier; modifier < 0 {
			c.places = 6
		}
	default:
		if strings.HasSuffix(c.typ, "[]") {
			c.class = classArray
		}
	}
}

func (postgres) typeFor(f field) string {
	if f.kind == kindDecimal && f.precision > 0 && f.precision <= maxNumericPrecision {
		return fmt.Sprintf("numeric(%d,%d)", f.precision, f.scale)
	}
	return [...]string{
		kindText: "text", kindJSON: "jsonb", kindBytes: "bytea", kindBoolean: "boolean", kindInteger: "bigint",
		kindFloat: "double precision", kindNumber: "numeric", kindDecimal: "numeric", kindUUID: "uuid", kindDate: "date",
		kindTime: "time", kindInstant: "timestamptz", kindLocalTime: "timestamp",
	}[f.kind]
}

func (p postgres) indexKey(table string) string {
	return fmt.Sprintf("CREATE UNIQUE INDEX ON %s (%s)", p.quote(table), keyColumn)
}

// apply sends every run in one pipeline, each as one statement with an array for each column.
func (p postgres) apply(ctx context.Context, conn *sql.Conn, b *batch) (updated int64, err error) {
	var (
		pipeline  pgx.Batch
		statement string
		literal   []byte
	)
	for i := range b.runs {
		r := &b.runs[i]
		if i == 0 || !r.sameShape(&b.runs[i-1]) {
			statement = p.statement(b.table, r)
		}
		arrays := make([]any, len(r.columns))
		for j := range arrays {
			literal = appendArray(literal[:0], b, r, j)
			arrays[j] = string(literal)
		}
		if queued := pipeline.Queue(statement, arrays...); r.op == protocol.Update {
			queued.Exec(func(tag pgconn.CommandTag) error {
				updated += tag.RowsAffected()
				return nil
			})
		}
	}
	err = conn.Raw(func(raw any) error { return raw.(*stdlib.Conn).Conn().SendBatch(ctx, &pipeline).Close() })
	return updated, err
}

// appendArray appends the literal of a text array that holds one column of a run.
func appendArray(dst []byte, b *batch, r *run, column int) []byte {
	dst = append(dst, '{')
	for row := range r.rows {
		text, ok := b.value(r, row, column)
		if !ok {
			dst = append(dst, "NULL,"...)
			continue
		}
		dst = append(dst, '"')
		for _, c := range text {
			if c == '"' || c == '\\' {
				dst = append(dst, '\\')
			}
			dst = append(dst, c)
		}
		dst = append(dst, '"', ',')
	}
	dst[len(dst)-1] = '}'
	return dst
}

func (p postgres) statement(t *table, r *run) string {
	source := fmt.Sprintf("unnest(%s) AS u(%s)",
		list(r.columns, ", ", func(i int, _ *column) string { return fmt.Sprintf("$%d::text[]", i+1) }),
		list(r.columns, ", ", func(i int, _ *column) string { return fmt.Sprintf("c%d", i) }))
	where := r.equate(0, r.keys, "t.", " AND ", p.cast)
	switch r.op {
	case protocol.Delete:
		return fmt.Sprintf("DELETE FROM %s AS t USING %s WHERE %s", t.quoted, source, where)
	case protocol.Update:
		return fmt.Sprintf("UPDATE %s AS t SET %s FROM %s WHERE %s", t.quoted, r.equate(r.keys, len(r.columns), "", ", ", p.cast), source, where)
	default:
		return fmt.Sprintf("INSERT INTO %s AS t (%s) SELECT %s FROM %s%s", t.quoted, names(r.columns), list(r.columns, ", ", p.cast), source, r.onConflict())
	}
}

// cast reads the ith array's text as the column's type, whose name the database itself quoted.
func (postgres) cast(i int, c *column) string {
	switch c.class {
	case classBytes:
		return fmt.Sprintf("decode(u.c%d, 'base64')", i)
	case classInteger: // 7.0 and 1e3 are whole numbers too
		return fmt.Sprintf("u.c%d::numeric::%s", i, c.typ)
	case classArray:
		return fmt.Sprintf("CASE WHEN u.c%d IS NOT NULL THEN ARRAY(SELECT jsonb_array_elements_text(u.c%[1]d::jsonb))::%s END", i, c.typ)
	default:
		return fmt.Sprintf("u.c%d::%s", i, c.typ)
	}
}

func (postgres) blamesRow(err error) bool {
	// Cardinality, data, constraints, a view's check, size limits, a trigger's RAISE, and a
	// generated column.
	refusals := []string{"21", "22", "23", "44", "54", "P0001", "428C9"}
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.ContainsFunc(refusals, func(code string) bool { return strings.HasPrefix(refusal.Code, code) })
}

func (postgres) probe(ctx context.Context, db *sqlconn.DB, tables []string, create bool) (errs []error) {
	for _, name := range append([]string{roundsTable}, tables...) {
		var exists, mayCreate, readOnly bool
		var denied string
		err := db.QueryRowContext(ctx, `SELECT t IS NOT NULL, coalesce(has_schema_privilege(current_schema(), 'CREATE'), false),
				current_setting('transaction_read_only')::boolean,
				array_to_string(ARRAY(SELECT p FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) p WHERE NOT has_table_privilege(t, p)), ', ')
			FROM to_regclass(quote_ident($1)) t`, name).Scan(&exists, &mayCreate, &readOnly, &denied)
		switch {
		case err != nil:
			return append(errs, err)
		case readOnly:
			return append(errs, errors.New("the database is read-only"))
		case denied != "":
			errs = append(errs, fmt.Errorf("the user lacks %s on the table %q", denied, name))
		case !exists && !create && name != roundsTable:
			errs = append(errs, errNoTable(name))
		case !exists && !mayCreate:
			errs = append(errs, fmt.Errorf("the table %q does not exist, and the user may not create it", name))
		}
	}
	return errs
}
