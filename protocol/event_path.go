package protocol

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"headgate/internal/jsonedit"
)

// ErrNoSuchPath means that an event has nothing at a path.
var ErrNoSuchPath = errors.New("the event has nothing at this path")

// Path is a parsed path into an event. It starts at the envelope, where the record is "data".
type Path []string

// ParsePath reads a path such as data.a.b, data.items[0] or data["name.with.dots"].
func ParsePath(text string) (Path, error) {
	path, err := jsonedit.Parse(text)
	return Path(path), err
}

func (p Path) String() string { return jsonedit.Path(p).String() }

// Reserved reports whether the path starts at a field that every event has.
func (p Path) Reserved() bool {
	return p[0] == "data" || p[0] == "tmp" || p[0] == "metadata" || isDumpedRoot(p[0])
}

// CheckSet returns an error if no event can be given a value at the path.
func (p Path) CheckSet() error {
	switch p[0] {
	case "uuid", "uuid_previous", "cloned", "bulk", "timestamp", "errors", "metadata", "data_encoding":
		return fmt.Errorf("%s is read-only", p[0])
	case "key", "op", "version", "ttl":
		if len(p) > 1 {
			return fmt.Errorf("%s has no fields", p[0])
		}
	}
	return nil
}

// CheckDelete returns an error if no event can do without the value at the path.
func (p Path) CheckDelete() error {
	if len(p) == 1 && p.Reserved() {
		return fmt.Errorf("%s is part of every event: only what is inside it can be deleted", p[0])
	}
	return p.CheckSet()
}

func isDumpedRoot(name string) bool { return slices.Contains(dumpedRoots, name) }

// Lookup returns the JSON text at a path, which the caller must not change. The path "metadata"
// shows m, which may be nil.
func (e *Event) Lookup(path Path, m *Metadata) ([]byte, bool) {
	var root []byte
	switch name := path[0]; {
	case name == "data":
		root = bytes.TrimSpace(e.Data)
	case name == "metadata":
		if m == nil {
			m = &Metadata{}
		}
		root = e.appendMetadata(nil, m, ID{})
	case name == "key" && e.Key == nil && m != nil && m.Key != nil:
		root = appendOctets(nil, string(m.Key))
	case isDumpedRoot(name):
		root = e.appendRoot(nil, name)
	default:
		var ok bool
		if root, ok = jsonedit.Get(e.view().roots, jsonedit.Path(path[:1])); !ok && name == "tmp" {
			root = []byte("{}")
		}
	}
	return jsonedit.Get(root, jsonedit.Path(path[1:]))
}

// Put sets a path to valid JSON text, and makes its missing parents. Data must be valid JSON too.
func (e *Event) Put(path Path, value []byte) error {
	if err := path.CheckSet(); err != nil {
		return err
	}
	root, _ := e.Lookup(path[:1], nil)
	root, err := jsonedit.Set(root, jsonedit.Path(path[1:]), value)
	if err != nil {
		return err
	}
	return e.putRoot(path[0], root)
}

// Remove deletes the value at a path, or returns [ErrNoSuchPath].
func (e *Event) Remove(path Path) error {
	if err := path.CheckDelete(); err != nil {
		return err
	}
	if !path.Reserved() {
		roots, found := jsonedit.Delete(e.view().roots, jsonedit.Path(path))
		if !found {
			return ErrNoSuchPath
		}
		e.edit().roots = roots
		return nil
	}
	root, _ := e.Lookup(path[:1], nil)
	root, found := jsonedit.Delete(root, jsonedit.Path(path[1:]))
	if !found {
		return ErrNoSuchPath
	}
	return e.putRoot(path[0], root)
}

func (e *Event) putRoot(name string, value []byte) (err error) {
	if name == "data" {
		e.Data = value
		return nil
	}
	changed := *e
	env := changed.edit()
	if isDumpedRoot(name) {
		err = changed.readRoot(name, value)
	} else {
		env.roots, err = jsonedit.Set(env.roots, jsonedit.Path{name}, value)
	}
	switch {
	case err != nil:
		return err
	case changed.spent < e.spent:
		return errors.New("the ttl can only be lowered")
	}
	*e = changed
	return nil
}

// Get returns the JSON text at a dotted path, or [ErrNoSuchPath]. The empty path means "data".
func (e *Event) Get(path string) (json.RawMessage, error) {
	p, err := parseOrData(path)
	if err != nil {
		return nil, err
	}
	value, ok := e.Lookup(p, nil)
	if !ok {
		return nil, fmt.Errorf("%s: %w", p, ErrNoSuchPath)
	}
	return value, nil
}

// Has reports whether there is a value at a dotted path, even null.
func (e *Event) Has(path string) bool {
	_, err := e.Get(path)
	return err == nil
}

// Set puts the JSON form of a Go value at a dotted path, and makes its missing parents.
func (e *Event) Set(path string, value any) error {
	p, err := parseOrData(path)
	if err != nil {
		return err
	}
	text, err := jsonedit.Encode(value)
	if err != nil {
		return err
	}
	return e.Put(p, text)
}

// Delete removes the value at a dotted path, or returns [ErrNoSuchPath].
func (e *Event) Delete(path string) error {
	p, err := parseOrData(path)
	if err != nil {
		return err
	}
	return e.Remove(p)
}

// Copy puts the value at one dotted path at another as well.
func (e *Event) Copy(from, to string) error {
	value, err := e.Get(from)
	if err != nil {
		return err
	}
	return e.Set(to, value)
}

func parseOrData(path string) (Path, error) {
	if path == "" {
		return Path{"data"}, nil
	}
	return ParsePath(path)
}
