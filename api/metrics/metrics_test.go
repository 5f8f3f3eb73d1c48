package metrics

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/require"

	"headgate/api"
	"headgate/protocol"
)

type parts struct {
	destinations []protocol.DestinationStatus
	gateways     []protocol.GatewayStatus
}

func (p parts) Destinations() []protocol.DestinationStatus { return p.destinations }
func (p parts) Statuses() []protocol.GatewayStatus         { return p.gateways }
func (parts) Panics() int64                                { return 2 }
func (parts) LettersMade() int64                           { return 7 }
func (parts) Ready() error                                 { return nil }

const (
	reader = "reader-secret-0123456789"
	bound  = "bound-secret-0123456789"
	sender = "sender-secret-0123456789"
	slow   = "slow-secret-0123456789"
)

// serve returns counts with no sampler, and a function that gets a path with a token.
func serve(t *testing.T, p parts) (*Metrics, func(path, token string) (int, string)) {
	m := New()
	door, err := api.New(api.Config{TurnedAway: m.Refused, Tokens: []api.Token{
		{Name: "reader", Token: reader, Can: []api.Scope{api.CanRead}},
		{Name: "bound", Token: bound, Can: []api.Scope{api.CanRead}, Streams: []string{"web*", "*r"}},
		{Name: "sender", Token: sender, Can: []api.Scope{api.CanIngest}},
		{Name: "slow", Token: slow, Can: []api.Scope{api.CanRead}, Rate: 0.001},
	}})
	require.NoError(t, err)
	m.Mount(door, Sources{Engine: p, Journal: p, Gateways: p, Version: "1.2.3"})()
	return m, func(path, token string) (int, string) {
		request, reply := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer "+token)
		door.ServeHTTP(reply, request)
		return reply.Code, reply.Body.String()
	}
}

func report(stream string, outcome protocol.Outcome, records int) *protocol.Report {
	return &protocol.Report{Stream: stream, Outcome: outcome, Records: records, Ingestors: protocol.IngestorReports{{Name: "default"}}}
}

func requireLines(t *testing.T, text string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		require.Contains(t, text, "\nheadgate_"+line+"\n")
	}
}

func TestScrapeShowsCountsAndStates(t *testing.T) {
	m, get := serve(t, parts{
		[]protocol.DestinationStatus{{Transport: "kafka", Destination: "orders", State: "paused", Backlog: 5, BacklogBytes: 90, BacklogSeconds: 1.5, Delivered: 11, DeadLettered: 1}},
		[]protocol.GatewayStatus{{Name: "tail", Stream: "clicks", State: "paused", Lag: 40, Events: 9}, {Name: "queue", Stream: "jobs", Lag: -1}},
	})
	m.Answered(report("orders", protocol.Produced, 3), time.Millisecond, 4*time.Millisecond)
	partial := report("orders", protocol.Partial, 4)
	partial.Ack, partial.Skipped, partial.DroppedFields = protocol.Persisted, 1, []string{"a", "b"}
	m.Answered(partial, time.Millisecond, time.Second)
	m.Delivered(time.Hour)

	_, text := get("/metrics", reader)
	requireLines(t, text,
		`requests_total{ack="replicated",outcome="produced",stream="orders"} 1`,
		`requests_total{ack="replicated",outcome="unknown",stream="orders"} 0`,
		`records_total{ack="persisted",outcome="partial",stream="orders"} 4`,
		`skipped_records_total{stream="orders"} 1`, `dropped_fields_total{stream="orders"} 2`,
		`request_duration_seconds_bucket{stream="orders",le="0.0025"} 0`,
		`request_duration_seconds_bucket{stream="orders",le="0.005"} 1`,
		`request_duration_seconds_bucket{stream="orders",le="1"} 2`,
		`phase_duration_seconds_sum{phase="validate"} 0.002`, `phase_duration_seconds_sum{phase="commit"} 1.002`,
		`phase_duration_seconds_bucket{phase="deliver",le="600"} 0`, `phase_duration_seconds_count{phase="deliver"} 1`,
		`backlog_records{destination="orders",transport="kafka"} 5`, `backlog_bytes{destination="orders",transport="kafka"} 90`,
		`backlog_age_seconds{destination="orders",transport="kafka"} 1.5`, `destination_paused{destination="orders",transport="kafka"} 1`,
		`delivered_records_total{destination="orders",transport="kafka"} 11`,
		`gateway_lag{gateway="tail",stream="clicks"} 40`, `gateway_events_total{gateway="tail",stream="clicks"} 9`,
		`gateway_state{gateway="tail",state="paused",stream="clicks"} 1`, `gateway_state{gateway="tail",state="running",stream="clicks"} 0`,
		`dead_letters_total 7`, `actor_restarts_total 2`, `ready 1`, `build_info{version="1.2.3"} 1`)
	require.NotContains(t, text, `gateway_lag{gateway="queue"`)
	require.Contains(t, text, "go_goroutines")
	problems, err := promlint.New(strings.NewReader(text)).Lint()
	require.NoError(t, err)
	require.Empty(t, problems)
}

func TestMadeUpStreamsGetNoLabel(t *testing.T) {
	m, get := serve(t, parts{})
	m.Answered(report("real", protocol.Produced, 1), 0, 0)
	for _, outcome := range []protocol.Outcome{protocol.Ignored, protocol.Refused} {
		m.Answered(report("invented", outcome, 1), 0, 0)
		m.Answered(report("real", outcome, 1), 0, 0)
	}
	m.Answered(&protocol.Report{Stream: "invented", Outcome: protocol.NotProduced}, 0, 0)

	_, text := get("/metrics", reader)
	require.NotContains(t, text, "invented")
	requireLines(t, text,
		`requests_total{ack="replicated",outcome="ignored",stream="_other"} 1`,
		`requests_total{ack="replicated",outcome="refused",stream="real"} 1`)
}

func TestLabelsAreBoundedAndNoCountIsLost(t *testing.T) {
	const names, senders = maxLabels + 44, 4
	var p parts
	for i := range names {
		p.destinations = append(p.destinations, protocol.DestinationStatus{Transport: "local", Destination: fmt.Sprint("s", i), Backlog: 1})
	}
	m, get := serve(t, p)
	var sending sync.WaitGroup
	for range senders {
		sending.Go(func() {
			for _, d := range p.destinations {
				m.Answered(report(d.Destination, protocol.Produced, 1), 0, 0)
			}
		})
	}
	sending.Wait()

	_, text := get("/metrics", reader)
	require.Equal(t, maxLabels+1, strings.Count(text, "\nheadgate_request_duration_seconds_count{"))
	require.Equal(t, maxLabels+1, strings.Count(text, "\nheadgate_backlog_records{"))
	requireLines(t, text,
		fmt.Sprint(`requests_total{ack="replicated",outcome="produced",stream="_other"} `, 44*senders),
		`backlog_records{destination="_other",transport="local"} 44`)
}

func TestBoundTokenSeesOnlyItsStreams(t *testing.T) {
	m, get := serve(t, parts{
		[]protocol.DestinationStatus{{Transport: "local", Destination: "payroll"}, {Transport: "local", Destination: "web.clicks"}},
		[]protocol.GatewayStatus{{Name: "hr-export", Stream: "payroll"}},
	})
	m.Answered(report("payroll", protocol.Produced, 555), 0, 0)
	m.Answered(report("web.clicks", protocol.Produced, 1), 0, 0)
	m.Answered(report("invented", protocol.Ignored, 1), 0, 0)
	m.takeSample(time.UnixMilli(1000), time.Second)

	for _, path := range []string{"/metrics", "/metrics/recent"} {
		_, text := get(path, bound)
		require.Contains(t, text, "web.clicks")
		for _, hidden := range []string{"payroll", "hr-export", other, "go_goroutines", "555", "556"} {
			require.NotContains(t, text, hidden, path)
		}
	}
	_, text := get("/metrics/recent?stream=payroll", bound)
	require.NotContains(t, text, "555")
}

func TestRefusalsAtTheDoorAreCounted(t *testing.T) {
	m, get := serve(t, parts{})
	for _, c := range []struct {
		token  string
		status int
	}{{"wrong", 401}, {"", 401}, {sender, 403}, {slow, 200}, {slow, 429}} {
		status, _ := get("/metrics", c.token)
		require.Equal(t, c.status, status)
	}
	m.Answered(&protocol.Report{Outcome: protocol.Refused, Errors: []protocol.Problem{{Code: protocol.CodeOverloaded}}}, 0, 0)

	_, text := get("/metrics", reader)
	requireLines(t, text, `refusals_total{code="unauthorized"} 2`, `refusals_total{code="rate_limited"} 1`, `refusals_total{code="overloaded"} 1`)
}

func TestHistoryKeepsFiveMinutesAndSumsOne(t *testing.T) {
	m := New()
	for second := range keptSamples + 10 {
		m.Answered(report("a", protocol.Produced, 2), 0, 7*time.Millisecond)
		m.Answered(report("b", protocol.Invalid, second), 0, time.Hour)
		m.takeSample(time.Unix(int64(second), 0), time.Second)
	}
	all := func(string) bool { return true }
	r := m.history.recent("", all)
	require.Len(t, r.Points, keptSamples)
	require.EqualValues(t, 10_000, r.Points[0].End)
	require.EqualValues(t, 12, r.Points[0].Records)
	require.Equal(t, map[protocol.Outcome]uint64{protocol.Produced: 60, protocol.Invalid: 60}, r.Minute.Requests)

	a := m.history.recent("a", all).Minute
	require.Equal(t, r.Streams[0], a)
	require.EqualValues(t, 120, a.Records)
	require.InDelta(t, 7.5, *a.P50, 0.001) // the middle of its bucket
	require.InDelta(t, 600_000, *r.Streams[1].P99, 0.001)
}

func TestCountingAllocatesNothing(t *testing.T) {
	m, known, unknown := New(), report("orders", protocol.Produced, 1), report("invented", protocol.Ignored, 1)
	require.Zero(t, testing.AllocsPerRun(100, func() {
		m.Answered(known, time.Millisecond, time.Second)
		m.Answered(unknown, 0, time.Second)
		m.Delivered(time.Second)
		m.Refused("unauthorized")
	}))
}

func BenchmarkAnswered(b *testing.B) {
	m, r := New(), report("orders", protocol.Produced, 1)
	for b.Loop() {
		m.Answered(r, 20*time.Microsecond, 2*time.Millisecond)
	}
}

// BenchmarkRecent is the console's poll at its dearest: every stream busy in every second.
func BenchmarkRecent(b *testing.B) {
	m := New()
	for range keptSamples {
		for i := range maxLabels {
			m.Answered(report(fmt.Sprint("s", i), protocol.Produced, 1), 0, time.Millisecond)
		}
		m.takeSample(time.Now(), time.Second)
	}
	for b.Loop() {
		m.history.recent("", func(string) bool { return true })
	}
}
