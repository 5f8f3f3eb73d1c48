package gateways

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"headgate/protocol"
)

// The pause between attempts doubles from the first of these to the second.
const (
	minBackoff = 50 * time.Millisecond
	maxBackoff = 5 * time.Second
)

// status is what a runner shares with its operator: how it is doing, and whether it may go on.
type status struct {
	log     *slog.Logger
	resumed chan struct{}

	mu       sync.Mutex
	shown    protocol.GatewayStatus
	settled  int64 // dead letters that an earlier finish has answered for
	held     bool
	finished bool
	backoff  time.Duration
}

func newStatus(spec protocol.GatewaySpec, env protocol.Env) *status {
	return &status{
		log:     env.Logger,
		resumed: make(chan struct{}, 1),
		shown:   protocol.GatewayStatus{Name: spec.Name, Kind: spec.Kind, Stream: spec.Stream, Node: env.Node, Lag: -1},
	}
}

func (s *status) snapshot() protocol.GatewayStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	shown := s.shown
	switch {
	case s.finished:
		shown.State = "finished"
	case s.held || shown.LastError != "":
		shown.State = "paused"
	default:
		shown.State = "running"
	}
	return shown
}

func (s *status) freshDeadLetters() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shown.DeadLetters - s.settled
}

func (s *status) show(c *checkpoint) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shown.Version, s.shown.Events, s.shown.DeadLetters = c.Version, c.Events, c.DeadLetters
	s.settled = c.Settled
}

func (s *status) showLag(lag int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shown.Lag = lag
}

// finish marks the end of the source. settled is the checkpoint's, from before this finish.
func (s *status) finish(settled int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.finished, s.settled, s.shown.Lag, s.shown.LastError = true, settled, 0, ""
}

func (s *status) hold(held bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held = held
	if !held {
		select {
		case s.resumed <- struct{}{}:
		default:
		}
	}
}

func (s *status) isHeld() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.held
}

// awaitResume blocks while the operator has paused the gateway.
func (s *status) awaitResume(ctx context.Context) error {
	for s.isHeld() && ctx.Err() == nil {
		select {
		case <-s.resumed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// stall shows the gateway as paused for a cause, and waits until the next attempt is due.
func (s *status) stall(ctx context.Context, cause error) error {
	s.mu.Lock()
	repeated := s.shown.LastError == cause.Error()
	s.shown.LastError = cause.Error()
	s.backoff = min(max(2*s.backoff, minBackoff), maxBackoff)
	wait := s.backoff/2 + rand.N(s.backoff/2)
	s.mu.Unlock()
	if !repeated {
		s.log.Warn("gateway paused, and will try again", "error", cause)
	}
	select {
	case <-time.After(wait):
	case <-s.resumed:
	case <-ctx.Done():
	}
	return s.awaitResume(ctx)
}

// clear takes back the cause that stall showed. Only progress shortens the backoff again, since
// a source may connect each time and then fail at the same event.
func (s *status) clear(progress bool) {
	s.mu.Lock()
	stalled := s.shown.LastError != ""
	s.shown.LastError = ""
	if progress {
		s.backoff = 0
	}
	s.mu.Unlock()
	if stalled {
		s.log.Info("gateway running again")
	}
}
