package sql

import (
	"context"
	"database/sql"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"math/big"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"headgate/internal/jsonscan"
	"headgate/internal/sqlconn"
	"headgate/protocol"
)

// errMisfit marks a value that SQLite would have stored as something else.
var errMisfit = errors.New("cannot hold the value exactly")

type sqlite struct{}

func (sqlite) quote(name string) string { return sqlconn.SQLite.Quote(name) }

func (sqlite) begin(string, time.Duration) string { return "BEGIN IMMEDIATE" }

func (sqlite) columnsQuery() string {
	return `SELECT t.name, c.name, upper(c.type), 0, c.dflt_value IS NOT NULL OR c.pk > 0
		FROM sqlite_schema t, pragma_table_info(t.name) c
		WHERE t.type = 'table' AND t.name = $1 COLLATE NOCASE ORDER BY c.cid`
}

func (sqlite) keysQuery() string {
	return `SELECT name, is_primary, member FROM (
			SELECT '' AS name, 1 AS is_primary, name AS member, pk AS place FROM pragma_table_info($1) WHERE pk > 0
			UNION ALL
			SELECT i.name, 0, coalesce(c.name, ''), c.seqno FROM pragma_index_list($1) i, pragma_index_info(i.name) c
			WHERE i."unique" AND NOT i.partial AND i.origin <> 'pk'
		) ORDER BY name, place`
}

// classify follows the order in which SQLite gives a declared type its affinity.
func (sqlite) classify(c *column, _ int) {
	has := func(part string) bool { return strings.Contains(c.typ, part) }
	switch {
	case has("INT"):
		c.class = classInteger
	case has("JSON"):
		c.class = classJSON
	case has("CHAR") || has("CLOB") || has("TEXT"):
		c.class = classText
	case has("BLOB"):
		c.class = classBytes
	case has("REAL") || has("FLOAT") || has("DOUBLE"):
		c.class = classFloat
	case has("BOOL"):
		c.class = classBoolean
	default:
		c.class = classDecimal
	}
}

// typeFor keeps decimals and JSON in columns of text affinity, where SQLite leaves digits alone.
func (sqlite) typeFor(f field) string {
	return [...]string{
		kindText: "TEXT", kindJSON: "JSON TEXT", kindBytes: "BLOB", kindBoolean: "BOOLEAN", kindInteger: "INTEGER",
		kindFloat: "REAL", kindNumber: "NUMERIC", kindDecimal: "TEXT", kindUUID: "TEXT", kindDate: "TEXT",
		kindTime: "TEXT", kindInstant: "TEXT", kindLocalTime: "TEXT",
	}[f.kind]
}

func (s sqlite) indexKey(table string) string {
	return fmt.Sprintf("CREATE UNIQUE INDEX %s ON %s (%s)", s.quote("_headgate_key_"+table), s.quote(table), keyColumn)
}

func (s sqlite) apply(ctx context.Context, conn *sql.Conn, b *batch) (updated int64, err error) {
	for runs := b.runs; len(runs) > 0 && err == nil; {
		n := 1
		for n < len(runs) && runs[n].sameShape(&runs[0]) {
			n++
		}
		var changed int64
		if changed, err = s.applyAlike(ctx, conn, b, runs[:n]); runs[0].op == protocol.Update {
			updated += changed
		}
		runs = runs[n:]
	}
	return updated, err
}

// applyAlike executes one statement for each row of runs that have the same shape.
func (s sqlite) applyAlike(ctx context.Context, conn *sql.Conn, b *batch, runs []run) (changed int64, err error) {
	statement, err := conn.PrepareContext(ctx, s.statement(b.table, &runs[0]))
	if err != nil {
		return 0, err
	}
	defer statement.Close()
	// The driver starts a goroutine for each call that can be cancelled.
	steady := context.WithoutCancel(ctx)
	args := make([]any, len(runs[0].columns))
	for _, r := range runs {
		for row := range r.rows {
			for i, c := range r.columns {
				args[i] = nil
				if text, ok := b.value(&r, row, i); ok {
					if args[i], err = s.bind(c, string(text)); err != nil {
						return 0, fmt.Errorf("the column %q (%s) %w", c.name, c.typ, errMisfit)
					}
				}
			}
			result, err := statement.ExecContext(steady, args...)
			if err != nil {
				return 0, err
			}
			n, err := result.RowsAffected()
			if err := errors.Join(err, ctx.Err()); err != nil {
				return 0, err
			}
			changed += n
		}
	}
	return changed, nil
}

func (sqlite) statement(t *table, r *run) string {
	parameter := func(i int, _ *column) string { return "?" + strconv.Itoa(i+1) }
	where := r.equate(0, r.keys, "", " AND ", parameter)
	switch r.op {
	case protocol.Delete:
		return fmt.Sprintf("DELETE FROM %s WHERE %s", t.quoted, where)
	case protocol.Update:
		return fmt.Sprintf("UPDATE %s SET %s WHERE %s", t.quoted, r.equate(r.keys, len(r.columns), "", ", ", parameter), where)
	default:
		return fmt.Sprintf("INSERT INTO %s AS t (%s) VALUES (%s)%s", t.quoted, names(r.columns), list(r.columns, ", ", parameter), r.onConflict())
	}
}

// bind gives a value its storage class, since SQLite's own conversions never fail and may round.
func (sqlite) bind(c *column, text string) (any, error) {
	switch {
	case c.class == classText || c.class == classJSON:
		return text, nil
	case c.class == classBytes:
		return base64.StdEncoding.DecodeString(text)
	case c.class != classFloat && (text == "true" || text == "false"):
		return text == "true", nil
	case c.class == classDecimal && jsonscan.Number([]byte(text), 0) != len(text): // in DATETIME, say, or no type
		return text, nil
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n, nil
	}
	f, err := strconv.ParseFloat(text, 64)
	switch {
	case err != nil:
		return nil, err
	case c.class == classFloat && text == "NaN": // SQLite would store NULL
		return text, nil
	case c.class == classFloat:
		return f, nil
	}
	return exactNumber(text, f, c.class == classDecimal)
}

// exactNumber returns text as an int64, or else as f if that reads back as the same decimal.
func exactNumber(text string, f float64, fractions bool) (any, error) {
	const reach = 400 // beyond any float64, and small enough for exact arithmetic to be quick
	if len(text) > reach || places([]byte(text), true) > reach {
		return nil, errMisfit
	}
	exact, ok := new(big.Rat).SetString(text)
	if ok && exact.IsInt() && exact.Num().IsInt64() {
		return exact.Num().Int64(), nil
	}
	if back, finite := new(big.Rat).SetString(strconv.FormatFloat(f, 'g', -1, 64)); ok && finite && fractions && back.Cmp(exact) == 0 {
		return f, nil
	}
	return nil, errMisfit
}

func (sqlite) blamesRow(err error) bool {
	if refusal, ok := errors.AsType[*driver.Error](err); ok {
		primary := refusal.Code() & 0xff
		return primary == codes.SQLITE_CONSTRAINT || primary == codes.SQLITE_MISMATCH || primary == codes.SQLITE_TOOBIG
	}
	return errors.Is(err, errMisfit)
}

// probe only reads, since a connection for writing would create the file.
func (sqlite) probe(ctx context.Context, db *sqlconn.DB, tables []string, create bool) (errs []error) {
	if _, err := os.Stat(db.File); errors.Is(err, fs.ErrNotExist) && create {
		if _, err := os.Stat(filepath.Dir(db.File)); err != nil {
			return []error{err}
		}
		return nil
	}
	reader, err := sqlconn.Open(protocol.Env{}, "sqlite:"+db.File, nil, sqlconn.Read)
	if err != nil {
		return []error{err}
	}
	defer reader.Close()
	for _, name := range append([]string{roundsTable}, tables...) {
		var exists bool
		if err := reader.QueryRowContext(ctx, "SELECT count(*) > 0 FROM sqlite_schema WHERE name = $1", name).Scan(&exists); err != nil {
			return append(errs, fmt.Errorf("%s: %w", db.File, err))
		}
		if !exists && !create && name != roundsTable {
			errs = append(errs, errNoTable(name))
		}
	}
	return errs
}
