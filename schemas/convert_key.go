package schemas

import (
	"bytes"

	"headgate/internal/jsonscan"
	"headgate/protocol"
	"headgate/schemas/avro"
)

// converted is an event whose value has been written, to take a key and a time from.
type converted struct {
	*Converter
	event   *protocol.Event
	version *Version // nil unless the format is Avro
	value   []byte
}

// found is what lies at a path: Avro, or else JSON text.
type found struct {
	avro avro.Value
	json []byte
}

func (f found) absent() bool { return f.avro.Absent() && (f.json == nil || f.json[0] == 'n') }

func (c *converted) at(path string) (f found, problems []protocol.Problem) {
	e := c.event
	switch {
	case c.version != nil && e.Op == protocol.Add:
		f.avro = c.version.Schema.Select(c.value[frameSize:], path)
	case len(e.Data) == 0:
	case c.version != nil:
		f.avro, problems = c.encoder.Select(c.version.Schema, e.Data, path)
	default:
		if e.Op == protocol.Delete || c.spec.Format == protocol.Binary { // not checked so far
			problems = checkJSON(e.Data)
		}
		f.json, _ = jsonscan.Lookup(e.Data, path)
	}
	return f, problems
}

func (c *converted) appendKey(dst []byte) ([]byte, []protocol.Problem) {
	paths := c.spec.KeyPaths
	if len(paths) == 0 {
		return dst, pathProblem("", CodeMissingKey, "to "+c.event.Op.String()+" a record needs a key: give a literal key or a key path")
	}
	for n, path := range paths {
		if n > 0 {
			dst = append(dst, '|')
		}
		f, problems := c.at(path)
		if problems != nil {
			return dst, problems
		}
		if f.absent() {
			return dst, pathProblem(path, CodeMissingKey, "the key is taken from here, but the value is missing or null")
		}
		start, ok := len(dst), false
		if f.json == nil {
			dst, ok = f.avro.AppendText(dst)
		} else if f.json[0] != '{' && f.json[0] != '[' {
			if dst, ok = jsonscan.AppendText(dst, f.json); !ok {
				return dst, pathProblem(path, CodeInvalidKey, jsonscan.HalfPair)
			}
		}
		if !ok {
			return dst, pathProblem(path, CodeInvalidKey, "the key is taken from here, but the value is an object or an array")
		}
		if len(paths) > 1 && bytes.IndexByte(dst[start:], '|') >= 0 {
			return dst, pathProblem(path, CodeInvalidKey, `the parts of a key are joined by "|", so none may hold one`)
		}
	}
	return dst, nil
}

// readTime sets at from the timestamp path. A delete or an update need not carry a time.
func (c *converted) readTime(at *int64) []protocol.Problem {
	path := c.spec.TimePath
	f, problems := c.at(path)
	switch {
	case problems != nil || f.absent() && c.event.Op != protocol.Add:
		return problems
	case f.absent():
		return pathProblem(path, CodeInvalidTimestamp, "the record's time is taken from here, but the value is missing or null")
	}
	millis, ok := f.avro.Millis()
	if f.json != nil {
		c.text, _ = jsonscan.AppendText(c.text[:0], f.json)
		millis, ok = avro.Millis(c.text)
	}
	if !ok || millis < 0 {
		return pathProblem(path, CodeInvalidTimestamp,
			`the record's time is taken from here: expected Unix milliseconds or text such as "2024-05-17T13:45:30Z", not before 1970`)
	}
	*at = millis
	return nil
}
