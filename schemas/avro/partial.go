package avro

import (
	"headgate/internal/jsonscan"
	"headgate/protocol"
)

// members visits the members of the object at i, with the index of each one's field in t or -1.
// visit gets the offsets of the member and its value, and returns the value's end.
func (e *Encoder) members(t *Type, i int, visit func(n, member, i int) int) int {
	depth := e.depth
	if jsonscan.At(e.src, i) != '{' {
		return e.wrongType(t, i)
	}
	if depth >= jsonscan.MaxDepth {
		return stop
	}
	e.depth++
	i, more := jsonscan.Open(e.src, i, '}')
	for more {
		member := i
		n, end := e.lookup(&t.names, member)
		if end < 0 {
			return end
		}
		if i = jsonscan.Colon(e.src, end); i < 0 {
			return i
		}
		e.trail[depth] = member
		if i = visit(n, member, i); i < 0 {
			return i
		}
		i, more = jsonscan.Next(e.src, i, '}')
	}
	e.depth--
	return i
}

// Patch checks an object that holds some of a record's fields, each of them whole, and appends it
// to dst in the form that [Schema.AppendJSON] gives: by the fields' own names, without tags.
func (e *Encoder) Patch(dst []byte, s *Schema, object []byte) ([]byte, []protocol.Problem) {
	t := s.root.NonNull()
	if t.Kind != Record {
		return dst, []protocol.Problem{{Code: CodeWrongType, Message: "an update needs a schema that is a record, not " + t.String()}}
	}
	e.begin(e.part[:0], object, true)
	seen := make([]bool, len(t.Fields))
	d := decoder{out: append(dst, '{'), ceiling: len(dst) + maxJSONBytes + maxExpansion*len(object), number: &e.number}
	end := e.members(t, jsonscan.Space(object, 0), func(n, member, i int) int {
		switch {
		case n < 0:
			return e.unknown(t, member, i)
		case seen[n]:
			return e.skipIf(e.repeated(member), i)
		}
		seen[n], e.out = true, e.out[:0]
		if i = e.value(t.Fields[n].Type, i); i < 0 || e.faults > 0 {
			return i
		}
		d.src, d.out = e.out, append(d.out, t.Fields[n].label.text...)
		if d.value(t.Fields[n].Type); d.err != nil {
			e.limit = d.err.Error()
			return stop
		}
		d.out = append(d.out, ',')
		return i
	})
	if e.part = e.out; !e.end(end) {
		return d.out[:len(dst)], e.report()
	}
	return append(d.out[:max(len(dst)+1, len(d.out)-1)], '}'), nil
}

// Select is [Schema.Select] for JSON that need not be a whole record: it converts only what the
// path leads through. The value is valid until the encoder's next use.
func (e *Encoder) Select(s *Schema, value []byte, path string) (Value, []protocol.Problem) {
	pending := e.drops.pending // those of the last value, which may yet be accepted
	defer func() { e.drops.pending = pending }()
	e.drops.pending = nil
	e.begin(e.part[:0], value, true)
	var found Value
	end := e.seek(s.root, jsonscan.Space(value, 0), path, &found)
	if e.part = e.out; !e.end(end) {
		return Value{}, e.report()
	}
	return found, nil
}

func (e *Encoder) seek(t *Type, i int, path string, found *Value) int {
	record := t.NonNull()
	open := path != "" && record.Kind == Record && jsonscan.At(e.src, i) == '{'
	if open && record != t {
		tag, _ := e.lookup(&t.names, jsonscan.Space(e.src, i+1))
		open = tag < 0
	}
	if !open {
		if i = e.value(t, i); i >= 0 && e.faults == 0 {
			*found = descend(t, e.out, path)
		}
		return i
	}
	step, rest := jsonscan.Step(path)
	wanted, seen := record.Field(step), false
	end := e.members(record, i, func(n, member, i int) int {
		switch {
		case n < 0 || &record.Fields[n] != wanted:
			return e.skipIf(true, i)
		case seen:
			return e.skipIf(e.repeated(member), i)
		}
		seen = true
		return e.seek(wanted.Type, i, rest, found)
	})
	if !seen && wanted != nil && wanted.absent != nil {
		*found = descend(wanted.Type, wanted.absent, rest)
	}
	return end
}
