// Package steps reshapes events on their way through an ingestor or a gateway. It has the built-in
// steps, and the [Chain] that runs a list of steps as one.
package steps

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"headgate/actors/internal/substate"
	"headgate/internal/jsonscan"
	"headgate/protocol"
)

// maxSteps is the longest chain. It leaves a new event enough ttl to pass two of them.
const maxSteps = 100

// Chain runs steps in order. It lowers each event's ttl at each step, and lets events that have
// failed or are bound for another stream pass by, in their place. Unless it is [Chain.Stateful],
// it serves many requests at once.
type Chain struct {
	links    []link
	stateful bool
}

var _ protocol.StatefulStep = (*Chain)(nil)

type link struct {
	name   string // the source of its failures
	step   protocol.Step
	prefix string // of its state's keys, if it has state
}

// Compile makes a chain. Its error joins a [protocol.Problem] for each fault, with a path such as
// steps[0].set.path.
func Compile(env protocol.Env, kinds map[string]protocol.StepKind, specs []protocol.StepSpec) (*Chain, error) {
	if len(specs) > maxSteps {
		return nil, protocol.OptionError("steps", "has %d steps, and the most is %d", len(specs), maxSteps)
	}
	c := &Chain{}
	var errs []error
	seen := map[string]int{}
	for i, spec := range specs {
		at := fmt.Sprintf("steps[%d]", i)
		if len(spec) != 1 {
			errs = append(errs, protocol.OptionError(at, "a step has exactly one key, its kind; this one has %d", len(spec)))
			continue
		}
		for kind, options := range spec {
			if kinds[kind] == nil {
				known := strings.Join(slices.Sorted(maps.Keys(kinds)), ", ")
				errs = append(errs, protocol.OptionError(at, "%.64q is not a kind of step: use one of %s", kind, known))
				continue
			}
			l := link{name: at + "." + kind}
			var err error
			if l.step, err = kinds[kind](env, options); err != nil {
				errs = append(errs, protocol.OptionsAt(l.name, err))
			}
			if _, ok := l.step.(protocol.StatefulStep); ok {
				// Counting by kind lets other steps come and go while this one keeps its state.
				l.prefix, c.stateful = fmt.Sprintf("%s/%d/", kind, seen[kind]), true
				seen[kind]++
			}
			c.links = append(c.links, l)
		}
	}
	if errs != nil {
		return nil, errors.Join(errs...)
	}
	return c, nil
}

// Stateful reports whether some step remembers earlier events.
func (c *Chain) Stateful() bool { return c.stateful }

// Apply implements [protocol.Step]. It leaves the items of events as they are. Steps see the
// metadata that [WithMetadata] put in ctx, and stop when ctx ends.
func (c *Chain) Apply(ctx context.Context, out, events []protocol.Event) ([]protocol.Event, error) {
	out, _, err := c.Run(ctx, out, events)
	return out, err
}

// Run is [Chain.Apply] that also counts the events left out, those made by a split included. What
// a stateful step holds back counts too.
func (c *Chain) Run(ctx context.Context, out, events []protocol.Event) (_ []protocol.Event, filtered int, _ error) {
	start := len(out)
	out = append(out, events...)
	if len(c.links) == 0 {
		return out, 0, nil
	}
	b := newBatch(ctx, events)
	for i := range events {
		if e := &out[start+i]; b.takes(e) && len(e.Data) > 0 {
			if err := jsonscan.Check(e.Data); err != nil {
				e.Fail(c.links[0].name, protocol.AsProblem(err, protocol.CodeInvalidJSON))
			}
		}
	}
	result, err := b.run(c.links, out[start:])
	return append(out[:start], result...), b.filtered, err
}

// Restore implements [protocol.StatefulStep].
func (c *Chain) Restore(state protocol.State) error {
	for _, l := range c.links {
		if step, ok := l.step.(protocol.StatefulStep); ok {
			if err := step.Restore(substate.State{Whole: state, Prefix: l.prefix}); err != nil {
				return fmt.Errorf("%s: %w", l.name, err)
			}
		}
	}
	return nil
}

// Flush implements [protocol.StatefulStep]. What a step lets go passes the steps after it, which
// are not flushed until it has no more.
func (c *Chain) Flush(out []protocol.Event, idle time.Duration, last bool) ([]protocol.Event, bool, error) {
	return c.Release(context.Background(), out, idle, last)
}

// Release is [Chain.Flush] with a context, which serves the later steps as it does in Apply.
func (c *Chain) Release(ctx context.Context, out []protocol.Event, idle time.Duration, last bool) ([]protocol.Event, bool, error) {
	for i, l := range c.links {
		step, ok := l.step.(protocol.StatefulStep)
		if !ok {
			continue
		}
		events, more, err := step.Flush(nil, idle, last)
		if err != nil {
			return nil, false, fmt.Errorf("%s: %w", l.name, err)
		}
		if events, err = newBatch(ctx, events).run(c.links[i+1:], events); err != nil {
			return nil, false, err
		}
		if out = append(out, events...); more {
			return out, true, nil
		}
	}
	return out, false, nil
}

// Changes implements [protocol.StatefulStep].
func (c *Chain) Changes() (writes []protocol.StateWrite) {
	for _, l := range c.links {
		if step, ok := l.step.(protocol.StatefulStep); ok {
			writes = substate.State{Prefix: l.prefix}.AppendWrites(writes, step.Changes())
		}
	}
	return writes
}
