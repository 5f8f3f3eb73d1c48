// Package actors runs the protocol. A supervisor publishes each request to every ingestor, has
// those that join validate it, and then sends their records to transport actors, which put them
// in the journal. The outcome log follows the request from there.
//
// Actors run on the goroutine of whoever sends to an idle mailbox, so a message costs no thread
// switch. In return Receive never waits and never runs users' code: that goes to workers.
package actors

import (
	"context"
	"log/slog"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"headgate/internal/panics"
	"headgate/internal/store"
	"headgate/protocol"
	"headgate/schemas"
	"headgate/transports"
)

// Config is what an engine is made of.
type Config struct {
	Parts
	Store    *store.Store
	Journal  *transports.Journal
	Registry *schemas.Registry
	// Catalog holds the ingestors registered at run time. It is nil if there can be none.
	Catalog *schemas.Catalog

	// Ingestors are those of the config file. Default adds the one called "default".
	Ingestors []protocol.IngestorSpec
	Default   bool

	// MaxRequests and MaxBytes bound what doors may have in flight.
	MaxRequests int
	MaxBytes    int64
	// Keep is how many recent requests the outcome log holds.
	Keep int
	// Observer, if set, is told of every request.
	Observer Observer
}

// Observer measures requests. Its methods must not block, nor keep the report.
type Observer interface {
	// Answered is called with a request's first reply, the time until its barrier, and the whole.
	Answered(report *protocol.Report, validating, total time.Duration)
	// Delivered is called with the time from a request's arrival until a destination had it.
	Delivered(total time.Duration)
}

// Engine is the running protocol.
type Engine struct {
	config      Config
	log         *slog.Logger
	system      *actor.ActorSystem
	supervisors []*actor.PID
	transports  map[string]*actor.PID
	workers     workers
	outcomes    *outcomeLog
	claims      claims
	lettersMu   sync.Mutex // held by a replay or a drop, so that no letter is sent twice

	roster atomic.Pointer[roster]

	admitted   admission
	submitting atomic.Int64
	draining   chan struct{}
	startDrain func()
	panics     atomic.Int64

	stop   context.CancelFunc
	upkeep sync.WaitGroup
}

// New starts the actors, and the journal's drain.
func New(config Config) (*Engine, error) {
	e := &Engine{
		config: config, log: config.Env.Logger, transports: map[string]*actor.PID{},
		outcomes: newOutcomeLog(config.Keep), draining: make(chan struct{}),
	}
	e.startDrain = sync.OnceFunc(func() { close(e.draining) })
	e.system = actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
		return slog.New(slog.DiscardHandler) // it would log whole messages, and so payloads
	}))
	e.workers.jobs, e.workers.stopped = make(chan *share), make(chan struct{})
	for range runtime.GOMAXPROCS(0) {
		s := &supervisor{engine: e}
		s.self = e.spawn(s.receive)
		e.supervisors = append(e.supervisors, s.self)
	}
	for name := range config.Transports {
		e.transports[name] = e.spawn(e.receiveAsTransport)
	}
	if err := e.startIngestors(); err != nil {
		return nil, err
	}
	config.Journal.Start(e.delivered)
	ctx, stop := context.WithCancel(context.Background())
	e.stop = stop
	e.upkeep.Go(func() { e.forgetOldKeys(ctx) })
	return e, nil
}

// spawn starts an actor. A panic fails the requests in its hand, and it goes on with the next.
func (e *Engine) spawn(receive func(message any)) *actor.PID {
	guarded := func(c actor.Context) {
		message := c.Message()
		defer func() {
			if r := recover(); r != nil {
				e.panicked("an actor panicked", r)
				if _, again := message.(abort); !again {
					for _, x := range inHand(message) {
						e.send(x.trace.supervisor, abort{x, errPanicked})
					}
				}
			}
		}()
		receive(message)
	}
	return e.system.Root.Spawn(actor.PropsFromFunc(guarded, actor.WithDispatcher(actor.NewSynchronizedDispatcher(math.MaxInt))))
}

func (e *Engine) panicked(message string, recovered any) {
	e.panics.Add(1)
	panics.Log(e.log, message, recovered)
}

// Panics counts the panics that actors have recovered from.
func (e *Engine) Panics() int64 { return e.panics.Load() }

func (e *Engine) send(to *actor.PID, message any) { e.system.Root.Send(to, message) }

// Destinations returns the state of each destination.
func (e *Engine) Destinations() []protocol.DestinationStatus {
	statuses := e.config.Journal.Statuses()
	for i := range statuses {
		statuses[i].Node = e.config.Env.Node
	}
	return statuses
}

// Flush waits until all that has been journaled is delivered.
func (e *Engine) Flush(ctx context.Context) error { return e.config.Journal.Flush(ctx) }

// Close takes no more requests, answers those in flight, and closes the journal. Destinations
// have until ctx ends to drain; what is left waits in the store.
func (e *Engine) Close(ctx context.Context) {
	e.Drain()
	_ = e.awaitQuiet(ctx) // closing the journal answers those that wait for a destination
	e.config.Journal.Close(ctx)
	_ = e.awaitQuiet(context.WithoutCancel(ctx))
	e.stop()
	e.upkeep.Wait()
	close(e.workers.stopped)
	e.system.Shutdown()
}
