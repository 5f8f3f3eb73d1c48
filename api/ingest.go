package api

import (
	"net/http"
	"slices"
	"strings"
	"unsafe"

	"github.com/cespare/xxhash/v2"
	"github.com/gin-gonic/gin"

	"headgate/internal/jsonscan"
	"headgate/protocol"
)

const (
	ndjsonType = "application/x-ndjson"
	// eventsPerAdmission is how many events are admitted at once. A body of tiny records needs
	// far more memory for its events than for its bytes.
	eventsPerAdmission = 1024
	eventSize          = int64(unsafe.Sizeof(protocol.Event{}))
)

func (d *Door) ingest(c *gin.Context)   { d.send(c, false) }
func (d *Door) validate(c *gin.Context) { d.send(c, true) }

func (d *Door) send(c *gin.Context, dryRun bool) {
	caller, refusal := d.Authenticate(c)
	if refusal != nil {
		// This is not recorded: a stranger could push real requests out of the log.
		refusal.Write(c)
		return
	}
	r := caller.NewRequest(c.Param("stream"))
	r.DryRun = dryRun
	body, refusal := d.receive(c, caller, r)
	if refusal != nil {
		d.writeReport(c, d.Refuse(r, refusal))
		return
	}
	defer body.Release()
	var report *protocol.Report
	if refusal := readEvents(c.Request, body, r); refusal != nil {
		report = d.Refuse(r, refusal)
	} else {
		report = d.Submit(c.Request.Context(), caller, body, r)
	}
	var ok bool
	if body.spare, ok = appendReport(body.spare[:0], report); ok {
		writeText(c, Status(report), body.spare)
	} else {
		d.writeReport(c, report)
	}
}

// writeReport has a deadline because a preview can be as large as its request.
func (d *Door) writeReport(c *gin.Context, report *protocol.Report) {
	d.limitWrite(c.Writer)
	setUnanswered(c, report.Unanswered)
	writeJSON(c, Status(report), report)
}

// receive checks all that it can before it reads the body.
func (d *Door) receive(c *gin.Context, caller *Caller, r *protocol.Request) (*Body, *Refusal) {
	if refusal := d.readMetadata(c.Request, r); refusal != nil {
		return nil, refusal
	}
	if refusal := checkStream(r.Stream); refusal != nil {
		return nil, refusal
	}
	need := CanIngest
	if c.Request.Method == http.MethodDelete {
		need = CanDelete
	}
	if refusal := caller.May(need, r.Stream); refusal != nil {
		return nil, refusal
	}
	if need == CanDelete && r.Envelope != protocol.NoEnvelope {
		return nil, refuse(codeBadMetadata, "an envelope names its own operation: POST it, or DELETE with the envelope none")
	}
	return d.readBody(c, caller)
}

func readEvents(from *http.Request, body *Body, r *protocol.Request) (refusal *Refusal) {
	if r.IdempotencyKey != "" {
		var hash xxhash.Digest
		hash.Reset()
		_, _ = hash.WriteString(from.Method) // a hash takes every write
		_, _ = hash.Write(body.Bytes)
		r.BodyHash = hash.Sum64()
	}
	lines := isNDJSON(first(from.Header, "Content-Type"))
	if r.Events, refusal = body.Events(lines); refusal == nil && !lines && r.OnInvalid == protocol.Skip {
		refusal = checkApart(r.Events)
	}
	if refusal != nil {
		return refusal
	}
	if from.Method != http.MethodDelete {
		if len(r.Events) == 0 {
			return refuse(codeEmptyBody, "the body holds no records: send a JSON value, several in a row, or an array of them")
		}
		return nil
	}
	if len(r.Events) == 0 {
		if r.Key == nil {
			return refuse(codeNoKey, "a delete needs a key: set Headgate-Key, or Headgate-Key-Path with records that hold their keys")
		}
		r.Events = []protocol.Event{{}}
	}
	for i := range r.Events {
		r.Events[i].Op = protocol.Delete
	}
	return nil
}

// checkApart refuses a record that may have swallowed those after it, which would be skipped with it.
func checkApart(events []protocol.Event) *Refusal {
	for i := range events {
		if data := events[i].Data; jsonscan.LeavesStringOpen(data) {
			refusal := refuse(codeMalformedJSON, "the body cannot be split into records: a string is not closed, and the record has %v", jsonscan.Check(data))
			refusal.Record = new(i)
			return refusal
		}
	}
	return nil
}

func isNDJSON(contentType string) bool {
	mediaType, _, _ := strings.Cut(contentType, ";")
	return strings.EqualFold(strings.TrimSpace(mediaType), ndjsonType)
}

// Events splits the body into records, of which there may be none. With lines, each line is one
// record; otherwise a top-level array is a batch. The events are valid until Release.
func (b *Body) Events(lines bool) ([]protocol.Event, *Refusal) {
	var refusal *Refusal
	clear(b.events)
	b.events = b.events[:0]
	err := jsonscan.Split(b.Bytes, lines, func(record []byte) {
		if refusal != nil {
			return
		}
		if _, refusal = b.AppendEvent(); refusal == nil {
			b.events[len(b.events)-1].Data = record
		}
	})
	if refusal == nil && err != nil {
		refusal = refuse(codeMalformedJSON, "the body cannot be split into records: %v", err)
		refusal.Record = new(len(b.events))
	}
	if refusal != nil {
		return nil, refusal
	}
	return slices.Clip(b.events), nil
}

// AppendEvent is for a dialect that finds the records of a body itself. It adds an empty event,
// within the limits on records and memory, and returns all so far. They are valid until Release.
func (b *Body) AppendEvent() ([]protocol.Event, *Refusal) {
	n := len(b.events)
	if n == b.door.limits.MaxRecords {
		return nil, b.door.tooMany()
	}
	if n%eventsPerAdmission == eventsPerAdmission-1 {
		if refusal := b.admitUpTo(b.admitted + eventsPerAdmission*eventSize); refusal != nil {
			return nil, refusal
		}
	}
	if n == cap(b.events) {
		b.events = slices.Grow(b.events, n+1)
	}
	b.events = b.events[:n+1] // all beyond the length is zero
	return slices.Clip(b.events), nil
}
