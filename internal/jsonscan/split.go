package jsonscan

import "bytes"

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
// stops only at brackets of that kind, which package bytes finds with vector instructions. Whether
// one lies in a string is told by the parity of the quotes before it.
func closing(b []byte, i int) int {
	opener, closer := b[i], b[i]+2 // [ ] and { }
	depth, quotes := 1, 0
	for i++; depth > 0; i++ {
		n := bytes.IndexByte(b[i:], closer)
		if n < 0 {
			return len(b) + 1
		}
		span := b[i : i+n]
		i += n
		escapes := n > 0 && bytes.IndexByte(span, '\\') >= 0
		for len(span) > 0 {
			piece := span
			if n, span = bytes.IndexByte(span, opener), nil; n >= 0 {
				piece, span = piece[:n], piece[n+1:]
			}
			if quotes += bytes.Count(piece, []byte{'"'}); escapes {
				quotes -= escapedQuotes(piece)
			}
			if n >= 0 {
				depth += 1 - quotes&1
			}
		}
		depth -= 1 - quotes&1
	}
	return i
}

func escapedQuotes(text []byte) (count int) {
	for {
		i := bytes.IndexByte(text, '\\')
		if i < 0 {
			return count
		}
		for ; At(text, i) == '\\'; i += 2 {
			if At(text, i+1) == '"' {
				count++
			}
		}
		text = text[min(i, len(text)):]
	}
}
