package peers

import (
	"encoding"
	"encoding/json"
	"errors"
	"time"

	"headgate/internal/wire"
	"headgate/protocol"
)

// A forwarded request is binary, since keys, headers and records may be any bytes, and nil is
// not the same as empty. Enumerations go by name, so that a node refuses one that it lacks.

type enumeration interface {
	encoding.TextUnmarshaler
	String() string
}

func enumerations(m *protocol.Metadata) []enumeration {
	return []enumeration{&m.Ack, &m.Validation, &m.Encoding, &m.OnInvalid, &m.Envelope}
}

func texts(r *protocol.Request) []*string {
	return []*string{&r.Stream, &r.TimestampPath, &r.Schema, &r.Ingestor, &r.Principal, &r.IdempotencyKey}
}

// EncodeRequest returns the body of a call of [SubmitPath]. It holds all that a door sets in a
// request that writes.
func EncodeRequest(r *protocol.Request) []byte {
	size := 512
	for i := range r.Events {
		size += 16 + len(r.Events[i].Data) + len(r.Events[i].Key)
	}
	b := make([]byte, 0, size)
	for _, e := range enumerations(&r.Metadata) {
		b = wire.AppendString(b, e.String())
	}
	for _, text := range texts(r) {
		b = wire.AppendString(b, *text)
	}
	if b = wire.AppendBool(b, r.Format != nil); r.Format != nil {
		b = wire.AppendString(b, r.Format.String())
	}
	b = wire.AppendHeaders(wire.AppendStrings(wire.AppendBytes(b, r.Key), r.KeyPaths), r.Meta, nil)
	b = wire.AppendInt(wire.AppendInt(wire.AppendInt(b, r.SchemaID), r.Timeout), int64(r.BodyHash))
	b = wire.AppendInt(wire.AppendBool(b, r.Positions), len(r.Events))
	for i := range r.Events {
		b = appendEvent(b, &r.Events[i])
	}
	return b
}

func appendEvent(b []byte, e *protocol.Event) []byte {
	b = wire.AppendHeaders(wire.AppendBytes(wire.AppendBytes(b, e.Data), e.Key), e.Headers, nil)
	b = wire.AppendInt(wire.AppendString(wire.AppendString(b, e.Stream), e.Version), e.Op)
	if b = wire.AppendBool(b, !e.ID.IsZero()); !e.ID.IsZero() {
		b = append(b, e.ID[:]...)
	}
	b = wire.AppendInt(wire.AppendBool(b, e.HasTime), e.Time)
	b = wire.AppendInt(wire.AppendBool(b, e.HasPartition), e.Partition)
	b = wire.AppendInt(b, len(e.Failures()))
	for _, f := range e.Failures() {
		b = wire.AppendString(wire.AppendString(wire.AppendString(wire.AppendString(b, f.Source), f.Path), f.Code), f.Message)
	}
	return b
}

// DecodeRequest returns a request whose events lie in body. It calls admit with their number
// before it makes them.
func DecodeRequest(body []byte, admit func(events int) error) (*protocol.Request, error) {
	in, r := wire.NewReader(body), new(protocol.Request)
	var err error
	for _, e := range enumerations(&r.Metadata) {
		err = errors.Join(err, e.UnmarshalText(in.Bytes()))
	}
	for _, text := range texts(r) {
		*text = in.Text()
	}
	if in.Bool() {
		r.Format = new(protocol.Format)
		err = errors.Join(err, r.Format.UnmarshalText(in.Bytes()))
	}
	r.Key, r.KeyPaths, r.Meta = in.Bytes(), in.Strings(), in.Headers()
	r.SchemaID, r.Timeout, r.BodyHash, r.Positions = int(in.Int()), time.Duration(in.Int()), uint64(in.Int()), in.Bool()
	count := in.Count()
	if err != nil {
		return nil, err
	} else if err := admit(count); err != nil {
		return nil, err
	}
	r.Events = make([]protocol.Event, count)
	for i := range r.Events {
		readEvent(in, &r.Events[i])
	}
	if in.Err() != nil {
		return nil, errors.New("the forwarded request is malformed")
	}
	return r, nil
}

func readEvent(in *wire.Reader, e *protocol.Event) {
	e.Data, e.Key, e.Headers = in.Bytes(), in.Bytes(), in.Headers()
	e.Stream, e.Version, e.Op = in.Text(), in.Text(), protocol.Op(in.UpTo(int(protocol.Update)))
	if in.Bool() {
		e.ID = in.ID()
	}
	e.HasTime, e.Time = in.Bool(), in.Int()
	e.HasPartition, e.Partition = in.Bool(), int32(in.Int())
	for n := in.Count(); n > 0 && in.Err() == nil; n-- {
		e.Fail(in.Text(), protocol.Problem{Path: in.Text(), Code: in.Text(), Message: in.Text()})
	}
}

// wholeReport adds to a report what its JSON leaves out, and dialects use.
type wholeReport struct {
	Report    protocol.Report `json:"report"`
	Principal string          `json:"principal"`
	Ingestors []wholeShare    `json:"ingestors"`
}

type wholeShare struct {
	Report    protocol.IngestorReport `json:"report"`
	Name      string                  `json:"name"`
	Transport string                  `json:"transport"`
	Required  bool                    `json:"required"`
	Positions []protocol.Position     `json:"positions"`
}

// EncodeReport returns the reply to a call of [SubmitPath].
func EncodeReport(r *protocol.Report) ([]byte, error) {
	whole := wholeReport{Report: *r, Principal: r.Principal}
	whole.Report.Ingestors = nil
	for _, in := range r.Ingestors {
		whole.Ingestors = append(whole.Ingestors, wholeShare{in, in.Name, in.Transport, in.Required, in.Positions})
	}
	return json.Marshal(&whole)
}

// DecodeReport reads what [EncodeReport] wrote.
func DecodeReport(text []byte) (*protocol.Report, error) {
	var whole wholeReport
	if err := json.Unmarshal(text, &whole); err != nil {
		return nil, err
	}
	r := &whole.Report
	r.Principal = whole.Principal
	for _, share := range whole.Ingestors {
		in := share.Report
		in.Name, in.Transport, in.Required, in.Positions = share.Name, share.Transport, share.Required, share.Positions
		r.Ingestors = append(r.Ingestors, in)
	}
	return r, nil
}
