package gatewaytest

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"headgate/actors/gateways"
	"headgate/actors/steps"
	"headgate/protocol"
)

// patience bounds a wait on a real server on a busy machine. A passing test never uses it up.
const patience = 2 * time.Minute

// Setup describes one gateway under test.
type Setup struct {
	Kind protocol.GatewayKind
	// Options is the JSON form of the kind's own settings.
	Options string
	// Spec may set more, such as steps. Its name, kind and stream default to "test".
	Spec protocol.GatewaySpec
	// Env logs to the test unless it has a logger.
	Env protocol.Env
	// Steps are the built-in kinds unless set.
	Steps map[string]protocol.StepKind
}

// Config returns the config of a set that holds just this gateway.
func (s Setup) Config(engine *Engine) gateways.Config {
	spec := s.Spec
	for _, field := range []*string{&spec.Name, &spec.Kind, &spec.Stream} {
		if *field == "" {
			*field = "test"
		}
	}
	spec.Options = protocol.Options(s.Options)
	if s.Steps == nil {
		s.Steps = steps.Builtin()
	}
	return gateways.Config{
		Engine: engine, State: engine, Env: s.Env, Steps: s.Steps,
		Kinds: map[string]protocol.GatewayKind{spec.Kind: s.Kind},
		Specs: []protocol.GatewaySpec{spec},
	}
}

// Running is a gateway under the server's own runner.
type Running struct {
	*gateways.Set
	t       testing.TB
	engine  *Engine
	cancel  context.CancelFunc
	stopped chan struct{}
}

// Start runs the gateway against engine, from the position that engine holds, until it is
// stopped or the test ends.
func (s Setup) Start(t testing.TB, engine *Engine) *Running {
	t.Helper()
	if s.Env.Logger == nil {
		s.Env.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	}
	set, err := gateways.New(s.Config(engine))
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	r := &Running{set, t, engine, cancel, make(chan struct{})}
	go func() {
		defer close(r.stopped)
		set.Run(ctx)
	}()
	t.Cleanup(r.Stop)
	return r
}

// Stop shuts the gateway down, and waits for it.
func (r *Running) Stop() {
	r.t.Helper()
	r.cancel()
	select {
	case <-r.stopped:
	case <-time.After(patience):
		r.t.Fatal("the gateway's Run did not return when its context ended")
	}
}

// Status returns the gateway's status.
func (r *Running) Status() protocol.GatewayStatus { return r.Statuses()[0] }

// Await waits until done returns true. If it never does, the failure names what was awaited.
func (r *Running) Await(what string, done func() bool) {
	r.t.Helper()
	giveUp, ticks := time.After(patience), time.Tick(2*time.Millisecond)
	for !done() {
		select {
		case <-ticks:
		case <-giveUp:
			r.t.Fatalf("waited in vain for %s: %d events, %d dead letters, status %+v",
				what, len(r.engine.Events()), len(r.engine.DeadLetters()), r.Status())
		}
	}
}

// AwaitEvents waits until at least n valid events are committed, and returns them all.
func (r *Running) AwaitEvents(n int) []protocol.Event {
	r.t.Helper()
	r.Await("events", func() bool { return len(r.engine.Events()) >= n })
	return r.engine.Events()
}

// AwaitError waits until the gateway is paused for a cause that contains text. Other causes may
// come first, as when a real server is slow.
func (r *Running) AwaitError(text string) {
	r.t.Helper()
	r.Await("the error "+text, func() bool {
		status := r.Status()
		return status.State == "paused" && strings.Contains(status.LastError, text)
	})
}

// AwaitState waits until the gateway is "running", "paused" or "finished".
func (r *Running) AwaitState(state string) protocol.GatewayStatus {
	r.t.Helper()
	var status protocol.GatewayStatus
	r.Await("the state "+state, func() bool {
		status = r.Status()
		return status.State == state
	})
	return status
}
