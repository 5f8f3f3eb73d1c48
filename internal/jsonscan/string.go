package jsonscan

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"unicode/utf16"
	"unicode/utf8"
)

// A byte times ones is that byte in each of a word's eight lanes.
const (
	ones  = 0x0101010101010101
	highs = 0x80 * ones
)

// Special takes eight bytes of a string's content, little-endian, and sets the high bit of the
// first that is a quote, a backslash, a control character or not ASCII. Later bits mean nothing.
func Special(w uint64) uint64 {
	// Flipping bit 1 makes the quote 0x20, next to the control characters, and the space 0x22.
	return ((w ^ 0x02*ones) - 0x21*ones | ((w ^ '\\'*ones) - ones) | w) & highs
}

// String checks the string at b[i], and reports whether it holds escapes.
func String(b []byte, i int) (end int, escaped bool) {
	if At(b, i) != '"' {
		return ^i, false
	}
	for i++; ; {
		for ; i+8 <= len(b); i += 8 {
			if m := Special(binary.LittleEndian.Uint64(b[i:])); m != 0 {
				i += bits.TrailingZeros64(m) >> 3
				break
			}
		}
		switch c := At(b, i); {
		case c == '"':
			return i + 1, escaped
		case c >= utf8.RuneSelf:
			if i = multibyte(b, i); i < 0 {
				return i, false
			}
		case c == '\\':
			escaped = true
			if unescapes[At(b, i+1)] != 0 {
				i += 2
			} else if codeUnit(b, i) >= 0 {
				i += 6
			} else {
				return ^i, false
			}
		case c < ' ':
			return ^i, false
		default:
			i++
		}
	}
}

// multibyte checks a run of characters that are not ASCII.
func multibyte(b []byte, i int) int {
	for {
		c := At(b, i)
		switch {
		case c < utf8.RuneSelf:
			return i
		case c-0xc2 <= 0xdf-0xc2 && At(b, i+1)&0xc0 == 0x80:
			i += 2
		case c-0xe1 <= 0xec-0xe1 && At(b, i+1)&0xc0 == 0x80 && At(b, i+2)&0xc0 == 0x80:
			i += 3
		default:
			_, size := utf8.DecodeRune(b[i:])
			if size == 1 {
				return ^i
			}
			i += size
		}
	}
}

var unescapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// codeUnit returns the value of the \uXXXX at b[i], or -1.
func codeUnit(b []byte, i int) rune {
	if i+6 > len(b) || b[i] != '\\' || b[i+1] != 'u' {
		return -1
	}
	var r rune
	for _, c := range b[i+2 : i+6] {
		switch {
		case c-'0' <= 9:
			r = r<<4 | rune(c-'0')
		case c|0x20-'a' <= 5:
			r = r<<4 | rune(c|0x20-'a'+10)
		default:
			return -1
		}
	}
	return r
}

// HalfPair tells a sender why a string that does not unescape exactly is refused.
const HalfPair = "the string holds half of a surrogate pair, which has no form in UTF-8"

// Unescape appends the text that a checked string's content, without its quotes, stands for.
// Half of a surrogate pair has no UTF-8 form: it becomes U+FFFD, and exact is false.
func Unescape(dst, content []byte) (out []byte, exact bool) {
	exact = true
	for {
		i := bytes.IndexByte(content, '\\')
		if i < 0 {
			return append(dst, content...), exact
		}
		dst = append(dst, content[:i]...)
		for At(content, i) == '\\' {
			if c := unescapes[At(content, i+1)]; c != 0 {
				dst, i = append(dst, c), i+2
				continue
			}
			r := codeUnit(content, i)
			if i += 6; utf16.IsSurrogate(r) {
				if r = utf16.DecodeRune(r, codeUnit(content, i)); r == utf8.RuneError {
					exact = false
				} else {
					i += 6
				}
			}
			dst = utf8.AppendRune(dst, r)
		}
		content = content[min(i, len(content)):]
	}
}

// AppendText appends a checked value as text: a string's content, or any other value's JSON.
// Its second result is that of [Unescape].
func AppendText(dst, value []byte) (out []byte, exact bool) {
	if len(value) < 2 || value[0] != '"' {
		return append(dst, value...), true
	}
	return Unescape(dst, value[1:len(value)-1])
}

// AppendString appends s as a JSON string. Bytes that are not UTF-8 become U+FFFD.
func AppendString[T string | []byte](dst []byte, s T) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	start := 0
	for i := 0; i < len(s); i++ {
		c := s[i]
		if c >= utf8.RuneSelf {
			if _, size := utf8.DecodeRuneInString(string(s[i:min(i+utf8.UTFMax, len(s))])); size > 1 {
				i += size - 1
				continue
			}
		} else if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		dst, start = append(dst, s[start:i]...), i+1
		switch {
		case c == '"' || c == '\\':
			dst = append(dst, '\\', c)
		case c == '\n':
			dst = append(dst, `\n`...)
		case c == '\r':
			dst = append(dst, `\r`...)
		case c == '\t':
			dst = append(dst, `\t`...)
		case c < ' ':
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		default:
			dst = utf8.AppendRune(dst, utf8.RuneError)
		}
	}
	return append(append(dst, s[start:]...), '"')
}
