package avro

import (
	"encoding/binary"
	"errors"
	"math/big"
	"math/bits"
	"strconv"
)

// maxDigits bounds a decimal whatever its precision, since arithmetic on it takes quadratic time.
// maxDecimalBytes holds that many.
const (
	maxDigits       = 1000
	maxDecimalBytes = 416
)

var bigOne = big.NewInt(1)

func (t *Type) isDecimal() bool { return t.Logical == Decimal || t.Logical == BigDecimal }

func (e *Encoder) decimal(t *Type, i int) int {
	text, end := e.numeral(i, true)
	if text == nil {
		return e.wrongType(t, i)
	}
	n := &e.number
	n.set(text)
	scale, precision := t.Scale, min(t.Precision, maxDigits)
	if t.Logical == BigDecimal {
		scale, precision = n.places, maxDigits
	}
	zeros := n.exponent + scale
	switch {
	case scale != int(int32(scale)) || t.Size > MaxValueBytes:
		return e.outOfRange(t, i)
	case len(n.digits) == 0:
		zeros = 0
	case zeros < 0:
		return e.misfit(t, i, CodeInexact, "it has too many digits after the point")
	case len(n.digits)+zeros > precision:
		return e.misfit(t, i, CodeOutOfRange, "it has too many digits")
	}
	e.scratch = n.appendUnscaled(e.scratch[:0], zeros)
	switch {
	case t.Logical == BigDecimal:
		at := len(e.out)
		e.out = append(e.out, 0)
		e.bytes(e.scratch)
		e.long(int64(scale))
		e.setLong(at, len(e.out)-at-1)
	case t.Kind == Fixed:
		if !e.spend(t.Size) {
			return stop
		}
		for range t.Size - len(e.scratch) {
			e.out = append(e.out, byte(int8(e.scratch[0])>>7))
		}
		e.out = append(e.out, e.scratch...)
	default:
		e.bytes(e.scratch)
	}
	return end
}

// appendUnscaled appends n's digits followed by zeros, in the fewest bytes of two's complement.
func (n *number) appendUnscaled(dst []byte, zeros int) []byte {
	const chunk = 18 // the digits that always fit in a long
	if len(n.digits)+zeros <= chunk {
		u, _ := readDigits(n.digits, 0, 0)
		v := int64(u * powersOfTen[zeros])
		if n.negative {
			v = -v
		}
		for shift := bits.Len64(uint64(v^v>>63)) &^ 7; shift >= 0; shift -= 8 {
			dst = append(dst, byte(v>>shift))
		}
		return dst
	}
	for range zeros {
		n.digits = append(n.digits, '0')
	}
	n.big.SetUint64(0)
	for rest := n.digits; len(rest) > 0; {
		u, count := readDigits(rest[:min(len(rest), chunk)], 0, 0)
		n.product.Mul(&n.big, n.part.SetUint64(powersOfTen[count]))
		n.big.Add(&n.product, n.part.SetUint64(u))
		rest = rest[count:]
	}
	if n.negative { // -x is the complement of x-1
		n.big.Sub(&n.big, bigOne)
	}
	start := len(dst)
	dst = append(dst, make([]byte, n.big.BitLen()/8+1)...)
	n.big.FillBytes(dst[start:])
	for i := start; n.negative && i < len(dst); i++ {
		dst[i] = ^dst[i]
	}
	return dst
}

var errDecimal = errors.New("a decimal is malformed, or has over 1000 digits")

// load sets n's sign, digits (which may end in zeros) and places from a stored decimal.
func (n *number) load(t *Type, b []byte) error {
	n.places = t.Scale
	if t.Logical == BigDecimal && len(b) > 0 {
		r := reader{src: b}
		b = r.bytes()
		if n.places = int(r.int()); r.err != nil || len(r.src) > 0 {
			return errDecimal
		}
	}
	for len(b) > 1 && b[0] == byte(int8(b[1])>>7) {
		b = b[1:]
	}
	if len(b) > maxDecimalBytes {
		return errDecimal
	}
	n.negative = len(b) > 0 && b[0] >= 0x80
	if len(b) <= 8 {
		var padded [8]byte
		copy(padded[:], b)
		v := int64(binary.BigEndian.Uint64(padded[:])) >> (64 - 8*len(b))
		if n.negative {
			v = -v
		}
		n.digits = strconv.AppendUint(n.digits[:0], uint64(v), 10)
		return nil
	}
	n.big.SetBytes(b)
	if n.negative {
		n.big.Sub(n.part.Lsh(bigOne, uint(8*len(b))), &n.big)
	}
	n.digits = n.big.Append(n.digits[:0], 10)
	return nil
}

// holds reports whether b is a value of the decimal type.
func (n *number) holds(t *Type, b []byte) bool {
	return len(b) > 0 && n.load(t, b) == nil && (t.Logical == BigDecimal || len(n.digits) <= t.Precision)
}

// appendLoaded appends what load read as a JSON number, with all of its places.
func (n *number) appendLoaded(dst []byte) []byte {
	if n.negative {
		dst = append(dst, '-')
	}
	whole := len(n.digits) - n.places
	switch {
	case n.places == 0:
		return append(dst, n.digits...)
	case n.places < 0 || n.places > maxDigits:
		return strconv.AppendInt(append(append(dst, n.digits...), 'e'), int64(-n.places), 10)
	case whole > 0:
		return append(append(append(dst, n.digits[:whole]...), '.'), n.digits[whole:]...)
	}
	dst = append(dst, "0."...)
	for range -whole {
		dst = append(dst, '0')
	}
	return append(dst, n.digits...)
}
