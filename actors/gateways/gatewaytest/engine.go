package gatewaytest

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"

	"headgate/protocol"
)

// Engine stands in for the server. It keeps events and state in memory and commits them
// together. An event that has failed, or whose data is not JSON, becomes a dead letter. The zero
// value is ready.
type Engine struct {
	mu          sync.Mutex
	intercept   Interceptor
	state       map[string][]byte
	events      []protocol.Event
	deadLetters []protocol.Event
}

// Interceptor decides what becomes of a request. It may call commit or not, and reports what it
// likes.
type Interceptor func(request *protocol.Request, commit func() *protocol.Report) *protocol.Report

// Intercept sends every later request through f. Nil commits them all.
func (e *Engine) Intercept(f Interceptor) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.intercept = f
}

// Submit commits a request, unless it is intercepted.
func (e *Engine) Submit(_ context.Context, request *protocol.Request) *protocol.Report {
	e.mu.Lock()
	intercept := e.intercept
	e.mu.Unlock()
	if intercept == nil {
		return e.commit(request)
	}
	return intercept(request, func() *protocol.Report { return e.commit(request) })
}

func (e *Engine) commit(request *protocol.Request) *protocol.Report {
	e.mu.Lock()
	defer e.mu.Unlock()
	report := &protocol.Report{Outcome: protocol.Produced, Records: len(request.Events)}
	for _, event := range request.Events {
		event.Data, event.Key, event.Headers = bytes.Clone(event.Data), bytes.Clone(event.Key), slices.Clone(event.Headers)
		if event.Failures() == nil && (event.Op == protocol.Delete || json.Valid(event.Data)) {
			e.events = append(e.events, event)
			continue
		}
		e.deadLetters = append(e.deadLetters, event)
		report.Outcome = protocol.Partial
		report.Skipped++
	}
	if e.state == nil {
		e.state = map[string][]byte{}
	}
	writes := slices.Clip(request.State)
	if request.Tally != nil && report.Skipped > 0 {
		writes = append(writes, request.Tally(report.Skipped))
	}
	for _, w := range writes {
		if w.Value == nil {
			delete(e.state, string(w.Key))
		} else {
			e.state[string(w.Key)] = bytes.Clone(w.Value)
		}
	}
	return report
}

// Flush returns at once, since what is committed is delivered.
func (e *Engine) Flush(ctx context.Context) error { return ctx.Err() }

// Events returns the valid events committed so far, in order.
func (e *Engine) Events() []protocol.Event {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clip(e.events)
}

// DeadLetters returns the invalid events committed so far, in order.
func (e *Engine) DeadLetters() []protocol.Event {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clip(e.deadLetters)
}

// Get implements [protocol.State].
func (e *Engine) Get(key []byte) ([]byte, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return bytes.Clone(e.state[string(key)]), nil
}

// Scan implements [protocol.State].
func (e *Engine) Scan(from, to []byte, visit func(key, value []byte) bool) error {
	e.mu.Lock()
	state := maps.Clone(e.state)
	e.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(state)) {
		if key >= string(from) && (to == nil || key < string(to)) && !visit([]byte(key), state[key]) {
			break
		}
	}
	return nil
}
