package sessionize

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"headgate/internal/jsonedit"
	"headgate/internal/jsonscan"
	"headgate/internal/nearmiss"
	"headgate/internal/recordfile"
	"headgate/schemas/avro"
)

// countField holds the number of sessions in a count.
const countField = "sessions"

// layout is how a file holds its records, and where in them the fields lie.
type layout struct {
	key, time, into, countBy jsonedit.Path
	array                    bool // the records are the items of a JSON array
	delimiter                byte // zero unless the file is a table
	header                   []byte
	columns                  int
	counted                  bool // some record has had the field countBy
}

var notInName = regexp.MustCompile(`\W`)

// fieldName returns the name under which a table's rows have a column: one that Avro allows and
// that the reader matches to the column, or else the column's own.
func fieldName(column string) (name string, typed bool) {
	if strings.ContainsFunc(column, func(c rune) bool { return c > '~' }) || plainName(column) == "" {
		return column, false
	}
	if name = notInName.ReplaceAllString(column, "_"); name[0] <= '9' {
		name = "_" + name
	}
	return name, true
}

// plainName is what a column's name has besides case and punctuation.
func plainName(column string) string {
	return strings.ToLower(strings.ReplaceAll(notInName.ReplaceAllString(column, ""), "_", ""))
}

// schema makes the reader of a table look for the fields' columns, and read times as times.
func (f *File) schema() (*avro.Schema, error) {
	var seen, fields []string
	kind := `["double",{"type":"long","logicalType":"timestamp-millis"}]`
	for _, column := range []string{f.Time, f.Key, f.CountBy} {
		if name, typed := fieldName(column); typed && !slices.Contains(seen, name) {
			seen, fields = append(seen, name), append(fields, `{"name":"`+name+`","type":`+kind+`}`)
		}
		kind = `"string"`
	}
	return avro.Parse(`{"type":"record","name":"row","fields":[` + strings.Join(fields, ",") + `]}`)
}

func (f *File) newLayout(reader *recordfile.Reader) (*layout, error) {
	l := &layout{array: reader.Format() == recordfile.JSON}
	table := reader.Table()
	var errs []error
	locate := func(field string) jsonedit.Path {
		if table == nil {
			path, err := jsonedit.Parse(field)
			errs = append(errs, err)
			return path
		}
		name, typed := fieldName(field)
		if !slices.ContainsFunc(table.Columns, func(c string) bool { return c == field || typed && plainName(c) == plainName(field) }) {
			errs = append(errs, fmt.Errorf("the header on line %d has no column %q; %s", table.Line, field, nearmiss.Hint(field, table.Columns)))
		}
		return jsonedit.Path{name}
	}
	if l.key, l.time = locate(f.Key), locate(f.Time); table != nil && len(errs) == 2 {
		errs = []error{fmt.Errorf("%w; if the table has no header row, name its columns with --columns", errs[0])}
	}
	switch {
	case f.CountBy != "":
		l.countBy = locate(f.CountBy)
	case table == nil:
		l.into = locate(f.Into)
	case slices.Contains(table.Columns, f.Into):
		errs = append(errs, fmt.Errorf("the table has a column %q already; name another with --into", f.Into))
	}
	if table != nil {
		l.delimiter, l.columns = table.Delimiter, len(table.Columns)
		l.header = l.namedCells(table.Header)
	}
	return l, errors.Join(errs...)
}

// namedCells cuts off the empty cells that a spreadsheet may write past a row's last column.
func (l *layout) namedCells(row []byte) []byte {
	if bytes.Count(row, []byte{l.delimiter}) < l.columns {
		return row
	}
	cells, start, quoted := 0, 0, false
	for i, c := range row {
		switch {
		case c == '"' && bytes.HasPrefix(bytes.TrimLeft(row[start:i+1], " "), []byte(`"`)):
			quoted = !quoted
		case c == l.delimiter && !quoted:
			if cells, start = cells+1, i+1; cells == l.columns {
				return row[:i]
			}
		}
	}
	return row
}

func (l *layout) appendCell(dst, text []byte) []byte {
	if !bytes.ContainsAny(text, "\"\r\n"+string(l.delimiter)) {
		return append(dst, text...)
	}
	return append(append(append(dst, '"'), bytes.ReplaceAll(text, []byte(`"`), []byte(`""`))...), '"')
}

// writer writes records in a layout. Its buffer keeps the first error for the next write.
type writer struct {
	*layout
	out     *bufio.Writer
	started bool
}

// begin writes a table's header, with one more column.
func (w *writer) begin(header []byte, last string) {
	if w.header != nil {
		_ = w.line(w.appendCell(append(slices.Clip(header), w.delimiter), []byte(last)))
	}
}

// buffer returns the start of the next line.
func (w *writer) buffer() []byte {
	b := w.out.AvailableBuffer()
	switch {
	case w.array && w.started:
		return append(b, ",\n"...)
	case w.array:
		return append(b, "[\n"...)
	}
	return b
}

func (w *writer) line(text []byte) error {
	if w.started = true; !w.array {
		text = append(text, '\n')
	}
	_, err := w.out.Write(text)
	return err
}

// record writes a record with a session's ID, which is a JSON string.
func (w *writer) record(record, id []byte) error {
	if w.delimiter != 0 {
		return w.line(append(append(append(w.buffer(), record...), w.delimiter), id[1:len(id)-1]...))
	}
	text, err := jsonedit.AppendSet(w.buffer(), record, w.into, id)
	if err != nil {
		return err
	}
	return w.line(text)
}

// count writes the number of sessions of a field's value, which is JSON text.
func (w *writer) count(field string, value []byte, sessions int64) error {
	if w.delimiter != 0 {
		return w.line(strconv.AppendInt(append(w.appendCell(w.buffer(), jsonedit.Text(value)), w.delimiter), sessions, 10))
	}
	text := jsonscan.AppendString(append(w.buffer(), '{'), field)
	return w.line(fmt.Appendf(text, `:%s,"%s":%d}`, value, countField, sessions))
}

func (w *writer) end() error {
	if w.array && !w.started {
		_ = w.out.WriteByte('[')
	}
	if w.array {
		_, _ = w.out.WriteString("\n]\n")
	}
	return w.out.Flush()
}
