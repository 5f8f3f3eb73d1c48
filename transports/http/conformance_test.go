package http_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
	transport "headgate/transports/http"
	"headgate/transports/transporttest"
)

// service is a user's service that keeps what it is sent, and skips a batch that it has had.
type service struct {
	mu      sync.Mutex
	stored  map[string][]protocol.Stored
	batches map[string]bool
	refused map[string]string
	down    bool
}

func (s *service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down {
		panic(http.ErrAbortHandler)
	}
	destination, key := r.Header.Get("Headgate-Destination"), r.Header.Get("Idempotency-Key")
	body, err := io.ReadAll(r.Body)
	if err != nil || s.batches[key] {
		return
	}
	var batch []protocol.Stored
	for text := range bytes.Lines(body) {
		var line struct {
			ID      string
			Key     *string
			Headers map[string]string
			Value   *json.RawMessage
		}
		refused := s.refused[destination]
		if json.Unmarshal(text, &line) != nil || refused != "" && bytes.Contains(text, fmt.Appendf(nil, `"text":%q`, refused)) {
			w.WriteHeader(http.StatusUnprocessableEntity)
			return
		}
		stored := protocol.Stored{Headers: []protocol.Header{{Name: protocol.IDHeader, Value: line.ID}}}
		for name, value := range line.Headers {
			stored.Headers = append(stored.Headers, protocol.Header{Name: name, Value: value})
		}
		if line.Key != nil {
			stored.Key = []byte(*line.Key)
		}
		if line.Value != nil {
			stored.Value = *line.Value
		}
		batch = append(batch, stored)
	}
	s.stored[destination], s.batches[key] = append(s.stored[destination], batch...), true
}

func (s *service) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func TestConformance(t *testing.T) {
	s := &service{stored: map[string][]protocol.Stored{}, batches: map[string]bool{}, refused: map[string]string{}}
	server := httptest.NewServer(s)
	defer server.Close()
	transporttest.Run(t, transporttest.Subject{
		ExactlyOnce: true,
		New: func(env protocol.Env) (protocol.Transport, error) {
			return transport.New(env, fmt.Appendf(nil, `{"url": %q}`, server.URL))
		},
		Read: func(_ *testing.T, destination string) (all []protocol.Stored) {
			s.locked(func() { all = s.stored[destination] })
			return all
		},
		Refuse: func(_ *testing.T, destination, text string) { s.locked(func() { s.refused[destination] = text }) },
		Outage: func(*testing.T) func() {
			s.locked(func() { s.down = true })
			return func() { s.locked(func() { s.down = false }) }
		},
	})
}

func open(t *testing.T, options string, args ...any) protocol.Transport {
	made, err := transport.New(protocol.Env{}, fmt.Appendf(nil, options, args...))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, made.Close()) })
	return made
}

func serve(t *testing.T, handler http.HandlerFunc) (url string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// records makes JSON records whose indexes count from 10.
func records(values ...string) []protocol.Record {
	origin, all := &protocol.Origin{Stream: "orders", Format: protocol.JSON}, make([]protocol.Record, len(values))
	for i, value := range values {
		all[i] = protocol.Record{Origin: origin, Value: []byte(value), Index: int32(10 + i)}
	}
	return all
}

func plan(t *testing.T, sink protocol.Sink, records []protocol.Record) *protocol.Round {
	n, note, err := sink.Plan(t.Context(), records)
	require.NoError(t, err)
	return &protocol.Round{Records: records[:n], Results: make([]protocol.Result, n), Note: note}
}
