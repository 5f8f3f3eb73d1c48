package avro

import (
	"slices"

	"headgate/internal/jsonscan"
)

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
		settled int  // fields[:settled] are in their final place
		guess   int  // the field that is likely to be next
		base    = -1 // spans[base:] are those of fields[settled:], once one is out of order
		loose   int  // and out[loose:] is what they cover
	)
	i, more := jsonscan.Open(src, i, '}')
	for more {
		member, n := i, -1
		e.trail[depth] = member
		if uint(guess) < uint(len(fields)) && len(src)-i >= 16 {
			if l := &fields[guess].label; l.starts(src[i:]) && (len(l.text) <= 16 || has(src, i, l.text)) {
				n, i = guess, jsonscan.Space(src, i+len(l.text))
			}
		}
		if n < 0 {
			if n, i = e.lookup(&t.names, i); jsonscan.At(src, i) == ':' {
				i = jsonscan.Space(src, i+1)
			} else if i < 0 {
				return i
			} else if i = jsonscan.Colon(src, i); i < 0 {
				return i
			}
		}
		switch {
		case n == settled && base < 0:
			i = e.value(fields[n].Type, i)
			settled++
			guess = settled
		case n < 0:
			i = e.unknown(t, member, i)
		case n < settled || base >= 0 && e.spans[base+n-settled].member != 0:
			i = e.skipIf(e.repeated(member), i)
		default:
			if base < 0 {
				base, loose = len(e.spans), len(e.out)
				e.spans = append(e.spans, make([]span, len(fields)-settled)...)
			}
			start := len(e.out)
			i = e.value(fields[n].Type, i)
			e.spans[base+n-settled] = span{start, len(e.out), member}
			guess = n + 1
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
		base, loose = len(e.spans), len(e.out)
		e.spans = append(e.spans, make([]span, len(fields)-settled)...)
	}
	ok := e.arrange(fields[settled:], e.spans[base:], loose)
	if e.spans = e.spans[:base]; !ok {
		return stop
	}
	return i
}

// arrange rewrites out[loose:] as the fields in order, filling in those that did not come.
func (e *Encoder) arrange(fields []Field, spans []span, loose int) bool {
	const chunk = 16 // most fields are shorter, and one move of a fixed size beats a call
	end := len(e.out)
	out := slices.Grow(e.out, end-loose+chunk)
	for n, s := range spans {
		if s.member == 0 {
			absent := fields[n].absent
			if len(absent) == 1 {
				out = append(out, absent[0])
				continue
			}
			if absent == nil {
				if absent = e.defaults.resolve(&fields[n]); absent == nil && !e.missing(&fields[n]) {
					return false
				}
			}
			if out = append(out, absent...); len(out)-(end-loose) > e.ceiling {
				break
			}
		} else if at := len(out); s.end-s.start <= chunk && cap(out)-at >= chunk {
			*(*[chunk]byte)(out[at : at+chunk]) = [chunk]byte(out[s.start : s.start+chunk])
			out = out[:at+s.end-s.start]
		} else {
			out = append(out, out[s.start:s.end]...)
		}
	}
	e.out = out[:loose+copy(out[loose:], out[end:])]
	if len(e.out) > e.ceiling {
		e.limit = "with its defaults filled in, the record is too large"
		return false
	}
	return e.spend(len(fields) / 4)
}

// spend charges for work, and reports whether there is effort left.
func (e *Encoder) spend(work int) bool {
	if e.effort -= work; e.effort < 0 && e.limit == "" {
		e.limit = "the record takes too much work for its size, in trying union branches or filling in defaults"
	}
	return e.effort >= 0
}
