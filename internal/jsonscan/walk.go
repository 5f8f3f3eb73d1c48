package jsonscan

import (
	"errors"
	"strconv"
	"strings"
)

// Members visits an object's members in order, until visit returns false. The name is unescaped,
// and the value is checked JSON text.
func Members(object []byte, visit func(name, value []byte) bool) error {
	i := Space(object, 0)
	if At(object, i) != '{' {
		return wrongKind(object, "expected a JSON object")
	}
	i, more := Open(object, i, '}')
	for more {
		end, escaped := String(object, i)
		if end < 0 {
			return finish(object, end)
		}
		name := object[i+1 : end-1 : end-1]
		if escaped {
			name, _ = Unescape(nil, name)
		}
		if i = Colon(object, end); i < 0 {
			return finish(object, i)
		}
		if end = Value(object, i, 1); end < 0 {
			return finish(object, end)
		}
		if !visit(name, object[i:end:end]) {
			return nil
		}
		i, more = Next(object, end, '}')
	}
	return finish(object, i)
}

// Items visits an array's items in order, until visit returns false.
func Items(array []byte, visit func(value []byte) bool) error {
	i := Space(array, 0)
	if At(array, i) != '[' {
		return wrongKind(array, "expected a JSON array")
	}
	i, more := Open(array, i, ']')
	for more {
		end := Value(array, i, 1)
		if end < 0 {
			return finish(array, end)
		}
		if !visit(array[i:end:end]) {
			return nil
		}
		i, more = Next(array, end, ']')
	}
	return finish(array, i)
}

func wrongKind(value []byte, expected string) error {
	if err := Check(value); err != nil {
		return err
	}
	return errors.New(expected)
}

// Lookup returns the JSON text at a path such as "geo.country" or "items[0].sku". The empty path
// is the value itself. It reads no further than it must, so the rest of value is not checked.
func Lookup(value []byte, path string) ([]byte, bool) {
	i := Space(value, 0)
	for path != "" && i >= 0 {
		var step string
		step, path = Step(path)
		i = child(value, i, step)
	}
	if i < 0 {
		return nil, false
	}
	end := Value(value, i, 0)
	if end < 0 {
		return nil, false
	}
	return value[i:end:end], true
}

// Step cuts the first name or index off a path. "a[0].b" and "a.0.b" have the same steps.
func Step(path string) (step, rest string) {
	if strings.HasPrefix(path, "[") {
		if step, rest, ok := strings.Cut(path[1:], "]"); ok {
			return step, strings.TrimPrefix(rest, ".")
		}
	}
	for i := range len(path) {
		if path[i] == '.' {
			return path[:i], path[i+1:]
		}
		if path[i] == '[' && i > 0 {
			return path[:i], path[i:]
		}
	}
	return path, ""
}

// child returns where the member or item called step starts, or a negative number.
func child(b []byte, i int, step string) int {
	closer, index := At(b, i)+2, 0 // in ASCII, each closing bracket is two after its opening one
	if closer == ']' {
		var err error
		if index, err = strconv.Atoi(step); err != nil {
			return -1
		}
	} else if closer != '}' {
		return -1
	}
	for i, more := Open(b, i, closer); more; i, more = Next(b, i, closer) {
		found := index == 0
		if index--; closer == '}' {
			end, escaped := String(b, i)
			if end < 0 {
				return end
			}
			name := b[i+1 : end-1]
			if escaped {
				name, _ = Unescape(nil, name)
			}
			found, i = string(name) == step, Colon(b, end)
		}
		if found || i < 0 {
			return i
		}
		if i = Value(b, i, 1); i < 0 {
			return i
		}
	}
	return -1
}
