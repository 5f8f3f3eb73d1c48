package avro

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// maxDefaultBytes bounds all of a schema's defaults together. They can be far larger than its
// text, because one default may draw on others.
const maxDefaultBytes = 4 << 20

// defaultResolver encodes each field's default once, and those it draws on first.
type defaultResolver struct {
	started map[*Field]bool // of the fields being defined
	faults  map[*Field]error
	room    int
	effort  int
}

func resolveDefaults(records []*Type, lenient bool) error {
	r := &defaultResolver{started: map[*Field]bool{}, faults: map[*Field]error{}, room: maxDefaultBytes, effort: 4 * maxDefaultBytes}
	for _, t := range records {
		for n := range t.Fields {
			r.started[&t.Fields[n]] = false
		}
	}
	for _, t := range records {
		for n := range t.Fields {
			f := &t.Fields[n]
			r.resolve(f)
			if r.room < 0 || r.effort < 0 {
				return fmt.Errorf("written out in full, the schema's defaults are over %d bytes", maxDefaultBytes)
			}
			if err := r.faults[f]; err != nil && !lenient {
				return fmt.Errorf("field %s of %s: the default does not fit: %w", f.Name, t.ShortName(), err)
			}
		}
	}
	return nil
}

// resolve returns the Avro body for a field that is absent, or nil if there is none. A default
// that needs itself finds none. A nil resolver, as once parsing is over, has nothing to add.
func (r *defaultResolver) resolve(f *Field) []byte {
	if r == nil {
		return nil
	}
	if started, own := r.started[f]; started || !own || r.room < 0 || r.effort < 0 {
		return f.absent
	}
	r.started[f] = true
	if value, declared := f.attributes["default"]; declared {
		r.faults[f] = r.encode(f, marshal(value))
	}
	switch t := f.Type; {
	case f.absent != nil:
	case t.Kind == Null:
		f.absent = []byte{}
	case t.Kind == Union && t.union.null >= 0:
		f.absent = binary.AppendVarint(nil, int64(t.union.null))
	}
	return f.absent
}

func (r *defaultResolver) encode(f *Field, text []byte) error {
	e := &Encoder{dialect: defaultJSON, defaults: r}
	e.begin([]byte{}, text, true)
	e.ceiling = r.room
	effort := e.effort
	ok := e.end(e.value(f.Type, 0))
	if r.effort -= effort - e.effort; e.limit != "" {
		r.room = -1
	}
	if !ok {
		return &e.report()[0]
	}
	d := decoder{reader: reader{src: e.out}, ceiling: r.room}
	d.value(f.Type)
	if r.room -= len(e.out) + len(d.out); errors.Is(d.err, errTooLarge) {
		r.room = -1
	}
	if d.err == nil {
		f.absent, f.Default = append([]byte{}, e.out...), d.out
	}
	return d.err
}
