package avro

import (
	"slices"

	"headgate/internal/jsonscan"
)

// habits remembers which field came after which, since a sender that does not keep to the schema's
// order nearly always keeps to its own. A wrong guess costs only time, so records may share slots.
type habits [1 << 10]uint16

// after returns the slot for what follows the field before next. It holds the distance from next.
func (h *habits) after(t *Type, next int) *uint16 { return &h[uint(int(t.habit)+next)%uint(len(h))] }

// record writes fields as they come. While they come in the schema's order that is all there is
// to do. From the first that does not, it notes where each went, and arranges them at the end.
func (e *Encoder) record(t *Type, i int) int {
	src, depth, fields := e.src, e.depth, t.Fields
	if jsonscan.At(src, i) != '{' {
		return e.wrongType(t, i)
	}
	if depth >= jsonscan.MaxDepth {
		return stop
	}
	e.depth++
	var (
		next    int  // the field after the last that came
		settled int  // fields[:settled] are in their final place
		base    = -1 // spans[base+n] is where field n went, once one is out of order
		loose   int  // and out[loose:] is what they cover
	)
	i, more := jsonscan.Open(src, i, '}')
	for more {
		member, habit := i, e.habits.after(t, next)
		e.trail[depth] = member
		n := next + int(int16(*habit))
		if uint(n) < uint(len(fields)) && len(src)-i >= 16 && fields[n].label.starts(src[i:]) &&
			(len(fields[n].label.text) <= 16 || has(src, i, fields[n].label.text)) {
			i += len(fields[n].label.text)
		} else {
			if n, i = e.lookup(&t.names, i); jsonscan.At(src, i) == ':' {
				i++
			} else if i < 0 {
				return i
			} else if i = jsonscan.Colon(src, i); i < 0 {
				return i
			}
			if n >= 0 {
				*habit = uint16(n - next)
			}
		}
		switch i = jsonscan.Space(src, i); {
		case n == settled && base < 0:
			settled, next = n+1, n+1
			if field := fields[n].Type; field.Kind == Union && field.union.null == 0 && has(src, i, "null") {
				e.out = append(e.out, 0) // the commonest value of wide records saves two calls
				i += len("null")
			} else {
				i = e.value(field, i)
			}
		case n < 0:
			i = e.unknown(t, member, i)
		case n < settled || base >= 0 && e.spans[base+n].member != 0:
			i = e.skipIf(e.repeated(member), i)
		default:
			if base < 0 {
				base, loose = e.pushSpans(len(fields)), len(e.out)
			}
			start := len(e.out)
			next = n + 1
			i = e.value(fields[n].Type, i)
			e.spans[base+n] = span{start, len(e.out), member}
		}
		if jsonscan.At(src, i) == ',' {
			i = jsonscan.Space(src, i+1)
		} else if i < 0 {
			return i
		} else {
			i, more = jsonscan.Next(src, i, '}')
		}
	}
	e.depth--
	if i < 0 || settled == len(fields) {
		return i
	}
	if base < 0 {
		base, loose = e.pushSpans(len(fields)), len(e.out)
	}
	ok := e.arrange(fields[settled:], e.spans[base+settled:], loose)
	if e.spans = e.spans[:base]; !ok {
		return stop
	}
	return i
}

// pushSpans adds empty spans to the stack, and returns where they start.
func (e *Encoder) pushSpans(count int) int {
	base := len(e.spans)
	e.effort -= count / 4
	e.spans = slices.Grow(e.spans, count)[:base+count]
	clear(e.spans[base:])
	return base
}

// chunk is the size of a move that needs no call. Most fields are shorter.
const chunk = 32

// arrange rewrites out[loose:] as the fields in order, filling in those that did not come.
func (e *Encoder) arrange(fields []Field, spans []span, loose int) bool {
	end := len(e.out)
	out, spans := slices.Grow(e.out, end-loose+len(fields)+chunk), spans[:len(fields)]
	for n := 0; n < len(fields); n++ {
		// The common cases have a loop with no calls, which keeps its variables in registers.
		whole, at := out[:cap(out)], len(out)
		for ; n < len(fields) && len(whole)-at >= chunk; n++ {
			if s := &spans[n]; s.member != 0 && s.end-s.start <= chunk {
				from, to := (*[chunk]byte)(whole[s.start:]), (*[chunk]byte)(whole[at:])
				*(*[16]byte)(to[:]), *(*[16]byte)(to[16:]) = [16]byte(from[:]), [16]byte(from[16:])
				at += s.end - s.start
			} else if absent := fields[n].absent; s.member == 0 && len(absent) == 1 {
				whole[at] = absent[0]
				at++
			} else {
				break
			}
		}
		if out = whole[:at]; n == len(fields) {
			break
		}
		body := fields[n].absent
		if s := spans[n]; s.member != 0 {
			body = out[s.start:s.end]
		} else if body == nil {
			if body = e.defaults.resolve(&fields[n]); body == nil && !e.missing(&fields[n]) {
				return false
			}
		}
		out = append(out, body...)
	}
	e.out = out[:loose+copy(out[loose:], out[end:])]
	if len(e.out) > e.ceiling {
		e.limit = "with its defaults filled in, the record is too large"
		return false
	}
	return e.spend(0)
}

// spend charges for work, and reports whether there is effort left.
func (e *Encoder) spend(work int) bool {
	if e.effort -= work; e.effort < 0 && e.limit == "" {
		e.limit = "the record takes too much work for its size, in trying union branches or filling in defaults"
	}
	return e.effort >= 0
}
