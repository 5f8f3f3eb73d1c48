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
	decoded, _ := decodeAt(value, 0)
	return decoded
}

// decodeAt reads the value at doc[i] in one pass, and returns its end, or less than 0.
func decodeAt(doc []byte, i int) (value any, end int) {
	var more bool
	switch jsonscan.At(doc, i) {
	case '[':
		items := []any{}
		for i, more = jsonscan.Open(doc, i, ']'); more; i, more = jsonscan.Next(doc, i, ']') {
			value, i = decodeAt(doc, i)
			items = append(items, value)
		}
		return items, i
	case '{':
		members := map[string]any{}
		for i, more = jsonscan.Open(doc, i, '}'); more; i, more = jsonscan.Next(doc, i, '}') {
			if end, _ = jsonscan.String(doc, i); end < 0 {
				return nil, end
			}
			name := string(Text(doc[i:end]))
			members[name], i = decodeAt(doc, jsonscan.Colon(doc, end))
		}
		return members, i
	}
	if i < 0 {
		return nil, i
	}
	if end = jsonscan.Value(doc, i, 0); end < 0 {
		return nil, end
	}
	return decodeScalar(doc[i:end]), end
}

func decodeScalar(value []byte) any {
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
