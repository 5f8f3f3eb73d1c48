package api

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"headgate/api/client"
	"headgate/protocol"
)

func TestRequestsAreListedAndAwaited(t *testing.T) {
	s := newSite(t, Config{})
	require.Empty(t, s.do("GET /v1/requests", "").list("stream"))
	s.engine.reports = []*protocol.Report{
		{ID: someID, Stream: "a", Outcome: protocol.Accepted, Ingestors: protocol.IngestorReports{{Name: "default", Outcome: protocol.Accepted, Delivery: protocol.Pending}}},
		{Stream: "b", Outcome: protocol.Invalid},
		{Stream: "c", Outcome: protocol.Invalid},
	}
	require.Equal(t, []string{"a"}, s.do("GET /v1/requests?stream=a", "").list("stream"))
	s.do("GET /v1/requests?outcome=lost", "").fails(400, "bad_parameter", "not_produced")
	recent, err := s.client().Requests(t.Context(), client.RequestFilter{Outcome: "INVALID"}, 1)
	require.NoError(t, err)
	require.Equal(t, s.engine.reports[1:2], recent)

	for wait, pending := range map[time.Duration]bool{0: true, time.Second: false} {
		report, err := s.client().Request(t.Context(), someID, wait)
		require.NoError(t, err)
		require.Equal(t, pending, report.Pending())
	}
	s.do("GET /v1/requests/"+someID.String()+"?wait=1h", "").fails(400, "bad_parameter", "up to 5m")
	s.do("GET /v1/requests/nonsense", "").fails(404, "not_found", "UUID")
}

func TestDeadLetterChangesMustSayWhich(t *testing.T) {
	s := newSite(t, Config{})
	for _, call := range []string{"DELETE /v1/dead-letters", "POST /v1/dead-letters/replay"} {
		s.do(call, "").fails(400, "bad_parameter", "all=true")
		s.do(call+"?all=false", "").fails(400, "bad_parameter", "all=true")
		s.do(call+"?code=x&steam=orders", "").fails(400, "bad_parameter", `did you mean "stream"`)
		s.do(call+"?code=x&stream=", "").fails(400, "bad_parameter", "stream")
		s.do(call+"?code=x&code=y", "").fails(400, "bad_parameter", "twice")
		s.do(call+"?code=x&since=yesterday", "").fails(400, "bad_parameter", "since")
		s.do(call+"?code=x&id=7", "").fails(400, "bad_parameter", "id")
	}
	require.Empty(t, s.engine.filters)
	require.Contains(t, s.do("DELETE /v1/dead-letters?dry_run", "").is(200).body, `"dry_run":true`)

	c := s.client()
	result, err := c.ReplayDeadLetters(t.Context(), client.DeadLetterFilter{Stream: "s", Code: "c", Ingestor: "i", ID: someID.String(), Since: "2026-01-31T08:00:00Z"}, false)
	require.NoError(t, err)
	require.Equal(t, protocol.DeadLetterResult{Matched: 2, Replayed: 2}, result)
	require.Equal(t, protocol.DeadLetterFilter{Stream: "s", Code: "c", Ingestor: "i", ID: someID, Since: time.Date(2026, 1, 31, 8, 0, 0, 0, time.UTC)}, s.engine.filters[1])
	result, err = c.DropDeadLetters(t.Context(), client.DeadLetterFilter{Since: "2h"}, false)
	require.NoError(t, err)
	require.Equal(t, 2, result.Dropped)
	require.WithinDuration(t, time.Now().Add(-2*time.Hour), s.engine.filters[2].Since, time.Minute)

	dumps := 0
	require.NoError(t, c.DeadLetters(t.Context(), client.DeadLetterFilter{}, func([]byte) error { dumps++; return nil }))
	require.Equal(t, 2, dumps)
	require.JSONEq(t, `{"data":"orders"}`, s.do("GET /v1/dead-letters?limit=1", "").is(200).body)
}

func TestIngestorsAreRegistered(t *testing.T) {
	s := newSite(t, Config{})
	require.JSONEq(t, `{"name":"eu","match":{"stream":"o*"},"key":["id"],"created":true,"taken_over":["orders"]}`,
		s.do("PUT /v1/ingestors/eu", `{"match":{"stream":"o*"},"key":"id"}`).is(201).body)
	s.do("PUT /v1/ingestors/eu", s.do("GET /v1/ingestors/eu", "").is(200).body).is(200)
	require.Equal(t, []string{"eu"}, s.do("GET /v1/ingestors", "").list("name"))

	require.Len(t, s.do("PUT /v1/ingestors/eu", `{"mach":{},"format":"xml"}`).fails(400, "invalid_spec", "mach").report().Errors, 2)
	s.do("PUT /v1/ingestors/eu", `{"name":"us"}`).fails(400, "invalid_spec", `"us"`)
	s.do("PUT /v1/ingestors/eu", ``).fails(400, "invalid_spec", "JSON object")
	s.do("PUT /v1/ingestors/default", `{}`).fails(409, "conflict", "built in")

	c := s.client()
	added, err := c.PutIngestor(t.Context(), protocol.IngestorSpec{Name: "us"})
	require.NoError(t, err)
	require.True(t, added.Created)
	require.NoError(t, c.DeleteIngestor(t.Context(), "eu"))
	require.Equal(t, protocol.CodeNotFound, protocol.AsProblem(c.DeleteIngestor(t.Context(), "eu"), "").Code)
	left, err := c.Ingestors(t.Context())
	require.NoError(t, err)
	require.Equal(t, s.engine.ingestors, left)
	s.do("GET /v1/ingestors/eu", "").fails(404, "not_found", `"eu"`)
}

func TestOperating(t *testing.T) {
	s := newSite(t, Config{Node: "a", Version: "1.2.3"})
	require.Empty(t, s.do("GET /v1/gateways", "").list("name"))
	s.engine.gateways = []protocol.GatewayStatus{{Name: "clicks", State: "running"}}
	c := s.client()
	require.NoError(t, c.PauseGateway(t.Context(), "clicks"))
	require.Equal(t, []string{"paused"}, s.do("GET /v1/gateways", "").list("state"))
	require.NoError(t, c.ResumeGateway(t.Context(), "clicks"))
	s.do("POST /v1/gateways/other/pause", "").fails(404, "not_found", `"other"`)

	require.NoError(t, c.Drain(t.Context()))
	require.True(t, s.engine.drained)
	s.engine.notReady = protocol.Problemf(protocol.CodeJournalFull, "/data is full")
	s.do("GET /readyz", "").fails(503, "journal_full", "/data is full")
	s.do("GET /healthz", "").is(200)
	status, err := c.Status(t.Context())
	require.NoError(t, err)
	require.Equal(t, &client.Status{
		Node: "a", Version: "1.2.3", Started: status.Started, Cause: protocol.Problemf(protocol.CodeJournalFull, "/data is full"),
		Destinations: s.engine.Destinations(), Gateways: []protocol.GatewayStatus{{Name: "clicks", State: "running"}},
	}, status)

	private := guarded(t)
	private.engine.notReady = s.engine.notReady
	require.NotContains(t, private.do("GET /readyz", "").fails(503, "journal_full", "/v1/status").body, "/data")
}

func TestUnknownRoutesAnswerInJSON(t *testing.T) {
	s := newSite(t, Config{})
	s.do("GET /v1/nothing", "").fails(404, "not_found", "/openapi.json")
	s.do("GET /v1/ingest/orders", "").fails(405, "method_not_allowed", "POST")
}
