package actors

import (
	"errors"
	"slices"

	"headgate/protocol"
	"headgate/schemas"
	"headgate/transports"
)

// failWhole takes in an error that is about no one event.
func (v *validation) failWhole(err error) {
	problem, verdict := protocol.AsProblem(err, protocol.CodeUnavailable), protocol.NotProduced
	if r, ok := errors.AsType[*refusal](err); ok {
		problem, verdict = r.problem, protocol.Invalid
	} else if v.ingestor.broken != nil {
		problem = protocol.Problem{Code: protocol.CodeUnavailable, Message: err.Error()}
	} else if problem.Code == protocol.CodeNoSchema {
		verdict = protocol.Ignored
	} else if problem.Code == schemas.CodeInvalidPath {
		verdict = protocol.Invalid
	}
	if v.isTap() {
		for i := range v.part.events {
			v.fail(v.part.events[i].Index, protocol.Failure{Source: v.ingestor.spec.Name, Problem: problem})
		}
		return
	}
	problem.Ingestor = v.ingestor.spec.Name
	v.object(verdict)
	v.note(problem)
}

// conclude turns failures into dead letters or a verdict, and leaves in the batch only what may
// be written.
func (v *validation) conclude() {
	if len(v.failed) > 0 {
		v.weedOut()
	}
	if v.batch != nil && (v.verdict != "" || len(v.batch.Records) == 0) {
		v.batch.Release()
		v.batch = nil
	}
	if v.batch != nil && v.part.exchange.request.Preview {
		v.showRecords()
	}
}

func (v *validation) weedOut() {
	if !v.skips() {
		v.object(protocol.Invalid)
	}
	for i := range v.part.events {
		failures := v.failed[v.part.events[i].Index]
		if failures == nil {
			continue
		}
		if len(v.problems) >= protocol.MaxProblems && v.part.exchange.lettersLeftOut.Load() {
			break // the barrier will refuse the request
		}
		e := v.part.events[i]
		for _, f := range failures {
			e.Fail(f.Source, f.Problem)
		}
		v.noteFailures(&e, v.ingestor.spec.Name)
		if v.verdict == "" {
			v.addLetter(&e, v.isTap())
		}
	}
	v.forwards = slices.DeleteFunc(v.forwards, func(e protocol.Event) bool { return v.failed[e.Index] != nil })
	if v.batch != nil {
		v.batch.Records = slices.DeleteFunc(v.batch.Records, func(r protocol.Record) bool { return v.failed[r.Index] != nil })
	}
}

func (v *validation) addLetter(e *protocol.Event, tap bool) {
	x, m := v.part.exchange, *v.part.metadata
	m.Ingestor = v.ingestor.spec.Name
	stage := transports.AtIngestor
	if x.converted && !v.part.forwarded {
		stage = transports.AtDestination
	}
	v.letters = x.appendLetter(v.letters, transports.Letter{Stage: stage, Name: v.name(), Tap: tap}, &m, e)
}

func (v *validation) showRecords() {
	for i := range v.batch.Records {
		r := &v.batch.Records[i]
		shown := protocol.Previewed{Record: int(r.Index), Ingestor: r.Ingestor, Stream: r.Stream, Op: r.Op}
		if r.Key != nil {
			shown.Key = new(string(r.Key))
		}
		if r.Format != protocol.Binary {
			// The schema that has just encoded the value can read it.
			shown.Value, _ = transports.AppendValue(v.part.exchange.ctx, v.engine.config.Registry, nil, r)
		}
		v.preview = append(v.preview, shown)
	}
}
