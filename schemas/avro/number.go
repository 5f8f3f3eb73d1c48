package avro

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/big"
	"math/bits"
	"strconv"

	"headgate/internal/jsonscan"
)

// number is a decimal number held exactly: digits times ten to the exponent.
type number struct {
	digits   []byte // without zeros at either end; none for zero
	exponent int
	negative bool
	places   int // the digits written after the point, less the written exponent

	big, part, product big.Int
}

// set reads text that is a JSON number, but for any leading zeros.
func (n *number) set(text []byte) {
	n.digits, n.places, n.negative = n.digits[:0], 0, text[0] == '-'
	fraction := false
	for i, c := range text {
		if c|0x20 == 'e' {
			// Out of range, ParseInt gives the nearest bound, which is as far beyond every type.
			exponent, _ := strconv.ParseInt(string(text[i+1:]), 10, 40)
			n.places -= int(exponent)
			break
		}
		if c-'0' > 9 {
			fraction = c == '.'
			continue
		}
		if fraction {
			n.places++
		}
		if c != '0' || len(n.digits) > 0 {
			n.digits = append(n.digits, c)
		}
	}
	n.exponent = -n.places
	for len(n.digits) > 0 && n.digits[len(n.digits)-1] == '0' {
		n.digits = n.digits[:len(n.digits)-1]
		n.exponent++
	}
	if len(n.digits) == 0 {
		n.exponent, n.negative = 0, false
	}
}

// floor returns the greatest whole number that is not above n, if that is a long.
func (n *number) floor() (v int64, ok bool) {
	whole := len(n.digits) + n.exponent
	if whole > 19 {
		return 0, false
	}
	var u uint64
	for i := range whole {
		if u *= 10; i < len(n.digits) {
			u += uint64(n.digits[i] - '0')
		}
	}
	if !n.negative {
		return int64(u), u <= math.MaxInt64
	}
	if n.exponent < 0 {
		u++
	}
	return int64(-u), u <= 1<<63
}

var powersOfTen = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18}

// readDigits adds the digits at src[i] to the right of v, which wraps past 19 of them.
func readDigits(src []byte, i int, v uint64) (sum uint64, end int) {
	const ones = 0x0101010101010101
	for i+8 <= len(src) {
		w := word(src, i) ^ '0'*ones
		count := bits.TrailingZeros64((w+0x76*ones|w)&(0x80*ones)) >> 3
		// With the digits moved to the word's far end, add up pairs, then fours, then all eight.
		w <<= uint(64 - 8*count)
		w = (w * (10<<8 + 1) >> 8) & 0x00ff00ff00ff00ff
		w = (w * (100<<16 + 1) >> 16) & 0x0000ffff0000ffff
		v = v*powersOfTen[count] + w*(10000<<32+1)>>32
		if i += count; count < 8 {
			return v, i
		}
	}
	for ; i < len(src) && src[i]-'0' <= 9; i++ {
		v = v*10 + uint64(src[i]-'0')
	}
	return v, i
}

// numeral returns the text of the number at i or, if quoted allows, of one in a string there.
func (e *Encoder) numeral(i int, quoted bool) (text []byte, end int) {
	if jsonscan.At(e.src, i) != '"' {
		if end = jsonscan.Number(e.src, i); end < 0 {
			return nil, end
		}
		return e.src[i:end], end
	}
	if text, end, _ = e.content(i); !quoted || jsonscan.Number(text, 0) != len(text) {
		return nil, end
	}
	return text, end
}

func isDigits(text []byte) bool {
	text = bytes.TrimPrefix(text, []byte("-"))
	_, end := readDigits(text, 0, 0)
	return end > 0 && end == len(text)
}

func (e *Encoder) integer(t *Type, i int) int {
	src, start := e.src, i
	first := jsonscan.At(src, i)
	if first == '"' {
		return e.quotedInteger(t, i)
	}
	if first == '-' {
		start++
	}
	u, end := readDigits(src, start, 0)
	count, after := end-start, jsonscan.At(src, end)
	if count == 0 || count > 18 || after == '.' || after|0x20 == 'e' || count > 1 && src[start] == '0' {
		text, end := e.numeral(i, false)
		return e.whole(t, text, i, end)
	}
	v := int64(u)
	if first == '-' {
		v = -v
	}
	if t.Logical != "" || t.Kind == Int && v != int64(int32(v)) {
		return e.ranged(t, v, i, end)
	}
	e.long(v)
	return end
}

func (e *Encoder) quotedInteger(t *Type, i int) int {
	text, end, _ := e.content(i)
	plain := e.dialect == plainJSON
	if plain && t.Kind == Long && isDigits(text) {
		return e.whole(t, text, i, end)
	}
	if plain && t.unit != 0 {
		if m, ok := parseMoment(text, t.isTimeOfDay()); ok {
			return e.moment(t, m, i, end)
		}
	}
	badDate := t.Logical == Date && len(text) == len("20060102") // and no count of days
	if (e.relaxed || e.loose) && !badDate && jsonscan.Number(text, 0) == len(text) {
		return e.whole(t, text, i, end)
	}
	if plain && t.unit != 0 {
		return e.misfit(t, i, CodeInvalidValue, "")
	}
	return e.wrongType(t, i)
}

// whole writes a number in any notation as an int or long.
func (e *Encoder) whole(t *Type, text []byte, i, end int) int {
	if text == nil {
		return e.wrongType(t, i)
	}
	e.number.set(text)
	v, ok := e.number.floor()
	switch {
	case !ok:
		return e.outOfRange(t, i)
	case e.number.exponent < 0 && (t.unit == 0 || !e.relaxed):
		return e.misfit(t, i, CodeInexact, "it is not a whole number")
	}
	return e.ranged(t, v, i, end)
}

func (e *Encoder) ranged(t *Type, v int64, i, end int) int {
	if t.Kind == Int && v != int64(int32(v)) || t.isTimeOfDay() && e.dialect != defaultJSON && (v < 0 || v >= day/t.unit) {
		return e.outOfRange(t, i)
	}
	e.long(v)
	return end
}

func (e *Encoder) outOfRange(t *Type, i int) int {
	reason := "it is too large"
	switch {
	case t.isTimeOfDay():
		reason = "it is not within a day"
	case t.Kind == Int:
		reason = "it is outside -2147483648 to 2147483647"
	case t.Kind == Long:
		reason = "it does not fit in 64 bits"
	}
	return e.misfit(t, i, CodeOutOfRange, reason)
}

func (e *Encoder) float(t *Type, i int) int {
	src, start := e.src, i
	negative := jsonscan.At(src, i) == '-'
	if negative {
		start++
	}
	u, point := readDigits(src, start, 0)
	count, places, end := point-start, 0, point
	ok := count == 1 || count > 1 && src[start] != '0'
	if jsonscan.At(src, point) == '.' {
		u, end = readDigits(src, point+1, u)
		places = end - point - 1
		ok = ok && places > 0
	}
	if !ok || count+places > 18 || jsonscan.At(src, end)|0x20 == 'e' || e.exact {
		return e.anyFloat(t, i)
	}
	// When the digits and the power of ten are both exact in the type, one division rounds correctly.
	var f float64
	switch {
	case t.Kind == Double && u <= 1<<53:
		f = float64(int64(u)) / float64(int64(powersOfTen[places]))
	case t.Kind == Float && u <= 1<<24 && places <= 10:
		f = float64(float32(int64(u)) / float32(int64(powersOfTen[places])))
	default:
		return e.parseFloat(t, src[i:end], i, end)
	}
	if negative {
		f = -f
	}
	e.putFloat(t, f)
	return end
}

func (e *Encoder) putFloat(t *Type, f float64) {
	if t.Kind == Float {
		e.out = binary.LittleEndian.AppendUint32(e.out, math.Float32bits(float32(f)))
	} else {
		e.out = binary.LittleEndian.AppendUint64(e.out, math.Float64bits(f))
	}
}

// notNumbers are the values that JSON has no number for. The NaN is the one that Java writes.
var notNumbers = map[string]float64{"NaN": math.Float64frombits(0x7ff8 << 48), "Infinity": math.Inf(1), "-Infinity": math.Inf(-1)}

func (e *Encoder) anyFloat(t *Type, i int) int {
	if text, end := e.numeral(i, e.relaxed || e.loose); text != nil {
		return e.parseFloat(t, text, i, end)
	}
	text, end, _ := e.content(i)
	f, ok := notNumbers[string(text)]
	if !ok {
		return e.wrongType(t, i)
	}
	e.putFloat(t, f)
	return end
}

func (t *Type) floatBits() int {
	if t.Kind == Float {
		return 32
	}
	return 64
}

func (e *Encoder) parseFloat(t *Type, text []byte, i, end int) int {
	f, err := strconv.ParseFloat(string(text), t.floatBits())
	if err != nil {
		return e.outOfRange(t, i)
	}
	if e.exact && !e.number.survives(text, f) {
		return stop
	}
	e.putFloat(t, f)
	return end
}

// survives reports whether f, read as a double and printed with as many digits, is text's number.
func (n *number) survives(text []byte, f float64) bool {
	n.set(text)
	if len(n.digits) == 0 || len(n.digits) > 40 {
		return len(n.digits) == 0
	}
	var room, digits [64]byte
	written, exponent := append(digits[:0], n.digits...), n.exponent
	for _, precision := range [...]int{-1, len(written) - 1} {
		n.set(strconv.AppendFloat(room[:0], f, 'e', precision, 64))
		if n.exponent == exponent && bytes.Equal(n.digits, written) {
			return true
		}
		if len(written) <= 15 { // a double that keeps so few digits prints them as its shortest form
			break
		}
	}
	return false
}
