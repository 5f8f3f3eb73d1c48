package recordfile

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	delimiters = ",;\t|"
	// sampleSize is how much of a table's start is evidence of its layout and spellings.
	sampleSize = 128 << 10
	// headerRows is how far down the header is looked for.
	headerRows = 32
)

// separatorLine is how Excel names the delimiter, in a first line such as "sep=;".
var separatorLine = regexp.MustCompile(`^"?sep=([\t -~])"?[\t,;]*\r?\n`)

// candidate is a row that may be the header, under one delimiter.
type candidate struct {
	delimiter byte
	at        Position
	known     int // cells that name a field of the schema
	support   int // cells in the rows that are as wide as this one
}

func (c candidate) beats(other candidate) bool {
	return c.known > other.known || c.known == other.known && c.support > other.support
}

// startTable finds and takes the header, and learns from the rows below it.
func startTable(in *input, format Format, options *Options) (*table, error) {
	fields, err := schemaFields(options)
	if err != nil {
		return nil, err
	}
	sample, whole, err := in.sample()
	if err != nil {
		return nil, err
	}
	choices, above := delimiters, Position{}
	if format == TSV {
		choices = "\t"
	}
	if match := separatorLine.FindSubmatch(sample); match != nil {
		choices, above, sample = string(match[1]), Position{Offset: int64(len(match[0])), Line: 1}, sample[len(match[0]):]
	}
	if options.Delimiter != "" {
		choices = strings.Replace(options.Delimiter, "tab", "\t", 1)
	}
	t := &table{in: in, limit: options.MaxRecord}
	if len(options.Columns) > 0 {
		if in.follow && !bytes.ContainsAny(sample, "\r\n") {
			return nil, io.EOF
		}
		t.Columns, t.Delimiter = options.Columns, commonest(sample, choices)
	} else {
		header, err := chooseHeader(sample, choices, whole, fields, options.Header-above.Line)
		if err != nil && (in.follow && len(sample) < sampleSize/2 || len(bytes.Trim(sample, space+delimiters)) == 0) {
			return nil, io.EOF
		} else if err != nil {
			return nil, err
		}
		t.Delimiter, sample = header.delimiter, sample[header.at.Offset:]
		above = Position{Offset: above.Offset + header.at.Offset, Line: above.Line + header.at.Line}
	}
	in.take(int(above.Offset), int(above.Line))
	if t.Columns == nil {
		if err := t.readHeader(sample, whole); err != nil {
			return nil, err
		}
	}
	if t.members, err = fields.arrange(t.Columns, options.KeepUnknown); err != nil {
		return nil, err
	}
	in.take(t.row.size, t.row.lineEnds)
	sample = sample[t.row.size:]
	if fields == nil && options.Guess {
		err = t.guess(sample, whole)
	}
	t.learn(sample, whole, options.Dialect)
	return t, err
}

// commonest returns the delimiter that text has most of.
func commonest(text []byte, choices string) byte {
	return slices.MaxFunc([]byte(choices), func(a, b byte) int {
		return bytes.Count(text, []byte{a}) - bytes.Count(text, []byte{b})
	})
}

// chooseHeader returns the best header under any of the delimiters.
func chooseHeader(sample []byte, choices string, whole bool, fields *fieldSet, line int64) (best candidate, err error) {
	for i := range len(choices) {
		if c, ok := findHeader(sample, choices[i], whole, fields, line); ok && (best.delimiter == 0 || c.beats(best)) {
			best = c
		}
	}
	switch {
	case best.delimiter != 0:
		return best, nil
	case line > 0:
		return best, errors.New("no row starts on the line that the header option names")
	}
	return best, errors.New("no header row was found; is a quote left open?")
}

// sample returns a table's start, and whether that is all of it. Unless the file is growing, it
// is the same however the bytes arrive, so that a reader which resumes learns the same from it.
func (in *input) sample() (sample []byte, whole bool, err error) {
	for !in.ended && len(in.pending) <= sampleSize && err == nil {
		err = in.fill()
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return in.pending[:min(len(in.pending), sampleSize)], in.ended && len(in.pending) <= sampleSize, err
}

// findHeader picks the row on the given line; or else the one that names the most fields; or else
// the first, passing over titles: rows of one cell above a table of several columns.
func findHeader(sample []byte, delimiter byte, whole bool, fields *fieldSet, line int64) (best candidate, ok bool) {
	type seen struct {
		candidate
		width int
		title bool
	}
	var rows []seen
	widths, titles := map[int]int{}, 0
	eachRow(sample, delimiter, false, whole, func(r *row, at Position) bool {
		if at.Line+1 < line {
			return true
		}
		s := seen{candidate{delimiter: delimiter, at: at, known: fields.count(r.cells)}, len(r.cells), r.filled() == 1}
		if r.fault == "" {
			widths[s.width]++
		}
		if s.title && titles == len(rows) {
			titles++
		}
		rows = append(rows, s)
		return len(rows) < headerRows
	})
	if len(rows) == 0 || line > 0 && rows[0].at.Line+1 != line {
		return best, false
	}
	pick := rows[0]
	if line <= 0 {
		if titles < len(rows) && widths[rows[titles].width] > max(1, (len(rows)-titles)/2) && fields == nil {
			pick = rows[titles]
		}
		for _, s := range rows {
			if s.known > pick.known && (pick.known == 0 || pick.title) {
				pick = s
			}
		}
	}
	pick.support = widths[pick.width] * (pick.width - 1)
	return pick.candidate, true
}

func (t *table) readHeader(sample []byte, whole bool) error {
	t.row.split(sample, t.Delimiter, false, whole)
	t.padded = len(t.row.cells) > 1
	for _, cell := range t.row.cells[1:] {
		t.padded = t.padded && bytes.HasPrefix(cell, []byte(" "))
	}
	t.row.split(sample, t.Delimiter, t.padded, whole)
	if !utf8.Valid(t.row.raw) {
		return errors.New(notUTF8)
	}
	t.Header, t.Line = bytes.Clone(t.row.raw), t.in.at.Line+1
	for _, cell := range t.row.cells {
		t.Columns = append(t.Columns, strings.TrimSpace(string(cell)))
	}
	for len(t.Columns) > 0 && t.Columns[len(t.Columns)-1] == "" {
		t.Columns = t.Columns[:len(t.Columns)-1]
	}
	return nil
}
