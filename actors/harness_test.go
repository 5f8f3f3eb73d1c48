package actors_test

import (
	"context"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"headgate/actors"
	"headgate/actors/steps"
	"headgate/internal/store"
	"headgate/protocol"
	"headgate/schemas"
	"headgate/transports"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience is long enough for the largest request on a busy machine.
const patience = 3 * time.Minute

// inBubble runs a test on a fake clock, which moves only while every goroutine waits. Pools keep
// timers and channels, which must not enter or leave a bubble; two collections empty them.
func inBubble(t *testing.T, test func(*testing.T)) {
	emptyPools := func() {
		runtime.GC()
		runtime.GC()
	}
	emptyPools()
	defer emptyPools()
	synctest.Test(t, test)
}

const orderSchema = `{"type":"record","name":"Order","fields":[{"name":"id","type":"string"},{"name":"total","type":"double","default":0}]}`

// memory is a transport that keeps what it is sent. A test can take it down, or make it hang or
// refuse records.
type memory struct {
	mu      sync.Mutex
	records map[string][]protocol.Record
	down    error
	hang    chan struct{} // Send waits for it, if it is set
	refuses string        // a key
	sending chan struct{} // gets an item when Send is called
}

func (m *memory) change(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

func (m *memory) held(destination string) []protocol.Record {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.records[destination])
}

func (m *memory) keys(destination string) (keys []string) {
	for _, r := range m.held(destination) {
		keys = append(keys, string(r.Key))
	}
	return keys
}

func (m *memory) Down() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.down
}

func (*memory) Warnings(string) []string { return nil }
func (*memory) Close() error             { return nil }

func (*memory) Check(_ context.Context, _ string, records []protocol.Record) (problems []protocol.Problem, _ error) {
	for _, r := range records {
		if string(r.Key) == "huge" {
			problems = append(problems, protocol.Problem{Record: new(int(r.Index)), Code: "too_large", Message: "too large"})
		}
	}
	return problems, nil
}

func (m *memory) Open(destination string) protocol.Sink { return memorySink{m, destination} }

type memorySink struct {
	*memory
	destination string
}

func (s memorySink) Plan(_ context.Context, records []protocol.Record) (int, []byte, error) {
	return len(records), nil, s.Down()
}

func (s memorySink) Send(ctx context.Context, round *protocol.Round) error {
	var hang chan struct{}
	s.change(func() { hang = s.hang })
	select {
	case s.sending <- struct{}{}:
	default:
	}
	if hang != nil {
		select {
		case <-hang:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.refuses != "" && slices.ContainsFunc(round.Records, func(r protocol.Record) bool { return string(r.Key) == s.refuses }) {
		round.SetAll(protocol.Result{Fate: protocol.Suspect, Err: protocol.Problemf("no", "not that one")})
		return nil
	}
	for i, r := range round.Records {
		round.Results[i] = protocol.Result{Fate: protocol.Written, Offset: int64(len(s.records[s.destination]))}
		r.Origin, r.Key, r.Value = new(*r.Origin), slices.Clone(r.Key), slices.Clone(r.Value)
		s.records[s.destination] = append(s.records[s.destination], r)
	}
	return nil
}

// logic is an ingestor written in Go, out of two functions.
type logic struct {
	join     func(*protocol.Metadata) bool
	validate func(context.Context, []protocol.Event) error
}

func (l logic) Join(m *protocol.Metadata) bool { return l.join == nil || l.join(m) }

func (l logic) Validate(ctx context.Context, _ *protocol.Metadata, events []protocol.Event) error {
	if l.validate == nil {
		return nil
	}
	return l.validate(ctx, events)
}

// node is an engine on a store in memory, with two transports and a schema for "orders".
type node struct {
	*actors.Engine
	t           *testing.T
	main, other *memory
	registry    *schemas.Registry
	fs          vfs.FS
	adjust      func(*actors.Config)
	stop        func()
}

func start(t *testing.T, adjust func(*actors.Config)) *node {
	t.Helper()
	n := &node{t: t, fs: vfs.NewMem(), adjust: adjust}
	for _, m := range []**memory{&n.main, &n.other} {
		*m = &memory{records: map[string][]protocol.Record{}, sending: make(chan struct{}, 1)}
	}
	n.open()
	t.Cleanup(func() { n.stop() })
	n.addSchema("orders", orderSchema)
	return n
}

func (n *node) addSchema(stream, text string) {
	_, err := n.registry.Register(n.t.Context(), stream+"-value", text)
	require.NoError(n.t, err)
}

func (n *node) open() {
	log := slog.New(slog.DiscardHandler)
	data, err := store.Open("data", store.Options{FS: n.fs, Logger: log})
	require.NoError(n.t, err)
	catalog, err := schemas.OpenCatalog(n.t.Context(), data.Log(store.Catalog), nil, log)
	require.NoError(n.t, err)
	n.registry = schemas.NewRegistry(catalog)
	all := map[string]protocol.Transport{"main": n.main, "other": n.other}
	journal, err := transports.Open(transports.Config{Store: data, Transports: all, Schemas: n.registry, MaxBytes: 1 << 20, Logger: log})
	require.NoError(n.t, err)
	config := actors.Config{
		Parts: actors.Parts{
			Env: protocol.Env{Logger: log}, Transports: all, DefaultTransport: "main",
			Kinds: map[string]protocol.IngestorKind{}, Steps: steps.Builtin(),
		},
		Store: data, Journal: journal, Registry: n.registry, Catalog: catalog, Default: true, MaxRequests: 2, MaxBytes: 100, Keep: 64,
	}
	if n.adjust != nil {
		n.adjust(&config)
	}
	n.Engine, err = actors.New(config)
	require.NoError(n.t, err)
	n.stop = func() {
		now, cancel := context.WithCancel(context.Background())
		cancel()
		n.Close(now)
		n.registry.Close()
		catalog.Close()
		require.NoError(n.t, data.Close())
	}
}

func (n *node) restart() {
	n.stop()
	n.open()
}

// with declares ingestors, in JSON.
func with(specs ...string) func(*actors.Config) {
	return func(c *actors.Config) {
		for _, text := range specs {
			c.Ingestors = append(c.Ingestors, spec(text))
		}
	}
}

// withLogic declares ingestors, which may be of the kind "go".
func withLogic(l logic, specs ...string) func(*actors.Config) {
	return func(c *actors.Config) {
		c.Kinds["go"] = func(protocol.Env, protocol.Options) (protocol.Ingestor, error) { return l, nil }
		with(specs...)(c)
	}
}

func spec(text string) (s protocol.IngestorSpec) {
	if err := protocol.Options(text).Decode(&s); err != nil {
		panic(err)
	}
	return s
}

// orders is a request with a record for each item: the item itself if it is an object, else an
// order with that id.
func orders(ack protocol.Ack, items ...string) *protocol.Request {
	r := &protocol.Request{Metadata: protocol.Metadata{Stream: "orders", Ack: ack, KeyPaths: []string{"id"}}, Timeout: patience}
	for _, item := range items {
		if item[0] != '{' {
			item = `{"id":"` + item + `"}`
		}
		r.Events = append(r.Events, protocol.Event{Data: []byte(item)})
	}
	return r
}

// send submits a request that must have the given outcome.
func (n *node) send(r *protocol.Request, want protocol.Outcome) *protocol.Report {
	n.t.Helper()
	report := n.Submit(n.t.Context(), r)
	require.Equal(n.t, want, report.Outcome, "%+v", report.Errors)
	return report
}

// settled returns a request's state once nothing is pending.
func (n *node) settled(id protocol.ID) *protocol.Report {
	n.t.Helper()
	report, err := n.Request(n.t.Context(), id, patience)
	require.NoError(n.t, err)
	require.False(n.t, report.Pending())
	return report
}

func (n *node) letters(filter protocol.DeadLetterFilter) (events []protocol.Event) {
	n.t.Helper()
	require.NoError(n.t, n.DeadLetters(filter, func(dump []byte) error {
		some, _, err := protocol.Slurp(dump)
		events = append(events, some...)
		return err
	}))
	return events
}

func timeline(report *protocol.Report) (lines []string) {
	for _, m := range report.Timeline {
		lines = append(lines, m.Message+" "+m.Ingestor)
	}
	return lines
}
