package avro

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"math/bits"
	"slices"
	"strconv"
	"unicode/utf8"

	"headgate/internal/jsonscan"
)

// content returns the text of the string at i, which is valid until the next call, and its end.
// exact is as for [jsonscan.Unescape].
func (e *Encoder) content(i int) (text []byte, end int, exact bool) {
	end, escaped := jsonscan.String(e.src, i)
	switch {
	case end < 0:
		return nil, end, true
	case !escaped:
		return e.src[i+1 : end-1], end, true
	}
	e.scratch, exact = jsonscan.Unescape(e.scratch[:0], e.src[i+1:end-1])
	return e.scratch, end, exact
}

func (e *Encoder) string(t *Type, i int) int {
	// Most strings are ASCII without escapes, and short enough for their length to be one byte.
	// They are copied in the loop that looks for their end.
	const short = 64
	src, at := e.src, len(e.out)
	if jsonscan.At(src, i) != '"' {
		return e.notString(t, i)
	}
	if cap(e.out)-at <= short {
		e.out = slices.Grow(e.out, short+1)
	}
	room, rest := (*[short + 1]byte)(e.out[at:at+short+1]), src[i+1:]
	for n := 0; n <= short-8 && n <= len(rest)-8; n += 8 {
		w := word(rest, n)
		binary.LittleEndian.PutUint64(room[1+n:], w)
		if special := jsonscan.Special(w); special != 0 {
			if n += bits.TrailingZeros64(special) >> 3; rest[n] != '"' {
				break
			}
			room[0] = byte(n << 1)
			e.out = e.out[:at+1+n]
			return i + n + 2
		}
	}
	text, end, exact := e.content(i)
	if !exact {
		e.long(int64(^i)) // so that, as keys of a map, two of these do not count as one key
		return e.refuse(i, CodeInvalidValue, func() string { return jsonscan.HalfPair })
	}
	e.bytes(text)
	return end
}

func (e *Encoder) bytes(b []byte) {
	e.long(int64(len(b)))
	e.out = append(e.out, b...)
}

func (e *Encoder) enum(t *Type, i int) int {
	if jsonscan.At(e.src, i) != '"' {
		return e.wrongType(t, i)
	}
	n, end := e.lookup(&t.names, i)
	if n >= 0 {
		e.long(int64(n))
		return end
	}
	return e.refuse(i, CodeUnknownSymbol, func() string {
		text, _, _ := e.content(i)
		hint := e.hint(text, slices.Values(t.Symbols))
		return "expected " + e.expectation(t) + ", got " + e.describe(i) + hint
	})
}

// binary writes bytes, fixed, and their logical types, as well as a uuid that is a string.
func (e *Encoder) binary(t *Type, i int) int {
	plain := e.dialect == plainJSON
	if plain && t.isDecimal() {
		return e.decimal(t, i)
	}
	if jsonscan.At(e.src, i) != '"' {
		return e.wrongType(t, i)
	}
	text, end, _ := e.content(i)
	if end < 0 {
		return end
	}
	if t.Kind == String {
		if _, ok := parseUUID(text); !ok && e.dialect != defaultJSON {
			return e.misfit(t, i, CodeInvalidValue, "")
		}
		e.bytes(text)
		return end
	}
	at := len(e.out)
	if t.Kind == Bytes {
		e.out = append(e.out, 0)
	}
	start := len(e.out)
	out, ok := e.appendBinary(t, text)
	if e.out = out; !ok {
		return e.misfit(t, i, CodeInvalidValue, "")
	}
	switch size := len(out) - start; {
	case t.Kind == Fixed && size != t.Size:
		return e.misfit(t, i, CodeInvalidValue, "that is "+strconv.Itoa(size)+" bytes")
	case e.dialect == avroJSON && t.isDecimal() && !e.number.holds(t, out[start:]):
		return e.misfit(t, i, CodeOutOfRange, "that is not a decimal within the type's precision")
	case t.Kind == Bytes:
		e.setLong(at, size)
	}
	return end
}

var strictBase64 = base64.StdEncoding.Strict()

// appendBinary appends to out the bytes that text stands for.
func (e *Encoder) appendBinary(t *Type, text []byte) (out []byte, ok bool) {
	out = e.out
	switch {
	case e.dialect != plainJSON:
		for len(text) > 0 {
			r, size := utf8.DecodeRune(text)
			if r > 0xff {
				return out, false
			}
			out, text = append(out, byte(r)), text[size:]
		}
		return out, true
	case t.Logical == UUID:
		id, ok := parseUUID(text)
		return append(out, id[:]...), ok
	case t.Logical == Duration:
		if out, ok := appendDuration(out, text); ok {
			return out, true
		}
	}
	out, err := strictBase64.AppendDecode(out, text)
	return out, err == nil
}

// uuidGroups are where the runs of digits in a UUID's text start and end.
var uuidGroups = [...][2]int{{0, 8}, {9, 13}, {14, 18}, {19, 23}, {24, 36}}

func parseUUID(text []byte) (id [16]byte, ok bool) {
	if len(text) != 36 {
		return id, false
	}
	for n, group := range uuidGroups {
		if _, err := hex.Decode(id[(group[0]-n)/2:], text[group[0]:group[1]]); err != nil || n > 0 && text[group[0]-1] != '-' {
			return id, false
		}
	}
	return id, true
}

func appendUUID(dst, id []byte) []byte {
	for n, group := range uuidGroups {
		if n > 0 {
			dst = append(dst, '-')
		}
		dst = hex.AppendEncode(dst, id[(group[0]-n)/2:(group[1]-n)/2])
	}
	return dst
}
