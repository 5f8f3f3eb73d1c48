package restproxy

import (
	"net/http"
	"slices"

	"headgate/api"
	"headgate/protocol"
)

// formats lets a request point at its format without an allocation.
var formats = [...]protocol.Format{
	protocol.Avro: protocol.Avro, protocol.JSON: protocol.JSON, protocol.Text: protocol.Text, protocol.Binary: protocol.Binary,
}

// send submits events whose values have one form. Of the caller's defaults it overrides those
// that the proxy's API settles itself.
func (c *call) send(body *api.Body, events []protocol.Event, value form) receipt {
	r := c.caller.NewRequest(c.topic)
	r.Events, r.Positions, r.Format, r.Schema = events, true, &formats[value.format], value.schemaName()
	r.Encoding, r.Envelope, r.OnInvalid, r.TimestampPath = protocol.AvroJSON, protocol.NoEnvelope, protocol.Reject, ""
	if value.format != protocol.Avro {
		r.Encoding = protocol.PlainJSON // for an ingestor that converts to Avro whatever was sent
	}
	api.PassTrace(c.http.Request.Header, r)
	report := c.door.Submit(c.http.Request.Context(), c.caller, body, r)
	c.retained = c.retained || r.Retained
	return newReceipt(report)
}

// receipt is a report, read record by record.
type receipt struct {
	*protocol.Report

	// positions is in the order of the events, of which steps may drop some and multiply others.
	// It is empty if the ack did not wait for the store.
	positions []protocol.Position
	schemas   []protocol.SchemaRef
	// whole is the failure of every record. Otherwise refused holds those that the store refused.
	whole   *failure
	refused map[int]*failure
}

func newReceipt(report *protocol.Report) receipt {
	r := receipt{Report: report}
	if i := slices.IndexFunc(report.Ingestors, func(share protocol.IngestorReport) bool { return share.Required }); i >= 0 {
		r.schemas, r.positions = report.Ingestors[i].Schemas, report.Ingestors[i].Positions
	}
	if report.Outcome == protocol.Produced || report.Outcome == protocol.Accepted {
		return r
	}
	cause := protocol.Problem{Code: string(report.Outcome), Message: "the request's outcome is " + string(report.Outcome)}
	if len(report.Errors) > 0 {
		cause = report.Errors[0]
	}
	switch {
	case report.Outcome == protocol.Invalid || report.Outcome == protocol.Ignored:
		r.whole = invalid(cause)
	case report.Outcome == protocol.Partial && r.listsEveryFault():
		r.refused = map[int]*failure{}
		for _, p := range report.Errors {
			record := *p.Record
			p.Record = nil
			r.refused[record] = refused(&api.Refusal{Status: http.StatusBadGateway, Problem: p})
		}
	case report.Outcome == protocol.Partial:
		cause.Message = "some records were written and some were not; GET /v1/requests/" + report.ID.String() + " tells more. The first cause: " + cause.Message
		r.whole = refused(&api.Refusal{Status: http.StatusBadGateway, Problem: cause})
	default:
		r.whole = refused(&api.Refusal{Status: api.Status(report), Problem: cause})
	}
	return r
}

// listsEveryFault reports whether a record that the errors do not name is certainly without fault.
func (r *receipt) listsEveryFault() bool {
	return len(r.Errors) < protocol.MaxProblems && r.blamesRecords()
}

// blamesRecords reports whether there are errors, and each is about one record.
func (r *receipt) blamesRecords() bool {
	return len(r.Errors) > 0 && !slices.ContainsFunc(r.Errors, func(p protocol.Problem) bool { return p.Record == nil })
}

// fate returns where the ith event was stored, with -1 for what is not known, or why it was not.
// It is asked about the events in order.
func (r *receipt) fate(i int) (protocol.Position, *failure) {
	switch {
	case r.whole != nil:
		return protocol.Position{}, r.whole
	case r.refused != nil && r.refused[i] != nil:
		return protocol.Position{}, r.refused[i]
	}
	for len(r.positions) > 0 && int(r.positions[0].Index) < i {
		r.positions = r.positions[1:]
	}
	if len(r.positions) == 0 || int(r.positions[0].Index) != i {
		return protocol.Position{Partition: -1, Offset: -1, Size: -1}, nil
	}
	return r.positions[0], nil
}
