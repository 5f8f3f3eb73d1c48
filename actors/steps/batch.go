package steps

import (
	"context"
	"fmt"

	"headgate/actors/steps/internal/option"
	"headgate/protocol"
)

// The codes of the failures that built-in steps record.
const (
	CodeStepFailed = option.CodeStepFailed // the step cannot be done on this event
	CodeStepLimit  = "step_limit"          // the step would take too much work or memory
)

// A batch may grow to baseRoom plus growthFactor times its size, over all its steps.
const (
	baseRoom     = 64 << 20
	growthFactor = 4
)

type metadataKey struct{}

// WithMetadata returns a context in which steps see m at the path "metadata".
func WithMetadata(ctx context.Context, m *protocol.Metadata) context.Context {
	return context.WithValue(ctx, metadataKey{}, m)
}

// batch is one passage of events through a chain.
type batch struct {
	ctx      context.Context
	metadata *protocol.Metadata // may be nil
	source   string             // names the step in hand
	room     int                // bytes by which the events may still grow
	work     int                // what expressions and templates may still do
	scope    scope              // reused by every expression
	filtered int                // events that a step has left out
}

func newBatch(ctx context.Context, events []protocol.Event) *batch {
	b := &batch{ctx: ctx, room: baseRoom, work: batchWork, source: "step"}
	b.metadata, _ = ctx.Value(metadataKey{}).(*protocol.Metadata)
	for i := range events {
		size := events[i].Size()
		b.room += growthFactor * size
		b.work += workFactor * size
	}
	return b
}

// allowance is the work that one expression or template may do.
func (b *batch) allowance() int { return min(b.work, eventWork) }

// takes reports whether steps apply to e.
func (b *batch) takes(e *protocol.Event) bool { return e.Failures() == nil && e.Stream == "" }

// run passes events through links. It uses the memory of events.
func (b *batch) run(links []link, events []protocol.Event) ([]protocol.Event, error) {
	var spare []protocol.Event
	for _, l := range links {
		b.source = l.name
		out := spare[:0]
		if _, ok := l.step.(inPlace); ok {
			out = events[:0]
		} else {
			spare = events
		}
		from := 0
		for i := 0; i <= len(events); i++ {
			if i < len(events) && b.takes(&events[i]) && events[i].Hop(l.name) {
				continue
			}
			var err error
			if out, err = b.apply(l.step, out, events[from:i]); err != nil {
				return nil, fmt.Errorf("%s: %w", l.name, err)
			}
			if from = i + 1; i < len(events) {
				out = append(out, events[i])
			}
		}
		events = out
	}
	return events, nil
}

func (b *batch) apply(step protocol.Step, out, events []protocol.Event) ([]protocol.Event, error) {
	if len(events) == 0 {
		return out, nil
	}
	switch s := step.(type) {
	case inPlace:
		return b.each(eachEvent(s), out, events)
	case eachEvent:
		return b.each(s, out, events)
	}
	result, err := step.Apply(b.ctx, out, events)
	b.filtered += max(0, len(out)+len(events)-len(result))
	return result, err
}

// eachEvent is a step that appends what becomes of one event. After an error, the event goes on
// as it was before the step, marked as failed.
type eachEvent func(b *batch, out []protocol.Event, e *protocol.Event) ([]protocol.Event, error)

// Apply implements [protocol.Step].
func (s eachEvent) Apply(ctx context.Context, out, events []protocol.Event) ([]protocol.Event, error) {
	return newBatch(ctx, events).each(s, out, events)
}

// inPlace is an eachEvent that appends one event at most, so its output can overwrite its input.
type inPlace eachEvent

// Apply implements [protocol.Step].
func (s inPlace) Apply(ctx context.Context, out, events []protocol.Event) ([]protocol.Event, error) {
	return eachEvent(s).Apply(ctx, out, events)
}

func (b *batch) each(step eachEvent, out, events []protocol.Event) ([]protocol.Event, error) {
	for i := range events {
		if err := b.ctx.Err(); err != nil {
			return nil, err
		}
		before, room := events[i], b.room
		b.room += before.Size()
		result, err := step(b, out, &events[i])
		if err != nil {
			before.Fail(b.source, b.problem(err))
			result, b.room = append(out, before), room
		} else if len(result) == len(out) {
			b.filtered++
		}
		out = result
	}
	return out, nil
}

// emit appends e to out if the batch has room for it.
func (b *batch) emit(out []protocol.Event, e *protocol.Event) ([]protocol.Event, error) {
	if b.room -= e.Size(); b.room < 0 {
		return nil, protocol.Problemf(CodeStepLimit, "steps may add no more than %s and %d times a batch's size to it",
			protocol.Size(baseRoom), growthFactor)
	}
	return append(out, *e), nil
}

// problem names the step in err, since a reply shows no failure's source.
func (b *batch) problem(err error) protocol.Problem {
	p := protocol.AsProblem(err, CodeStepFailed)
	p.Message = b.source + ": " + p.Message
	return p
}

func problemAt(path protocol.Path, err error) error {
	return option.ProblemAt(CodeStepFailed, path, err)
}
