package jsonedit

import (
	"bytes"
	"encoding/json"
	"strconv"

	"headgate/internal/jsonscan"
)

// Kind is a JSON type, as a message names it.
type Kind string

// The kinds.
const (
	Null    Kind = "null"
	Boolean Kind = "a boolean"
	Number  Kind = "a number"
	String  Kind = "a string"
	Array   Kind = "an array"
	Object  Kind = "an object"
)

// KindOf returns the type of a value. No value at all is Null.
func KindOf(value []byte) Kind {
	if len(value) == 0 {
		return Null
	}
	switch value[0] {
	case '{':
		return Object
	case '[':
		return Array
	case '"':
		return String
	case 't', 'f':
		return Boolean
	case 'n':
		return Null
	}
	return Number
}

// Text returns a string's content, or the JSON text of any other value. It may share value's bytes.
func Text(value []byte) []byte {
	if len(value) < 2 || value[0] != '"' {
		return value
	}
	if bytes.IndexByte(value, '\\') < 0 {
		return value[1 : len(value)-1]
	}
	text, _ := jsonscan.AppendText(nil, value)
	return text
}

// Decode returns a value as nil, bool, int, float64, string, []any or map[string]any. A number is
// an int if it is written as one and fits.
func Decode(value []byte) any {
	switch KindOf(value) {
	case Boolean:
		return value[0] == 't'
	case String:
		return string(Text(value))
	case Number:
		if !bytes.ContainsAny(value, ".eE") {
			if i, err := strconv.Atoi(string(value)); err == nil {
				return i
			}
		}
		f, _ := strconv.ParseFloat(string(value), 64)
		return f
	case Array:
		items := []any{}
		Each(value, func(_, item []byte) bool {
			items = append(items, Decode(item))
			return true
		})
		return items
	case Object:
		members := map[string]any{}
		Each(value, func(name, member []byte) bool {
			members[string(name)] = Decode(member)
			return true
		})
		return members
	default:
		return nil
	}
}

// Encode returns a Go value as JSON text, with no escapes for HTML.
func Encode(value any) ([]byte, error) {
	switch v := value.(type) {
	case string:
		return jsonscan.AppendString(make([]byte, 0, len(v)+2), v), nil
	case int:
		return strconv.AppendInt(nil, int64(v), 10), nil
	case bool:
		return strconv.AppendBool(nil, v), nil
	}
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(b.Bytes()), err
}
