package api

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
)

var someID = protocol.NewRequestID(time.UnixMilli(1_800_000_000_000), 7, 42)

// fakeEngine produces every request, unless a test sets one of its functions before the call.
type fakeEngine struct {
	budget          int64
	requests, bytes atomic.Int64
	notReady        error

	submit func(*protocol.Request) *protocol.Report
	read   func(context.Context, protocol.ReadOptions, func([]protocol.Stored) error) error
	watch  func(context.Context, func([]*protocol.Report, int) error) error

	mu        sync.Mutex
	submitted []protocol.Request
	refused   []protocol.Metadata
	reports   []*protocol.Report
	ingestors []protocol.IngestorInfo
	gateways  []protocol.GatewayStatus
	filters   []protocol.DeadLetterFilter
	drained   bool
}

func (e *fakeEngine) Admit(requests int, size int64) error {
	if e.notReady != nil {
		return e.notReady
	}
	if e.bytes.Add(size) > e.budget {
		e.bytes.Add(-size)
		return protocol.Problemf(protocol.CodeOverloaded, "too much is in flight")
	}
	e.requests.Add(int64(requests))
	return nil
}

func (e *fakeEngine) Release(requests int, size int64) {
	e.bytes.Add(-size)
	e.requests.Add(-int64(requests))
}

func produced(r *protocol.Request) *protocol.Report {
	return &protocol.Report{
		ID: someID, Stream: r.Stream, Ack: r.Ack, Outcome: protocol.Produced, Records: len(r.Events),
		Ingestors: protocol.IngestorReports{{
			Name: "default", Outcome: protocol.Produced, Delivery: protocol.Delivered,
			Offsets: []protocol.Range{{Partition: 3, First: 41, Count: len(r.Events)}},
			Schemas: []protocol.SchemaRef{{Subject: "orders-value", Version: 1, ID: 1}},
		}},
	}
}

func (e *fakeEngine) Submit(_ context.Context, r *protocol.Request) *protocol.Report {
	kept := *r
	kept.Events = slices.Clone(r.Events)
	for i := range kept.Events {
		kept.Events[i].Data = bytes.Clone(kept.Events[i].Data)
	}
	e.mu.Lock()
	e.submitted = append(e.submitted, kept)
	e.mu.Unlock()
	if e.submit != nil {
		return e.submit(r)
	}
	return produced(r)
}

func (e *fakeEngine) last(t *testing.T) protocol.Request {
	t.Helper()
	e.mu.Lock()
	defer e.mu.Unlock()
	require.NotEmpty(t, e.submitted)
	return e.submitted[len(e.submitted)-1]
}

func (e *fakeEngine) Refuse(m *protocol.Metadata, problems ...protocol.Problem) *protocol.Report {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.refused = append(e.refused, *m)
	return &protocol.Report{ID: someID, Stream: m.Stream, Ack: m.Ack, Outcome: protocol.Refused, Errors: problems}
}

// Request answers as delivered if it is asked to wait.
func (e *fakeEngine) Request(_ context.Context, id protocol.ID, wait time.Duration) (*protocol.Report, error) {
	for _, r := range e.reports {
		if r.ID == id {
			now := *r
			if wait > 0 {
				now.Ingestors = protocol.IngestorReports{{Name: "default", Outcome: protocol.Produced, Delivery: protocol.Delivered}}
			}
			return &now, nil
		}
	}
	return nil, protocol.Problemf(protocol.CodeNotFound, "no such request")
}

func (e *fakeEngine) Recent(limit int, keep func(*protocol.Report) bool) []*protocol.Report {
	kept := only(e.reports, keep)
	return kept[:min(limit, len(kept))]
}

func (e *fakeEngine) Watch(ctx context.Context, visit func([]*protocol.Report, int) error) error {
	if e.watch == nil {
		return visit(nil, 0)
	}
	return e.watch(ctx, visit)
}

func (e *fakeEngine) Ingestors() []protocol.IngestorInfo { return e.ingestors }

func (e *fakeEngine) PutIngestor(ctx context.Context, spec protocol.IngestorSpec) (bool, []string, error) {
	if spec.Name == protocol.DefaultIngestor {
		return false, nil, protocol.Problemf(protocol.CodeConflict, "it is built in")
	}
	created := e.DeleteIngestor(ctx, spec.Name) != nil
	e.ingestors = append(e.ingestors, protocol.IngestorInfo{IngestorSpec: spec, Source: "catalog"})
	return created, []string{"orders"}, nil
}

func (e *fakeEngine) DeleteIngestor(_ context.Context, name string) error {
	before := len(e.ingestors)
	e.ingestors = slices.DeleteFunc(e.ingestors, func(in protocol.IngestorInfo) bool { return in.Name == name })
	if len(e.ingestors) == before {
		return protocol.Problemf(protocol.CodeNotFound, "no such ingestor")
	}
	return nil
}

func (e *fakeEngine) Read(ctx context.Context, _, _ string, options protocol.ReadOptions, visit func([]protocol.Stored) error) error {
	if e.read == nil {
		return protocol.Problemf(protocol.CodeNotFound, "no such stream")
	}
	return e.read(ctx, options, visit)
}

func (e *fakeEngine) Streams(context.Context) ([]protocol.StreamInfo, error) {
	return []protocol.StreamInfo{{Name: "orders", Transport: "local"}, {Name: "web.clicks", Transport: "local"}}, nil
}

func (e *fakeEngine) DeadLetters(filter protocol.DeadLetterFilter, visit func([]byte) error) error {
	e.filters = append(e.filters, filter)
	for _, stream := range []string{"orders", "web.clicks"} {
		if filter.Allow == nil || filter.Allow(stream) {
			if err := visit([]byte(`{"data":"` + stream + `"}`)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *fakeEngine) ReplayDeadLetters(_ context.Context, filter protocol.DeadLetterFilter, dryRun bool) (protocol.DeadLetterResult, error) {
	e.filters = append(e.filters, filter)
	return protocol.DeadLetterResult{Matched: 2, Replayed: 2, DryRun: dryRun}, nil
}

func (e *fakeEngine) DropDeadLetters(filter protocol.DeadLetterFilter, dryRun bool) (protocol.DeadLetterResult, error) {
	e.filters = append(e.filters, filter)
	return protocol.DeadLetterResult{Matched: 2, Dropped: 2, DryRun: dryRun}, nil
}

func (e *fakeEngine) Destinations() []protocol.DestinationStatus {
	return []protocol.DestinationStatus{
		{Transport: "local", Destination: "orders", State: "ok"},
		{Transport: "local", Destination: "web.clicks", State: "paused", Backlog: 3},
	}
}

func (e *fakeEngine) Ready() error                       { return e.notReady }
func (e *fakeEngine) Drain()                             { e.drained = true }
func (e *fakeEngine) Statuses() []protocol.GatewayStatus { return e.gateways }
func (e *fakeEngine) Pause(name string) error            { return e.setGateway(name, "paused") }
func (e *fakeEngine) Resume(name string) error           { return e.setGateway(name, "running") }

func (e *fakeEngine) setGateway(name, state string) error {
	e.gateways[slices.IndexFunc(e.gateways, func(s protocol.GatewayStatus) bool { return s.Name == name })].State = state
	return nil
}

// fakeSchemas knows schema 1, whose values are JSON after the frame. Schema 2 is out of reach.
type fakeSchemas struct{ protocol.Schemas }

func (fakeSchemas) AppendJSON(_ context.Context, dst, framed []byte) ([]byte, error) {
	switch framed[4] {
	case 1:
		return append(dst, framed[5:]...), nil
	case 2:
		return nil, protocol.Problemf(protocol.CodeUnavailable, "the registry is down")
	}
	return append(dst, "junk"...), protocol.Problemf(protocol.CodeNoSchema, "no such schema")
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// site is a served door, with a fake engine behind it.
type site struct {
	t      *testing.T
	engine *fakeEngine
	door   *Door
	server *httptest.Server
	url    string
	log    logBuffer
}

// newSite returns a site on a real socket.
func newSite(t *testing.T, config Config) *site {
	t.Helper()
	s := siteInMemory(t, config)
	s.server.Start()
	s.url = s.server.URL
	return s
}

// siteInMemory is for a test of a short timeout. Under [synctest.Test] no stall can use that up.
func siteInMemory(t *testing.T, config Config) *site {
	t.Helper()
	s := &site{t: t, engine: &fakeEngine{budget: 1 << 30}, url: "http://localhost"}
	config.Engine, config.Gateways, config.Schemas = s.engine, s.engine, fakeSchemas{}
	config.Logger = slog.New(slog.NewTextHandler(&s.log, nil))
	var err error
	s.door, err = New(config)
	require.NoError(t, err)
	s.server = httptest.NewTestServer(t, nil)
	s.server.Config = s.door.Server()
	t.Cleanup(func() {
		s.door.Close()
		s.server.Close()
		require.Zero(t, s.engine.requests.Load(), "permits were not given back")
		require.Zero(t, s.engine.bytes.Load(), "bytes were not given back")
	})
	return s
}

// open makes a call such as "GET /readyz". Each header is "Name: value".
func (s *site) open(call, body string, headers ...string) *http.Response {
	s.t.Helper()
	method, path, _ := strings.Cut(call, " ")
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(body))
	require.NoError(s.t, err)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
		if name == "Host" {
			request.Host = value
		}
	}
	response, err := s.server.Client().Do(request)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = response.Body.Close() })
	return response
}

type answer struct {
	t      *testing.T
	status int
	header http.Header
	body   string
}

// do makes a call, and checks the reply against the OpenAPI document.
func (s *site) do(call, body string, headers ...string) answer {
	s.t.Helper()
	response := s.open(call, body, headers...) //nolint:bodyclose // open closes it
	text, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	requireDescribed(s.t, response, text)
	return answer{s.t, response.StatusCode, response.Header, string(text)}
}

func (a answer) is(status int) answer {
	a.t.Helper()
	require.Equal(a.t, status, a.status, a.body)
	return a
}

func (a answer) report() (r protocol.Report) {
	a.t.Helper()
	require.NoError(a.t, json.Unmarshal([]byte(a.body), &r))
	return r
}

func (a answer) fails(status int, code, mention string) answer {
	a.t.Helper()
	problems := a.is(status).report().Errors
	require.NotEmpty(a.t, problems, a.body)
	require.Equal(a.t, code, problems[0].Code, a.body)
	require.Contains(a.t, problems[0].Error(), mention)
	return a
}

// list returns one field of each object in the reply's array.
func (a answer) list(field string) (values []string) {
	a.t.Helper()
	var items []map[string]any
	require.NoError(a.t, json.Unmarshal([]byte(a.is(200).body), &items))
	require.NotNil(a.t, items)
	for _, item := range items {
		values = append(values, item[field].(string))
	}
	return values
}

func dataOf(r protocol.Request) (data []string) {
	for _, e := range r.Events {
		data = append(data, string(e.Data))
	}
	return data
}
