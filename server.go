package headgate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"

	"headgate/actors"
	"headgate/actors/gateways"
	"headgate/internal/store"
	"headgate/protocol"
	"headgate/schemas"
	"headgate/transports"
)

// Options is what a server is given besides its config. The zero value works.
type Options struct {
	Kinds   *Kinds       // the built-in ones unless set
	Logger  *slog.Logger // the default logger unless set
	Version string       // shown by /v1/status
	// UntilFinished ends [Server.Run] once every gateway has finished.
	UntilFinished bool
}

// Server is a Headgate node. Its methods may be used from [New] until [Server.Run] returns.
type Server struct {
	options  Options
	log      *slog.Logger
	catalog  *schemas.Catalog // nil if it is off
	registry *schemas.Registry
	journal  *transports.Journal
	engine   *actors.Engine
	gateways *gateways.Set
	http     *http.Server
	listener net.Listener
	url      string
	closers  []func() error
}

// New checks the config, opens the data directory and binds the listening address. The servers
// that it names may be down. Call [Server.Run] next: that is what releases it all again.
func New(ctx context.Context, config *Config, options Options) (*Server, error) {
	if err := Check(config, options.Kinds); err != nil {
		return nil, err
	}
	if options.UntilFinished && len(config.Gateways) == 0 {
		return nil, errors.New("--until-finished waits for gateways, and the config declares none")
	}
	s := &Server{options: options, log: cmp.Or(options.Logger, slog.Default())}
	if err := s.assemble(ctx, newBlueprint(config, options.Kinds, s.log)); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

func (s *Server) onClose(closer func() error) { s.closers = append(s.closers, closer) }

func (s *Server) close() (err error) {
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

// URL returns the address that the server listens on.
func (s *Server) URL() string { return s.url }

// Run serves HTTP and runs the gateways, until ctx ends or the server has been drained. Then it
// answers the requests in flight and closes everything. All that was taken is by then delivered,
// or in the journal for the next start.
func (s *Server) Run(ctx context.Context) error {
	served := make(chan error, 1)
	go func() {
		if s.http.TLSConfig != nil {
			served <- s.http.ServeTLS(s.listener, "", "")
		} else {
			served <- s.http.Serve(s.listener)
		}
	}()
	pulling, stopPulling := context.WithCancel(ctx)
	defer stopPulling()
	var pullers sync.WaitGroup
	pullers.Go(func() { s.gateways.Run(pulling) })

	err := s.await(ctx, served, stopPulling)

	stopPulling()
	pullers.Wait()
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if s.http.Shutdown(grace) != nil {
		_ = s.http.Close() // the callers that are left learn nothing, which they must take as unknown
	}
	return errors.Join(err, s.close())
}

// await returns when the server should stop, with the error that it should end in.
func (s *Server) await(ctx context.Context, served <-chan error, stopPulling func()) error {
	var mismatch <-chan error
	if s.catalog != nil {
		mismatch = s.catalog.Err()
	}
	var finished <-chan struct{}
	if s.options.UntilFinished {
		finished = s.gateways.Finished()
	}
	ctx, cancel := context.WithCancel(ctx)
	var draining sync.WaitGroup
	defer draining.Wait()
	defer cancel()
	draining.Go(func() {
		select {
		case <-s.engine.Draining():
			s.log.Info("draining: the server takes nothing new, and stops when the journal is empty")
			stopPulling()
			_ = s.engine.AwaitDrained(ctx) // it fails only if the server is stopping anyway
			cancel()
		case <-ctx.Done():
		}
	})

	select {
	case <-ctx.Done():
		return nil
	case err := <-served:
		return fmt.Errorf("cannot serve HTTP: %w", err)
	case err := <-mismatch:
		return err
	case <-finished:
		if n := max(s.gateways.DeadLetters(), s.journal.LettersMade()); n > 0 {
			return fmt.Errorf("the gateways have finished, with dead letters: %d; `headgate dead-letters list` shows them", n)
		}
		return nil
	}
}

// Submit sends a request through the protocol, as a door would, and returns its report within
// the request's timeout. See [protocol.Request.Retained] before reusing its bytes.
func (s *Server) Submit(ctx context.Context, request *protocol.Request) *protocol.Report {
	var size int64
	for i := range request.Events {
		size += int64(len(request.Events[i].Data))
	}
	if err := s.engine.Admit(1, size); err != nil {
		return s.engine.Refuse(&request.Metadata, protocol.AsProblem(err, protocol.CodeOverloaded))
	}
	defer s.engine.Release(1, size)
	return s.engine.Submit(ctx, request)
}

// Watch calls visit with the requests answered or delivered since its last call, and the number
// that it was too slow to see, until ctx ends or visit fails. The first call comes at once and is
// empty. A slow visit slows nothing else.
func (s *Server) Watch(ctx context.Context, visit func(reports []*protocol.Report, missed int) error) error {
	return s.engine.Watch(ctx, visit)
}

// PutIngestor registers an ingestor, in place of any with its name. It is in effect when the call
// returns, on every node soon after, and after a restart.
func (s *Server) PutIngestor(ctx context.Context, spec protocol.IngestorSpec) error {
	_, _, err := s.engine.PutIngestor(ctx, spec)
	return err
}

// DeleteIngestor removes a registered ingestor. The requests that it has joined go on, and what
// it has journaled is delivered.
func (s *Server) DeleteIngestor(ctx context.Context, name string) error {
	return s.engine.DeleteIngestor(ctx, name)
}

// AddSchema registers an Avro schema as the next version of a stream's.
func (s *Server) AddSchema(ctx context.Context, stream, schema string) (protocol.SchemaRef, error) {
	return s.registry.Register(ctx, stream+"-value", schema)
}

// Repair rebuilds a damaged data directory from all of it that can be read, and logs what is
// lost. No server may be using it.
func Repair(dataDir string, log *slog.Logger) error {
	losses, err := store.Repair(dataDir, store.Options{Logger: log})
	for _, loss := range losses {
		log.Warn("lost: " + loss)
	}
	switch {
	case err != nil:
	case len(losses) == 0:
		log.Info("the store is sound; nothing was changed")
	default:
		log.Info("the rest is kept, and the server can start; the damaged store is beside it, to delete when it is no longer wanted")
	}
	return err
}
