package api

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/stretchr/testify/require"

	"headgate/protocol"
)

// idleEngine answers with one report, so that only the door is measured.
type idleEngine struct {
	fakeEngine
	report *protocol.Report
}

func (e *idleEngine) Submit(context.Context, *protocol.Request) *protocol.Report { return e.report }

type discard struct {
	header http.Header
	status int
}

func (d *discard) Header() http.Header         { return d.header }
func (d *discard) Write(p []byte) (int, error) { return len(p), nil }
func (d *discard) WriteHeader(status int)      { d.status = status }

func BenchmarkIngest(b *testing.B) {
	const record = `{"id":"order-123456","customer":{"name":"A. Customer","country":"DE"},"items":[{"sku":"a-1","price":12.5,"n":2}],"total":25.0,"at":"2026-01-31T08:00:00Z"}` + "\n"
	engine := &idleEngine{fakeEngine{budget: 1 << 30}, produced(&protocol.Request{Metadata: protocol.Metadata{Stream: "orders"}})}
	open, err := New(Config{Engine: engine})
	require.NoError(b, err)
	private, err := New(Config{Engine: engine, Tokens: []Token{{Name: "a", Token: "secret", Can: []Scope{CanIngest}}}})
	require.NoError(b, err)
	bare := gin.New()
	bare.POST("/v1/ingest/:stream", func(c *gin.Context) {
		_, _ = io.Copy(io.Discard, c.Request.Body)
		c.Data(http.StatusOK, "application/json", []byte("{}"))
	})
	for _, c := range []struct {
		name    string
		handler http.Handler
		query   string
		records int
	}{
		{"bare gin", bare, "", 1},
		{"single", open, "", 1},
		{"single with token and query", private, "?ack=persisted&key_path=id", 1},
		{"batch of 1000", open, "", 1000},
	} {
		b.Run(c.name, func(b *testing.B) {
			text, body := strings.Repeat(record, c.records), new(strings.Reader)
			r := httptest.NewRequestWithContext(b.Context(), http.MethodPost, "http://127.0.0.1:8080/v1/ingest/orders"+c.query, body)
			r.Header = http.Header{"Content-Type": {ndjsonType}, "Authorization": {"Bearer secret"}, "User-Agent": {"bench"}}
			w := &discard{header: http.Header{}}
			b.ReportAllocs()
			for b.Loop() {
				body.Reset(text)
				r.ContentLength = int64(len(text))
				clear(w.header)
				c.handler.ServeHTTP(w, r)
			}
			require.Equal(b, http.StatusOK, w.status)
		})
	}
}
