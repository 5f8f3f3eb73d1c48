package protocol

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

	envelope *envelope
}

// Fail marks the event as invalid, on behalf of source: a step, gateway or ingestor.
func (e *Event) Fail(source string, p Problem) {
	env := e.edit()
	env.failures = append(env.failures[:len(env.failures):len(env.failures)], Failure{source, p})
}

// Failures returns why the event is invalid, or nil.
func (e *Event) Failures() []Failure {
	if e.envelope == nil {
		return nil
	}
	return e.envelope.failures
}

// Failure is a problem with an event, and what found it.
type Failure struct {
	Source string
	Problem
}

type envelope struct {
	failures []Failure
}

// edit gives the event an envelope of its own.
func (e *Event) edit() *envelope {
	var env envelope
	if e.envelope != nil {
		env = *e.envelope
	}
	e.envelope = &env
	return &env
}
