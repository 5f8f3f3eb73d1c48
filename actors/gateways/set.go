// Package gateways runs the doors that pull. For each [protocol.Gateway] it opens envelopes,
// applies steps, and commits every batch together with the source's position and the steps'
// state, so that a restart neither loses nor repeats an event. The built-in kinds are in the
// packages below it.
package gateways

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"headgate/protocol"
)

// Engine is the running protocol, as gateways see it.
type Engine interface {
	// Submit runs a request through the protocol. Its State is committed with its records.
	Submit(ctx context.Context, request *protocol.Request) *protocol.Report
	// Flush waits until all that has been journaled so far is delivered.
	Flush(ctx context.Context) error
}

// Config is what a [Set] is made from. Engine and State may be nil if it will not be run.
type Config struct {
	Engine Engine
	State  protocol.State
	Env    protocol.Env
	Kinds  map[string]protocol.GatewayKind
	Steps  map[string]protocol.StepKind
	Specs  []protocol.GatewaySpec
	// Clustered says that other nodes read the same specs, so a gateway with a single owner must
	// name its node.
	Clustered bool
}

// Set is the gateways of one node.
type Set struct {
	runners   []*runner
	elsewhere map[string]string // the node of each gateway that is pinned to another
	finished  chan struct{}
}

// New checks every spec, without I/O. Each error is a [protocol.Problem] whose path starts with
// "gateways[i]".
func New(config Config) (*Set, error) {
	set := &Set{elsewhere: map[string]string{}, finished: make(chan struct{})}
	var errs []error
	seen := map[string]bool{}
	for i, spec := range config.Specs {
		r, err := newRunner(&config, spec)
		if seen[spec.Name] {
			err = errors.Join(err, protocol.OptionError("name", "another gateway is named %q", spec.Name))
		}
		seen[spec.Name] = true
		switch {
		case err != nil:
			errs = append(errs, protocol.OptionsAt(fmt.Sprintf("gateways[%d]", i), err))
		case spec.Node != "" && spec.Node != config.Env.Node:
			set.elsewhere[spec.Name] = spec.Node
		default:
			set.runners = append(set.runners, r)
		}
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	return set, nil
}

// Run runs the gateways, and returns when ctx has ended and all have stopped. A shutdown is not
// a last event: steps keep what they hold for the next start.
func (s *Set) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, r := range s.runners {
		running.Go(func() { r.run(ctx) })
	}
	running.Wait()
	if ctx.Err() == nil {
		close(s.finished)
	}
	<-ctx.Done()
}

// Finished is closed once every gateway of this node has reached the end of its source, and all
// that they read has been delivered.
func (s *Set) Finished() <-chan struct{} { return s.finished }

// DeadLetters counts the events that became dead letters on the way to the present finish. It
// includes those of a run that was cut short, and leaves out those of one that finished.
func (s *Set) DeadLetters() int64 {
	var n int64
	for _, r := range s.runners {
		n += r.status.freshDeadLetters()
	}
	return n
}

// Probe tests the connection of each gateway of this node that is a [protocol.Prober].
func (s *Set) Probe(ctx context.Context) []error {
	found := make([][]error, len(s.runners))
	var probes sync.WaitGroup // at once, so that a silent source uses up no other's time
	for i, r := range s.runners {
		if prober, ok := r.gateway.(protocol.Prober); ok {
			probes.Go(func() {
				for _, err := range prober.Probe(ctx, nil) {
					found[i] = append(found[i], fmt.Errorf("gateway %s: %w", r.spec.Name, err))
				}
			})
		}
	}
	probes.Wait()
	return slices.Concat(found...)
}

// Statuses describes the gateways of this node, in the order of their specs.
func (s *Set) Statuses() []protocol.GatewayStatus {
	statuses := make([]protocol.GatewayStatus, len(s.runners))
	for i, r := range s.runners {
		statuses[i] = r.status.snapshot()
	}
	return statuses
}

// Pause stops a gateway after the commit in hand, until it is resumed or the server restarts.
func (s *Set) Pause(name string) error { return s.hold(name, true) }

// Resume undoes Pause. A gateway that is waiting to retry does so at once.
func (s *Set) Resume(name string) error { return s.hold(name, false) }

func (s *Set) hold(name string, held bool) error {
	for _, r := range s.runners {
		if r.spec.Name == name {
			r.status.hold(held)
			return nil
		}
	}
	if node, ok := s.elsewhere[name]; ok {
		return protocol.Problemf(protocol.CodeNotFound, "the gateway %q runs on the node %q", name, node)
	}
	return protocol.Problemf(protocol.CodeNotFound, "there is no gateway named %.64q", name)
}
