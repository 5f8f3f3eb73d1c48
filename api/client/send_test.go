package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
)

// script is a server that gives its replies in turn, and then repeats the last.
type script struct {
	mu      sync.Mutex
	replies []http.HandlerFunc
	queries []url.Values
	bodies  []string
}

func (s *script) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // a short body fails the test's comparison
	s.mu.Lock()
	reply := s.replies[min(len(s.bodies), len(s.replies)-1)]
	s.queries, s.bodies = append(s.queries, r.URL.Query()), append(s.bodies, string(body))
	s.mu.Unlock()
	reply(w, r)
}

func play(t *testing.T, options Options, replies ...http.HandlerFunc) (*Client, *script) {
	t.Helper()
	s := &script{replies: replies}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	c, err := New(server.URL+"/", options)
	require.NoError(t, err)
	return c, s
}

func answer(status int, outcome protocol.Outcome) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"outcome":%q,"errors":[{"record":2,"path":"a","code":"c","message":"because"}]}`, outcome)
	}
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func TestSendRetriesUnderOneKey(t *testing.T) {
	c, s := play(t, Options{}, hangUp, answer(503, protocol.NotProduced), answer(429, protocol.Refused), answer(504, protocol.Unknown), answer(200, protocol.Produced))
	options := SendOptions{Ack: new(protocol.Replicated), KeyPaths: []string{"a", "b"}, Meta: map[string]string{"m": "x&y\n"}}
	report, err := c.Send(t.Context(), "s", []byte("1\n"), options)
	require.NoError(t, err)
	require.Equal(t, protocol.Produced, report.Outcome)
	key := s.queries[0].Get("idempotency_key")
	require.NotEmpty(t, key)
	require.Len(t, s.queries, 5)
	for i, query := range s.queries {
		require.Equal(t, url.Values{"idempotency_key": {key}, "ack": {"replicated"}, "key_path": {"a,b"}, "meta.m": {"x&y\n"}}, query)
		require.Equal(t, "1\n", s.bodies[i])
	}
	_, err = c.Send(t.Context(), "s", []byte("1\n"), options)
	require.NoError(t, err)
	require.NotEqual(t, key, s.queries[5].Get("idempotency_key"))
}

func TestSendKeepsTheThreeFatesApart(t *testing.T) {
	page := func(status int) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/login", status) }
	}
	for name, c := range map[string]struct {
		retryFor time.Duration
		replies  []http.HandlerFunc
		unknown  bool
	}{
		"invalid":                     {0, []http.HandlerFunc{answer(422, protocol.Invalid)}, false},
		"refused by the store":        {0, []http.HandlerFunc{answer(502, protocol.Partial)}, false},
		"redirected":                  {0, []http.HandlerFunc{page(302)}, false},
		"not a Headgate server":       {0, []http.HandlerFunc{page(200)}, false},
		"store down":                  {-1, []http.HandlerFunc{answer(503, protocol.NotProduced)}, false},
		"timed out":                   {-1, []http.HandlerFunc{answer(504, protocol.Unknown)}, true},
		"a proxy's error":             {-1, []http.HandlerFunc{page(502)}, true},
		"refused after a reply lost":  {0, []http.HandlerFunc{hangUp, answer(401, protocol.Refused)}, true},
		"refused after a clear delay": {0, []http.HandlerFunc{answer(429, protocol.Refused), answer(401, protocol.Refused)}, false},
	} {
		t.Run(name, func(t *testing.T) {
			client, s := play(t, Options{RetryFor: c.retryFor}, c.replies...)
			_, err := client.Send(t.Context(), "s", []byte("1"), SendOptions{})
			require.ErrorAs(t, err, new(*Error))
			require.Equal(t, c.unknown, errors.Is(err, ErrUnknown))
			require.Len(t, s.bodies, len(c.replies))
		})
	}
}

func TestSendGivesUpAtOnceOnAServerWithoutTLS(t *testing.T) {
	server := httptest.NewServer(answer(200, protocol.Produced))
	defer server.Close()
	c, err := New("https://"+server.Listener.Addr().String(), Options{OnRetry: func(err error, _ time.Duration) { t.Fatal("retried after", err) }})
	require.NoError(t, err)
	_, err = c.Send(t.Context(), "s", []byte("1"), SendOptions{})
	require.ErrorIs(t, err, http.ErrSchemeMismatch)
	require.NotErrorIs(t, err, ErrUnknown)
}

func TestSendHonoursRetryAfterAndItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var waited time.Duration
	c, _ := play(t, Options{OnRetry: func(_ error, wait time.Duration) { waited = wait; cancel() }}, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Retry-After", "30")
		answer(503, protocol.NotProduced)(w, r)
	})
	_, err := c.Send(ctx, "s", []byte("1"), SendOptions{})
	require.ErrorIs(t, err, context.Canceled)
	require.ErrorContains(t, err, "record 2: a: because")
	require.Equal(t, 30*time.Second, waited)
}

func TestNewRefusesWhatIsNotAServersAddress(t *testing.T) {
	for _, address := range []string{"", "localhost:8080", "ftp://localhost", "http://localhost?token=x"} {
		_, err := New(address, Options{})
		require.ErrorContains(t, err, "http://127.0.0.1:8080")
	}
}

func TestBatcherKeepsOrderAndBounds(t *testing.T) {
	c, s := play(t, Options{}, answer(200, protocol.Produced))
	b := c.NewBatcher(t.Context(), "s", BatchOptions{MaxRecords: 2, MaxBytes: 12, Linger: time.Hour})
	for _, record := range []any{1, 2, 3, json.RawMessage("{\n\"a\": \"<\"}"), 5} {
		require.NoError(t, b.Add(record))
	}
	require.Error(t, b.Add(json.RawMessage("{")))
	require.NoError(t, b.Flush())
	require.Equal(t, []string{"1\n2\n", "3\n{\"a\":\"<\"}\n", "5\n"}, s.bodies)
}

func TestBatcherHandsBackABatchThatFailedInTheBackground(t *testing.T) {
	failed := make(chan struct{})
	c, s := play(t, Options{}, func(w http.ResponseWriter, r *http.Request) {
		close(failed)
		answer(422, protocol.Invalid)(w, r)
	}, answer(200, protocol.Produced))
	reports := make(chan *protocol.Report, 1)
	b := c.NewBatcher(t.Context(), "s", BatchOptions{Linger: time.Millisecond, OnReport: func(r *protocol.Report) { reports <- r }})
	require.NoError(t, b.Add(1))
	<-failed
	var batch *BatchError
	require.ErrorAs(t, b.Add(2), &batch)
	require.Equal(t, "1\n", string(batch.Records))
	require.Equal(t, s.queries[0].Get("idempotency_key"), batch.IdempotencyKey)

	require.NoError(t, b.Add(2))
	require.Equal(t, protocol.Produced, (<-reports).Outcome)
	require.NoError(t, b.Flush())
	require.Equal(t, []string{"1\n", "2\n"}, s.bodies)
}

func TestAFailedSendQuotesNeitherPasswordNorKey(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(hangUp))
	defer server.Close()
	c, err := New("http://ann:s3cret@"+server.Listener.Addr().String(), Options{RetryFor: -1})
	require.NoError(t, err)
	_, err = c.Send(t.Context(), "s", []byte("1"), SendOptions{Key: "s3cret"})
	require.ErrorContains(t, err, server.Listener.Addr().String())
	require.NotContains(t, err.Error(), "s3cret")
}
