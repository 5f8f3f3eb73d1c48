package recordfile

import "bytes"

// row is one row of a table. It is split here rather than by encoding/csv, which cannot bound a
// row, stop before one that is half written, or give it back as it was.
type row struct {
	cells    [][]byte
	raw      []byte // without the line end
	size     int    // with it
	lineEnds int
	fault    string
	unquoted []byte // holds the cells that had doubled quotes
}

// split reads the row that text starts with. It returns false if the row may go on, which with
// ended means that a quote is never closed. If padded, a space follows each delimiter.
func (r *row) split(text []byte, delimiter byte, padded, ended bool) bool {
	r.cells, r.unquoted, r.fault, r.lineEnds = r.cells[:0], r.unquoted[:0], "", 0
	for i := 0; ; i++ {
		if padded && i > 0 && i < len(text) && text[i] == ' ' {
			i++
		}
		start, quoted := i, i < len(text) && text[i] == '"'
		if quoted {
			n := r.addQuoted(text[i:])
			if n < 0 {
				return false
			}
			i += n
			start = i
		}
		for i < len(text) && text[i] != delimiter && text[i] != '\n' && text[i] != '\r' {
			i++
		}
		if !quoted {
			r.cells = append(r.cells, text[start:i])
		} else if len(bytes.Trim(text[start:i], " ")) > 0 {
			r.fault = `text follows a closing quote; inside quotes, a quote is written twice ("")`
		}
		if i == len(text) || text[i] != delimiter {
			return r.end(text, i, ended)
		}
	}
}

// end takes the line end at text[i], which may be LF, CRLF or CR.
func (r *row) end(text []byte, i int, ended bool) bool {
	r.raw, r.size = text[:i], i
	switch rest := string(text[i:min(i+2, len(text))]); {
	case !ended && (rest == "" || rest == "\r"):
		return false
	case rest == "\r\n":
		r.size += 2
		r.lineEnds++
	case rest != "":
		r.size++
		r.lineEnds++
	}
	return true
}

// addQuoted adds the cell in quotes that text starts with, and returns its length, or -1.
func (r *row) addQuoted(text []byte) int {
	from, start := 1, len(r.unquoted)
	for {
		n := bytes.IndexByte(text[from:], '"')
		if n < 0 {
			return -1
		}
		end := from + n
		if end+1 < len(text) && text[end+1] == '"' {
			r.unquoted = append(r.unquoted, text[from:end+1]...)
			from = end + 2
			continue
		}
		cell := text[1:end]
		if from > 1 {
			r.unquoted = append(r.unquoted, text[from:end]...)
			cell = r.unquoted[start:]
		}
		if n := bytes.Count(cell, []byte("\n")); n > 0 {
			// A file that was saved again on Windows holds the same text.
			r.lineEnds += n
			cell = bytes.ReplaceAll(cell, []byte("\r\n"), []byte("\n"))
		}
		r.cells = append(r.cells, cell)
		return end + 1
	}
}

// filled counts the cells that are not blank.
func (r *row) filled() int {
	n := 0
	for _, cell := range r.cells {
		if len(bytes.TrimSpace(cell)) > 0 {
			n++
		}
	}
	return n
}

// blank reports whether no cell has anything in it.
func (r *row) blank() bool {
	return len(bytes.TrimSpace(r.cells[0])) == 0 && r.filled() == 0
}

// eachRow visits the whole rows of text that are not blank, with the place where each starts.
func eachRow(text []byte, delimiter byte, padded, ended bool, visit func(*row, Position) bool) {
	var r row
	var at Position
	for len(text) > 0 && r.split(text, delimiter, padded, ended) {
		if !r.blank() && !visit(&r, at) {
			return
		}
		text = text[r.size:]
		at.Offset += int64(r.size)
		at.Line += int64(r.lineEnds)
	}
}
