package protocol

import (
	"bytes"
	"slices"
	"strings"

	"headgate/internal/jsonedit"
	"headgate/internal/jsonscan"
)

// envelopeSource is the source of the failures that Unwrap records.
const envelopeSource = "envelope"

// Unwrap opens the envelope that m names around each event, and counts the data events of type
// skip, which it leaves out. An event that cannot be opened is failed and keeps its Data. Events
// that have failed already stay as they are. The items of events are not changed.
//
// Unless m gives a key, Unwrap sets m.KeyPaths: to "id" for data events, and to what the dumps
// name for dumped events.
func Unwrap(m *Metadata, events []Event) (out []Event, skipped int) {
	if m.Envelope == NoEnvelope {
		return events, 0
	}
	u := unwrapper{m: m, out: make([]Event, 0, len(events)), keyed: m.Key != nil || len(m.KeyPaths) > 0}
	if m.Envelope == DataEvent && !u.keyed {
		m.KeyPaths = []string{"id"}
	}
	for _, e := range events {
		switch {
		case e.Failures() != nil:
			e.wrapped = m.Envelope
			u.out = append(u.out, e)
		case m.Envelope == DataEvent:
			u.dataEvent(e)
		default:
			u.dump(e)
		}
	}
	return u.out, u.skipped
}

type unwrapper struct {
	m       *Metadata
	out     []Event
	skipped int
	keyed   bool // the request gave a key of its own
	adopted bool // m.KeyPaths are those of the first dump
}

func (u *unwrapper) refuse(e Event, wrapped Envelope, err error) {
	e.wrapped = wrapped
	e.Fail(envelopeSource, AsProblem(err, CodeInvalidEnvelope))
	u.out = append(u.out, e)
}

func (u *unwrapper) dataEvent(e Event) {
	e.wrapped = NoEnvelope
	if e.Op == Delete && len(e.Data) == 0 { // a tombstone has no envelope
		u.out = append(u.out, e)
		return
	}
	switch skip, err := e.openDataEvent(); {
	case err != nil:
		u.refuse(e, DataEvent, err)
	case skip:
		u.skipped++
	default:
		u.out = append(u.out, e)
	}
}

// openDataEvent sets Op and Data. It changes neither if it fails.
func (e *Event) openDataEvent() (skip bool, err error) {
	if err := jsonscan.Check(e.Data); err != nil {
		return false, Problemf(CodeInvalidJSON, "%v", err)
	}
	object := bytes.TrimSpace(e.Data)
	if jsonedit.KindOf(object) != jsonedit.Object {
		return false, Problemf(CodeInvalidEnvelope, "a data event: %v", expected(jsonedit.Object, object))
	}
	var kind, data []byte
	members, repeated := 0, false
	jsonedit.Each(object, func(name, value []byte) bool {
		switch members++; string(name) {
		case "type":
			kind, repeated = value, repeated || kind != nil
		case "data":
			data, repeated = value, repeated || data != nil
		}
		return true
	})
	if kind == nil {
		return false, nil
	}
	if repeated {
		return false, Problemf(CodeInvalidEnvelope, "a data event gives type or data twice")
	}
	name := jsonedit.Text(kind)
	if strings.EqualFold(string(name), "skip") {
		return true, nil
	}
	var op Op
	if op.UnmarshalText(name) != nil {
		p := Problemf(CodeInvalidEnvelope, "%.64s is not a type of data event: use add, update, delete or skip", kind)
		p.Path = "type"
		return false, p
	}
	switch {
	case jsonedit.KindOf(data) != jsonedit.Object:
		data, _ = jsonedit.Delete(object, jsonedit.Path{"type"})
	case members > 2:
		if data, err = mergeBeside(object, data); err != nil {
			return false, err
		}
	}
	e.Op, e.Data = op, data
	return false, nil
}

// mergeBeside returns data with the members that stand beside it in object, such as the id.
func mergeBeside(object, data []byte) ([]byte, error) {
	inside := map[string][]byte{}
	jsonedit.Each(data, func(name, value []byte) bool {
		inside[string(name)] = value
		return true
	})
	merged := append(make([]byte, 0, len(object)), bytes.TrimSpace(data[:len(data)-1])...)
	var conflict error
	jsonedit.Each(object, func(name, value []byte) bool {
		switch own, both := inside[string(name)]; {
		case string(name) == "type" || string(name) == "data":
		case !both:
			if len(merged) > 1 {
				merged = append(merged, ',')
			}
			merged = append(appendName(merged, string(name)), value...)
		case !bytes.Equal(jsonedit.Text(own), jsonedit.Text(value)):
			conflict = &Problem{Code: CodeInvalidEnvelope, Path: string(name), Message: "has one value in data and another beside it"}
		}
		return conflict == nil
	})
	return append(merged, '}'), conflict
}

// dump opens a dumped event for the request's stream, whichever stream it came from.
func (u *unwrapper) dump(outer Event) {
	before, skipped := len(u.out), u.skipped
	err := slurpEach(outer.Data, func(e Event, from *Metadata) {
		e.ClearFailures()
		e.Index = outer.Index
		if e.ID.IsZero() && !outer.ID.IsZero() {
			e.ID = outer.ID.Child(len(u.out) - before)
		}
		if e.Version == "" {
			e.Version = outer.Version
		}
		if e.Key == nil {
			e.Key = outer.Key
		}
		e.Headers = slices.Concat(u.missingMeta(from), outer.Headers, e.Headers)
		switch {
		case !e.Hop(envelopeSource):
			u.out = append(u.out, e)
		case e.Key == nil && !u.adopt(from.KeyPaths):
			u.refuse(e, e.wrapped, Problemf(CodeInvalidEnvelope,
				"the dump's key paths differ from those of an earlier one: send them apart, or give the request a key path"))
		case e.wrapped == DataEvent:
			u.dataEvent(e)
		default:
			e.wrapped = NoEnvelope
			u.out = append(u.out, e)
		}
	})
	if err != nil {
		u.out, u.skipped = u.out[:before], skipped
		u.refuse(outer, DumpedEvent, err)
	}
}

// adopt gives the request a dump's key paths, and reports whether it can have them.
func (u *unwrapper) adopt(paths []string) bool {
	if !u.keyed && !u.adopted {
		u.m.KeyPaths, u.adopted = paths, true
	}
	return u.keyed || slices.Equal(u.m.KeyPaths, paths)
}

// missingMeta returns the free metadata of a dump that the request does not give anew.
func (u *unwrapper) missingMeta(from *Metadata) []Header {
	return slices.DeleteFunc(from.Meta, func(h Header) bool {
		_, given := u.m.Get(h.Name)
		return given
	})
}
