package actors

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"headgate/protocol"
	"headgate/transports"
)

// passBarrier writes a request that every required ingestor has found valid, and fails any other.
func (s *supervisor) passBarrier(x *exchange) {
	x.barrier = x.trace.elapsed()
	shares := x.firstPart.shares
	if len(x.parts) != 1 || x.parts[0] != &x.firstPart {
		shares = nil
		for _, p := range x.parts {
			shares = append(shares, p.shares...)
		}
	}
	x.gatherFindings(shares)
	x.trace.validated(&x.findings, shares)

	if x.findings.verdict == "" && !x.request.DryRun {
		s.ingest(x, shares)
		return
	}
	for _, sh := range shares {
		if sh.batch != nil {
			sh.batch.Release()
		}
	}
	if x.findings.verdict == "" {
		x.trace.rehearsed()
	} else {
		x.trace.fail(x.findings.verdict)
	}
	s.answer(x)
}

func (x *exchange) gatherFindings(shares []*share) {
	all := &x.findings
	if x.lettersLeftOut.Load() {
		all.object(protocol.Invalid)
		all.problems = append([]protocol.Problem{*errTooManyLetters}, all.problems...)
	}
	filtered := 0
	for _, sh := range shares {
		all.letters = append(all.letters, sh.letters...)
		all.preview = append(all.preview, sh.preview...)
		if sh.isTap() {
			continue
		}
		if sh.verdict != "" {
			all.object(sh.verdict)
		}
		all.problems = append(all.problems, sh.problems...)
		for _, path := range sh.dropped {
			if !slices.Contains(all.dropped, path) {
				all.dropped = append(all.dropped, path)
			}
		}
		if !sh.part.forwarded {
			filtered = max(filtered, sh.filtered)
		}
	}
	all.filtered += filtered
	// A report lists only the first, so those about the whole request come before any record's.
	slices.SortStableFunc(all.problems, func(a, b protocol.Problem) int {
		return cmp.Compare(*cmp.Or(a.Record, new(-1)), *cmp.Or(b.Record, new(-1)))
	})
}

func (s *supervisor) ingest(x *exchange, shares []*share) {
	e, t, c := s.engine, x.trace, &x.commit
	c.Ack, c.Letters, c.Batches = x.request.Ack, x.findings.letters, x.firstBatch[:0]
	if x.request.Tally != nil {
		if skipped := countSkipped(c.Letters); skipped > 0 {
			x.writeState(x.request.Tally(skipped))
		}
	}
	claim := x.claim
	if claim != nil {
		c.Writes = append(c.Writes, claim.write(t))
	}
	c.Synced = func() {
		claim.release()
		if t.ack != protocol.NoAck {
			e.send(t.supervisor, RecordAccepted{t})
		}
	}
	for _, sh := range shares {
		if sh.batch != nil {
			sh.slot = len(c.Batches)
			c.Batches = append(c.Batches, nil)
		}
	}
	x.unadded.Store(int32(len(c.Batches)))
	x.ingested = true
	if len(c.Batches) == 0 {
		e.submitCommit(x)
	}
	for _, sh := range shares {
		if sh.batch != nil {
			t.note(ingest, sh.name())
			e.send(e.transports[sh.ingestor.spec.Transport], Ingest{sh})
		}
	}
}

// receiveAsTransport is a transport actor. The last to add its records submits the commit.
func (e *Engine) receiveAsTransport(message any) {
	if m, ok := message.(Ingest); ok {
		x := m.part.exchange
		x.commit.Batches[m.slot] = m.batch
		if x.unadded.Add(-1) == 0 {
			e.submitCommit(x)
		}
	}
}

func (e *Engine) submitCommit(x *exchange) {
	if err := e.config.Journal.Submit(&x.commit); err != nil {
		e.send(x.trace.supervisor, abort{x, err})
	} else if x.trace.ack == protocol.NoAck {
		e.send(x.trace.supervisor, RecordAccepted{x.trace})
	}
}

// delivered passes a batch's fate from the journal to its request's supervisor.
func (e *Engine) delivered(d transports.Delivery) {
	if e.config.Observer != nil && d.Err == nil {
		e.config.Observer.Delivered(time.Since(d.Request.Time()))
	}
	t, _ := d.Watcher.(*trace)
	if t == nil {
		if t = e.outcomes.find(d.Request); t == nil {
			return
		}
	}
	if f := (&fate{t, d}); d.Err == nil && d.Refused == 0 {
		e.send(t.supervisor, RecordProduced{f})
	} else {
		e.send(t.supervisor, RecordNotProduced{f})
	}
}

func (s *supervisor) settled(f *fate, message messageKind) {
	f.trace.settle(&f.Delivery, message)
	s.review(f.trace)
}

// review answers a request whose ack's promise has been kept or broken, or tells watchers of
// one that was answered before.
func (s *supervisor) review(t *trace) {
	decided, pending := t.standing()
	switch {
	case t.waiter != nil && decided:
		s.answer(t.waiter)
	case t.waiter == nil && !pending:
		s.engine.outcomes.weigh(t)
		s.engine.outcomes.announce(t)
	}
}

func (s *supervisor) answer(x *exchange) {
	if !x.ingested {
		x.claim.release()
	}
	x.answered, x.trace.waiter = true, nil
	report := s.engine.conclude(x.trace, x.barrier)
	report.Preview = x.findings.preview
	x.reply <- report
}

// stop answers a request before its time. It is not produced if it can still be taken back.
func (s *supervisor) stop(x *exchange, notWritten, maybeWritten protocol.Problem) {
	if x.ingested && !s.engine.config.Journal.Withdraw(&x.commit) {
		if (x.replay || len(x.request.State) > 0) && x.request.Ack == protocol.Persisted && maybeWritten.Code == protocol.CodeTimeout {
			return // a gateway or a replay must know whether it was committed, and the sync will tell
		}
		x.trace.doubt(maybeWritten)
	} else {
		x.request.Retained = x.request.Retained || !x.ingested
		x.ingested = false
		x.trace.fail(protocol.NotProduced, notWritten)
	}
	s.answer(x)
}

func (s *supervisor) abort(x *exchange, cause error) {
	if !x.answered {
		problem := protocol.AsProblem(cause, protocol.CodeUnavailable)
		if x.ingested && !errors.Is(cause, errPanicked) {
			x.trace.noteRefusal()
		}
		s.stop(x, problem, problem)
	}
}

func (s *supervisor) expire(x *exchange) {
	if x.answered {
		return
	}
	waitingFor := x.waitingFor()
	s.stop(x,
		*protocol.Problemf(protocol.CodeTimeout, "the time ran out while waiting for %s; nothing was written", waitingFor),
		*protocol.Problemf(protocol.CodeTimeout, "the time ran out while waiting for %s; delivery goes on, and GET /v1/requests/%s will tell", waitingFor, x.trace.id))
}

func (x *exchange) waitingFor() string {
	if x.ingested && x.request.Ack != protocol.Replicated {
		return "the journal's disk"
	}
	var names []string
	for _, p := range x.parts {
		for _, sh := range p.shares {
			switch {
			case x.ingested && !sh.isTap():
				names = append(names, "the transport "+sh.ingestor.spec.Transport)
			case sh.stage == undecided || sh.stage == validating:
				names = append(names, "the ingestor "+sh.ingestor.spec.Name)
			}
		}
	}
	slices.Sort(names)
	return cmp.Or(strings.Join(slices.Compact(names), " and "), "the ingestors")
}
