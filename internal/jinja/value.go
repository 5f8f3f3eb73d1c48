package jinja

import (
	"math"
	"strconv"
	"strings"

	"headgate/internal/jsonedit"
	"headgate/internal/jsonscan"
)

// A value is nil, a bool, an int, a float64, a string, or one of these.
type (
	undefined string // the name that had no value
	numeral   string // a number as it was written
	array     []byte // JSON text, like every list, so that no value holds another twice
	object    []byte // JSON text
	loop      struct{ index, length int }
)

func (r *renderer) fromJSON(text []byte) any {
	switch jsonedit.KindOf(text) {
	case jsonedit.Object:
		return object(text)
	case jsonedit.Array:
		return array(text)
	case jsonedit.Number:
		r.pay(len(text))
		return numeral(text)
	default:
		r.pay(len(text))
		return jsonedit.Decode(text)
	}
}

func (r *renderer) appendJSON(dst []byte, value any) []byte {
	if s, ok := value.(string); ok {
		r.pay(2 * len(s))
		return jsonscan.AppendString(dst, s)
	}
	return append(dst, r.text(value)...)
}

func (r *renderer) newList(items []any) array {
	text := []byte{'['}
	for i, item := range items {
		if i > 0 {
			text = append(text, ',')
		}
		text = r.appendJSON(text, item)
	}
	text = append(text, ']')
	if jsonscan.Check(text) != nil {
		failf("the list is nested too deeply, or holds a number that JSON cannot")
	}
	return text
}

// text returns a value as it prints, and pays for its length.
func (r *renderer) text(value any) (s string) {
	switch v := defined(value).(type) {
	case string:
		s = v
	case numeral:
		s = string(v)
	case array:
		s = string(v)
	case object:
		s = string(v)
	case bool:
		s = strconv.FormatBool(v)
	case int:
		s = strconv.Itoa(v)
	case float64:
		text, err := jsonedit.Encode(v)
		if err != nil {
			failf("a result is not a finite number")
		}
		if s = string(text); !strings.ContainsAny(s, ".e") {
			s += ".0"
		}
	case loop:
		failf("loop has only attributes, such as loop.index")
	default:
		s = "null"
	}
	r.pay(len(s))
	return s
}

func defined(value any) any {
	if name, ok := value.(undefined); ok {
		failf("%.64q is undefined: give it a default, or test it with \"is defined\"", string(name))
	}
	return value
}

// kindOf names a value's type.
func kindOf(value any) jsonedit.Kind {
	switch defined(value).(type) {
	case string:
		return jsonedit.String
	case numeral, int, float64:
		return jsonedit.Number
	case bool:
		return jsonedit.Boolean
	case array:
		return jsonedit.Array
	case object, loop:
		return jsonedit.Object
	}
	return jsonedit.Null
}

// number returns a number as a float, and also as an int if it is one.
func (r *renderer) number(value any) (f float64, i int, whole bool) {
	if text, ok := value.(numeral); ok {
		r.pay(len(text))
		value = jsonedit.Decode([]byte(text))
	}
	switch v := value.(type) {
	case int:
		return float64(v), v, true
	case float64:
		return v, 0, false
	}
	failf("expected a number, got %s", kindOf(value))
	return 0, 0, false
}

func (r *renderer) integer(value any) int {
	_, i, whole := r.number(value)
	if !whole {
		failf("expected a whole number")
	}
	return i
}

// truth is Python's. An undefined value is false, so that "if" can ask for an optional field.
func (r *renderer) truth(value any) bool {
	r.pay(0)
	switch v := value.(type) {
	case nil, undefined:
		return false
	case bool:
		return v
	case string:
		return v != ""
	case array:
		return r.filled(v)
	case object:
		return r.filled(v)
	}
	f, _, _ := r.number(value)
	return f != 0
}

func (r *renderer) filled(container []byte) bool {
	first := jsonscan.Space(container, 1)
	r.pay(first)
	return first < len(container)-1
}

// items returns a list's items, an object's names or a string's characters.
func (r *renderer) items(value any) (items []any) {
	switch v := value.(type) {
	case array:
		r.members(v, func(_ string, item any) { items = append(items, item) })
	case object:
		r.members(v, func(name string, _ any) { items = append(items, name) })
	case string:
		r.pay(len(v) * stepCost)
		for _, c := range v {
			items = append(items, string(c))
		}
	default:
		failf("expected a list, an object or a string, got %s", kindOf(value))
	}
	return items
}

func (r *renderer) members(container []byte, visit func(name string, value any)) {
	r.pay(len(container))
	jsonedit.Each(container, func(name, value []byte) bool {
		r.pay(stepCost)
		visit(string(name), r.fromJSON(value))
		return true
	})
}

func (r *renderer) index(value, key any) any {
	name := r.text(key)
	switch v := value.(type) {
	case undefined:
		return v
	case object:
		// Finding a member is far quicker than making a value of the same size.
		r.pay(len(v) / 8)
		if member, ok := jsonedit.Get(v, jsonedit.Path{name}); ok {
			return r.fromJSON(member)
		}
	case array, string:
		if kindOf(key) == jsonedit.Number {
			items, i := r.items(v), r.integer(key)
			if i < 0 {
				i += len(items)
			}
			if i >= 0 && i < len(items) {
				return items[i]
			}
		}
	case loop:
		return v.attribute(name)
	}
	return undefined(name)
}

func (l loop) attribute(name string) any {
	switch name {
	case "index":
		return l.index + 1
	case "index0":
		return l.index
	case "first":
		return l.index == 0
	case "last":
		return l.index == l.length-1
	case "length":
		return l.length
	}
	return undefined(name)
}

func (r *renderer) slice(value, from, to any) any {
	items := r.items(value)
	bound := func(given any, absent int) int {
		if given == nil {
			return absent
		}
		i := r.integer(given)
		if i < 0 {
			i += len(items)
		}
		return min(max(i, 0), len(items))
	}
	start := bound(from, 0)
	return r.like(value, items[start:max(start, bound(to, len(items)))])
}

// like returns items as a string if they came from one, and otherwise as a list.
func (r *renderer) like(source any, items []any) any {
	if kindOf(source) == jsonedit.String {
		return r.join(items, "")
	}
	return r.newList(items)
}

func (r *renderer) join(items []any, separator string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		r.pay(len(separator))
		texts[i] = r.text(item)
	}
	return strings.Join(texts, separator)
}

func toInt(f float64) int {
	if !(math.Abs(f) < 1<<63) {
		failf("the result does not fit a 64-bit integer")
	}
	return int(f)
}
