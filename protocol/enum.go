package protocol

import (
	"fmt"
	"strings"
)

// Ack says how safe a request's records must be before its sender hears back.
type Ack uint8

// The acks. The zero value is the safest.
const (
	Replicated Ack = iota // the destination has confirmed the records
	Persisted             // the journal has synced them
	NoAck                 // the transport has taken them
)

// Validation says what becomes of input that does not quite fit the schema.
type Validation uint8

// The validation modes.
const (
	Strict  Validation = iota // unknown fields are errors
	Relaxed                   // unknown fields are dropped and listed
)

// Encoding is the JSON dialect of a request's records.
type Encoding uint8

// The encodings.
const (
	PlainJSON Encoding = iota
	AvroJSON           // the Avro specification's JSON encoding
	LooseJSON          // plain JSON, in which a string, number or boolean may stand for another that it spells exactly
)

// OnInvalid says what an invalid record does to the rest of its request.
type OnInvalid uint8

// The choices for invalid records.
const (
	Reject OnInvalid = iota // nothing is written
	Skip                    // invalid records become dead letters, and the rest are written
)

// Envelope is the wrapping around each record of a request.
type Envelope uint8

// The envelopes.
const (
	NoEnvelope  Envelope = iota
	DataEvent            // {"type":"add","data":{...}}
	DumpedEvent          // the form that [Event.Dump] writes
)

// Op is what an event does to its key.
type Op uint8

// The operations.
const (
	Add    Op = iota // sets the key's value
	Delete           // removes the key
	Update           // changes some top-level fields of the key's value
)

// Format is how values are stored at a destination.
type Format uint8

// The formats.
const (
	Avro   Format = iota // Confluent framing: a zero byte, a big-endian schema id, the Avro body
	JSON                 // the record's JSON text
	Text                 // a JSON string's content, or any other record's JSON text
	Binary               // bytes that are not checked
)

var (
	ackNames        = []string{"replicated", "persisted", "noack"}
	validationNames = []string{"strict", "relaxed"}
	encodingNames   = []string{"json", "avro-json", "loose-json"}
	onInvalidNames  = []string{"reject", "skip"}
	envelopeNames   = []string{"none", "data-event", "event"}
	opNames         = []string{"add", "delete", "update"}
	formatNames     = []string{"avro", "json", "text", "binary"}
)

func parseEnum[T ~uint8](into *T, names []string, text []byte) error {
	for i, name := range names {
		if strings.EqualFold(name, string(text)) {
			*into = T(i)
			return nil
		}
	}
	return fmt.Errorf("%.64q is not one of %s", string(text), strings.Join(names, ", "))
}

func (v Ack) String() string { return ackNames[v] }

// MarshalText returns the value's name.
func (v Ack) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText reads a name in any letter case.
func (v *Ack) UnmarshalText(text []byte) error { return parseEnum(v, ackNames, text) }

func (v Validation) String() string { return validationNames[v] }

// MarshalText returns the value's name.
func (v Validation) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText reads a name in any letter case.
func (v *Validation) UnmarshalText(text []byte) error { return parseEnum(v, validationNames, text) }

func (v Encoding) String() string { return encodingNames[v] }

// MarshalText returns the value's name.
func (v Encoding) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText reads a name in any letter case.
func (v *Encoding) UnmarshalText(text []byte) error { return parseEnum(v, encodingNames, text) }

func (v OnInvalid) String() string { return onInvalidNames[v] }

// MarshalText returns the value's name.
func (v OnInvalid) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText reads a name in any letter case.
func (v *OnInvalid) UnmarshalText(text []byte) error { return parseEnum(v, onInvalidNames, text) }

func (v Envelope) String() string { return envelopeNames[v] }

// MarshalText returns the value's name.
func (v Envelope) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText reads a name in any letter case.
func (v *Envelope) UnmarshalText(text []byte) error { return parseEnum(v, envelopeNames, text) }

func (v Op) String() string { return opNames[v] }

// MarshalText returns the value's name.
func (v Op) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText reads a name in any letter case.
func (v *Op) UnmarshalText(text []byte) error { return parseEnum(v, opNames, text) }

func (v Format) String() string { return formatNames[v] }

// MarshalText returns the value's name.
func (v Format) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText reads a name in any letter case.
func (v *Format) UnmarshalText(text []byte) error { return parseEnum(v, formatNames, text) }
