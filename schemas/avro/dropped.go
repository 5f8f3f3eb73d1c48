package avro

import (
	"slices"

	"headgate/protocol"
)

// dropLog is what relaxed validation has left out.
type dropLog struct {
	members []Drop        // of the last value, in order
	pending []droppedPath // their paths, but for those already listed
	shapes  map[string]bool
	paths   []string
	shape   []byte
}

// Drop is where a dropped member starts and ends in the JSON text.
type Drop struct{ Start, End int }

// droppedPath is a dropped field's path, and its shape: the same without array indexes.
type droppedPath struct{ shape, path string }

func (d *dropLog) reset() {
	if d.paths != nil {
		d.paths = nil
		clear(d.shapes)
	}
}

func (e *Encoder) drop(member Drop) {
	d := &e.drops
	if e.trying {
		return
	}
	d.members = append(d.members, member)
	if len(d.paths)+len(d.pending) >= protocol.MaxProblems {
		return
	}
	d.shape = e.appendPath(d.shape[:0], false)
	if !d.shapes[string(d.shape)] && !slices.ContainsFunc(d.pending, func(p droppedPath) bool { return p.shape == string(d.shape) }) {
		d.pending = append(d.pending, droppedPath{string(d.shape), string(e.appendPath(nil, true))})
	}
}

// Drops returns the members dropped from the last value, in order. They are valid until the next.
func (e *Encoder) Drops() []Drop { return e.drops.members }

// CouldKeep reports whether s has, anywhere, a field named as one of these members of the value.
func (e *Encoder) CouldKeep(s *Schema, members []Drop) bool {
	return slices.ContainsFunc(members, func(member Drop) bool {
		name, _, _ := e.content(member.Start)
		return s.fieldNames[string(name)]
	})
}

// Accept adds the fields dropped from the last value to [Encoder.Dropped].
func (e *Encoder) Accept() {
	d := &e.drops
	for _, p := range d.pending {
		if d.shapes == nil {
			d.shapes = map[string]bool{}
		}
		d.shapes[p.shape] = true
		d.paths = append(d.paths, p.path)
	}
	d.pending = d.pending[:0]
}

// Dropped returns the paths of up to [protocol.MaxProblems] fields dropped from accepted values.
// A field dropped from many items of an array is listed for the first.
func (e *Encoder) Dropped() []string { return e.drops.paths }
