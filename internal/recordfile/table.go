package recordfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"headgate/protocol"
)

const notUTF8 = "the text is not UTF-8; save the file as CSV UTF-8, or set the charset option (Excel in Western Europe and the Americas writes windows-1252)"

// table reads the rows of a CSV or TSV file as JSON objects.
type table struct {
	Table
	in       *input
	limit    int
	padded   bool
	members  []*member
	spelling spelling
	row      row
	json     []byte
}

// learn settles the decimal mark and the order of dates.
func (t *table) learn(sample []byte, whole bool, dialect Dialect) {
	var seen evidence
	var look func(members []*member, r *row)
	look = func(members []*member, r *row) {
		for _, m := range members {
			if m.members != nil {
				look(m.members, r)
			} else if m.column < len(r.cells) {
				seen.add(m.kinds, r.cells[m.column])
			}
		}
	}
	eachRow(sample, t.Delimiter, t.padded, whole, func(r *row, _ Position) bool {
		look(t.members, r)
		return true
	})
	t.spelling = seen.spelling(dialect, t.Delimiter)
}

func (t *table) next(record *Record) error {
	in := t.in
	for {
		if len(in.pending) == 0 && in.ended {
			return io.EOF
		}
		switch complete := t.row.split(in.pending, t.Delimiter, t.padded, in.ended); {
		case !complete && in.ended:
			return errors.New("a quote in the row that starts here is never closed")
		case !complete && len(in.pending) > t.limit, complete && len(t.row.raw) > t.limit:
			return fmt.Errorf("the row that starts here is longer than the limit of %s; is a quote left open?", protocol.Size(t.limit))
		case !complete:
			if err := in.fill(); err != nil {
				return err
			}
			continue
		}
		at := in.at
		in.take(t.row.size, t.row.lineEnds)
		if t.row.blank() {
			continue
		}
		*record = Record{Raw: t.row.raw, Line: at.Line + 1, Offset: at.Offset, Fault: t.checkRow()}
		if record.Fault == nil {
			t.json, record.Fault = t.appendObject(t.json[:0], t.members)
		}
		if record.Fault == nil {
			record.JSON = t.json
		}
		return nil
	}
}

func (t *table) checkRow() *protocol.Problem {
	r := &t.row
	switch {
	case r.fault != "":
		return protocol.Problemf(CodeInvalidRow, "%s", r.fault)
	case !utf8.Valid(r.raw):
		return protocol.Problemf(CodeInvalidRow, notUTF8)
	case bytes.Equal(bytes.TrimPrefix(r.raw, []byte(utf8Mark)), t.Header):
		return protocol.Problemf(CodeInvalidRow, "the row repeats the header")
	case len(r.cells) < len(t.Columns):
		return t.wrongWidth()
	}
	for i, cell := range r.cells {
		switch {
		case i < len(t.Columns) && t.Columns[i] != "", len(bytes.TrimSpace(cell)) == 0:
		case i < len(t.Columns):
			return protocol.Problemf(CodeInvalidRow, "column %d has a value, but no name in the header on line %d", i+1, t.Line)
		default:
			return t.wrongWidth()
		}
	}
	return nil
}

func (t *table) wrongWidth() *protocol.Problem {
	source := fmt.Sprintf("the header on line %d", t.Line)
	if t.Header == nil {
		source = "the columns option"
	}
	return protocol.Problemf(CodeInvalidRow, "%s has %d columns, but this row has %d, split at %q",
		source, len(t.Columns), len(t.row.cells), t.Delimiter)
}

func (t *table) appendObject(dst []byte, members []*member) ([]byte, *protocol.Problem) {
	dst = append(dst, '{')
	for _, m := range members {
		blank := t.isBlank(m)
		if blank && !m.nullable && m.members == nil && m.kinds[0] != textCell {
			continue // the field takes its default, or is missing
		}
		if dst[len(dst)-1] != '{' {
			dst = append(dst, ',')
		}
		dst = append(dst, m.key...)
		var fault *protocol.Problem
		switch {
		case blank && m.nullable:
			dst = append(dst, "null"...)
		case m.members != nil:
			dst, fault = t.appendObject(dst, m.members)
		default:
			dst, fault = t.appendCell(dst, m)
		}
		if fault != nil {
			return dst, fault
		}
	}
	return append(dst, '}'), nil
}

// appendCell writes a cell as the first of its field's kinds that it spells.
func (t *table) appendCell(dst []byte, m *member) ([]byte, *protocol.Problem) {
	var first error
	for _, kind := range m.kinds {
		out, err := t.spelling.appendCell(dst, kind, t.row.cells[m.column])
		if err == nil {
			return out, nil
		}
		if first == nil || kind == timestampCell { // text that is no number is better explained as a time
			first = err
		}
	}
	return dst, &protocol.Problem{
		Path: m.path, Code: CodeInvalidCell,
		Message: fmt.Sprintf("%.64q %v", t.row.cells[m.column], first),
	}
}

func (t *table) isBlank(m *member) bool {
	if m.members == nil {
		cell := t.row.cells[m.column]
		return len(cell) == 0 || m.kinds[0] != textCell && len(bytes.TrimSpace(cell)) == 0
	}
	for _, inner := range m.members {
		if !t.isBlank(inner) {
			return false
		}
	}
	return true
}
