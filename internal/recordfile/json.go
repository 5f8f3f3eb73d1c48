package recordfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"headgate/protocol"
)

// lines reads JSON lines.
type lines struct {
	in    *input
	limit int
	large *Record // a line over the limit, whose end is being looked for
}

func (l *lines) next(record *Record) error {
	in := l.in
	for {
		end, lineEnds := bytes.IndexByte(in.pending, '\n'), 1
		if end < 0 {
			end, lineEnds = len(in.pending), 0
		}
		if end > l.limit && l.large == nil {
			l.large = &Record{
				Raw: bytes.Clone(in.pending[:min(end, 1024)]), Line: in.at.Line + 1, Offset: in.at.Offset,
				Fault: protocol.Problemf(CodeTooLarge, "the line is longer than the limit of %s", protocol.Size(l.limit)),
			}
		}
		if lineEnds == 0 && !in.ended {
			if l.large != nil {
				in.take(end, 0)
			}
			if err := in.fill(); err != nil {
				return err
			}
			continue
		}
		line, at := bytes.TrimSuffix(in.pending[:end], []byte("\r")), in.at
		in.take(end+lineEnds, lineEnds)
		if l.large != nil {
			*record, l.large = *l.large, nil
			return nil
		}
		// Files joined with cat keep their byte-order marks.
		line = bytes.TrimPrefix(line, []byte(utf8Mark))
		if len(line) > 0 && (line[0] > ' ' || len(bytes.TrimLeft(line, space)) > 0) {
			record.JSON, record.Raw, record.Line, record.Offset = line, line, at.Line+1, at.Offset
			return nil
		}
		if lineEnds == 0 {
			return io.EOF
		}
	}
}

// values reads the items of an array, or values in a row. Arrays may follow one another.
type values struct {
	in      *input
	limit   int
	arrays  bool
	state   byte // what came last: '[', ',', afterItem, or 0 outside an array
	compact bytes.Buffer
}

const afterItem = 'v'

func (r *Reader) startValues() (func(*Record) error, error) {
	head, err := r.in.firstLines()
	v := &values{in: &r.in, limit: r.options.MaxRecord, arrays: bytes.HasPrefix(bytes.TrimLeft(head, space), []byte("["))}
	if v.arrays && r.options.From.Offset > 0 {
		v.state = afterItem
	}
	return v.next, err
}

func (v *values) next(record *Record) error {
	if err := v.findValue(); err != nil {
		return err
	}
	in := v.in
	for {
		end, err := valueEnd(in.pending, in.ended)
		switch {
		case err != nil:
			return err
		case end > v.limit, end < 0 && len(in.pending) > v.limit:
			return fmt.Errorf("the record that starts here is longer than the limit of %s; is a bracket left open?", protocol.Size(v.limit))
		case end >= 0:
			v.emit(record, in.pending[:end])
			return nil
		case in.ended:
			return errors.New("the file ends inside the record that starts here; if each line is a record, set the format option to jsonl")
		}
		if err := in.fill(); err != nil {
			return err
		}
	}
}

func (v *values) emit(record *Record, value []byte) {
	*record = Record{JSON: value, Raw: value, Line: v.in.at.Line + 1, Offset: v.in.at.Offset}
	lineEnds := bytes.Count(value, []byte("\n"))
	if lineEnds > 0 {
		v.compact.Reset()
		if err := json.Compact(&v.compact, value); err != nil {
			record.JSON, record.Fault = nil, protocol.Problemf(CodeInvalidJSON, "not valid JSON: %v", err)
		} else {
			record.JSON = v.compact.Bytes()
		}
	}
	v.in.take(len(value), lineEnds)
	if v.arrays {
		v.state = afterItem
	}
}

// findValue moves past space and an array's punctuation, to the start of a record.
func (v *values) findValue() error {
	in := v.in
	for {
		if len(in.pending) == 0 {
			if in.ended && v.state != 0 {
				return errors.New("the file ends before the array's closing ]")
			} else if in.ended {
				return io.EOF
			} else if err := in.fill(); err != nil {
				return err
			}
			continue
		}
		switch c := in.pending[0]; {
		case c == '\n':
			in.at.Line++
		case c == ' ' || c == '\t' || c == '\r':
		case v.arrays && v.state == 0 && c == '[', v.state == afterItem && c == ',':
			v.state = c
		case v.state != 0 && c == ']':
			v.state = 0
		case v.state == afterItem:
			return fmt.Errorf("expected , or ] after a record, got %q", c)
		case v.arrays && v.state == 0:
			return fmt.Errorf("%q comes after the array's closing ]", c)
		case c == ',' || c == ']' || c == '}':
			return fmt.Errorf("expected a record, got %q", c)
		default:
			return nil
		}
		in.take(1, 0)
	}
}

// valueEnd returns the length of the JSON value that text starts with, or -1 if it may go on.
func valueEnd(text []byte, ended bool) (int, error) {
	if c := text[0]; c != '{' && c != '[' && c != '"' {
		if end := bytes.IndexAny(text, space+",]}"); end >= 0 || !ended {
			return end, nil
		}
		return len(text), nil
	}
	depth, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted && c == '\n':
			return 0, errors.New("a string in the record that starts here is not closed on its line")
		case quoted:
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		}
		if depth == 0 && !quoted {
			return i + 1, nil
		}
	}
	return -1, nil
}
