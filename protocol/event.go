package protocol

import (
	"slices"
	"time"
	"uuid"

	"headgate/internal/jsonedit"
)

// DefaultTTL is a new event's time to live. Each step and each hop takes one.
const DefaultTTL = 254

// Codes of the failures that an event's envelope can have.
const (
	CodeInvalidJSON     = "invalid_json"     // the record is not JSON
	CodeInvalidEnvelope = "invalid_envelope" // the record is not a data event, or not a dump
	CodeTTLExpired      = "ttl_expired"      // the event has passed too many steps and hops
)

// Event is one record of a request, before conversion. Most events have only Data; the rest of
// the envelope costs nothing until something uses it.
//
// Copying an Event shares its bytes and its envelope, so whatever changes either replaces it
// rather than writing through it: several ingestors see the same events at once.
type Event struct {
	// Data is the record's JSON text, not yet checked; under the Binary format, any bytes.
	Data []byte
	// Key overrides the request's key. Nil means none.
	Key []byte
	// Headers are stored with this record, after the request's Meta.
	Headers []Header
	// Stream, if set, sends the event to a stream other than its request's, in the same commit.
	Stream string
	// Version is the event's place in a gateway's source, as people read it.
	Version string
	// ID is zero until the event is submitted, unless its source derives one.
	ID ID
	// Time is the record's own time in Unix milliseconds, if HasTime.
	Time int64
	// Partition is the partition that the sender chose, if HasPartition.
	Partition int32
	// Index is the event's place in the request, set on submission. Events made from an event
	// keep its Index.
	Index int32

	Op           Op
	HasTime      bool
	HasPartition bool

	wrapped  Envelope // what Data is still wrapped in, because it could not be opened
	spent    int32    // DefaultTTL less the ttl
	envelope *envelope
}

// NewEvent returns an event with a random ID, whose data is the JSON form of a Go value.
func NewEvent(data any) (Event, error) {
	text, err := jsonedit.Encode(data)
	return Event{Data: text, ID: ID(uuid.New()), envelope: &envelope{created: time.Now()}}, err
}

// Clone returns a copy with a random ID, which records that it descends from e.
func (e *Event) Clone() Event { return e.CloneAs(ID(uuid.New())) }

// CloneAs is [Event.Clone] with a given ID. One derived from e's is the same on a replay.
func (e *Event) CloneAs(id ID) Event {
	clone := *e
	env := clone.edit()
	env.cloned, env.created, clone.ID = true, e.Created(), id
	if !e.ID.IsZero() {
		env.previous = append(slices.Clip(env.previous), e.ID)
	}
	return clone
}

// Cloned reports whether the event was made from another.
func (e *Event) Cloned() bool { return e.view().cloned }

// Created returns when the event was made. One that carries no such time was made just now.
func (e *Event) Created() time.Time { return e.createdIn(e.ID) }

func (e *Event) createdIn(request ID) time.Time {
	switch {
	case !e.view().created.IsZero():
		return e.envelope.created
	case request[6]>>4 == 7: // its version
		return request.Time()
	}
	return time.Now()
}

// TTL returns the event's time to live.
func (e *Event) TTL() int { return DefaultTTL - int(e.spent) }

// Hop lowers the ttl as the event enters source. At zero it fails the event and returns false.
func (e *Event) Hop(source string) bool {
	if e.spent = min(e.spent+1, DefaultTTL); e.spent < DefaultTTL {
		return true
	}
	e.Fail(source, Problem{
		Code:    CodeTTLExpired,
		Message: "the event's ttl ran out: look for streams that send events to each other in a loop",
	})
	return false
}

// Tag adds the tags that the event does not have yet.
func (e *Event) Tag(tags ...string) {
	env := e.edit()
	for _, tag := range tags {
		if !slices.Contains(env.tags, tag) {
			env.tags = append(slices.Clip(env.tags), tag)
		}
	}
}

// Size returns about how many bytes of memory the event holds.
func (e *Event) Size() int {
	const event, header = 160, 32
	size := event + len(e.Data) + len(e.Key) + len(e.Version)
	for _, h := range e.Headers {
		size += header + len(h.Name) + len(h.Value)
	}
	if env := e.envelope; env != nil {
		size += event + len(env.roots) + len(env.previous)*len(e.ID)
		for _, tag := range env.tags {
			size += header + len(tag)
		}
	}
	return size
}

// Fail marks the event as invalid, on behalf of source: a step, gateway or ingestor.
func (e *Event) Fail(source string, p Problem) {
	env := e.edit()
	env.failures = append(slices.Clip(env.failures), Failure{source, p})
}

// Failures returns why the event is invalid, or nil.
func (e *Event) Failures() []Failure { return e.view().failures }

// ClearFailures makes the event valid again, so that it can be tried once more.
func (e *Event) ClearFailures() {
	if e.Failures() != nil {
		e.edit().failures = nil
	}
}

// Failure is a problem with an event, and what found it.
type Failure struct {
	Source string
	Problem
}

type envelope struct {
	failures []Failure
	previous []ID // oldest first
	tags     []string
	roots    []byte // a JSON object of tmp and the user's own roots, or nil
	created  time.Time
	cloned   bool
	bulk     bool
}

var noEnvelope envelope

// view returns the envelope, for reading only.
func (e *Event) view() *envelope {
	if e.envelope == nil {
		return &noEnvelope
	}
	return e.envelope
}

// edit gives the event an envelope of its own.
func (e *Event) edit() *envelope {
	env := *e.view()
	e.envelope = &env
	return &env
}
