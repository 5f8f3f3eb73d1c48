package gateways

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"headgate/actors/steps"
	"headgate/protocol"
)

// commitTimeout bounds one attempt at a commit. It is long, since nobody is waiting for a reply
// and a batch that timed out would only be sent again.
const commitTimeout = time.Minute

// take commits one pull.
func (r *runner) take(ctx context.Context, p *protocol.Pull) error {
	if err := r.status.awaitResume(ctx); err != nil {
		return err
	}
	next := r.committed
	if p.Version != "" {
		next.Version = p.Version
	}
	moved := p.Position != nil && !bytes.Equal(p.Position, next.Position)
	if moved {
		next.Position = bytes.Clone(p.Position)
	}
	progress := moved || len(p.Events) > 0
	if progress {
		events, err := r.reshape(ctx, p)
		if err != nil {
			return err
		}
		next.Events += int64(len(p.Events))
		if err := r.commit(ctx, next, events, r.changes()); err != nil {
			return err
		}
	}
	r.status.showLag(p.Lag)
	r.status.clear(progress)
	if len(p.Events) > 0 {
		r.pacer.pace(ctx, r.engine, sizeOf(p))
	}
	return nil
}

// reshape opens the events' envelopes and applies the steps.
func (r *runner) reshape(ctx context.Context, p *protocol.Pull) ([]protocol.Event, error) {
	events := r.open(r.batch.copy(p))
	if len(r.spec.Steps) == 0 || len(events) == 0 {
		return events, nil
	}
	events, err := r.chain.Apply(steps.WithMetadata(ctx, &r.metadata), r.batch.shaped[:0], events)
	r.batch.shaped = events
	return events, err
}

// open takes events out of their envelopes, which may say what their key is.
func (r *runner) open(events []protocol.Event) []protocol.Event {
	r.metadata = metadataOf(r.spec)
	events, _ = protocol.Unwrap(&r.metadata, events)
	r.metadata.Envelope = protocol.NoEnvelope
	return events
}

// flush commits what the stateful steps release.
func (r *runner) flush(ctx context.Context, idle time.Duration, last bool) error {
	for {
		events, more, err := r.chain.Release(steps.WithMetadata(ctx, &r.metadata), r.batch.shaped[:0], idle, last)
		if err != nil {
			return err
		}
		r.batch.shaped = events
		if changes := r.changes(); len(events) > 0 || len(changes) > 0 {
			if err := r.commit(ctx, r.committed, events, changes); err != nil {
				return err
			}
			r.status.clear(true)
		}
		if !more {
			return nil
		}
	}
}

func (r *runner) changes() []protocol.StateWrite {
	if !r.chain.Stateful() {
		return nil
	}
	return r.chain.Changes()
}

// commit writes events, the steps' changes and the next checkpoint, all or none.
func (r *runner) commit(ctx context.Context, next checkpoint, events []protocol.Event, changes []protocol.StateWrite) error {
	counted := func(skipped int) *checkpoint {
		c := next
		c.DeadLetters += int64(skipped)
		return &c
	}
	request := r.request(events, r.store.writes(&next, changes))
	request.Tally = func(skipped int) protocol.StateWrite { return r.store.save(counted(skipped)) }
	report, err := r.submit(ctx, request)
	if err != nil {
		return err
	}
	r.committed = *counted(report.Skipped)
	r.status.show(&r.committed)
	if report.Skipped > 0 {
		r.log.Warn("events became dead letters", "count", report.Skipped, "request", report.ID, "version", next.Version)
	}
	return nil
}

func (r *runner) request(events []protocol.Event, writes []protocol.StateWrite) protocol.Request {
	return protocol.Request{Metadata: r.metadata, Events: events, State: writes, Timeout: commitTimeout}
}

// submit sends a request until it is committed. It repeats it only while it certainly is not.
func (r *runner) submit(ctx context.Context, request protocol.Request) (*protocol.Report, error) {
	for {
		attempt := request
		r.uncertain = true
		report := r.engine.Submit(ctx, &attempt)
		if attempt.Retained || report.Outcome == protocol.Unknown {
			r.batch = batch{}
			request.Events = append([]protocol.Event(nil), request.Events...)
		}
		switch report.Outcome {
		case protocol.Produced, protocol.Partial:
			r.uncertain = false
			return report, nil
		case protocol.Unknown:
			return nil, causeOf(report)
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if err := r.status.stall(ctx, causeOf(report)); err != nil {
			return nil, err
		}
	}
}

// causeOf explains a report that is not a success. What it says of a single record may quote
// that record, so only the code of such a problem is used.
func causeOf(report *protocol.Report) error {
	for i := range report.Errors {
		if p := &report.Errors[i]; p.Record == nil {
			return fmt.Errorf("%s: %w", p.Code, p)
		}
	}
	if len(report.Errors) > 0 {
		return fmt.Errorf("%s: see the request %s", report.Errors[0].Code, report.ID)
	}
	return fmt.Errorf("the batch's outcome was %s", report.Outcome)
}
