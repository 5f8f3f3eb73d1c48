package avro

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"

	"headgate/internal/jsonscan"
)

// Value is a part of a body that [Encoder] wrote. The zero Value is one that is absent.
type Value struct {
	t    *Type // never a union
	body []byte
}

// CheckKeyPath returns an error unless the path can lead to a value that has a text.
func (s *Schema) CheckKeyPath(path string) error {
	return s.checkPath(path, "a single value", func(t *Type) bool { return t.Kind != Null && t.Kind != Record && t.Items == nil })
}

// CheckTimePath returns an error unless the path can lead to a value that is a point in time.
func (s *Schema) CheckTimePath(path string) error {
	return s.checkPath(path, "a timestamp, a date, a number or a string", (*Type).canBeTime)
}

func (t *Type) canBeTime() bool {
	return (Int <= t.Kind && t.Kind <= Double || t.Kind == String) && !t.isTimeOfDay()
}

func (s *Schema) checkPath(path, wanted string, suits func(*Type) bool) error {
	// All the types that the path so far may lead to, which keeps recursive unions linear.
	var rooms [2][8]*Type
	types, next := appendBranches(rooms[0][:0], s.root), rooms[1][:0]
	for steps := 0; path != ""; steps++ {
		if steps == jsonscan.MaxDepth {
			return fmt.Errorf("it has more than %d steps", jsonscan.MaxDepth)
		}
		var step string
		step, path = jsonscan.Step(path)
		for _, t := range types {
			if f := t.Field(step); f != nil {
				next = appendBranches(next, f.Type)
			} else if t.Kind == Map || t.Kind == Array && isDigits([]byte(step)) {
				next = appendBranches(next, t.Items)
			}
		}
		if len(next) == 0 {
			return noField(types, step)
		}
		types, next = next, types[:0]
	}
	if !slices.ContainsFunc(types, suits) {
		return fmt.Errorf("it must lead to %s, not to %s", wanted, lastName(types))
	}
	return nil
}

func lastName(types []*Type) string {
	if len(types) == 0 {
		return "an empty union"
	}
	return types[len(types)-1].String()
}

func noField(types []*Type, step string) error {
	if n := slices.IndexFunc(types, func(t *Type) bool { return t.Kind == Record }); n >= 0 {
		return fmt.Errorf("%s has no field %.64q%s", types[n].Name, step, suggest(step, types[n].fieldNames))
	}
	return fmt.Errorf("there is no %.64q inside %s", step, lastName(types))
}

func appendBranches(types []*Type, t *Type) []*Type {
	for _, branch := range t.Branches {
		types = appendBranches(types, branch)
	}
	if t.Kind == Union || slices.Contains(types, t) {
		return types
	}
	return append(types, t)
}

// Select finds the value at a path, such as "geo.country" or "items[0].sku", in a body that
// [Encoder] wrote. Defaults, aliases and union branches are settled by then.
func (s *Schema) Select(body []byte, path string) Value { return descend(s.root, body, path) }

func descend(t *Type, body []byte, path string) Value {
	r := reader{src: body}
	for t != nil {
		if t.Kind == Union {
			t = t.Branches[r.long()]
		}
		if path == "" {
			return Value{t, r.src}
		}
		var step string
		step, path = jsonscan.Step(path)
		t = r.enter(t, step)
	}
	return Value{}
}

// enter goes to a container's field, item or value, and returns its type, or nil.
func (r *reader) enter(t *Type, step string) *Type {
	switch t.Kind {
	case Record:
		if n := t.names.find([]byte(step)); n >= 0 {
			r.skipFields(t.Fields[:n])
			return t.Fields[n].Type
		}
	case Array:
		if n, err := strconv.ParseInt(step, 10, 64); err == nil && n >= 0 && n < r.long() {
			for range n {
				r.skip(t.Items)
			}
			return t.Items
		}
	case Map:
		for range r.long() {
			if string(r.bytes()) == step {
				return t.Items
			}
			r.skip(t.Items)
		}
	default:
	}
	return nil
}

func (r *reader) skipFields(fields []Field) {
	for n := range fields {
		r.skip(fields[n].Type)
	}
}

// skip passes over a value that [Encoder] wrote, which is why it trusts what it reads.
func (r *reader) skip(t *Type) {
	switch t.Kind {
	case Null:
	case Int, Long, Enum, Boolean:
		r.long()
	case Float, Double:
		r.take(int64(t.floatBits() / 8))
	case Fixed:
		r.take(int64(t.Size))
	case Bytes, String:
		r.bytes()
	case Union:
		r.skip(t.Branches[r.long()])
	case Record:
		if !t.empty {
			r.skipFields(t.Fields)
		}
	case Array, Map:
		for count := r.long(); count > 0; count = r.long() {
			for range count {
				if t.Kind == Map {
					r.bytes()
				}
				r.skip(t.Items)
			}
		}
	}
}

// Absent reports whether there is no value, or it is null.
func (v Value) Absent() bool { return v.t == nil || v.t.Kind == Null }

// AppendText appends the value's text, if it is not null or a container. That is its plain JSON
// without quotes or escapes, except that a date or time is its number.
func (v Value) AppendText(dst []byte) (out []byte, ok bool) {
	r := reader{src: v.body}
	switch {
	case v.Absent() || v.t.Kind == Record || v.t.Items != nil:
		return dst, false
	case v.t.Kind == String:
		return append(dst, r.bytes()...), true
	case v.t.Kind == Int || v.t.Kind == Long:
		return strconv.AppendInt(dst, r.long(), 10), true
	case v.t.Kind == Enum:
		return append(dst, v.t.Symbols[r.long()]...), true
	}
	d := decoder{reader: r, out: dst, ceiling: math.MaxInt}
	d.value(v.t)
	return append(d.out[:len(dst)], bytes.Trim(d.out[len(dst):], `"`)...), d.err == nil
}

// Millis returns the value as Unix milliseconds, rounded down, if it is a point in time. A number
// without a logical type counts milliseconds, and a string is read by [Millis].
func (v Value) Millis() (int64, bool) {
	r := reader{src: v.body}
	switch {
	case v.Absent() || !v.t.canBeTime():
		return 0, false
	case v.t.Kind == String:
		return Millis(r.bytes())
	case v.t.Kind == Float || v.t.Kind == Double:
		f := float64(math.Float32frombits(binary.LittleEndian.Uint32(v.body)))
		if v.t.Kind == Double {
			f = math.Float64frombits(word(v.body, 0))
		}
		return int64(math.Floor(f)), math.Abs(f) < 1<<63
	case v.t.unit == 0 || v.t.unit == milli:
		return r.long(), true
	}
	at, ok := timeOf(r.long(), v.t.unit)
	return at.UnixMilli(), ok
}
