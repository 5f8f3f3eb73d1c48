package sessionize

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"headgate/internal/extsort"
	"headgate/internal/jsonedit"
	"headgate/internal/jsonscan"
	"headgate/internal/recordfile"
)

// DefaultInto is the field that gets the session's ID unless another is named.
const DefaultInto = "session_id"

// File sessionizes a whole file of records, in any order and of any size. Its fields are named by
// paths that start at the record, or by a table's columns.
type File struct {
	Key, Time, Into string
	Timeout         time.Duration
	// CountBy, if set, asks for the number of sessions in which each of its values occurs.
	CountBy string
	Dialect recordfile.Dialect
	Memory  int    // for sorting, in bytes
	TempDir string // for what does not fit; empty for the system's
	// Refused is told of each record that is left out, and why.
	Refused func(line int64, err error)
	// Warn is told if the times look like a count of seconds, or no record has the field CountBy.
	Warn func(message string)
}

// checkEvery is how many rows pass between looks at the context.
const checkEvery = 4096

// Run reads the file called name from in, and writes to out in the same format: the records by
// key and then time, each with its session's ID, or else the counts.
func (f *File) Run(ctx context.Context, in io.Reader, name string, out io.Writer) error {
	memory := f.Memory
	if f.CountBy != "" {
		memory /= 2
	}
	rows := extsort.New(f.TempDir, memory)
	defer rows.Close()
	form, err := f.read(ctx, in, name, rows)
	if err != nil || form == nil {
		return err
	}
	w := &writer{layout: form, out: bufio.NewWriterSize(out, 256<<10)}
	if f.CountBy != "" {
		err = f.count(ctx, rows, w, extsort.New(f.TempDir, memory))
	} else {
		w.begin(form.header, f.Into)
		var id []byte
		err = f.each(ctx, rows, func(s *session, record []byte) error {
			if s.count == 1 {
				id = s.appendID(id[:0])
			}
			return w.record(record, id)
		})
	}
	if err != nil {
		return err
	}
	return w.end()
}

// read gives rows the file's records. It returns their layout, which is nil for an empty file.
func (f *File) read(ctx context.Context, in io.Reader, name string, rows *extsort.Sorter) (form *layout, _ error) {
	reader := recordfile.NewReader(in, name, recordfile.Options{Dialect: f.Dialect, Schema: f.schema, KeepUnknown: true})
	defer reader.Close()
	earliest, latest := int64(maxTime), int64(minTime)
	for n := 0; ; n++ {
		record, err := reader.Next()
		ended := errors.Is(err, io.EOF)
		if err != nil && !ended {
			return nil, err
		}
		if form == nil && (!ended || reader.Table() != nil || reader.Format() == recordfile.JSON) {
			if form, err = f.newLayout(reader); err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
		}
		if ended && earliest <= latest && earliest >= 1e9 && latest < 1e10 {
			f.Warn("every time is in early 1970: a number is read as milliseconds, and these look like seconds")
		}
		if ended && earliest <= latest && f.CountBy != "" && !form.counted {
			f.Warn(fmt.Sprintf("no record has the field %q, so every session is counted under null", f.CountBy))
		}
		if ended || n%checkEvery == 0 && ctx.Err() != nil {
			return form, ctx.Err()
		}
		row, err := form.row(&record)
		if err != nil {
			f.Refused(record.Line, err)
			continue
		}
		earliest, latest = min(earliest, row.Rank), max(latest, row.Rank)
		if err := rows.Add(row); err != nil {
			return nil, err
		}
	}
}

// row returns a record's key and time, with what will be needed of it after sorting.
func (l *layout) row(record *recordfile.Record) (row extsort.Row, err error) {
	if record.Fault != nil {
		return row, record.Fault
	}
	text := record.JSON
	if l.delimiter == 0 {
		if err := jsonscan.Check(text); err != nil {
			return row, err
		}
		if text = bytes.TrimSpace(text); text[0] != '{' {
			return row, fmt.Errorf("expected an object, got %s", jsonedit.KindOf(text))
		}
	}
	value, _ := jsonedit.Get(text, l.key)
	if row.Key, err = readKey(value); err != nil {
		return row, fmt.Errorf("%s: %w", l.key, err)
	}
	value, _ = jsonedit.Get(text, l.time)
	if row.Rank, err = readTime(value); err != nil {
		return row, fmt.Errorf("%s: %w", l.time, err)
	}
	switch {
	case l.countBy != nil:
		row.Value = l.countedValue(text)
	case l.delimiter != 0:
		row.Value = l.namedCells(record.Raw)
	default:
		if row.Value = text; len(l.into) > 1 {
			_, err = jsonedit.Set(text, l.into, nil)
		}
	}
	return row, err
}

// countedValue returns the JSON text of the field to count by, spelled one way.
func (l *layout) countedValue(record []byte) []byte {
	value, ok := jsonedit.Get(record, l.countBy)
	l.counted = l.counted || ok
	switch {
	case !ok:
		return []byte("null")
	case value[0] == '"' && bytes.IndexByte(value, '\\') >= 0:
		return jsonscan.AppendString(nil, jsonedit.Text(value))
	}
	return value
}

// each visits the sorted rows with their sessions.
func (f *File) each(ctx context.Context, rows *extsort.Sorter, visit func(*session, []byte) error) error {
	var key []byte
	var s session
	timeout, n := f.Timeout.Milliseconds(), 0
	return rows.Each(func(row extsort.Row) error {
		if n++; n%checkEvery == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		if !bytes.Equal(key, row.Key) {
			key, s = append(key[:0], row.Key...), session{}
		}
		s.add(key, row.Rank, timeout)
		return visit(&s, row.Value)
	})
}

// count sorts the pairs of value and session, and writes how many distinct ones each value has.
func (f *File) count(ctx context.Context, rows *extsort.Sorter, w *writer, pairs *extsort.Sorter) error {
	defer pairs.Close()
	var serial int64
	err := f.each(ctx, rows, func(s *session, value []byte) error {
		if s.count == 1 {
			serial++
		}
		return pairs.Add(extsort.Row{Key: value, Rank: serial})
	})
	if err != nil {
		return err
	}
	w.begin(w.appendCell(nil, []byte(f.CountBy)), countField)
	var value []byte
	var sessions int64
	err = pairs.Each(func(pair extsort.Row) (err error) {
		if !bytes.Equal(value, pair.Key) {
			if sessions > 0 {
				err = errors.Join(w.count(f.CountBy, value, sessions), ctx.Err())
			}
			value, sessions, serial = append(value[:0], pair.Key...), 0, 0
		}
		if pair.Rank != serial {
			sessions, serial = sessions+1, pair.Rank
		}
		return err
	})
	if err != nil || sessions == 0 {
		return err
	}
	return w.count(f.CountBy, value, sessions)
}
