package recordfile

import (
	"bytes"
	"encoding/json"
	"errors"

	"headgate/internal/jsonscan"
)

// cellKind is how a cell's text becomes a JSON value.
type cellKind uint8

const (
	textCell    cellKind = iota // a string, exactly as it is
	integerCell                 // int and long
	numberCell                  // float, double and decimal
	booleanCell
	dateCell
	timeCell
	timestampCell
	jsonCell // a record, array or map
	wordCell // a string without the space around it: a symbol, a UUID, base64
)

// spelling is how one file writes numbers and dates. A zero field is not known.
type spelling struct {
	mark  byte   // the decimal mark
	dates string // dayFirst or monthFirst
	// plainPoint says that, with no mark known, the point in 1.234 is a decimal one wherever a
	// fraction is allowed. That is not so in a file split at semicolons.
	plainPoint bool
}

// evidence is what the cells that can be read only one way say of the rest.
type evidence struct{ point, comma, dayFirst, monthFirst bool }

func (e *evidence) add(kinds []cellKind, cell []byte) {
	cell = bytes.TrimSpace(cell)
	switch kinds[0] {
	case integerCell, numberCell:
		_, point := appendNumeral(nil, cell, '.')
		_, comma := appendNumeral(nil, cell, ',')
		e.point, e.comma = e.point || point && !comma, e.comma || comma && !point
	case dateCell, timestampCell:
		if order := onlyOrder(cell); order != "" {
			e.dayFirst, e.monthFirst = e.dayFirst || order == dayFirst, e.monthFirst || order == monthFirst
		}
	default:
	}
}

func (e *evidence) spelling(dialect Dialect, delimiter byte) spelling {
	s := spelling{dates: dialect.Dates, plainPoint: delimiter != ';' && !e.comma}
	switch {
	case dialect.Decimal == "point", dialect.Decimal == "" && e.point && !e.comma:
		s.mark = '.'
	case dialect.Decimal == "comma", e.comma && !e.point:
		s.mark = ','
	}
	switch {
	case s.dates != "", e.dayFirst == e.monthFirst:
	case e.dayFirst:
		s.dates = dayFirst
	default:
		s.dates = monthFirst
	}
	return s
}

// appendCell appends a cell's JSON value. An error reads on from the cell's text.
func (s spelling) appendCell(dst []byte, kind cellKind, cell []byte) ([]byte, error) {
	if kind == textCell {
		return jsonscan.AppendString(dst, cell), nil
	}
	switch cell = bytes.TrimSpace(cell); kind {
	case integerCell, numberCell:
		return s.appendNumber(dst, cell, kind == integerCell)
	case booleanCell:
		return appendBoolean(dst, cell)
	case dateCell, timeCell, timestampCell:
		return s.appendMoment(dst, cell, kind)
	case jsonCell:
		out := bytes.NewBuffer(dst)
		if cell[0] != '{' && cell[0] != '[' || json.Compact(out, cell) != nil {
			return nil, errors.New(`is not JSON such as ["a","b"] or {"a":1}, which this field needs`)
		}
		return out.Bytes(), nil
	default:
		return jsonscan.AppendString(dst, cell), nil
	}
}

func appendBoolean(dst, cell []byte) ([]byte, error) {
	switch string(bytes.ToLower(cell)) {
	case "true", "t", "yes", "y", "1":
		return append(dst, "true"...), nil
	case "false", "f", "no", "n", "0":
		return append(dst, "false"...), nil
	}
	return nil, errors.New("is not true or false, yes or no, 1 or 0")
}
