package avro

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"slices"

	"headgate/internal/jsonscan"
	"headgate/protocol"
)

// MaxValueBytes bounds one value's Avro body, which defaults can make much larger than its JSON.
const MaxValueBytes = 64 << 20

// stop is returned in place of an offset when there is no going on: the JSON is not valid, a
// limit is reached, or a trial has met its first fault. Any negative offset means the same.
const stop = -1

// dialect is a way of writing values in JSON.
type dialect uint8

const (
	plainJSON   dialect = iota
	avroJSON            // the specification's: tagged unions, bytes as code points, no logical types
	defaultJSON         // that of defaults in a schema: as avroJSON, but with untagged unions
)

// Encoder turns JSON into Avro binary. It keeps its buffers between calls, and so allocates
// nothing for valid input. The zero value is strict and reads plain JSON. It is for one goroutine.
//
// Its unexported methods take the offset of a value in src, append the value to out, and return
// the offset just past it. A value at fault is noted and skipped, so that one pass finds them all.
type Encoder struct {
	src, out []byte
	depth    int
	// trail is the way to the value in hand: for each object around it the offset of a member's
	// name, and for each array the complement of an index.
	trail [jsonscan.MaxDepth]int

	habits habits

	dialect dialect
	relaxed bool
	loose   bool // scalars may be of one another's JSON types
	explain bool // build a problem for each fault
	trying  bool // a union's branch is on trial: stop at the first fault; the output is thrown away
	exact   bool // a number may not be rounded to a float or double

	told     int // the problems built since Reset
	faults   int
	problems []protocol.Problem
	limit    string // why the value is too much, once it is
	ceiling  int    // the greatest len(out)
	effort   int    // what is left for work that the input's size does not bound

	spans    []span  // a stack: the fields of records, the keys of maps
	buckets  []int32 // for finding a map's repeated keys
	scratch  []byte  // unescaped text
	part     []byte  // the output for a part of a record
	number   number
	choices  map[choiceKey]choice
	drops    dropLog
	defaults *defaultResolver // while a schema is being parsed
}

// span is a part of out, and the offset in src of the member that it came from.
type span struct{ start, end, member int }

// Reset sets the encoder's mode, and forgets the input and the dropped fields that it has seen.
func (e *Encoder) Reset(validation protocol.Validation, encoding protocol.Encoding) {
	e.relaxed, e.loose, e.dialect = validation == protocol.Relaxed, encoding == protocol.LooseJSON, plainJSON
	if encoding == protocol.AvroJSON {
		e.dialect = avroJSON
	}
	e.src, e.out, e.problems, e.choices, e.told = nil, nil, nil, nil, 0
	e.drops.reset()
	const keep = 1 << 16
	if max(cap(e.spans), cap(e.scratch), cap(e.part), cap(e.number.digits), cap(e.drops.members)) > keep {
		*e = Encoder{relaxed: e.relaxed, loose: e.loose, dialect: e.dialect}
	}
}

// Encode appends the Avro body of a JSON value to dst. If the value does not fit the schema it
// returns dst with only its capacity changed, and the faults, up to [protocol.MaxProblems] of them.
// It may write to all of dst's spare capacity.
func (e *Encoder) Encode(dst []byte, s *Schema, value []byte) ([]byte, []protocol.Problem) {
	e.begin(dst, value, true)
	if e.end(e.value(s.root, jsonscan.Space(value, 0))) {
		return e.out, nil
	}
	return e.out[:len(dst)], e.report()
}

// Try is Encode for a caller that has no use for the faults, and is quicker where there are some.
func (e *Encoder) Try(dst []byte, s *Schema, value []byte) ([]byte, bool) {
	e.begin(dst, value, false)
	if e.end(e.value(s.root, jsonscan.Space(value, 0))) {
		return e.out, true
	}
	return e.out[:len(dst)], false
}

func (e *Encoder) begin(dst, src []byte, explain bool) {
	e.src, e.out, e.explain, e.trying, e.exact = src, dst, explain, false, false
	e.depth, e.faults, e.problems, e.limit = 0, 0, nil, ""
	e.ceiling, e.effort = len(dst)+MaxValueBytes, 1<<22+128*len(src)
	e.spans, e.choices = e.spans[:0], nil
	e.drops.members, e.drops.pending = e.drops.members[:0], e.drops.pending[:0]
}

func (e *Encoder) end(i int) bool {
	return i >= 0 && e.faults == 0 && jsonscan.Space(e.src, i) == len(e.src)
}

func (e *Encoder) value(t *Type, i int) int {
	switch t.Kind {
	case String:
		if t.Logical == "" {
			return e.string(t, i)
		}
		return e.binary(t, i)
	case Int, Long:
		return e.integer(t, i)
	case Float, Double:
		return e.float(t, i)
	case Boolean:
		return e.boolean(t, i)
	case Union:
		return e.union(t, i)
	case Record:
		return e.record(t, i)
	case Enum:
		return e.enum(t, i)
	case Array:
		return e.array(t, i)
	case Map:
		return e.mapping(t, i)
	case Bytes, Fixed:
		return e.binary(t, i)
	case Null:
		if has(e.src, i, "null") {
			return i + 4
		}
	}
	return e.wrongType(t, i)
}

func has(src []byte, i int, text string) bool {
	return len(src)-i >= len(text) && string(src[i:i+len(text)]) == text
}

func (e *Encoder) boolean(t *Type, i int) int {
	switch {
	case has(e.src, i, "true"):
		e.out = append(e.out, 1)
		return i + 4
	case has(e.src, i, "false"):
		e.out = append(e.out, 0)
		return i + 5
	case e.loose:
		return e.looseBoolean(t, i)
	case e.relaxed && jsonscan.At(e.src, i) == '"':
		text, end, _ := e.content(i)
		if n := slices.Index([]string{"false", "true"}, string(text)); n >= 0 {
			e.out = append(e.out, byte(n))
			return end
		}
	}
	return e.wrongType(t, i)
}

func (e *Encoder) long(v int64) {
	u := uint64(v<<1 ^ v>>63)
	for ; u >= 0x80; u >>= 7 {
		e.out = append(e.out, byte(u)|0x80)
	}
	e.out = append(e.out, byte(u))
}

// setLong writes n in the one byte kept for it at out[at], and makes room if it needs more.
func (e *Encoder) setLong(at, n int) {
	if n < 64 {
		e.out[at] = byte(n << 1)
		return
	}
	var varint [binary.MaxVarintLen64]byte
	e.out = slices.Replace(e.out, at, at+1, varint[:binary.PutVarint(varint[:], int64(n))]...)
}

// endBlock completes an array or map, which is one block of count items and an empty one.
func (e *Encoder) endBlock(at, count int) {
	if count > 0 {
		e.setLong(at, count)
		e.out = append(e.out, 0)
	}
}

func (e *Encoder) array(t *Type, i int) int {
	src, depth := e.src, e.depth
	if jsonscan.At(src, i) != '[' {
		return e.wrongType(t, i)
	}
	if depth >= jsonscan.MaxDepth {
		return stop
	}
	e.depth++
	at, count := len(e.out), 0
	e.out = append(e.out, 0)
	i, more := jsonscan.Open(src, i, ']')
	for ; more; count++ {
		e.trail[depth] = ^count
		if i = e.value(t.Items, i); i < 0 {
			return i
		}
		if jsonscan.At(src, i) == ',' {
			i = jsonscan.Space(src, i+1)
		} else {
			i, more = jsonscan.Next(src, i, ']')
		}
	}
	e.depth--
	e.endBlock(at, count)
	return i
}

func (e *Encoder) mapping(t *Type, i int) int {
	src, depth := e.src, e.depth
	if jsonscan.At(src, i) != '{' {
		return e.wrongType(t, i)
	}
	if depth >= jsonscan.MaxDepth {
		return stop
	}
	e.depth++
	at, base := len(e.out), len(e.spans)
	e.out = append(e.out, 0)
	i, more := jsonscan.Open(src, i, '}')
	for more {
		if jsonscan.At(src, i) != '"' {
			return stop
		}
		key := span{start: len(e.out), member: i}
		e.trail[depth] = i
		if i = e.string(t, i); i < 0 {
			return i
		}
		key.end = len(e.out)
		e.spans = append(e.spans, key)
		if jsonscan.At(src, i) == ':' {
			i = jsonscan.Space(src, i+1)
		} else if i = jsonscan.Colon(src, i); i < 0 {
			return i
		}
		if i = e.value(t.Items, i); i < 0 {
			return i
		}
		if jsonscan.At(src, i) == ',' {
			i = jsonscan.Space(src, i+1)
		} else {
			i, more = jsonscan.Next(src, i, '}')
		}
	}
	keys := e.spans[base:]
	e.spans = e.spans[:base]
	if !e.distinct(keys) {
		return stop
	}
	e.depth--
	e.endBlock(at, len(keys))
	return i
}

var keySeed = maphash.MakeSeed()

// distinct notes a fault for each of a map's keys that came before, and reports whether to go on.
func (e *Encoder) distinct(keys []span) bool {
	text := func(key span) []byte { return e.out[key.start:key.end] }
	if len(keys) <= 8 {
		for n, key := range keys {
			for _, earlier := range keys[:n] {
				if key.end-key.start == earlier.end-earlier.start && bytes.Equal(text(key), text(earlier)) {
					if !e.repeated(key.member) {
						return false
					}
					break
				}
			}
		}
		return true
	}
	size := 2 << bits.Len(uint(len(keys)))
	e.buckets = append(e.buckets[:0], make([]int32, size)...)
	for n, key := range keys {
		at := int(maphash.Bytes(keySeed, text(key)) & uint64(size-1))
		for e.buckets[at] != 0 && !bytes.Equal(text(key), text(keys[e.buckets[at]-1])) {
			at = (at + 1) & (size - 1)
		}
		if e.buckets[at] != 0 && !e.repeated(key.member) {
			return false
		}
		e.buckets[at] = int32(n + 1)
	}
	return true
}
