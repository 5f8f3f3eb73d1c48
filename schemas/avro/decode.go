package avro

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"headgate/internal/jsonscan"
)

// A few bytes of Avro can stand for any amount of JSON, so the reader allows maxJSONBytes, and
// maxExpansion more for each byte of the body. Defaults can nest deeper than the JSON that was sent.
const (
	maxJSONBytes = 32 << 20
	maxExpansion = 64
	maxReadDepth = 4 * jsonscan.MaxDepth
)

var (
	errTruncated = errors.New("the data ends before the value does")
	errTooLarge  = errors.New("the value is too large as JSON")
	errTooDeep   = fmt.Errorf("the value nests more than %d levels deep", maxReadDepth)
)

// AppendJSON appends an Avro body to dst as plain JSON, in a form that [Encoder] reads: unions
// without tags, bytes as base64, decimals as exact numbers, dates and times as ISO 8601 text, and
// NaN and the infinities as strings. The body may come from anywhere. On error dst is as it was.
func (s *Schema) AppendJSON(dst, body []byte) ([]byte, error) {
	d := decoder{reader: reader{src: body}, out: dst, ceiling: len(dst) + maxJSONBytes + maxExpansion*len(body)}
	if d.value(s.root); d.err == nil && len(d.src) > 0 {
		d.err = fmt.Errorf("%d bytes are left after the value", len(d.src))
	}
	if d.err != nil {
		return dst, fmt.Errorf("the data is not Avro of this schema: %w", d.err)
	}
	return d.out, nil
}

// reader takes Avro's primitives off src. After an error they are all zero or empty.
type reader struct {
	src []byte
	err error
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.src, r.err = nil, err
	}
}

func (r *reader) long() int64 {
	v, size := binary.Varint(r.src)
	switch {
	case size == 0:
		r.fail(errTruncated)
	case size < 0:
		r.fail(errors.New("a number has more than 64 bits"))
	default:
		r.src = r.src[size:]
	}
	return v
}

func (r *reader) int() int64 {
	v := r.long()
	if v != int64(int32(v)) {
		r.fail(errors.New("an int has more than 32 bits"))
		return 0
	}
	return v
}

func (r *reader) take(size int64) []byte {
	if uint64(size) > uint64(len(r.src)) {
		r.fail(errTruncated)
		return nil
	}
	b := r.src[:size]
	r.src = r.src[size:]
	return b
}

func (r *reader) bytes() []byte { return r.take(r.long()) }

// index reads which of count branches or symbols is meant, or returns -1.
func (r *reader) index(count int) int {
	if n := r.long(); uint64(n) >= uint64(count) {
		r.fail(fmt.Errorf("a union or enum with %d choices has the index %d", count, n))
	} else if r.err == nil {
		return int(n)
	}
	return -1
}

// block reads the head of a block of an array or map, and returns its count: 0 at the end.
func (r *reader) block() int64 {
	count := r.long()
	if count < 0 {
		r.long() // the block's size in bytes
		count = -count
	}
	if uint64(count) > uint64(len(r.src))+maxJSONBytes/2 {
		r.fail(errTooLarge)
	}
	if r.err != nil {
		return 0
	}
	return count
}

type decoder struct {
	reader
	out     []byte
	ceiling int // the greatest len(out)
	depth   int
	number  *number
}

func (d *decoder) value(t *Type) {
	switch t.Kind {
	case Null:
		d.out = append(d.out, "null"...)
	case Boolean:
		if b := d.take(1); len(b) == 1 && b[0] <= 1 {
			d.out = strconv.AppendBool(d.out, b[0] == 1)
		} else {
			d.fail(errors.New("a boolean is neither 0 nor 1"))
		}
	case Int:
		d.integer(t, d.int())
	case Long:
		d.integer(t, d.long())
	case Float:
		d.float(float64(math.Float32frombits(uint32(firstWord(d.take(4))))), 32)
	case Double:
		d.float(math.Float64frombits(firstWord(d.take(8))), 64)
	case String:
		d.string()
	case Bytes:
		d.binary(t, d.bytes())
	case Fixed:
		d.binary(t, d.take(int64(t.Size)))
	case Enum:
		if n := d.index(len(t.Symbols)); n >= 0 {
			d.out = jsonscan.AppendString(d.out, t.Symbols[n])
		}
	case Union:
		if n := d.index(len(t.Branches)); n >= 0 {
			d.value(t.Branches[n])
		}
	case Record, Array, Map:
		d.container(t)
	}
	if len(d.out) > d.ceiling {
		d.fail(errTooLarge)
	}
}

func (d *decoder) container(t *Type) {
	if d.depth++; d.depth > maxReadDepth {
		d.fail(errTooDeep)
	}
	opener := byte('{')
	if t.Kind == Array {
		opener = '['
	}
	d.out = append(d.out, opener)
	empty := len(d.out)
	for n := 0; n < len(t.Fields) && d.err == nil; n++ {
		d.out = append(d.out, t.Fields[n].label.text...)
		d.value(t.Fields[n].Type)
		d.out = append(d.out, ',')
	}
	for left := int64(0); t.Kind != Record && d.err == nil; left-- {
		if left == 0 {
			if left = d.block(); left == 0 {
				break
			}
		}
		if t.Kind == Map {
			d.string()
			d.out = append(d.out, ':')
		}
		d.value(t.Items)
		d.out = append(d.out, ',')
	}
	d.out = append(d.out[:max(empty, len(d.out)-1)], opener+2) // the closing bracket, over the last comma
	d.depth--
}

func (d *decoder) integer(t *Type, v int64) {
	if t.unit != 0 {
		d.out = appendTime(d.out, t, v)
	} else {
		d.out = strconv.AppendInt(d.out, v, 10)
	}
}

func (d *decoder) float(f float64, size int) {
	switch abs := math.Abs(f); {
	case math.IsNaN(f):
		d.out = append(d.out, `"NaN"`...)
	case math.IsInf(f, 1):
		d.out = append(d.out, `"Infinity"`...)
	case math.IsInf(f, -1):
		d.out = append(d.out, `"-Infinity"`...)
	case abs != 0 && (abs < 1e-6 || abs >= 1e21):
		d.out = strconv.AppendFloat(d.out, f, 'e', -1, size)
	default:
		d.out = strconv.AppendFloat(d.out, f, 'f', -1, size)
	}
}

func (d *decoder) string() {
	text := d.bytes()
	if !utf8.Valid(text) {
		d.fail(errors.New("a string is not valid UTF-8"))
	}
	d.out = jsonscan.AppendString(d.out, text)
}

func (d *decoder) binary(t *Type, b []byte) {
	if d.err != nil {
		return
	}
	if t.isDecimal() {
		if d.number == nil {
			d.number = new(number)
		}
		if err := d.number.load(t, b); err != nil {
			d.fail(err)
			return
		}
		d.out = d.number.appendLoaded(d.out)
		return
	}
	d.out = append(d.out, '"')
	switch t.Logical {
	case UUID:
		d.out = appendUUID(d.out, b)
	case Duration:
		d.out = appendDurationText(d.out, b)
	default:
		d.out = base64.StdEncoding.AppendEncode(d.out, b)
	}
	d.out = append(d.out, '"')
}
