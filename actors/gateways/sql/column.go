package sql

import (
	"bytes"
	"database/sql"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"headgate/internal/jsonscan"
	"headgate/internal/sqlconn"
)

// class says how a column's values become JSON.
type class uint8

const (
	classText class = iota
	classOwn        // by each value's own type, as SQLite stores it
	classJSON
	classBytes
	classBoolean
	classDigits // a number that arrives as text
	classLocalTime
	classInstant
)

// declaredClasses are the values of the option "types".
var declaredClasses = map[string]class{"json": classJSON, "boolean": classBoolean}

type column struct {
	name, typ string
	class     class
	scale     int64 // of a MySQL number that may arrive as text; otherwise -1

	// SQL expressions.
	ref     string
	asValue string
	asMark  string
	latest  string // of a time: the latest that can have been written by now
}

func (c *column) reference() string { return c.ref }

func newColumn(d sqlconn.Dialect, t *sql.ColumnType) *column {
	ref := "source." + d.Quote(t.Name())
	c := &column{name: t.Name(), typ: t.DatabaseTypeName(), scale: -1, ref: ref, asValue: ref, asMark: ref}
	switch d {
	case sqlconn.Postgres:
		c.fromPostgres()
	case sqlconn.MySQL:
		c.fromMySQL(t)
	case sqlconn.SQLite:
		c.fromSQLite()
	}
	return c
}

// fromPostgres leaves the JSON to the server, which knows every type. A time without a zone may be
// local, and no zone is more than 14 hours ahead of UTC.
func (c *column) fromPostgres() {
	c.class, c.asValue, c.asMark = classJSON, "to_json("+c.ref+")::text", c.ref+"::text"
	switch c.typ {
	case "BYTEA":
		c.class, c.asValue = classBytes, c.ref
	case "TIMESTAMPTZ":
		c.latest = "now()"
	case "TIMESTAMP", "DATE":
		c.latest = "localtimestamp + interval '14 hours'"
	}
}

func (c *column) fromMySQL(t *sql.ColumnType) {
	switch {
	case c.typ == "JSON":
		c.class = classJSON
	case c.typ == "BIT":
		c.class, c.asValue = classDigits, "CAST("+c.ref+" AS UNSIGNED)"
	case c.typ == "DECIMAL" || strings.HasSuffix(c.typ, "INT"):
		_, c.scale, _ = t.DecimalSize()
		c.class = classDigits
	case c.typ == "TIMESTAMP":
		c.class, c.latest = classInstant, "now(6)"
	case c.typ == "DATETIME" || c.typ == "DATE":
		c.class, c.latest = classLocalTime, "now(6) + INTERVAL 14 HOUR"
	case strings.HasSuffix(c.typ, "BLOB") || strings.HasSuffix(c.typ, "BINARY") || c.typ == "GEOMETRY" || c.typ == "VECTOR":
		c.class = classBytes
	}
}

// fromSQLite hides the declared type behind a unary plus, or the driver would parse and reword times.
func (c *column) fromSQLite() {
	c.class, c.asValue, c.asMark = classOwn, "+"+c.ref, "+"+c.ref
	if strings.Contains(c.typ, "JSON") {
		c.class = classJSON
	} else if strings.HasPrefix(c.typ, "BOOL") {
		c.class = classBoolean
	}
}

// declare overrides the class with one from the options.
func (c *column) declare(d sqlconn.Dialect, declared class) {
	if c.class = declared; d == sqlconn.Postgres {
		c.asValue = c.ref + "::text"
	}
}

// appendJSON appends a value. One that has no JSON form is appended as a string, with an error.
func (c *column) appendJSON(dst []byte, value any) ([]byte, error) {
	switch v := value.(type) {
	case nil:
		return append(dst, "null"...), nil
	case float32:
		return appendFloat(dst, float64(v), 32), nil
	case float64:
		return appendFloat(dst, v, 64), nil
	case int64:
		if c.class == classBoolean {
			return strconv.AppendBool(dst, v != 0), nil
		}
		return strconv.AppendInt(dst, v, 10), nil
	case uint64:
		return strconv.AppendUint(dst, v, 10), nil
	case string:
		return c.appendText(dst, []byte(v))
	case []byte:
		if c.class == classBytes || c.class == classOwn {
			return appendBase64(dst, v), nil
		}
		return c.appendText(dst, v)
	}
	return jsonscan.AppendString(dst, fmt.Sprint(value)), fmt.Errorf("has a value of the unexpected type %T", value)
}

func (c *column) appendText(dst, text []byte) ([]byte, error) {
	if !utf8.Valid(text) {
		return appendBase64(dst, text), errors.New("is not UTF-8 text; the dead letter has it in base64")
	}
	switch c.class {
	case classJSON:
		if jsonscan.Check(text) != nil {
			return jsonscan.AppendString(dst, text), fmt.Errorf("is not JSON, or is nested over %d deep", jsonscan.MaxDepth)
		}
		return append(dst, text...), nil
	case classBoolean:
		truth, err := strconv.ParseBool(string(text))
		if err != nil {
			return jsonscan.AppendString(dst, text), errors.New("is not a boolean")
		}
		return strconv.AppendBool(dst, truth), nil
	case classDigits:
		for len(text) > 1 && text[0] == '0' && text[1] != '.' { // ZEROFILL
			text = text[1:]
		}
		return append(dst, text...), nil
	case classLocalTime:
		text = bytes.Replace(text, []byte(" "), []byte("T"), 1)
	case classInstant:
		text = append(bytes.Replace(text, []byte(" "), []byte("T"), 1), 'Z')
	case classText, classOwn, classBytes:
	}
	return jsonscan.AppendString(dst, text), nil
}

func appendBase64(dst, value []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), value), '"')
}

// appendFloat spells infinities as PostgreSQL does.
func appendFloat(dst []byte, f float64, bits int) []byte {
	switch {
	case math.IsInf(f, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(dst, `"-Infinity"`...)
	}
	return strconv.AppendFloat(dst, f, 'g', -1, bits)
}
