// Package jsonscan finds its way through JSON text in place, without building values.
//
// The functions that take a text and an offset return the offset just past what they read. On a
// syntax error they return a negative number instead: the complement of the offset at fault.
package jsonscan

import (
	"bytes"
	"fmt"
	"unicode/utf8"
)

// MaxDepth is how deeply arrays and objects may nest.
const MaxDepth = 128

// Check returns an error unless value is one JSON value in UTF-8, nested at most MaxDepth deep.
func Check(value []byte) error {
	return finish(value, Value(value, Space(value, 0), 0))
}

// Space skips white space.
func Space(b []byte, i int) int {
	for uint(i) < uint(len(b)) && b[i] <= ' ' && 1<<b[i]&spaces != 0 {
		i++
	}
	return i
}

const spaces uint64 = 1<<' ' | 1<<'\n' | 1<<'\r' | 1<<'\t'

// At returns b[i], or 0 past the end.
func At(b []byte, i int) byte {
	if uint(i) < uint(len(b)) {
		return b[i]
	}
	return 0
}

// Value checks the value at b[i], which lies inside depth arrays and objects.
func Value(b []byte, i, depth int) int {
	switch At(b, i) {
	case '"':
		end, _ := String(b, i)
		return end
	case '{':
		return container(b, i, depth, '}')
	case '[':
		return container(b, i, depth, ']')
	case 't':
		return literal(b, i, "true")
	case 'f':
		return literal(b, i, "false")
	case 'n':
		return literal(b, i, "null")
	}
	return Number(b, i)
}

func container(b []byte, i, depth int, closer byte) int {
	if depth >= MaxDepth {
		return ^i
	}
	i, more := Open(b, i, closer)
	for more {
		if closer == '}' {
			if i, _ = String(b, i); i < 0 {
				return i
			}
			if i = Colon(b, i); i < 0 {
				return i
			}
		}
		if i = Value(b, i, depth+1); i < 0 {
			return i
		}
		i, more = Next(b, i, closer)
	}
	return i
}

// Open steps into the array or object at b[i]. It returns where the first element starts, or
// the container's end if there is none.
func Open(b []byte, i int, closer byte) (next int, more bool) {
	if i = Space(b, i+1); At(b, i) == closer {
		return i + 1, false
	}
	return i, true
}

// Next goes from the end of an element to the start of the next, or to the container's end.
func Next(b []byte, i int, closer byte) (next int, more bool) {
	switch i = Space(b, i); At(b, i) {
	case ',':
		return Space(b, i+1), true
	case closer:
		return i + 1, false
	}
	return ^i, false
}

// Colon goes from the end of a member's name to the start of its value.
func Colon(b []byte, i int) int {
	if i = Space(b, i); At(b, i) != ':' {
		return ^i
	}
	return Space(b, i+1)
}

func literal(b []byte, i int, word string) int {
	for n := range len(word) {
		if At(b, i+n) != word[n] {
			return ^(i + n)
		}
	}
	return i + len(word)
}

// Number checks the number at b[i].
func Number(b []byte, i int) int {
	if At(b, i) == '-' {
		i++
	}
	if At(b, i) == '0' {
		i++
	} else if i = digits(b, i); i < 0 {
		return i
	}
	if At(b, i) == '.' {
		if i = digits(b, i+1); i < 0 {
			return i
		}
	}
	if At(b, i)|0x20 != 'e' {
		return i
	}
	if i++; At(b, i) == '+' || At(b, i) == '-' {
		i++
	}
	return digits(b, i)
}

func digits(b []byte, start int) int {
	i := start
	for At(b, i)-'0' <= 9 {
		i++
	}
	if i == start {
		return ^i
	}
	return i
}

// finish turns the end of a text's only value into an error, if it is negative or more follows.
func finish(b []byte, end int) error {
	if end < 0 {
		return explain(b, ^end)
	}
	if end = Space(b, end); end < len(b) {
		return syntaxError(b, end, "unexpected "+character(b, end)+" after the value")
	}
	return nil
}

// explain says why the text, which is sound up to b[at], cannot go on as it does.
func explain(b []byte, at int) error {
	depth, quoted := 0, false
	for i := 0; i < min(at, len(b)); i++ {
		switch c := b[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\':
			i++
		case !quoted && c|0x20 == '{':
			depth++
		case !quoted && c|0x20 == '}':
			depth--
		}
	}
	why := "unexpected " + character(b, at)
	switch c := At(b, at); {
	case at >= len(b) && quoted:
		why = "the text ends inside a string"
	case at >= len(b) && depth > 0:
		why = "the text ends inside an array or object"
	case at >= len(b):
		why = "the text ends before a whole value"
	case quoted && c == '\\':
		why = "a string holds an unknown or incomplete escape"
	case quoted && c < ' ':
		why = fmt.Sprintf("a string holds the control character U+%04X, which must be escaped", c)
	case quoted:
		why = "a string is not valid UTF-8"
	case c|0x20 == '{' && depth >= MaxDepth:
		why = fmt.Sprintf("arrays and objects nest more than %d levels deep", MaxDepth)
	case c == '\'':
		why += " (JSON strings take double quotes)"
	case c|0x20 == '}' && bytes.HasSuffix(bytes.TrimSpace(b[:at]), []byte(",")):
		why += " after a comma"
	}
	return syntaxError(b, at, why)
}

func character(b []byte, at int) string {
	if r, size := utf8.DecodeRune(b[min(at, len(b)):]); r != utf8.RuneError || size > 1 {
		return fmt.Sprintf("%q", r)
	}
	return fmt.Sprintf("byte 0x%02x", At(b, at))
}

func syntaxError(b []byte, at int, why string) error {
	before := b[:min(at, len(b))]
	line := 1 + bytes.Count(before, []byte("\n"))
	column := 1 + utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:])
	if line == 1 {
		return fmt.Errorf("invalid JSON at column %d: %s", column, why)
	}
	return fmt.Errorf("invalid JSON at line %d, column %d: %s", line, column, why)
}
