package actors

import (
	"slices"

	"headgate/protocol"
)

// outcome is the request's, worked out from those of its required shares.
func (t *trace) outcome() protocol.Outcome {
	if t.final != "" {
		return t.final
	}
	if !t.committed {
		return protocol.Unknown
	}
	var required, lost int
	partial, accepted := t.detail != nil && t.detail.skipped > 0, false
	for i := range t.shares {
		if s := &t.shares[i]; !s.tap {
			required++
			switch t.outcomeOf(s) {
			case protocol.Unknown:
				return protocol.Unknown
			case protocol.NotProduced:
				lost++
			case protocol.Partial:
				partial = true
			case protocol.Accepted:
				accepted = true
			default:
			}
		}
	}
	switch {
	case lost > 0 && lost == required:
		return protocol.NotProduced
	case lost > 0 || partial:
		return protocol.Partial
	case accepted:
		return protocol.Accepted
	}
	return protocol.Produced
}

func (t *trace) outcomeOf(s *shareTrace) protocol.Outcome {
	switch {
	case s.verdict != "":
		return s.verdict
	case s.failed, s.refused && !s.written:
		return protocol.NotProduced
	case t.final != "" && !s.skipped:
		return protocol.Valid
	case t.final == "" && (!t.committed || s.pending && t.ack == protocol.Replicated && !s.tap):
		return protocol.Unknown
	case s.skipped || s.refused:
		return protocol.Partial
	case s.pending && t.ack != protocol.Persisted:
		return protocol.Accepted
	}
	return protocol.Produced
}

func (t *trace) deliveryOf(s *shareTrace) protocol.Delivery {
	switch {
	case s.failed:
		return protocol.Failed
	case t.final != "":
		return ""
	case s.pending:
		return protocol.Pending
	case s.refused, s.skipped && !s.written:
		return protocol.DeadLettered
	}
	return protocol.Delivered
}

// report returns the reply as it stands. The caller holds the lock.
func (t *trace) report() *protocol.Report {
	// One allocation serves the usual report, which has one ingestor.
	r := &struct {
		protocol.Report
		first [1]protocol.IngestorReport
	}{Report: protocol.Report{
		ID: t.id, Stream: t.stream, Ack: t.ack, Outcome: t.outcome(), Records: t.records, Principal: t.principal,
	}}
	if len(t.shares) > 0 {
		r.Ingestors = r.first[:0]
	}
	for i := range t.shares {
		s := &t.shares[i]
		addShare(&r.Report, protocol.IngestorReport{
			Name: s.name, Outcome: t.outcomeOf(s), Delivery: t.deliveryOf(s), Offsets: s.offsets, Schemas: s.schemas,
			Transport: s.transport, Required: !s.tap, Positions: s.positions,
		})
	}
	if d := t.detail; d != nil {
		r.Errors, r.Skipped, r.Filtered, r.DroppedFields = slices.Clip(d.problems), d.skipped, d.filtered, d.dropped
		if d.doubt != nil && r.Outcome == protocol.Unknown {
			r.Errors = append([]protocol.Problem{*d.doubt}, r.Errors...)
		}
	}
	return &r.Report
}

// addShare adds a share to a report. A loop of clones brings one ingestor the same stream more
// than once; those shares are shown as one, in the state of the least finished.
func addShare(r *protocol.Report, share protocol.IngestorReport) {
	i := slices.IndexFunc(r.Ingestors, func(other protocol.IngestorReport) bool { return other.Name == share.Name })
	if i < 0 {
		r.Ingestors = append(r.Ingestors, share)
		return
	}
	first := &r.Ingestors[i]
	first.Offsets = slices.Concat(first.Offsets, share.Offsets)
	if share.Delivery != protocol.Delivered && first.Delivery != protocol.Pending {
		first.Outcome, first.Delivery = share.Outcome, share.Delivery
	}
}

// look returns the request as a watcher sees it, or nil before its first reply unless the
// timeline is asked for.
func (t *trace) look(node string, timeline bool) *protocol.Report {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.took == 0 && !timeline {
		return nil
	}
	r := t.report()
	r.At, r.Millis, r.Node = t.start.UTC(), float64(t.took.Microseconds())/1000, node
	if !timeline {
		return r
	}
	joined := map[string]bool{}
	for _, m := range t.moments {
		shown := protocol.Moment{Message: messageNames[m.message], Ingestor: m.ingestor, At: r.At.Add(m.at)}
		if m.message != ignore {
			joined[m.ingestor] = joined[m.ingestor] || m.message == join
			r.Timeline = append(r.Timeline, shown)
			continue
		}
		for _, shown.Ingestor = range t.ignorers {
			if !joined[shown.Ingestor] {
				r.Timeline = append(r.Timeline, shown)
			}
		}
	}
	return r
}
