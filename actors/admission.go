package actors

import (
	"context"
	"sync/atomic"
	"time"

	"headgate/protocol"
	"headgate/transports"
)

// admission counts what doors have in flight. Mailboxes are unbounded, so this is their bound.
type admission struct{ requests, bytes atomic.Int64 }

var errDraining = protocol.Problemf(protocol.CodeDraining, "this server is stopping, and takes no new requests")

// Admit reserves room for requests and bytes in flight, or fails at once.
func (e *Engine) Admit(requests int, bytes int64) error {
	if requests > 0 && e.isDraining() {
		return errDraining
	}
	var err error
	if n := e.admitted.requests.Add(int64(requests)); requests > 0 && n > int64(e.config.MaxRequests) {
		err = protocol.Problemf(protocol.CodeOverloaded, "%d requests are in flight, which is admission.max_requests", e.config.MaxRequests)
	}
	if n := e.admitted.bytes.Add(bytes); bytes > 0 && n > e.config.MaxBytes {
		err = protocol.Problemf(protocol.CodeOverloaded, "the requests in flight fill admission.max_bytes (%s)", protocol.Size(e.config.MaxBytes))
	}
	if err != nil {
		e.Release(requests, bytes)
	}
	return err
}

// Release gives back what Admit reserved.
func (e *Engine) Release(requests int, bytes int64) {
	e.admitted.requests.Add(-int64(requests))
	e.admitted.bytes.Add(-bytes)
}

// Ready returns the cause while no request can be taken.
func (e *Engine) Ready() error {
	if e.isDraining() {
		return errDraining
	}
	return e.config.Journal.Room(transports.Address{})
}

// Drain stops taking requests.
func (e *Engine) Drain() { e.startDrain() }

// Draining is closed once the engine takes no more requests.
func (e *Engine) Draining() <-chan struct{} { return e.draining }

func (e *Engine) isDraining() bool {
	select {
	case <-e.draining:
		return true
	default:
		return false
	}
}

// AwaitDrained waits, after Drain, until no request is in flight and the journal is empty.
func (e *Engine) AwaitDrained(ctx context.Context) error {
	if err := e.awaitQuiet(ctx); err != nil {
		return err
	}
	return e.Flush(ctx)
}

func (e *Engine) awaitQuiet(ctx context.Context) error {
	return poll(ctx, func() bool { return e.submitting.Load() == 0 })
}

// poll waits for a condition that is too rarely awaited to deserve a signal on the hot path.
func poll(ctx context.Context, met func() bool) error {
	tick := time.NewTicker(20 * time.Millisecond)
	defer tick.Stop()
	for !met() {
		select {
		case <-tick.C:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
