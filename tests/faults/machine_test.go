package faults

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"headgate/actors"
	"headgate/internal/store"
	"headgate/protocol"
	"headgate/schemas"
	"headgate/tests/history"
	"headgate/transports"
	"headgate/transports/local"
)

// life is the engine, the journal and the store in this process, from a start until the power is
// cut. After that they run on, but no reply and no record of theirs gets out.
//
// The streams "sent*" go to the broker, "kept" to the local transport, and "both" to each of them.
type life struct {
	setup
	store   *store.Store
	local   *local.Transport
	catalog *schemas.Catalog
	journal *transports.Journal
	engine  *actors.Engine

	power sync.RWMutex
	dark  chan struct{} // closed when the power is cut
}

type setup struct {
	broker *broker
	store  store.Options
	// wire, if set, is called before anything is sent to the broker, and may wait or fail.
	wire                func(ctx context.Context, destination string) error
	wrap                func(protocol.Transport) protocol.Transport
	maxDestinationBytes int64
}

func newLife(b *broker) *life { return &life{setup: setup{broker: b}, dark: make(chan struct{})} }

func (l *life) start(fs vfs.FS) (err error) {
	log := slog.New(slog.DiscardHandler)
	env := protocol.Env{Logger: log}
	l.setup.store.FS, l.setup.store.Logger = fs, log
	if l.store, err = store.Open("/srv/headgate", l.setup.store); err != nil {
		return err
	}
	if l.local, err = local.New(env, l.store, local.Options{}); err != nil {
		return err
	}
	if l.catalog, err = schemas.OpenCatalog(context.Background(), l.store.Log(store.Catalog), nil, log); err != nil {
		return err
	}
	registry := schemas.NewRegistry(l.catalog)
	all := map[string]protocol.Transport{"local": l.local, "broker": link{l.broker, l.across}}
	if l.wrap != nil {
		all["broker"] = l.wrap(all["broker"])
	}
	l.journal, err = transports.Open(transports.Config{
		Store: l.store, Transports: all, Schemas: registry, Logger: log, MaxBytes: 1 << 40, MaxDestinationBytes: l.maxDestinationBytes,
	})
	if err != nil {
		return err
	}
	route := func(name, stream, transport string) protocol.IngestorSpec {
		return protocol.IngestorSpec{Name: name, Match: protocol.Match{Stream: stream}, Transport: transport, Format: new(protocol.JSON)}
	}
	l.engine, err = actors.New(actors.Config{
		Parts: actors.Parts{Env: env, Transports: all, DefaultTransport: "local"},
		Store: l.store, Journal: l.journal, Registry: registry, MaxRequests: 1000, MaxBytes: 1 << 30, Keep: 64,
		Ingestors: []protocol.IngestorSpec{
			route("sent", "sent*", "broker"), route("kept", "kept", "local"),
			route("both-sent", "both", "broker"), route("both-kept", "both", "local"),
		},
	})
	return err
}

// stop delivers nothing more.
func (l *life) stop(t *testing.T) { require.NoError(t, l.close()) }

func (l *life) close() error {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	l.engine.Close(ctx)
	l.catalog.Close()
	return errors.Join(l.local.Close(), l.store.Close())
}

// cut cuts the power, and reports whether it was on.
func (l *life) cut() bool {
	l.power.Lock()
	defer l.power.Unlock()
	wasOn := l.on()
	if wasOn {
		close(l.dark)
	}
	return wasOn
}

func (l *life) on() bool {
	select {
	case <-l.dark:
		return false
	default:
		return true
	}
}

func (l *life) across(ctx context.Context, destination string, do func()) error {
	if l.wire != nil {
		if err := l.wire(ctx, destination); err != nil {
			return err
		}
	}
	l.power.RLock()
	defer l.power.RUnlock()
	if !l.on() {
		return errors.New("the power is off")
	}
	do()
	return nil
}

func (l *life) submit(ctx context.Context, p *parcel) *protocol.Report {
	r := &protocol.Request{Metadata: protocol.Metadata{Stream: p.stream, Ack: p.ack}, IdempotencyKey: p.idempotency, Timeout: 2 * time.Minute}
	for _, data := range p.rows {
		r.Events = append(r.Events, protocol.Event{Data: data})
	}
	return l.engine.Submit(ctx, r)
}

func (l *life) post(ctx context.Context, p *parcel) protocol.Outcome {
	if report := l.submit(ctx, p); l.on() {
		return report.Outcome
	}
	return protocol.Unknown
}

// sent returns the records of a stream that the broker has, and those that it has refused.
func (l *life) sent(t *testing.T, stream string) []history.ID {
	ids := l.broker.held(stream)
	require.NoError(t, l.engine.DeadLetters(protocol.DeadLetterFilter{Stream: stream}, func(dump []byte) error {
		var letter struct{ Data row }
		require.NoError(t, json.Unmarshal(dump, &letter))
		require.Equal(t, poison, letter.Data.Pad, "a sound record became a dead letter")
		ids = append(ids, letter.Data.N)
		return nil
	}))
	return ids
}

func (l *life) kept(t *testing.T, stream string) (ids []history.ID) {
	err := l.local.Read(t.Context(), stream, protocol.ReadOptions{}, func(records []protocol.Stored) error {
		for _, record := range records {
			var r row
			require.NoError(t, json.Unmarshal(record.Value, &r))
			ids = append(ids, r.N)
		}
		return nil
	})
	if err != nil { // the checker says whether the stream may be empty
		require.Equal(t, protocol.CodeNotFound, protocol.AsProblem(err, "").Code, err)
	}
	return ids
}
