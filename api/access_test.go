package api

import (
	"crypto/hmac"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/stretchr/testify/require"

	"headgate/protocol"
)

// guarded has one token for each case. Its secret is its name followed by "-secret".
func guarded(t *testing.T) *site {
	t.Helper()
	web := []string{"web.*"}
	tokens := []Token{
		{Name: "ingest", Can: []Scope{CanIngest}},
		{Name: "delete", Can: []Scope{CanDelete}},
		{Name: "read", Can: []Scope{CanRead}},
		{Name: "admin", Can: []Scope{CanAdmin}},
		{Name: "web", Can: []Scope{CanIngest, CanRead}, Streams: web, Origins: []string{"https://*.example.com"}},
		{Name: "web-admin", Can: []Scope{CanAdmin}, Streams: web},
		{Name: "slow", Can: []Scope{CanIngest}, Rate: 0.001, Burst: 2},
		{Name: "github", Can: []Scope{CanIngest}, HMAC: &HMAC{Secret: "It's a Secret to Everybody"}},
		{Name: "shop", Can: []Scope{CanIngest}, HMAC: &HMAC{Secret: "k", Header: "X-Shop", Algorithm: "sha512", Encoding: "base64"}},
	}
	for i := range tokens {
		tokens[i].Token = tokens[i].Name + "-secret"
	}
	return newSite(t, Config{Tokens: tokens})
}

func as(name string) string { return "Authorization: Bearer " + name + "-secret" }

func TestTokenIsTakenThreeWays(t *testing.T) {
	s := guarded(t)
	s.do("POST /v1/ingest/s", "{}", "Authorization: bearer ingest-secret").is(200)
	s.do("POST /v1/ingest/s", "{}", "Authorization: Basic "+base64.StdEncoding.EncodeToString([]byte("any:ingest-secret"))).is(200)
	s.do("POST /v1/ingest/s?token=ingest-secret", "{}").is(200)
	require.Equal(t, "ingest", s.engine.last(t).Principal)

	for _, wrong := range []string{"ingest-secre", "ingest-secret2", "INGEST-SECRET"} {
		a := s.do("POST /v1/ingest/s?token="+wrong, "{}").fails(401, "unauthorized", "not one of")
		require.NotEmpty(t, a.header.Get("WWW-Authenticate"))
		require.Equal(t, protocol.Refused, a.report().Outcome)
		require.NotContains(t, a.body, wrong)
	}
	require.Empty(t, s.engine.refused, "strangers must not fill the log of requests")
}

func TestEveryRouteNeedsItsScope(t *testing.T) {
	s := guarded(t)
	for _, route := range s.door.router.Routes() {
		if !strings.HasPrefix(route.Path, "/v1/") {
			s.do(route.Method+" "+route.Path, "").is(200)
			continue
		}
		call := route.Method + " " + strings.NewReplacer(":id", someID.String(), ":", "").Replace(route.Path)
		need, headers := "admin", []string{"Headgate-Stream: s"}
		switch sending := strings.HasPrefix(route.Path+"/", "/v1/ingest/") || strings.HasPrefix(route.Path, "/v1/validate"); {
		case sending && route.Method == http.MethodPost:
			need = "ingest"
		case sending:
			need = "delete"
		case route.Method == http.MethodGet:
			need = "read"
		}
		s.do(call, "", headers...).fails(401, "unauthorized", "needs a token")
		for _, token := range []string{"ingest", "delete", "read", "admin"} {
			a := s.do(call, "", append(headers, as(token))...)
			if token != need && token != "admin" && route.Path != "/v1/requests/:id" {
				a.fails(403, "forbidden", "lacks the "+need)
			} else {
				require.NotContains(t, []int{401, 403}, a.status, call)
			}
		}
	}
}

func TestStreamsBoundWhatATokenSends(t *testing.T) {
	s := guarded(t)
	s.do("POST /v1/ingest/web.clicks", "{}", as("web")).is(200)
	s.do("POST /v1/ingest/orders", "{}", as("web")).fails(403, "forbidden", `"orders"`)
	s.do("POST /v1/ingest/web.clicks", "{}", as("web"), "Headgate-Stream: orders").fails(403, "forbidden", `"orders"`)
	s.do("POST /v1/validate/web.clicks?stream=orders", "{}", as("web-admin")).fails(403, "forbidden", `"orders"`)

	deletes := `{"type":"skip"} {"id":1} {"type":"delete","id":1}`
	refusal := s.do("POST /v1/ingest/web.clicks?envelope=data-event", deletes, as("web")).fails(403, "forbidden", "lacks the delete")
	require.Equal(t, 2, *refusal.report().Errors[0].Record)
	tombstone := protocol.Event{Op: protocol.Delete, Key: []byte("k")}
	s.do("POST /v1/ingest/web.clicks?envelope=event", string(tombstone.Dump(nil, nil, someID)), as("web")).fails(403, "forbidden", "lacks the delete")
	require.Len(t, s.engine.submitted, 1)
	s.do("POST /v1/ingest/web.clicks?envelope=data-event", deletes, as("web-admin")).is(200)

	web := s.door.callers[4]
	r := web.NewRequest("web.clicks")
	r.Events = []protocol.Event{{Stream: "web.other"}, {Stream: "orders"}}
	report := s.door.Submit(t.Context(), web, &Body{}, r)
	require.Equal(t, 403, Status(report))
	require.Equal(t, 1, *report.Errors[0].Record)
}

func TestStreamsBoundWhatATokenSees(t *testing.T) {
	s := guarded(t)
	s.engine.reports = []*protocol.Report{
		{ID: someID, Stream: "orders", Outcome: protocol.Produced, Principal: "ingest"},
		{Stream: "web.clicks", Outcome: protocol.Produced},
	}
	s.engine.gateways = []protocol.GatewayStatus{{Name: "o", Stream: "orders", State: "running"}, {Name: "w", Stream: "web.clicks", State: "running"}}
	s.engine.ingestors = []protocol.IngestorInfo{
		{IngestorSpec: protocol.IngestorSpec{Name: "o", Match: protocol.Match{Stream: "orders*"}}, Source: "config"},
		{IngestorSpec: protocol.IngestorSpec{Name: "w", Match: protocol.Match{Stream: "web.c*"}, Options: []byte(`{"password":"hunter2"}`)}, Source: "config"},
	}
	for _, path := range []string{"requests", "streams", "transports", "gateways", "status", "ingestors", "dead-letters"} {
		require.Contains(t, s.do("GET /v1/"+path, "", as("read")).is(200).body, "orders", path)
		seen := s.do("GET /v1/"+path, "", as("web")).is(200).body
		require.Contains(t, seen, "web.c", path)
		require.NotContains(t, seen, "orders", path)
	}
	require.NotContains(t, s.do("GET /v1/ingestors/w", "", as("read")).is(200).body, "hunter2")
	require.Contains(t, s.do("GET /v1/ingestors/w", "", as("admin")).is(200).body, "hunter2")
	s.do("GET /v1/streams/orders/records", "", as("web")).fails(403, "forbidden", `"orders"`)

	for token, status := range map[string]int{"ingest": 200, "read": 200, "delete": 404, "web": 404} {
		s.do("GET /v1/requests/"+someID.String(), "", as(token)).is(status)
	}

	s.do("POST /v1/drain", "", as("web-admin")).fails(403, "forbidden", "affects them all")
	s.do("PUT /v1/ingestors/x", "{}", as("web-admin")).fails(403, "forbidden", "affects them all")
	s.do("POST /v1/gateways/o/pause", "", as("web-admin")).is(404)
	s.do("POST /v1/gateways/w/pause", "", as("web-admin")).is(200)
	s.do("DELETE /v1/dead-letters?stream=orders", "", as("web-admin")).is(403)
	s.do("DELETE /v1/dead-letters?all=true", "", as("web-admin")).is(200)
	require.False(t, s.engine.filters[len(s.engine.filters)-1].Allow("orders"))
}

func TestRateLimit(t *testing.T) {
	s := guarded(t)
	s.do("POST /v1/ingest/s", "{}", as("slow")).is(200)
	s.do("POST /v1/ingest/s", "{}", as("slow")).is(200)
	a := s.do("POST /v1/ingest/s", "{}", as("slow")).fails(429, "rate_limited", "0.001 requests a second")
	require.Equal(t, "1000", a.header.Get("Retry-After"))
	s.do("POST /v1/ingest/s", "{}", as("ingest")).is(200)
}

func TestSignedWebhooks(t *testing.T) {
	s := guarded(t)
	// The example in GitHub's guide to validating webhook deliveries.
	signature := "X-Hub-Signature-256: sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
	s.do("POST /v1/ingest/s", "Hello, World!", as("github"), asLines, signature).is(200)
	s.do("POST /v1/ingest/s", "Hello, World?", as("github"), asLines, signature).fails(401, "bad_signature", "does not match")
	s.do("POST /v1/ingest/s", "{}", as("github")).fails(401, "bad_signature", "X-Hub-Signature-256")
	s.do("GET /v1/requests/x", "", as("github"), "Connection: upgrade", "Upgrade: websocket").fails(403, "forbidden", "WebSocket")

	mac := hmac.New(sha512.New, []byte("k"))
	mac.Write([]byte(gzipped("{}")))
	s.do("POST /v1/ingest/s", gzipped("{}"), as("shop"), "Content-Encoding: gzip", "X-Shop: "+base64.StdEncoding.EncodeToString(mac.Sum(nil))).is(200)
	require.Len(t, s.engine.submitted, 2)
}

func TestOriginsOfTokens(t *testing.T) {
	s := guarded(t)
	const app = "https://app.example.com"
	preflight := s.do("OPTIONS /v1/ingest/web.clicks", "", "Origin: "+app, "Access-Control-Request-Method: POST", "Access-Control-Request-Headers: authorization").is(204)
	require.Equal(t, app, preflight.header.Get("Access-Control-Allow-Origin"))
	require.Equal(t, "authorization", preflight.header.Get("Access-Control-Allow-Headers"))
	require.Equal(t, app, s.do("POST /v1/ingest/web.clicks", "{}", as("web"), "Origin: "+app).is(200).header.Get("Access-Control-Allow-Origin"))

	s.do("POST /v1/ingest/s", "{}", as("admin"), "Origin: "+app).fails(403, "foreign_origin", `"admin"`)
	other := s.do("POST /v1/ingest/web.clicks", "{}", as("web"), "Origin: https://example.com.test").fails(403, "foreign_origin", "example.com.test")
	require.Empty(t, other.header.Get("Access-Control-Allow-Origin"))
	s.do("POST /v1/ingest/s", "{}", as("admin"), "Host: headgate.test", "Origin: https://headgate.test").is(200)
}

func TestPagesCannotReachAServerWithoutTokens(t *testing.T) {
	s := newSite(t, Config{})
	for _, host := range []string{"localhost:8080", "LOCALHOST", "127.0.0.1", "[::1]:8080"} {
		s.do("GET /v1/status", "", "Host: "+host, "Origin: http://"+host).is(200)
	}
	for _, host := range []string{"other.test", "localhost.other.test:8080", "127.0.0.1.other.test"} {
		s.do("GET /v1/status", "", "Host: "+host, "Sec-Fetch-Site: same-origin").fails(403, "foreign_host", "--no-auth")
	}
	open := newSite(t, Config{NoAuth: true})
	open.do("GET /v1/status", "", "Host: other.test").is(200)
	for _, origin := range []string{"https://other.test", "null", "http://127.0.0.1:1"} {
		s.do("POST /v1/ingest/s", "{}", "Origin: "+origin).fails(403, "foreign_origin", origin)
		open.do("POST /v1/drain", "", "Origin: "+origin).fails(403, "foreign_origin", origin)
	}
	require.Empty(t, s.engine.submitted)
	require.False(t, open.engine.drained)
}

func TestPanicIsLoggedWithoutSecrets(t *testing.T) {
	s := guarded(t)
	s.door.Router().GET("/mounted/boom", func(*gin.Context) { panic("a payload-secret") })
	s.door.ShapeErrors("/mounted", func(c *gin.Context, r *Refusal) { c.String(r.Status, "shaped "+r.Code) })
	require.Equal(t, "shaped internal", s.do("GET /mounted/boom?token=admin-secret", "", as("admin")).is(500).body)
	require.Equal(t, "shaped not_found", s.do("GET /mounted/other", "").is(404).body)
	require.Contains(t, s.log.String(), "/mounted/boom")
	require.NotContains(t, s.log.String()+fmt.Sprint(s.door.config.Tokens), "-secret")
}

func TestConfigFaultsHavePaths(t *testing.T) {
	_, err := New(Config{
		Tokens: []Token{
			{Name: "a", Token: "same", Can: []Scope{"write"}, Streams: []string{}, Origins: []string{"example.com"}, Burst: 1},
			{Name: "b", Token: "same", Can: []Scope{CanRead}, HMAC: &HMAC{Algorithm: "md5", Encoding: "morse"}},
			{Name: "b", Token: "a b", Rate: -1, Defaults: Defaults{Stream: "_x"}},
		},
		Defaults: Defaults{Meta: map[string]string{"a b": "c"}},
		Limits:   Limits{MaxRecords: -1},
	})
	var paths []string
	for _, cause := range protocol.Causes(err) {
		paths = append(paths, protocol.AsProblem(cause, "").Path)
	}
	require.Equal(t, []string{
		"tokens[0].can[0]", "tokens[0].streams", "tokens[0].origins[0]", "tokens[0].burst",
		"tokens[1].can[0]", "tokens[1].hmac.secret", "tokens[1].hmac.algorithm", "tokens[1].hmac.encoding", "tokens[1].token",
		"tokens[2].token", "tokens[2].can", "tokens[2].rate", "tokens[2].defaults.stream", "tokens[2].name",
		"defaults.meta.a b", "max_records",
	}, paths)
}
