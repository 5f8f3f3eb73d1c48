package actors

import (
	"slices"

	"headgate/internal/wire"
	"headgate/protocol"
	"headgate/transports"
)

// summary is the little that is needed, beside the journal, to report on a committed request.
type summary struct {
	id                         protocol.ID
	stream, principal          string
	ack                        protocol.Ack
	records, skipped, filtered int
	ingestors, taps            []string
}

func summarize(t *trace) *summary {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := &summary{id: t.id, stream: t.stream, principal: t.principal, ack: t.ack, records: t.records}
	if t.detail != nil {
		s.skipped, s.filtered = t.detail.skipped, t.detail.filtered
	}
	for i := range t.shares {
		if share := &t.shares[i]; share.tap {
			s.taps = append(s.taps, share.name)
		} else {
			s.ingestors = append(s.ingestors, share.name)
		}
	}
	return s
}

// encode leaves out the stream and the principal, which the reader knows.
func (s *summary) encode(dst []byte) []byte {
	dst = wire.AppendInt(append(dst, s.id[:]...), s.ack)
	dst = wire.AppendInt(wire.AppendInt(wire.AppendInt(dst, s.records), s.skipped), s.filtered)
	return wire.AppendStrings(wire.AppendStrings(dst, s.ingestors), s.taps)
}

func decodeSummary(r *wire.Reader) *summary {
	return &summary{
		id: r.ID(), ack: protocol.Ack(r.UpTo(int(protocol.NoAck))),
		records: int(r.Int()), skipped: int(r.Int()), filtered: int(r.Int()),
		ingestors: r.Strings(), taps: r.Strings(),
	}
}

// recall rebuilds the trace of a request that is no longer in the outcome log, from what the
// store still holds of it. It has no timeline and no offsets.
func (e *Engine) recall(id protocol.ID, known *summary) (*trace, error) {
	t := &trace{id: id, start: id.Time(), committed: true, detail: &detail{}}
	found := false
	identify := func(stream, principal string, ack protocol.Ack, records int) {
		if !found {
			found, t.stream, t.principal, t.ack, t.records = true, stream, principal, ack, records
		}
	}
	shareOf := func(name string, tap bool) *shareTrace {
		i := slices.IndexFunc(t.shares, func(s shareTrace) bool { return s.name == name })
		if i < 0 {
			i, t.shares = len(t.shares), append(t.shares, shareTrace{name: name, tap: tap, written: true})
		}
		return &t.shares[i]
	}
	if known != nil {
		identify(known.stream, known.principal, known.ack, known.records)
		t.detail.skipped, t.detail.filtered = known.skipped, known.filtered
		for _, name := range known.ingestors {
			shareOf(name, false)
		}
		for _, name := range known.taps {
			shareOf(name, true)
		}
	}

	batches, err := e.config.Journal.Waiting(id)
	if err != nil {
		return nil, err
	}
	for i := range batches {
		b := &batches[i]
		identify(b.Stream, b.Principal, b.Ack, b.Events)
		s := shareOf(b.Name, b.Tap)
		s.pending, s.transport = true, b.Transport
	}
	lost, skipped := map[string]int{}, map[int32]struct{}{}
	err = e.config.Journal.LettersOf(id, func(letters []transports.Letter) error {
		for i := range letters {
			l := &letters[i]
			identify(l.Stream, l.Principal, l.Ack, l.Events)
			refused := l.Stage == transports.AtDestination
			switch {
			case l.Tap:
			case refused:
				t.addLosses(l.Problems...)
			default:
				t.addProblems(l.Problems...)
				skipped[l.Index] = struct{}{}
			}
			if l.Name != "" {
				lost[l.Name]++
				s := shareOf(l.Name, l.Tap)
				s.refused, s.skipped, s.written = s.refused || refused, s.skipped || !refused, lost[l.Name] < l.Events
			}
		}
		return nil
	})
	t.detail.skipped = max(t.detail.skipped, len(skipped))
	if err == nil && !found {
		err = protocol.Problemf(protocol.CodeNotFound,
			"the request %s is not known here: a node keeps its last %d requests, and older ones only while they are pending or have dead letters", id, e.config.Keep)
	}
	return t, err
}
