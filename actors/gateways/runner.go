package gateways

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"headgate/actors/steps"
	"headgate/internal/panics"
	"headgate/protocol"
)

const (
	// idleTick is how often stateful steps are told that the source is quiet.
	idleTick = 250 * time.Millisecond
	// settleTime is how long a source must run without failing or emitting to count as mended.
	settleTime = 30 * time.Second
)

// runner drives one gateway. All but status belongs to the goroutine that calls run.
type runner struct {
	spec    protocol.GatewaySpec
	gateway protocol.Gateway
	chain   *steps.Chain
	engine  Engine
	store   *store
	log     *slog.Logger
	status  *status

	metadata  protocol.Metadata // of the latest batch
	committed checkpoint
	uncertain bool // a commit's fate is not known
	batch     batch
	pacer     pacer
}

// run returns when the source has ended and all is delivered, or when ctx ends.
func (r *runner) run(ctx context.Context) {
	for {
		err := r.contain(func() error { return r.attempt(ctx) })
		if err == nil || ctx.Err() != nil || r.status.stall(ctx, err) != nil {
			return
		}
	}
}

// attempt starts from what is committed, and forgets whatever an earlier one had in memory.
func (r *runner) attempt(ctx context.Context) error {
	if err := r.restore(ctx); err != nil {
		return err
	}
	if err := r.pull(ctx); err != nil {
		return err
	}
	return r.finish(ctx)
}

func (r *runner) restore(ctx context.Context) error {
	if r.uncertain {
		// Commits are written in order, so the doubtful one cannot land after this.
		fence := []protocol.StateWrite{{Key: r.store.fence}}
		if _, err := r.submit(ctx, r.request(nil, fence)); err != nil {
			return err
		}
	}
	c, err := r.store.load()
	if err != nil {
		return err
	}
	if c.Kind != r.spec.Kind && c.Position != nil {
		r.log.Warn("the gateway's kind has changed, so it reads its source from the start", "was", c.Kind)
		c.Position, c.Version = nil, ""
	}
	c.Kind = r.spec.Kind
	r.committed = c
	r.status.show(&c)
	if r.chain.Stateful() {
		return r.chain.Restore(r.store.steps)
	}
	return nil
}

// offer is a call to emit, waiting for its answer.
type offer struct {
	pull   protocol.Pull
	answer chan error
}

// pull runs the source until it ends or fails. The source has a goroutine of its own, so that
// steps run on this one even while it is quiet.
func (r *runner) pull(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	offers, ended := make(chan offer), make(chan struct{})
	emit := func(p protocol.Pull) error {
		o := offer{p, make(chan error, 1)}
		select {
		case offers <- o:
			return <-o.answer
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	var sourceErr error
	position := r.committed.Position
	go func() {
		defer close(ended)
		sourceErr = r.contain(func() error { return r.gateway.Run(ctx, position, emit) })
	}()
	defer func() {
		cancel()
		<-ended
	}()

	var ticks <-chan time.Time
	if r.chain.Stateful() {
		ticks = time.Tick(idleTick)
	}
	settled := time.After(settleTime)
	// A source that is still finding its place is not silent, or a restart would change the output.
	quietSince, heard := time.Now(), false
	for {
		var err error
		select {
		case o := <-offers:
			busy := len(o.pull.Events) > 0 || r.status.isHeld()
			err = r.contain(func() error { return r.take(ctx, &o.pull) })
			o.answer <- err
			if busy || !heard {
				quietSince, heard = time.Now(), true
			}
		case <-ticks:
			if r.status.isHeld() || !heard {
				quietSince = time.Now()
				continue
			}
			// While a flush waits for its commit the source is not heard, which is not silence.
			began := time.Now()
			err = r.flush(ctx, began.Sub(quietSince), false)
			quietSince = quietSince.Add(time.Since(began))
		case <-settled:
			heard = true
			r.status.clear(true)
		case <-ended:
			// A source that returns nil because it was told to stop has not ended.
			if ctx.Err() != nil {
				return ctx.Err()
			}
			return sourceErr
		}
		if err != nil {
			return err
		}
	}
}

// finish is the last event: it empties the steps, then waits for delivery.
func (r *runner) finish(ctx context.Context) error {
	r.status.clear(false)
	if err := r.status.awaitResume(ctx); err != nil {
		return err
	}
	if r.chain.Stateful() {
		if err := r.flush(ctx, 0, true); err != nil {
			return err
		}
	}
	if err := r.engine.Flush(ctx); err != nil {
		return fmt.Errorf("wait for delivery: %w", err)
	}
	next := r.committed
	if err := r.countUnreported(&next); err != nil {
		return fmt.Errorf("count the dead letters: %w", err)
	}
	before := next.Settled
	if next.DeadLetters != before {
		next.Settled = next.DeadLetters
		if err := r.commit(ctx, next, nil, nil); err != nil {
			return err
		}
	}
	r.status.finish(before)
	r.log.Info("gateway finished", "version", next.Version, "events", next.Events, "dead_letters", next.DeadLetters)
	return nil
}

// letterKeeper is an [Engine] that makes some dead letters after its report, or beside it.
type letterKeeper interface {
	UnreportedLetters(principal string, since time.Time) (int64, error)
}

// countUnreported adds the dead letters that no report told of, those of killed runs included.
func (r *runner) countUnreported(c *checkpoint) error {
	keeper, ok := r.engine.(letterKeeper)
	if !ok {
		return nil
	}
	n, err := keeper.UnreportedLetters(r.metadata.Principal, time.UnixMilli(c.CountedTo))
	if n > 0 {
		c.DeadLetters, c.CountedTo = c.DeadLetters+n, time.Now().UnixMilli()+1
	}
	return err
}

// contain turns a panic into an error.
func (r *runner) contain(f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			panics.Log(r.log, "gateway panicked", cause)
			err = errors.New("panic: the server's log has the stack")
		}
	}()
	return f()
}
