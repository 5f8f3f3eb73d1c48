package protocol

import (
	"encoding/json"
	"maps"
	"slices"
	"time"
)

// Outcome is what became of a request, or of one ingestor's share of it.
type Outcome string

// The outcomes.
const (
	Produced    Outcome = "produced"     // the ack's promise was kept
	Accepted    Outcome = "accepted"     // taken under NoAck
	Valid       Outcome = "valid"        // a dry run found no fault
	Partial     Outcome = "partial"      // some records became dead letters
	Ignored     Outcome = "ignored"      // no ingestor joined, or the stream has no schema
	Invalid     Outcome = "invalid"      // some record is at fault, and nothing was written
	NotProduced Outcome = "not_produced" // nothing was written, nor will be
	Unknown     Outcome = "unknown"      // the time ran out, and delivery goes on
	Refused     Outcome = "refused"      // never published
)

// Delivery is how far an ingestor's records have come on their way to the destination.
type Delivery string

// The states of delivery.
const (
	Pending      Delivery = "pending"
	Delivered    Delivery = "delivered"
	DeadLettered Delivery = "dead_lettered"
	Failed       Delivery = "failed"
)

// Report is the state of a request at one moment. Its JSON form is the reply to the sender.
type Report struct {
	ID            ID              `json:"id,omitzero"`
	Stream        string          `json:"stream,omitempty"`
	Ack           Ack             `json:"ack"`
	Outcome       Outcome         `json:"outcome"`
	Records       int             `json:"records"`
	Repeat        bool            `json:"repeat,omitempty"` // the idempotency key had been seen
	Ingestors     IngestorReports `json:"ingestors,omitempty"`
	Errors        []Problem       `json:"errors,omitempty"`
	Skipped       int             `json:"skipped,omitempty"`  // invalid records made dead letters
	Filtered      int             `json:"filtered,omitempty"` // records left out on purpose
	DroppedFields []string        `json:"dropped_fields,omitempty"`
	Preview       []Previewed     `json:"preview,omitempty"`
	// Unanswered names the nodes that could not say whether they have the idempotency key.
	Unanswered []string `json:"unanswered,omitempty"`

	// The rest is filled when a request is looked up or watched. A first reply has only Node, and
	// only if the request went on to another node.
	At       time.Time `json:"at,omitzero"`
	Millis   float64   `json:"duration_ms,omitempty"` // from arrival to the first reply
	Node     string    `json:"node,omitempty"`
	Timeline []Moment  `json:"timeline,omitempty"` // only when looked up

	Principal string `json:"-"`
}

// Pending reports whether some delivery is still under way.
func (r *Report) Pending() bool {
	for i := range r.Ingestors {
		if r.Ingestors[i].Delivery == Pending {
			return true
		}
	}
	return false
}

// IngestorReport is the state of one ingestor's share of a request.
type IngestorReport struct {
	// Name is the ingestor's, followed by "/" and the stream for events sent to another stream.
	Name     string   `json:"-"`
	Outcome  Outcome  `json:"outcome"`
	Delivery Delivery `json:"delivery,omitempty"`
	Offsets  []Range  `json:"offsets,omitempty"`
	// Schemas lists the versions that the records were written with.
	Schemas []SchemaRef `json:"schemas,omitempty"`

	Transport string `json:"-"`
	Required  bool   `json:"-"`
	// Positions has one item for each record written or refused, in order, if the request asked.
	Positions []Position `json:"-"`
}

// IngestorReports is, in JSON, an object keyed by name.
type IngestorReports []IngestorReport

// Range is a run of consecutive offsets in one partition.
type Range struct {
	Partition int32 `json:"partition"`
	First     int64 `json:"first"`
	Count     int   `json:"count"`
}

// Position is where a record was stored. Offset is -1 if it was not, or the store has no offsets.
type Position struct {
	Partition int32
	Offset    int64
	Index     int32 // the record's place in its request
	Size      int32 // of the value, in bytes
}

// SchemaRef names one version of a schema.
type SchemaRef struct {
	Subject string `json:"subject,omitempty"`
	Version int    `json:"version,omitempty"`
	ID      int    `json:"id"`
}

// Moment is one protocol message in a request's timeline.
type Moment struct {
	Message  string    `json:"message"`
	Ingestor string    `json:"ingestor,omitempty"`
	At       time.Time `json:"at"`
}

// Previewed is a record as a dry run would have written it.
type Previewed struct {
	Record   int             `json:"record"`
	Ingestor string          `json:"ingestor"`
	Stream   string          `json:"stream"`
	Op       Op              `json:"op"`
	Key      *string         `json:"key"`
	Value    json.RawMessage `json:"value"`
}

// MarshalJSON writes an object keyed by name.
func (rs IngestorReports) MarshalJSON() ([]byte, error) {
	byName := make(map[string]IngestorReport, len(rs))
	for _, r := range rs {
		byName[r.Name] = r
	}
	return json.Marshal(byName)
}

// UnmarshalJSON reads an object keyed by name, in the order of the names.
func (rs *IngestorReports) UnmarshalJSON(text []byte) error {
	var byName map[string]IngestorReport
	if err := json.Unmarshal(text, &byName); err != nil {
		return err
	}
	*rs = nil
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		r := byName[name]
		r.Name = name
		*rs = append(*rs, r)
	}
	return nil
}
