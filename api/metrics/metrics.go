// Package metrics counts what a server does. It serves the counts to Prometheus at /metrics, and
// the last few minutes of them to the console at /metrics/recent.
//
// Counting is on the path of every request, so it is a few atomic additions. The Prometheus
// client sees the numbers only during a scrape.
package metrics

import (
	"slices"
	"sync/atomic"
	"time"

	"headgate/protocol"
)

const (
	// maxLabels is how many streams, destinations or codes get a label of their own.
	maxLabels = 256
	// other labels the rest. No stream can have this name.
	other = "_other"
)

var (
	acks     = [...]protocol.Ack{protocol.Replicated, protocol.Persisted, protocol.NoAck}
	outcomes = [...]protocol.Outcome{
		protocol.Produced, protocol.Accepted, protocol.Valid, protocol.Partial, protocol.Ignored,
		protocol.Invalid, protocol.NotProduced, protocol.Unknown, protocol.Refused,
	}
)

// Metrics holds a server's counts. It is the engine's observer.
type Metrics struct {
	streams      table[streamCounts]
	refusals     table[atomic.Uint64] // by code
	destinations table[bool]          // only says which have a label

	validate, commit, deliver histogram

	history history
}

type streamCounts struct {
	by               [len(acks)][len(outcomes)]struct{ requests, records atomic.Uint64 }
	skipped, dropped atomic.Uint64
	latency          histogram
}

// New returns counts that are all zero.
func New() *Metrics { return &Metrics{} }

// Answered counts a request's first reply, given the time until its barrier and the whole.
func (m *Metrics) Answered(r *protocol.Report, validating, total time.Duration) {
	s := m.streams.get(r.Stream, provesStream(r))
	counts := &s.by[r.Ack][slices.Index(outcomes[:], r.Outcome)]
	counts.requests.Add(1)
	counts.records.Add(uint64(r.Records))
	if r.Outcome == protocol.Refused {
		if len(r.Errors) > 0 {
			m.Refused(r.Errors[0].Code)
		}
		return // it took no time, and would hide how slow the rest are
	}
	s.latency.observe(total)
	if validating > 0 {
		m.validate.observe(validating)
	}
	switch r.Outcome {
	case protocol.Produced, protocol.Accepted, protocol.Partial, protocol.Unknown:
		m.commit.observe(total - validating)
		if r.Skipped > 0 || len(r.DroppedFields) > 0 {
			s.skipped.Add(uint64(r.Skipped))
			s.dropped.Add(uint64(len(r.DroppedFields)))
		}
	default:
	}
}

// provesStream reports whether a request's stream is one that the server takes, and not just a
// name that a sender made up.
func provesStream(r *protocol.Report) bool {
	return len(r.Ingestors) > 0 && r.Outcome != protocol.Refused && r.Outcome != protocol.Ignored
}

// Delivered counts the time from a request's arrival until a destination had its records.
func (m *Metrics) Delivered(total time.Duration) { m.deliver.observe(total) }

// Refused counts a call that was turned away for the cause with the given code.
func (m *Metrics) Refused(code string) { m.refusals.get(code, true).Add(1) }
