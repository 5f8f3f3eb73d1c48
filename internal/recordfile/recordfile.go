// Package recordfile reads files of records as JSON, one record at a time and in constant memory:
// JSON lines, JSON arrays, CSV and TSV, plain or compressed with gzip or zstd.
//
// A table is read as a spreadsheet saved it. Its delimiter, header, decimal mark and date order
// come from the [Dialect], or else from the evidence of its first rows; a cell that could still
// mean two things is a fault of its row.
package recordfile

import (
	"errors"
	"fmt"
	"io"

	"headgate/protocol"
	"headgate/schemas/avro"
)

// DefaultMaxRecord is the longest record read unless [Options] says otherwise.
const DefaultMaxRecord = 16 << 20

// The codes of a [Record]'s fault.
const (
	CodeTooLarge    = "too_large"
	CodeInvalidJSON = "invalid_json"
	CodeInvalidRow  = "invalid_row"
	CodeInvalidCell = "invalid_cell"
)

// Options says how to read one file.
type Options struct {
	Dialect
	// Schema is called once, and only for a table, to type its cells. If it is nil or returns nil,
	// every cell is a JSON string.
	Schema func() (*avro.Schema, error)
	// KeepUnknown reads a column that the schema lacks as text, rather than refuse the table.
	KeepUnknown bool
	// Guess, with no schema, reads as numbers or booleans the columns whose first rows hold nothing
	// else, reads empty cells as null, and turns the header into Avro names. It is for proposing a
	// schema that will then read the same table.
	Guess bool
	// From resumes at a [Reader.Position] of an earlier reader of the same file.
	From Position
	// Follow treats the end of the input as the end so far: a last record that may be half
	// written is held back, and Next may be called again after io.EOF. A compressed file is still
	// read as a whole.
	Follow    bool
	MaxRecord int
}

// Position is a place between records.
type Position struct {
	// Offset counts the bytes before it, after decompression and conversion to UTF-8. In a plain
	// UTF-8 file it is the file offset.
	Offset int64 `json:"offset"`
	// Line counts the line ends before it.
	Line int64 `json:"line"`
}

// Record is one record of a file. Its slices are valid until the next call to [Reader.Next].
type Record struct {
	// JSON is the record on one line. That of a JSON file is not checked. It is nil with a Fault.
	JSON []byte
	// Raw is the record as the file has it, in UTF-8 and without its line end; only its start, if
	// it is too large.
	Raw []byte
	// Line is where the record starts, from 1. Offset is the same place as in a [Position], and
	// tells apart records that share a line.
	Line, Offset int64
	// Fault says why the record cannot be read. The records after it still can.
	Fault *protocol.Problem
}

// Table describes a CSV or TSV file.
type Table struct {
	Delimiter byte
	Columns   []string
	Header    []byte // as the file has it; nil if the dialect names the columns
	Line      int64  // of the header; the lines above it are not read
}

// Reader reads one file. It is for one goroutine.
type Reader struct {
	name    string
	options Options
	in      input
	next    func(*Record) error // nil until the format is known
	format  Format
	table   *table
	record  Record
	at      Position
	err     error
}

// NewReader returns a reader of source, which must be at its start. The name is for messages,
// and its extension tells the format. A source that is an io.Seeker resumes without reading
// what comes before. Nothing is read before the first call to Next.
func NewReader(source io.Reader, name string, options Options) *Reader {
	if options.MaxRecord == 0 {
		options.MaxRecord = DefaultMaxRecord
	}
	return &Reader{name: name, options: options, at: options.From, in: input{source: source, follow: options.Follow}}
}

// Next returns the next record, or io.EOF. Any other error starts with the file's name, and means
// that the rest of the file cannot be read.
func (r *Reader) Next() (Record, error) {
	if r.err != nil {
		return Record{}, r.err
	}
	r.record = Record{}
	var err error
	if r.next == nil {
		err = r.start()
	}
	if err == nil {
		err = r.next(&r.record)
	}
	switch {
	case err == nil:
		r.at = r.in.at
	case errors.Is(err, io.EOF):
	case r.next == nil && r.in.at.Line == 0:
		r.err = fmt.Errorf("%s: %w", r.name, err)
		err = r.err
	default:
		r.err = fmt.Errorf("%s:%d: %w", r.name, r.in.at.Line+1, err)
		err = r.err
	}
	return r.record, err
}

// Position returns the place after the record last returned.
func (r *Reader) Position() Position { return r.at }

// Finish stops following: the input's end is now the file's, as after a rotation, and Next returns
// the record that it held back.
func (r *Reader) Finish() { r.in.follow = false }

// Format returns the file's format, once Next has returned a record.
func (r *Reader) Format() Format { return r.format }

// Table returns a table's layout once Next has read its header, and otherwise nil.
func (r *Reader) Table() *Table {
	if r.table == nil {
		return nil
	}
	return &r.table.Table
}

// Close releases the decompressor. It leaves the source open.
func (r *Reader) Close() { r.in.close() }

// start learns the format, reads a table's header, and moves to the place to resume at.
func (r *Reader) start() error {
	if err := r.options.Check(); err != nil {
		return err
	}
	if err := r.in.open(r.options.Charset); err != nil {
		return err
	}
	format, err := r.chooseFormat()
	if err != nil {
		return err
	}
	next := (&lines{in: &r.in, limit: r.options.MaxRecord}).next
	switch format {
	case JSON:
		next, err = r.startValues()
	case CSV, TSV:
		if r.table, err = startTable(&r.in, format, &r.options); err == nil {
			next = r.table.next
		}
	}
	if err == nil {
		err = r.in.skipTo(r.options.From)
	}
	if err == nil {
		r.format, r.next = format, next
	}
	return err
}
