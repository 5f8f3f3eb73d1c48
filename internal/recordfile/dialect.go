package recordfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/htmlindex"

	"headgate/protocol"
)

// Format is how a file lays out its records.
type Format string

// The formats.
const (
	Lines Format = "jsonl" // each line is one record
	JSON  Format = "json"  // one array of records, or records in a row, with any layout
	CSV   Format = "csv"
	TSV   Format = "tsv"
)

// Dialect is what a user may say about a file. What is left out is learnt from the file. The json
// names are also those of the flags and the config.
type Dialect struct {
	Format    Format   `json:"format,omitempty"`
	Charset   string   `json:"charset,omitempty"`   // of a file that is not UTF-8 and has no byte-order mark
	Delimiter string   `json:"delimiter,omitempty"` // one character, or "tab"
	Header    int64    `json:"header,omitempty"`    // the header's line
	Columns   []string `json:"columns,omitempty"`   // of a table that has no header
	Decimal   string   `json:"decimal,omitempty"`   // "point" or "comma"
	Dates     string   `json:"dates,omitempty"`     // "dmy" or "mdy"
}

// Check returns a [protocol.OptionError] for each wrong setting.
func (d Dialect) Check() error {
	var errs []error
	oneOf := func(path, value string, choices ...string) {
		if value != "" && !slices.Contains(choices, value) {
			errs = append(errs, protocol.OptionError(path, "%.64q is not one of %s", value, strings.Join(choices, ", ")))
		}
	}
	oneOf("format", string(d.Format), string(Lines), string(JSON), string(CSV), string(TSV))
	oneOf("decimal", d.Decimal, "point", "comma")
	oneOf("dates", d.Dates, dayFirst, monthFirst)
	if _, err := htmlindex.Get(d.Charset); d.Charset != "" && err != nil {
		errs = append(errs, protocol.OptionError("charset", "%.64q is not a character set such as windows-1252", d.Charset))
	}
	if d.Delimiter != "tab" && (len(d.Delimiter) > 1 || strings.ContainsAny(d.Delimiter, "\"\r\n")) {
		errs = append(errs, protocol.OptionError("delimiter", `%.64q is not one ASCII character, or "tab"`, d.Delimiter))
	}
	if d.Header < 0 {
		errs = append(errs, protocol.OptionError("header", "lines count from 1"))
	}
	if d.Header > 0 && len(d.Columns) > 0 {
		errs = append(errs, protocol.OptionError("columns", "is for a table without a header, so it does not go with header"))
	}
	return errors.Join(errs...)
}

// chooseFormat goes by the dialect, then the file's name, then its first lines.
func (r *Reader) chooseFormat() (Format, error) {
	if r.options.Format != "" {
		return r.options.Format, nil
	}
	name := strings.ToLower(r.name)
	for _, compressed := range []string{".gz", ".zst", ".zstd"} {
		name = strings.TrimSuffix(name, compressed)
	}
	extension := filepath.Ext(name)
	switch extension {
	case ".csv":
		return CSV, nil
	case ".tsv", ".tab":
		return TSV, nil
	}
	namedLines := extension == ".jsonl" || extension == ".ndjson"
	if !namedLines && (r.options.Delimiter != "" || r.options.Header > 0 || len(r.options.Columns) > 0) {
		return CSV, nil
	}
	head, err := r.in.firstLines()
	if err != nil {
		return "", err
	}
	head = bytes.TrimLeft(head, space)
	first, rest, _ := bytes.Cut(head, []byte("\n"))
	second, _, _ := bytes.Cut(rest, []byte("\n"))
	isLine := func(line []byte) bool { return len(line) > 0 && line[0] == '{' && json.Valid(line) }
	switch {
	case len(head) == 0, isLine(first), namedLines && string(bytes.TrimSpace(first)) != "[":
		return Lines, nil
	case head[0] == '{' && bytes.Contains(rest, []byte("}\n{")) && isLine(second):
		return Lines, nil // whose first line is broken
	case head[0] == '[', head[0] == '{':
		return JSON, nil
	case extension == ".json", json.Valid(first), bytes.Contains(head, []byte("\n{")):
		return Lines, nil
	case bytes.ContainsAny(head, delimiters):
		return CSV, nil
	}
	return Lines, nil
}
