package protocol

import (
	"fmt"
	"time"
)

// DefaultTimeout is how long a request may take when its sender does not say.
const DefaultTimeout = 10 * time.Second

// Header is one named piece of text that travels with a request or a record.
type Header struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Metadata is all that ingestors know of a request when they choose to Join or Ignore.
type Metadata struct {
	Stream     string
	Ack        Ack
	Validation Validation
	Encoding   Encoding
	OnInvalid  OnInvalid
	Envelope   Envelope

	Key           []byte   // a literal key for every record; nil for none
	KeyPaths      []string // paths into each record, whose values make its key
	TimestampPath string   // a path to each record's time
	Schema        string   // "subject" or "subject@version"; "" for "{stream}-value"
	SchemaID      int      // an exact schema, instead of Schema
	Meta          []Header // free metadata with lower-case names; stored as record headers

	// Format replaces the format of an ingestor that sets none. It is for dialects in which the
	// sender picks one. A stream that has a schema refuses any but Avro, unless the ingestor
	// allows unchecked values.
	Format *Format
	// Ingestor, if set, is the only ingestor that may join.
	Ingestor string
	// Principal names the sender's token, or its gateway.
	Principal string
}

// Get returns the free metadata called name.
func (m *Metadata) Get(name string) (string, bool) {
	for _, h := range m.Meta {
		if h.Name == name {
			return h.Value, true
		}
	}
	return "", false
}

// Request is a batch of events on its way through the protocol.
type Request struct {
	Metadata
	Events []Event

	// Timeout bounds the wait for a report. Zero means [DefaultTimeout].
	Timeout time.Duration
	// IdempotencyKey makes a repeat of this request write nothing. BodyHash tells a repeat from
	// another request under the same key.
	IdempotencyKey string
	BodyHash       uint64
	// State is written in the same atomic commit as the records, and only if they are. A request
	// may have State and no events.
	State []StateWrite
	// Tally, if set, is told how many events are to be [Report.Skipped], unless none are. What it
	// returns is written after State, in the same commit.
	Tally func(skipped int) StateWrite

	DryRun    bool // stop after Validate
	Preview   bool // with DryRun: fill [Report.Preview]
	Positions bool // fill [IngestorReport.Positions]

	// Retained is set when the report came before every ingestor had finished with Events. The
	// door must then leave them and their bytes to the garbage collector, and not reuse them.
	Retained bool
}

// KeyID identifies the request's idempotency key, which belongs to one sender and one stream.
func (r *Request) KeyID() ID { return DeriveID(r.Principal, r.Stream, r.IdempotencyKey) }

// StateWrite sets a key of the durable state kept for gateways and their steps. A nil Value
// deletes the key.
type StateWrite struct{ Key, Value []byte }

// State reads what earlier commits wrote with [StateWrite].
type State interface {
	// Get returns nil for a key that is not set.
	Get(key []byte) ([]byte, error)
	// Scan visits the keys in [from, to) in order, until visit returns false. A nil to means no
	// end. The slices are valid only during the visit.
	Scan(from, to []byte, visit func(key, value []byte) bool) error
}

// CheckStream returns an error unless name may be a stream's.
func CheckStream(name string) error {
	ok := len(name) > 0 && len(name) <= 249
	for i := 0; ok && i < len(name); i++ {
		c := name[i]
		ok = c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9' ||
			i > 0 && (c == '.' || c == '_' || c == '-')
	}
	if !ok {
		return fmt.Errorf("%.64q is not a valid name: use 1 to 249 letters, digits, '.', '_' or '-', starting with a letter or digit", name)
	}
	return nil
}
