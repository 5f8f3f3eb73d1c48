package protocol

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"headgate/internal/jsonedit"
	"headgate/internal/jsonscan"
)

// maxBulkDepth is how deep bulk events may lie inside one another.
const maxBulkDepth = 8

// Slurp reads what [Event.Dump] wrote, and the metadata to send it again with. A bulk event gives
// the events inside it, and the metadata of the first. The result shares nothing with dump.
func Slurp(dump []byte) (events []Event, m Metadata, err error) {
	err = slurpEach(bytes.Clone(dump), func(e Event, from *Metadata) {
		if events = append(events, e); len(events) == 1 {
			m = *from
		}
	})
	if err != nil {
		return nil, Metadata{}, err
	}
	return events, m, nil
}

// slurpEach visits the events of a dump, which share its bytes.
func slurpEach(dump []byte, visit func(Event, *Metadata)) error {
	dump = bytes.TrimSpace(dump)
	if jsonscan.Value(dump, 0, -jsonedit.Wrapping) != len(dump) {
		return Problemf(CodeInvalidJSON, "%v", jsonscan.Check(dump))
	}
	return slurpNested(dump, 0, visit)
}

func slurpNested(dump []byte, depth int, visit func(Event, *Metadata)) error {
	e, m, err := slurpOne(dump)
	switch {
	case err != nil:
		return Problemf(CodeInvalidEnvelope, "not a dumped event: %v", err)
	case !e.envelope.bulk:
		visit(e, &m)
		return nil
	case depth == maxBulkDepth:
		return Problemf(CodeInvalidEnvelope, "bulk events are nested more than %d deep", maxBulkDepth)
	case jsonedit.KindOf(e.Data) != jsonedit.Array:
		return Problemf(CodeInvalidEnvelope, "a bulk event's data: %v", expected(jsonedit.Array, e.Data))
	}
	jsonedit.Each(e.Data, func(_, item []byte) bool {
		err = slurpNested(item, depth+1, visit)
		return err == nil
	})
	return err
}

func slurpOne(dump []byte) (Event, Metadata, error) {
	e := Event{envelope: &envelope{}}
	var d dumpedMetadata
	var encoding string
	var roots []byte
	hasID := false
	err := eachMember(dump, func(name string, value []byte) error {
		switch name {
		case "data":
			if e.Data != nil {
				return errors.New("given twice")
			}
			e.Data = value
		case "data_encoding":
			return json.Unmarshal(value, &encoding)
		case "metadata":
			return json.Unmarshal(value, &d)
		default:
			if isDumpedRoot(name) {
				hasID = hasID || name == "uuid"
				return e.readRoot(name, value)
			}
			if name != "tmp" || string(value) != "{}" {
				roots = append(appendName(append(roots, ','), name), value...)
			}
		}
		return nil
	})
	if err == nil && (e.Data == nil || !hasID) {
		err = errors.New("it needs the fields data and uuid")
	}
	if err == nil {
		e.Data, err = decodeData(e.Data, encoding)
	}
	if roots != nil {
		roots[0] = '{'
		e.envelope.roots = append(roots, '}')
	}
	return e, d.restore(&e), err
}

// restore gives e its part of the metadata, and returns the request's.
func (d *dumpedMetadata) restore(e *Event) Metadata {
	e.Index, e.wrapped = d.Record, d.Envelope
	if d.Time != nil {
		e.Time, e.HasTime = *d.Time, true
	}
	if d.Partition != nil {
		e.Partition, e.HasPartition = *d.Partition, true
	}
	return Metadata{
		Stream: d.Stream, Ingestor: d.Ingestor, Principal: d.Principal, Meta: d.Meta,
		KeyPaths: d.KeyPaths, TimestampPath: d.TimestampPath, Schema: d.Schema, SchemaID: d.SchemaID,
		Format: d.Format, Validation: d.Validation, Encoding: d.Encoding, Envelope: d.Envelope,
	}
}

func decodeData(value []byte, encoding string) (data []byte, err error) {
	switch {
	case encoding == "":
		return value, nil
	case encoding == dataNone:
		return nil, nil
	case jsonedit.KindOf(value) != jsonedit.String:
		return nil, fmt.Errorf("data with a data_encoding: %w", expected(jsonedit.String, value))
	case encoding == dataText:
		return jsonedit.Text(value), nil
	case encoding == dataBase64:
		err = json.Unmarshal(value, &data)
		return data, err
	}
	return nil, fmt.Errorf("data_encoding is not %s, %s or %s", dataText, dataBase64, dataNone)
}

// readRoot sets one of dumpedRoots. The event has an envelope of its own.
func (e *Event) readRoot(name string, value []byte) (err error) {
	env := e.envelope
	switch name {
	case "uuid":
		return json.Unmarshal(value, &e.ID)
	case "uuid_previous":
		return json.Unmarshal(value, &env.previous)
	case "cloned":
		return json.Unmarshal(value, &env.cloned)
	case "bulk":
		return json.Unmarshal(value, &env.bulk)
	case "timestamp":
		var seconds float64
		err = json.Unmarshal(value, &seconds)
		env.created = time.UnixMicro(int64(math.Round(seconds * 1e6)))
	case "ttl":
		ttl, ok := jsonedit.Decode(value).(int)
		if !ok || ttl < 0 || ttl > math.MaxInt32 {
			return errors.New("expected a whole number, 0 or more")
		}
		e.spent = int32(DefaultTTL - ttl)
	case "tags":
		env.tags = nil
		return json.Unmarshal(value, &env.tags)
	case "errors":
		return eachMember(value, env.readFailures)
	case "key":
		e.Key, err = readOctets(value)
	case "op":
		return json.Unmarshal(value, &e.Op)
	case "version":
		var text []byte
		text, err = readOctets(value)
		e.Version = string(text)
	default:
		return (*headerList)(&e.Headers).UnmarshalJSON(value)
	}
	return err
}

// readFailures reads one source's errors. Wishbone's modules write values of any shape there.
func (env *envelope) readFailures(source string, value []byte) error {
	var list []dumpedFailure
	if json.Unmarshal(value, &list) != nil {
		list = []dumpedFailure{{Code: "failed", Message: string(jsonedit.Text(value))}}
	}
	for _, f := range list {
		env.failures = append(env.failures, Failure{source, Problem{Code: f.Code, Message: f.Message, Path: f.Path}})
	}
	return nil
}

// eachMember visits an object's members until visit fails, and names the member in the error.
func eachMember(object []byte, visit func(name string, value []byte) error) (err error) {
	if jsonedit.KindOf(object) != jsonedit.Object {
		return expected(jsonedit.Object, object)
	}
	jsonedit.Each(object, func(name, value []byte) bool {
		if err = visit(string(name), value); err != nil {
			if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
				err = fmt.Errorf("holds a value of the wrong type: %.32s", wrong.Value)
			}
			err = fmt.Errorf("%.64s: %w", name, err)
		}
		return err == nil
	})
	return err
}

func expected(kind jsonedit.Kind, got []byte) error {
	return fmt.Errorf("expected %s, got %s", kind, jsonedit.KindOf(got))
}
