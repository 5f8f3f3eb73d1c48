package actors

import (
	"context"
	"reflect"
	"time"

	"headgate/internal/store"
	"headgate/protocol"
	"headgate/transports"
)

// DeadLetters calls visit with each dead letter as a dumped event, oldest first.
func (e *Engine) DeadLetters(filter protocol.DeadLetterFilter, visit func(dump []byte) error) error {
	return e.config.Journal.Letters(filter, func(page []transports.Letter) error {
		for i := range page {
			if err := visit(page[i].Dump); err != nil {
				return err
			}
		}
		return nil
	})
}

// UnreportedLetters counts the dead letters of a principal's requests since a time, leaving out
// those that a report gave as skipped. That leaves a tap's, and the records that a store refused.
func (e *Engine) UnreportedLetters(principal string, since time.Time) (n int64, err error) {
	err = e.config.Journal.Letters(protocol.DeadLetterFilter{Since: since}, func(page []transports.Letter) error {
		for i := range page {
			if l := &page[i]; l.Principal == principal && (l.Tap || l.Stage == transports.AtDestination) {
				n++
			}
		}
		return nil
	})
	return n, err
}

// DropDeadLetters deletes dead letters.
func (e *Engine) DropDeadLetters(filter protocol.DeadLetterFilter, dryRun bool) (protocol.DeadLetterResult, error) {
	e.lettersMu.Lock()
	defer e.lettersMu.Unlock()
	result := protocol.DeadLetterResult{DryRun: dryRun}
	err := e.config.Journal.Letters(filter, func(page []transports.Letter) error {
		if result.Matched += len(page); !dryRun {
			e.config.Store.Write(func(w store.Batch) {
				for i := range page {
					w.Delete(page[i].Key())
				}
			})
			result.Dropped += len(page)
		}
		return nil
	})
	if result.Dropped > 0 {
		e.config.Store.Reclaim(store.DeadLetters.Key(), store.After(store.DeadLetters.Key()))
	}
	return result, err
}

// ReplayDeadLetters sends dead letters again, each to the ingestor that it failed in. A letter is
// deleted in the commit that takes its event, so a crash neither loses nor repeats it. One that is
// still invalid becomes a new dead letter.
func (e *Engine) ReplayDeadLetters(ctx context.Context, filter protocol.DeadLetterFilter, dryRun bool) (protocol.DeadLetterResult, error) {
	e.lettersMu.Lock()
	defer e.lettersMu.Unlock()
	r := replay{engine: e, result: protocol.DeadLetterResult{DryRun: dryRun}}
	err := e.config.Journal.Letters(filter, func(page []transports.Letter) error {
		for i := range page {
			if r.result.Matched++; !dryRun {
				r.add(ctx, &page[i])
			}
		}
		r.send(ctx)
		return ctx.Err()
	})
	return r.result, err
}

// replay gathers neighbouring letters with the same metadata into requests.
type replay struct {
	engine *Engine
	result protocol.DeadLetterResult
	next   *exchange
}

func (r *replay) fail(count int, problems ...protocol.Problem) {
	r.result.Failed += count
	r.result.Errors = append(r.result.Errors, problems[:min(len(problems), protocol.MaxProblems-len(r.result.Errors))]...)
}

func (r *replay) add(ctx context.Context, l *transports.Letter) {
	if l.Stage == transports.AtDoor {
		r.fail(1, *protocol.Problemf("not_replayable",
			"the event %s failed before it reached an ingestor, and a replay would skip what it failed in: mend its dump, and send that with Headgate-Envelope: event", l.Event))
		return
	}
	events, m, err := protocol.Slurp(l.Dump)
	if err != nil {
		r.fail(1, protocol.AsProblem(err, protocol.CodeInvalidEnvelope))
		return
	}
	m.Ack, m.OnInvalid, m.Principal = protocol.Persisted, protocol.Skip, l.Principal
	converted := l.Stage == transports.AtDestination
	if r.next != nil && (r.next.converted != converted || !reflect.DeepEqual(r.next.request.Metadata, m)) {
		r.send(ctx)
	}
	if r.next == nil {
		r.next = &exchange{request: &protocol.Request{Metadata: m}, replay: true, converted: converted}
	}
	for _, event := range events {
		event.ClearFailures()
		r.next.request.Events = append(r.next.request.Events, event)
	}
	r.next.commit.Writes = append(r.next.commit.Writes, protocol.StateWrite{Key: l.Key()})
}

func (r *replay) send(ctx context.Context) {
	x := r.next
	if r.next = nil; x == nil {
		return
	}
	count := len(x.commit.Writes)
	report := r.engine.run(ctx, x)
	failed := count
	if report.Outcome == protocol.Produced || report.Outcome == protocol.Partial {
		// A tap's failures are not in the report, but they are dead letters all the same.
		failed = min(count, len(x.findings.letters))
		report.Errors = nil
		for i := range x.findings.letters {
			report.Errors = append(report.Errors, x.findings.letters[i].Problems...)
		}
	}
	r.result.Replayed += count - failed
	r.fail(failed, report.Errors...)
}
