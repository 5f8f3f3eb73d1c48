package jsonedit

import (
	"bytes"
	"fmt"

	"headgate/internal/jsonscan"
)

// Get returns the value at path, as a part of doc.
func Get(doc []byte, path Path) ([]byte, bool) {
	for _, want := range path {
		if doc = child(doc, want); doc == nil {
			return nil, false
		}
	}
	return doc, len(doc) > 0
}

func child(doc []byte, want string) (found []byte) {
	i := -1
	if KindOf(doc) == Array {
		i = index(want)
	}
	walk(doc, func(name []byte, start, end int) bool {
		if i == 0 || doc[0] == '{' && string(name) == want {
			found = doc[start:end:end]
		}
		i--
		return found == nil
	})
	return found
}

// Set returns a copy of doc with value at path. Parents that are missing or null become objects.
func Set(doc []byte, path Path, value []byte) ([]byte, error) {
	size := len(doc) + len(value)
	for _, name := range path {
		size += len(name) + len(`{"":},`)
	}
	return AppendSet(make([]byte, 0, size), doc, path, value)
}

// AppendSet is [Set], appending to dst.
func AppendSet(dst, doc []byte, path Path, value []byte) ([]byte, error) {
	if len(path) == 0 {
		return append(dst, value...), nil
	}
	kind := KindOf(doc)
	if kind == Null {
		doc, kind = []byte("{}"), Object
	}
	if kind != Object && kind != Array {
		return nil, fmt.Errorf("cannot set %q inside %s", path[0], kind)
	}
	var err error
	copied := 0
	children(doc, path[0], func(_, start, end int, match bool) {
		if match && err == nil {
			dst, err = AppendSet(append(dst, doc[copied:start]...), doc[start:end], path[1:], value)
			copied = end
		}
	})
	switch {
	case err != nil:
		return nil, err
	case copied > 0:
		return append(dst, doc[copied:]...), nil
	case kind == Array:
		return nil, fmt.Errorf("the array has no item %q", path[0])
	}
	open := bytes.TrimSpace(doc[:len(doc)-1])
	if dst = append(dst, open...); len(open) > 1 {
		dst = append(dst, ',')
	}
	dst, err = AppendSet(append(jsonscan.AppendString(dst, path[0]), ':'), nil, path[1:], value)
	return append(dst, '}'), err
}

// Delete returns a copy of doc without the value at path, which is not empty, and whether there
// was one. A member that is given twice goes both times.
func Delete(doc []byte, path Path) ([]byte, bool) {
	out := appendWithout(make([]byte, 0, len(doc)), doc, path)
	return out, len(out) < len(doc)
}

func appendWithout(dst, doc []byte, path Path) []byte {
	if kind := KindOf(doc); kind != Object && kind != Array {
		return append(dst, doc...)
	}
	dst = append(dst, doc[0])
	empty, copied := len(dst), 1
	children(doc, path[0], func(from, start, end int, match bool) {
		copied = end
		if match && len(path) == 1 {
			return
		}
		lead := doc[from:start]
		if from > 1 && len(dst) == empty {
			_, lead, _ = bytes.Cut(lead, []byte(","))
		}
		if dst = append(dst, lead...); match {
			dst = appendWithout(dst, doc[start:end], path[1:])
		} else {
			dst = append(dst, doc[start:end]...)
		}
	})
	return append(dst, doc[copied:]...)
}

// children visits each member or item of doc, and says whether it is the one called want. Its
// value is doc[start:end], and doc[from:start] is the comma and the name before it.
func children(doc []byte, want string, visit func(from, start, end int, match bool)) {
	from, i := 1, -1
	if doc[0] == '[' {
		i = index(want)
	}
	walk(doc, func(name []byte, start, end int) bool {
		visit(from, start, end, i == 0 || doc[0] == '{' && string(name) == want)
		from, i = end, i-1
		return true
	})
}

// Wrapping is how many levels of envelope may lie around a record of the greatest depth.
const Wrapping = 32

// Each visits an object's members or an array's items, which have no name, until visit returns
// false.
func Each(doc []byte, visit func(name, value []byte) bool) {
	walk(doc, func(name []byte, start, end int) bool { return visit(name, doc[start:end:end]) })
}

func walk(doc []byte, visit func(name []byte, start, end int) bool) {
	if kind := KindOf(doc); kind != Object && kind != Array {
		return
	}
	closer := doc[0] + 2 // in ASCII, each closing bracket is two after its opening one
	for i, more := jsonscan.Open(doc, 0, closer); more; i, more = jsonscan.Next(doc, i, closer) {
		var name []byte
		if closer == '}' {
			end, escaped := jsonscan.String(doc, i)
			if end < 0 {
				return
			}
			if name = doc[i+1 : end-1]; escaped {
				name, _ = jsonscan.Unescape(nil, name)
			}
			i = jsonscan.Colon(doc, end)
		}
		start := i
		if i = jsonscan.Value(doc, start, -Wrapping); i < 0 || !visit(name, start, i) {
			return
		}
	}
}
