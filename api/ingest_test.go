package api

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
)

const asLines = "Content-Type: application/x-ndjson; charset=utf-8"

func TestBodiesAreSplitIntoRecords(t *testing.T) {
	s := newSite(t, Config{})
	require.JSONEq(t, `{"id":"`+someID.String()+`","stream":"orders","ack":"replicated","outcome":"produced","records":1,
		"ingestors":{"default":{"outcome":"produced","delivery":"delivered","offsets":[{"partition":3,"first":41,"count":1}],
		"schemas":[{"subject":"orders-value","version":1,"id":1}]}}}`, s.do("POST /v1/ingest/orders", `{"a":1}`).is(200).body)

	s.do("POST /v1/ingest/orders", "\ufeff[1,{}] 9007199254740993\r\n\r\n\"x\"", "Content-Type: text/plain").is(200)
	require.Equal(t, []string{"1", "{}", "9007199254740993", `"x"`}, dataOf(s.engine.last(t)))
	s.do("POST /v1/ingest/orders", "[1,2]\r\n\n{broken\n", asLines).is(200)
	require.Equal(t, []string{"[1,2]", "{broken"}, dataOf(s.engine.last(t)))

	for _, empty := range []string{"", " \n", "[]"} {
		s.do("POST /v1/ingest/orders", empty).fails(400, "empty_body", "no records")
	}
	open := s.do("POST /v1/ingest/orders?on_invalid=skip", `[{"a":"\""},{"a":"x},{"b":1},{}]`).fails(400, "malformed_json", "not closed").report()
	require.Equal(t, new(1), open.Errors[0].Record)
	report := s.do("POST /v1/ingest/orders", "{}\n{\"a\":").fails(400, "malformed_json", "line 2").report()
	require.Equal(t, protocol.Refused, report.Outcome)
	require.Equal(t, 1, *report.Errors[0].Record)
	require.Len(t, s.engine.submitted, 3)
	require.Len(t, s.engine.refused, 5)
}

func TestHeadersAndParametersSayTheSame(t *testing.T) {
	s := newSite(t, Config{})
	want := protocol.Metadata{
		Stream: "orders", Ack: protocol.Persisted, Validation: protocol.Relaxed, Encoding: protocol.AvroJSON,
		OnInvalid: protocol.Skip, KeyPaths: []string{"geo.country", "id"}, TimestampPath: "at", Schema: "o@2",
		Meta: []protocol.Header{{Name: "a", Value: "é &"}, {Name: "region", Value: "eu"}},
	}
	s.do("POST /v1/ingest", "{}", "Headgate-Stream: orders", "headgate-ack: PERSISTED", "Headgate-Validation: relaxed",
		"Headgate-Encoding: avro-json", "Headgate-On-Invalid: skip", "Headgate-Key-Path: geo.country, id", "Headgate-Envelope: none",
		"Headgate-Timestamp-Path: at", "Headgate-Schema: o@2", "Headgate-Meta-Region: eu", "Headgate-Meta-A: é &", "Headgate-Timeout: 2s").is(200)
	s.do("POST /v1/ingest?stream=orders&ack=persisted&validation=Relaxed&encoding=avro-json&on_invalid=skip&key_path=geo.country,id"+
		"&timestamp_path=at&schema=o%402&meta.Region=eu&meta.a=%C3%A9+%26&timeout=2s&&token=unused", "{}").is(200)
	for _, r := range s.engine.submitted {
		require.Equal(t, want, r.Metadata)
		require.Equal(t, 2*time.Second, r.Timeout)
	}
}

func TestBadMetadataIsRefusedByName(t *testing.T) {
	s := newSite(t, Config{})
	for _, c := range []struct{ path, header, code, mention string }{
		{"/s", "Headgate-Akc: noack", "unknown_metadata", `"Headgate-Akc"; did you mean "Headgate-Ack"`},
		{"/s?keypath=id", "A: b", "unknown_metadata", `"keypath"; did you mean "key_path"`},
		{"/s", "Headgate-Ack: all", "bad_metadata", "Headgate-Ack: \"all\" is not one of replicated"},
		{"/s?ack=noack", "Headgate-Ack: persisted", "bad_metadata", "twice"},
		{"/s?meta.a=1&meta.A=2", "A: b", "bad_metadata", "twice"},
		{"/s?key=", "A: b", "bad_metadata", "empty"},
		{"/s?key=a&key_path=b", "A: b", "bad_metadata", "not both"},
		{"/s?key_path=a,,b", "A: b", "bad_metadata", "empty"},
		{"/s?timeout=0s", "A: b", "bad_metadata", "positive duration"},
		{"/s?timeout=1h", "A: b", "bad_metadata", "max_timeout"},
		{"/s?preview=true", "A: b", "bad_metadata", "/v1/validate"},
		{"/s?meta.a=%ff", "A: b", "bad_metadata", "UTF-8"},
		{"/s?meta.=1", "A: b", "bad_metadata", "a name must be"},
		{"/s?key=%zz", "A: b", "bad_metadata", "query"},
		{"/s", "Headgate-Meta-Headgate-Id: x", "bad_metadata", "server's own"},
		{"/s", "Idempotency-Key: " + strings.Repeat("k", 1025), "bad_metadata", "1024"},
		{"/s?key=" + strings.Repeat("k", 9000), "A: b", "metadata_too_large", "max_meta_bytes"},
		{"", "A: b", "bad_stream", "name a stream"},
		{"/_catalog", "A: b", "bad_stream", "not a valid name"},
		{"/a%2Fb", "A: b", "bad_stream", "not a valid name"},
	} {
		s.do("POST /v1/ingest"+c.path, "{}", c.header).fails(400, c.code, c.mention)
	}
	var many strings.Builder
	for i := range maxMetaItems + 1 {
		many.WriteString("&meta." + strings.Repeat("m", i+1))
	}
	s.do("POST /v1/ingest/s?"+many.String(), "{}").fails(400, "bad_metadata", "64 items")
	require.Empty(t, s.engine.submitted)
	for _, m := range s.engine.refused {
		require.Contains(t, []string{"s", ""}, m.Stream)
	}
}

func TestDefaultsLieUnderTheSender(t *testing.T) {
	s := newSite(t, Config{
		Defaults: Defaults{Ack: new(protocol.Persisted), Validation: new(protocol.Relaxed), Meta: map[string]string{"dc": "a", "Via": "server"}},
		Tokens: []Token{{Name: "web", Token: "w", Can: []Scope{CanIngest}, Defaults: Defaults{
			Stream: "clicks", Ack: new(protocol.NoAck), KeyPath: protocol.Paths{"id"}, Meta: map[string]string{"via": "web"},
		}}},
	})
	s.do("POST /v1/ingest/orders?token=w&ack=replicated&key=k&meta.dc=b", "{}").is(200)
	require.Equal(t, protocol.Metadata{
		Stream: "orders", Validation: protocol.Relaxed, Key: []byte("k"), Principal: "web",
		Meta: []protocol.Header{{Name: "dc", Value: "b"}, {Name: "via", Value: "web"}},
	}, s.engine.last(t).Metadata)
	s.do("POST /v1/ingest?token=w", "{}").is(200)
	require.Equal(t, protocol.Metadata{
		Stream: "clicks", Ack: protocol.NoAck, Validation: protocol.Relaxed, KeyPaths: []string{"id"}, Principal: "web",
		Meta: []protocol.Header{{Name: "dc", Value: "a"}, {Name: "via", Value: "web"}},
	}, s.engine.last(t).Metadata)
}

func TestTraceContextIsPassedOn(t *testing.T) {
	s := newSite(t, Config{})
	parent := "00-" + strings.Repeat("ab", 16) + "-" + strings.Repeat("cd", 8) + "-01"
	s.do("POST /v1/ingest/s", "{}", "traceparent: "+parent, "tracestate: a=1").is(200)
	require.Equal(t, []protocol.Header{{Name: "traceparent", Value: parent}, {Name: "tracestate", Value: "a=1"}}, s.engine.last(t).Meta)
	s.do("POST /v1/ingest/s", "{}", "traceparent: nonsense").is(200)
	require.Empty(t, s.engine.last(t).Meta)
}

func TestStatusFollowsOutcomeAndCode(t *testing.T) {
	s := newSite(t, Config{})
	for _, c := range []struct {
		outcome protocol.Outcome
		code    string
		status  int
	}{
		{protocol.Produced, "", 200}, {protocol.Valid, "", 200}, {protocol.Accepted, "", 202},
		{protocol.Partial, "wrong_type", 207}, {protocol.Partial, protocol.CodeRefusedByStore, 502},
		{protocol.Ignored, protocol.CodeNoSchema, 404}, {protocol.Invalid, "wrong_type", 422},
		{protocol.NotProduced, protocol.CodeRefusedByStore, 502}, {protocol.NotProduced, protocol.CodeTimeout, 503},
		{protocol.NotProduced, protocol.CodeInternal, 503}, {protocol.Unknown, protocol.CodeTimeout, 504},
		{protocol.Refused, protocol.CodeOverloaded, 429}, {protocol.Refused, protocol.CodeIdempotencyConflict, 409},
	} {
		s.engine.submit = func(r *protocol.Request) *protocol.Report {
			report := produced(r)
			if report.Outcome = c.outcome; c.code != "" {
				report.Errors = []protocol.Problem{{Code: c.code, Message: "because"}}
			}
			return report
		}
		a := s.do("POST /v1/ingest/s", "{}").is(c.status)
		require.Equal(t, c.outcome, a.report().Outcome)
		require.Equal(t, c.status == 429 || c.status == 503, a.header.Get("Retry-After") != "")
	}
	s.engine.notReady = protocol.Problemf(protocol.CodeDraining, "stopping")
	require.Equal(t, protocol.NotProduced, s.do("POST /v1/ingest/s", "{}").fails(503, "draining", "stopping").report().Outcome)
}

func TestDeleteNeedsAKey(t *testing.T) {
	s := newSite(t, Config{})
	s.do("DELETE /v1/ingest/s?key=k", "").is(200)
	require.Equal(t, []protocol.Event{{Op: protocol.Delete}}, s.engine.last(t).Events)
	s.do("DELETE /v1/ingest/s?key_path=id", `{"id":1}`).is(200)
	require.Equal(t, []protocol.Event{{Op: protocol.Delete, Data: []byte(`{"id":1}`)}}, s.engine.last(t).Events)
	s.do("DELETE /v1/ingest/s", "").fails(400, "no_key", "Headgate-Key")
	s.do("DELETE /v1/ingest/s?key_path=id", "").fails(400, "no_key", "Headgate-Key")
	s.do("DELETE /v1/ingest/s?envelope=data-event", `{"id":1}`).fails(400, "bad_metadata", "envelope")

	s.do("POST /v1/ingest/s", "{}").is(200)
	require.Equal(t, protocol.Add, s.engine.last(t).Events[0].Op, "a pooled event kept its operation")
}

func TestValidateIsADryRun(t *testing.T) {
	s := newSite(t, Config{})
	s.do("POST /v1/validate/s?preview=true", "{}").is(200)
	require.True(t, s.engine.last(t).DryRun && s.engine.last(t).Preview)
	s.do("POST /v1/ingest/s", "{}").is(200)
	require.False(t, s.engine.last(t).DryRun)
}

func TestBodyHashTellsRequestsApart(t *testing.T) {
	s := newSite(t, Config{})
	hash := func(call, body string, headers ...string) uint64 {
		s.do(call, body, append(headers, "Idempotency-Key: once")...).is(200)
		require.Equal(t, "once", s.engine.last(t).IdempotencyKey)
		return s.engine.last(t).BodyHash
	}
	plain := hash("POST /v1/ingest/s", "{}")
	require.Equal(t, plain, hash("POST /v1/ingest/s", gzipped("{}"), "Content-Encoding: gzip"))
	require.NotEqual(t, plain, hash("POST /v1/ingest/s", "1"))
	require.NotEqual(t, plain, hash("DELETE /v1/ingest/s", "{}"))
}

func TestEnvelopesAreOpenedAndCountedAsSent(t *testing.T) {
	s := newSite(t, Config{})
	s.engine.submit = func(r *protocol.Request) *protocol.Report {
		return &protocol.Report{Outcome: protocol.Invalid, Records: len(r.Events), Errors: []protocol.Problem{{Record: new(1), Code: "wrong_type"}}}
	}
	report := s.do("POST /v1/ingest/s?envelope=data-event", `{"type":"skip"} {"type":"add","data":{"id":1}} {"type":"delete","id":2}`).is(422).report()
	require.Equal(t, []int{3, 1, 2}, []int{report.Records, report.Filtered, *report.Errors[0].Record})
	r := s.engine.last(t)
	require.Equal(t, protocol.NoEnvelope, r.Envelope)
	require.Equal(t, []string{"id"}, r.KeyPaths)
	require.Equal(t, []protocol.Op{protocol.Add, protocol.Delete}, []protocol.Op{r.Events[0].Op, r.Events[1].Op})
}

func TestRetainedEventsAreNotReused(t *testing.T) {
	s := newSite(t, Config{})
	var held [][]protocol.Event
	s.engine.submit = func(r *protocol.Request) *protocol.Report {
		held, r.Retained = append(held, r.Events), true
		return produced(r)
	}
	for i := range 20 {
		s.do("POST /v1/ingest/s", strings.Repeat("1", i+1)+"2").is(200)
	}
	for i, events := range held {
		require.Equal(t, strings.Repeat("1", i+1)+"2", string(events[0].Data))
	}
}

func TestAppendedReportEqualsEncodingJSON(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	rarely := func() bool { return random.IntN(12) == 0 }
	name := func() string {
		if rarely() {
			return []string{"", `a"b`, "<a>", "é", "a\n", `a\`, "a&b"}[random.IntN(7)]
		}
		return "orders/eu-1"
	}
	appended := 0
	for range 5000 {
		r := &protocol.Report{ID: someID, Stream: name(), Ack: protocol.Ack(random.IntN(3)), Outcome: protocol.Accepted, Records: random.IntN(1e6), Filtered: random.IntN(2)}
		in := protocol.IngestorReport{Name: name(), Outcome: protocol.Produced, Delivery: []protocol.Delivery{"", protocol.Pending}[random.IntN(2)]}
		for range random.IntN(3) {
			in.Offsets = append(in.Offsets, protocol.Range{Partition: random.Int32(), First: random.Int64() - 1<<62, Count: random.IntN(9)})
		}
		for range random.IntN(3) {
			in.Schemas = append(in.Schemas, protocol.SchemaRef{Subject: name(), Version: random.IntN(9), ID: random.IntN(9)})
		}
		r.Ingestors = protocol.IngestorReports{in}
		for _, change := range []func(){
			func() { r.ID = protocol.ID{} }, func() { r.Repeat = true }, func() { r.Skipped = 1 }, func() { r.Ingestors = nil },
			func() { r.Ingestors = append(r.Ingestors, protocol.IngestorReport{Name: "tap"}) },
			func() { r.Errors = make([]protocol.Problem, 1) }, func() { r.DroppedFields = []string{"a"} },
			func() { r.Preview = make([]protocol.Previewed, 1) }, func() { r.Timeline = make([]protocol.Moment, 1) },
			func() { r.At = time.Unix(1, 0) }, func() { r.Millis = 1 }, func() { r.Node = "a" },
		} {
			if rarely() {
				change()
			}
		}
		if got, ok := appendReport(nil, r); ok {
			want, err := json.Marshal(r)
			require.NoError(t, err)
			require.Equal(t, string(want)+"\n", string(got))
			appended++
		}
	}
	require.Greater(t, appended, 1000)
}
