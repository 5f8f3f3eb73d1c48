package actors

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"headgate/internal/store"
	"headgate/protocol"
	"headgate/transports"
)

// Submit runs a request through the protocol, and returns its report within its timeout.
func (e *Engine) Submit(ctx context.Context, r *protocol.Request) *protocol.Report {
	x := &exchange{request: r}
	for _, w := range r.State {
		x.writeState(w)
	}
	return e.run(ctx, x)
}

func (x *exchange) writeState(w protocol.StateWrite) {
	x.commit.Writes = append(x.commit.Writes, protocol.StateWrite{Key: store.State.Key(string(w.Key)), Value: w.Value})
}

// Refuse records a request that a door turned away, and returns its report.
func (e *Engine) Refuse(m *protocol.Metadata, problems ...protocol.Problem) *protocol.Report {
	t := e.begin(m, 0)
	outcome := protocol.Refused
	if len(problems) > 0 && problems[0].Code == protocol.CodeDraining {
		outcome = protocol.NotProduced
	}
	t.fail(outcome, problems...)
	return e.conclude(t, 0)
}

func (e *Engine) begin(m *protocol.Metadata, records int) *trace {
	t := e.outcomes.begin(m, records)
	t.supervisor = e.supervisors[t.id.Serial()%uint64(len(e.supervisors))]
	return t
}

// conclude returns a request's first reply, and shows it to watchers.
func (e *Engine) conclude(t *trace, barrier time.Duration) *protocol.Report {
	report, took := t.answer()
	e.outcomes.weigh(t)
	e.outcomes.announce(t)
	if e.config.Observer != nil {
		e.config.Observer.Answered(report, barrier, took)
	}
	return report
}

func (e *Engine) run(ctx context.Context, x *exchange) *protocol.Report {
	r := x.request
	e.submitting.Add(1)
	defer e.submitting.Add(-1)
	if e.isDraining() {
		return e.Refuse(&r.Metadata, *errDraining)
	}
	if err := protocol.CheckStream(r.Stream); err != nil {
		return e.Refuse(&protocol.Metadata{Ack: r.Ack, Principal: r.Principal}, protocol.AsProblem(err, "invalid_stream"))
	}
	timeout := cmp.Or(r.Timeout, protocol.DefaultTimeout)
	if r.IdempotencyKey != "" && !r.DryRun {
		var repeat *protocol.Report
		deadline := time.Now().Add(timeout)
		if x.claim, repeat = e.claimKey(ctx, r, timeout); repeat != nil {
			return repeat
		}
		timeout = time.Until(deadline)
	}

	x.trace, x.roster = e.begin(&r.Metadata, len(r.Events)), e.roster.Load()
	x.parts = x.firstParts[:0]
	x.sortEvents()
	w := waiters.Get().(*waiter)
	defer waiters.Put(w)
	var cancel context.CancelFunc
	x.ctx, cancel = context.WithCancel(context.Background())
	defer cancel()
	x.reply = w.reply
	e.send(x.trace.supervisor, submit{x})

	// A tap may be set to work after half time, behind a slow Join or a clone, so it comes again.
	for n := 0; x.roster.hasTaps && n < 4; n++ {
		timeout /= 2
		if report := w.wait(ctx, timeout); report != nil {
			return report
		} else if ctx.Err() == nil {
			e.send(x.trace.supervisor, halfTime{x})
		}
	}
	if report := w.wait(ctx, timeout); report != nil {
		return report
	}
	e.send(x.trace.supervisor, expire{x})
	return <-w.reply
}

// waiter is what a door needs to wait for a reply.
type waiter struct {
	reply chan *protocol.Report
	timer *time.Timer
}

var waiters = sync.Pool{New: func() any {
	w := &waiter{reply: make(chan *protocol.Report, 1), timer: time.NewTimer(time.Hour)}
	w.timer.Stop()
	return w
}}

// wait returns nil if the time passes or ctx ends first.
func (w *waiter) wait(ctx context.Context, length time.Duration) *protocol.Report {
	w.timer.Reset(length)
	defer w.timer.Stop()
	select {
	case report := <-w.reply:
		return report
	case <-w.timer.C:
	case <-ctx.Done():
	}
	return nil
}

// sortEvents opens the events' envelopes, names them, and divides them into the request's own
// part, parts for other streams, and those that have failed already.
func (x *exchange) sortEvents() {
	r, m := x.request, &x.request.Metadata
	base := x.trace.id
	if x.claim != nil {
		base = x.claim.key
	}
	for i := range r.Events {
		r.Events[i].Index = int32(i)
	}
	var events []protocol.Event
	events, x.findings.filtered = protocol.Unwrap(m, r.Events)
	if m.Envelope != protocol.NoEnvelope {
		opened := *m
		opened.Envelope = protocol.NoEnvelope
		m = &opened
	}
	plain := true
	for i := range events {
		e := &events[i]
		if e.ID.IsZero() {
			e.ID = base.Child(i)
		}
		plain = plain && e.Stream == "" && e.Failures() == nil
	}

	var forwards []protocol.Event
	if !plain {
		events = slices.DeleteFunc(slices.Clone(events), func(e protocol.Event) bool {
			switch {
			case e.Failures() != nil:
				x.failAtDoor(m, &e)
			case e.Stream != "" && e.Stream != m.Stream:
				forwards = append(forwards, e)
			default:
				return false
			}
			return true
		})
		for i := range events {
			events[i].Stream = ""
		}
	}
	if len(events) > 0 {
		x.firstPart = part{metadata: m, events: events}
		x.addPart(&x.firstPart)
	}
	if forwards != nil {
		x.forward(forwards, m, false)
	}
}

func (x *exchange) failAtDoor(m *protocol.Metadata, e *protocol.Event) {
	x.findings.noteFailures(e, "")
	if m.OnInvalid == protocol.Skip {
		x.findings.letters = x.appendLetter(x.findings.letters, transports.Letter{Stage: transports.AtDoor}, m, e)
	} else {
		x.findings.object(protocol.Invalid)
	}
}

// State returns what requests have written with [protocol.Request.State].
func (e *Engine) State() protocol.State { return state{e.config.Store} }

type state struct{ store *store.Store }

func (s state) Get(key []byte) ([]byte, error) { return s.store.Get(store.State.Key(string(key))) }

func (s state) Scan(from, to []byte, visit func(key, value []byte) bool) error {
	end := store.State.Key(string(to))
	if to == nil {
		end = store.After(end)
	}
	return s.store.Scan(store.State.Key(string(from)), end, func(key, value []byte) bool { return visit(key[1:], value) })
}
