package jsonscan

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// Split visits the records of a request's body. With lines, each line that is not blank is a
// record. Otherwise the body is values in a row, and the items of a top-level array are records.
//
// It finds boundaries and does not check what lies between them, so that one bad record need not
// fail its neighbours. It returns an error only where it cannot tell where a record ends.
func Split(body []byte, lines bool, visit func(record []byte)) error {
	body = bytes.TrimPrefix(body, []byte("\xef\xbb\xbf"))
	if lines {
		splitLines(body, visit)
		return nil
	}
	for i := Space(body, 0); i < len(body); i = Space(body, i) {
		if body[i] == '[' {
			i = splitArray(body, i, visit)
		} else {
			i = splitOne(body, i, visit)
		}
		if i < 0 {
			return explain(body, ^i)
		}
	}
	return nil
}

// LeavesStringOpen reports whether a record's quotes do not pair. Then [Split] may have taken the
// records after it for a part of it.
func LeavesStringOpen(record []byte) bool {
	quotes := bytes.Count(record, []byte(`"`))
	for i := after(record, -1, '\\'); i < len(record)-1; i = after(record, i+1, '\\') {
		if record[i+1] == '"' {
			quotes--
		}
	}
	return quotes%2 == 1
}

func splitLines(body []byte, visit func([]byte)) {
	for i := Space(body, 0); i < len(body); i = Space(body, i) {
		end := len(body)
		if n := bytes.IndexByte(body[i:], '\n'); n >= 0 {
			end = i + n
		}
		for Space(body[:end], end-1) == end {
			end--
		}
		visit(body[i:end:end])
		i = end
	}
}

func splitArray(body []byte, i int, visit func([]byte)) int {
	i, more := Open(body, i, ']')
	for more {
		if i = splitOne(body, i, visit); i < 0 {
			return i
		}
		i, more = Next(body, i, ']')
	}
	return i
}

func splitOne(body []byte, start int, visit func([]byte)) int {
	end := Skip(body, start)
	if end >= 0 {
		visit(body[start:end:end])
	}
	return end
}

// Skip finds the end of the value at body[start], without checking what lies inside it.
func Skip(body []byte, start int) int {
	end := start
	switch At(body, start) {
	case '{', '[':
		end = closing(body, start)
	case '"':
		for end++; end < len(body) && body[end] != '"'; end++ {
			if body[end] == '\\' {
				end++
			}
		}
		end++
	default:
		for end < len(body) && !delimiters[body[end]] {
			end++
		}
	}
	if end == start || end > len(body) {
		// A full check fails at the first real fault, which may be long before the body's end.
		return Value(body, start, 0)
	}
	return end
}

var delimiters = [256]bool{' ': true, '\n': true, '\r': true, '\t': true, ',': true, '"': true, '[': true, ']': true, '{': true, '}': true}

// closing returns the end of the array or object at b[i], or more than len(b) if it has none. It
// stops only at brackets of that kind, which package bytes finds with vector instructions.
func closing(b []byte, i int) int {
	opener, closer := b[i], b[i]+2 // [ ] and { }
	opens, closes := after(b, i, opener), after(b, i, closer)
	for depth, quoted := 1, false; closes < len(b); closes = after(b, i, closer) {
		for ; opens < closes; opens = after(b, i, opener) {
			text := b[i:opens]
			if quoted, i = (b[opens-1] != ':' || !endsString(text[:len(text)-1])) && endsQuoted(text, quoted), opens; !quoted {
				depth++
			}
		}
		text := b[i:closes]
		if quoted, i = !endsString(text) && endsQuoted(text, quoted), closes; !quoted {
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return len(b) + 1
}

// after returns the place of the first c after b[i], or len(b).
func after(b []byte, i int, c byte) int {
	if At(b, i+1) == c { // as closing brackets often are
		return i + 1
	}
	if n := bytes.IndexByte(b[i+1:], c); n >= 0 {
		return i + 1 + n
	}
	return len(b)
}

// endsString reports whether the last byte of text is a quote that must close a string.
func endsString(text []byte) bool {
	n := len(text)
	return n >= 2 && text[n-1] == '"' && !unclear[text[n-2]]
}

// endsQuoted reports whether text, which starts with a bracket, ends inside a string. It reads back
// only to a quote that can neither open a string nor be escaped, and so must close one.
func endsQuoted(text []byte, startsQuoted bool) bool {
	odd := false
	for i := quoteBefore(text, len(text)); i > 0; i = quoteBefore(text, i) {
		if !unclear[text[i-1]] {
			return odd
		}
		for odd = !odd; text[i-1] == '\\'; i-- {
			odd = !odd
		}
	}
	return odd != startsQuoted
}

// quoteBefore returns the place of the last quote before text[i], or -1.
func quoteBefore(text []byte, i int) int {
	const lows = 0x7f * ones
	for ; i >= 8; i -= 8 {
		w := binary.LittleEndian.Uint64(text[i-8:])
		if quotes := ^((w&lows ^ '"'*ones) + lows | w) & highs; quotes != 0 {
			return i - 1 - bits.LeadingZeros64(quotes)>>3
		}
	}
	for i--; i >= 0 && text[i] != '"'; i-- {
	}
	return i
}

// unclear holds what may stand before a quote that does not close a string.
var unclear = [256]bool{' ': true, '\n': true, '\r': true, '\t': true, ',': true, ':': true, '[': true, '{': true, '\\': true}
