package restproxy

import (
	"net/http"
	"slices"
	"time"

	"headgate/api"
	"headgate/protocol"
)

// maxRun bounds the records that share a request. A request with invalid records is sent again
// without them, and this bounds that work.
const maxRun = 2048

// sendEntries sends the events whose entries have not failed, in order, and gives each entry its
// fate. Neighbours whose values have the same form share a request.
func (c *call) sendEntries(body *api.Body, events []protocol.Event) {
	var (
		run      []int
		shared   form
		halt     *failure
		recorded bool
		bare     *form // of tombstones, found at the first
	)
	flush := func() {
		if len(run) > 0 {
			halt = c.sendRun(body, events, run, shared, halt, false)
			run = run[:0]
		}
	}
	run = make([]int, 0, min(len(events), maxRun))
	now := time.Now().UnixMilli()
	for i := range events {
		e, n := &events[i], &c.entries[i]
		if n.failure != nil {
			if !recorded { // once, or one upload could push every other request out of the log
				recorded = true
				n.failure = c.record(n.failure)
			}
			continue
		}
		if !e.HasTime {
			e.Time, e.HasTime = now, true
		}
		n.time, n.keySize = e.Time, int32(len(e.Key))
		value := n.forms[valueSide]
		if e.Op == protocol.Delete {
			if bare == nil {
				bare = new(c.tombstoneForm())
			}
			if value = *bare; len(run) > 0 && (shared.schema != nil || shared.format != protocol.Avro && value.format != protocol.Avro) {
				value = shared
			}
		}
		if len(run) == maxRun || value.format != shared.format || value.schema != shared.schema && value.schemaName() != shared.schemaName() {
			flush()
		}
		shared, run = value, append(run, i)
	}
	flush()
}

// sendRun sends the events at some places as one request. An outage is returned as the halt of
// the runs that follow, each of which would wait out its own timeout and overtake this one.
func (c *call) sendRun(body *api.Body, events []protocol.Event, run []int, value form, halt *failure, again bool) *failure {
	for ; len(run) > 0 && halt == nil; again = true {
		sent := c.send(body, pick(events, run, again), value)
		if sent.Outcome == protocol.Invalid && sent.blamesRecords() {
			// A full list of errors may name only one record of many, so the rest go in halves.
			if run = c.dropInvalid(run, sent.Errors); len(sent.Errors) >= protocol.MaxProblems {
				half := len(run) / 2
				halt, run = c.sendRun(body, events, run[:half], value, nil, true), run[half:]
			}
			continue
		}
		var schema *version
		if len(sent.schemas) == 1 {
			if schema = value.schema; schema == nil || schema.SchemaRef != sent.schemas[0] {
				schema = versionOf(sent.schemas[0]) // the ingestor's choice
			}
		}
		for k, i := range run {
			n := &c.entries[i]
			if n.position, n.failure = sent.fate(k); schema != nil && schema != n.forms[valueSide].schema && events[i].Op != protocol.Delete {
				chosen := *n.layout
				chosen.forms[valueSide] = form{protocol.Avro, schema}
				n.layout = c.share(chosen)
			}
		}
		if f := sent.whole; f == nil || f.number != retriable {
			return nil
		}
		return refused(&api.Refusal{
			Status:  http.StatusServiceUnavailable,
			Problem: *protocol.Problemf(protocol.CodeUnavailable, "not sent, because a record before it failed: %s", sent.whole.Message),
		})
	}
	for _, i := range run {
		c.entries[i].failure = halt
	}
	return halt
}

// pick returns the events at some places, which are in order. Those that are sent again are
// copied, since a slow ingestor may still be reading them, and get the new request's ids.
func pick(events []protocol.Event, places []int, again bool) []protocol.Event {
	first, end := places[0], places[len(places)-1]+1
	if end-first == len(places) && !again {
		return events[first:end:end]
	}
	picked := make([]protocol.Event, len(places))
	for k, i := range places {
		picked[k] = events[i]
		picked[k].ID = protocol.ID{}
	}
	return picked
}

// dropInvalid fails the entries that problems name, and returns the rest of their run.
func (c *call) dropInvalid(run []int, problems []protocol.Problem) []int {
	for _, p := range problems {
		if n := &c.entries[run[*p.Record]]; n.failure == nil {
			n.failure = invalid(p)
		}
	}
	return slices.DeleteFunc(run, func(i int) bool { return c.entries[i].failure != nil })
}
