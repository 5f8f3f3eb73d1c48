package protocol

import (
	"context"
	"time"
)

// StepSpec declares one step. It has one key, the step's kind, whose value is the options.
type StepSpec map[string]Options

// StepKind makes a step from its options, and refuses wrong ones.
type StepKind func(env Env, options Options) (Step, error)

// Step reshapes events. Unless it is a [StatefulStep], it serves many requests at once.
type Step interface {
	// Apply appends to out what becomes of events, in order. It leaves an event out to filter it,
	// and marks one that it cannot handle with [Event.Fail]. It may change the items of events,
	// but not the bytes they point to. An error fails the whole batch, which may be sent again.
	Apply(ctx context.Context, out, events []Event) ([]Event, error)
}

// StatefulStep is a step that remembers earlier events. It runs only in a gateway with a single
// owner, on one goroutine, and its state is committed with that gateway's position. It copies
// the bytes of any event that it holds back.
type StatefulStep interface {
	Step
	// Restore forgets all that is in memory and starts from state, whose keys are this step's
	// alone. It is called before the first Apply, and again if a commit is abandoned.
	Restore(state State) error
	// Flush appends events that were held back: those due because the source has been idle for
	// so long or, if last, all of them, since the source has ended. If it returns more, it is
	// called again after a commit.
	Flush(out []Event, idle time.Duration, last bool) (events []Event, more bool, err error)
	// Changes returns the writes since it was last called. They are committed, atomically with
	// the events returned since then, before any other method is called.
	Changes() []StateWrite
}
