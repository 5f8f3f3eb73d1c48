package hydra

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"headgate"
	"headgate/protocol"
)

const (
	personSchema = `{"type":"record","name":"Person","namespace":"acme","fields":[
		{"name":"id","type":"int"},{"name":"name","type":"string"},{"name":"nick","type":["null","string"],"default":null}]}`
	keyedSchema = `{"type":"record","name":"ShopOrder","hydra.key":"shop, id","fields":[{"name":"shop","type":"string"},{"name":"id","type":"long"}]}`
	keySchema   = `{"type":"record","name":"Key","fields":[{"name":"id","type":"int"}]}`
	ann         = `{"id":1,"name":"Ann"}`
	storedAnn   = `{"id":1,"name":"Ann","nick":null}`
)

// server is Headgate in this process.
type server struct {
	*headgate.Server
	dir  string
	stop func()
}

// serve starts a server whose streams people and orders have schemas.
func serve(t testing.TB, config string) *server {
	s := start(t, t.TempDir(), config)
	// A server starts even if a new broker is slow to make its catalog. This fails until then.
	require.Eventually(t, func() bool {
		return protocol.AsProblem(s.DeleteIngestor(t.Context(), "absent"), "").Code == protocol.CodeNotFound
	}, time.Minute, 10*time.Millisecond, "the catalog is out of reach")
	for stream, schema := range map[string]string{"people": personSchema, "orders": keyedSchema} {
		_, err := s.AddSchema(t.Context(), stream, schema)
		require.NoError(t, err)
	}
	return s
}

func start(t testing.TB, dir, text string) *server {
	file := filepath.Join(dir, "headgate.yaml")
	require.NoError(t, os.WriteFile(file, []byte("listen: 127.0.0.1:0\ndata_dir: data\n"+text), 0o600))
	config, err := headgate.LoadConfig(file)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	s, err := headgate.New(ctx, config, headgate.Options{Logger: slog.New(slog.DiscardHandler), Version: "1.2.3"})
	if err != nil {
		cancel()
		t.Fatal(err)
	}
	stopped := make(chan error)
	go func() { stopped <- s.Run(ctx) }()
	stop := sync.OnceFunc(func() {
		http.DefaultClient.CloseIdleConnections()
		cancel()
		require.NoError(t, <-stopped)
	})
	t.Cleanup(stop)
	return &server{s, dir, stop}
}

type reply struct {
	status int
	header http.Header
	body   string
}

// do sends a request such as "POST /ingest", with headers written as "name: value; name: value".
func (s *server) do(t testing.TB, request, headers, body string) reply {
	t.Helper()
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(t.Context(), method, s.URL()+path, strings.NewReader(body))
	require.NoError(t, err)
	for line := range strings.SplitSeq(headers, "; ") {
		if name, value, ok := strings.Cut(line, ": "); ok {
			r.Header.Add(name, value)
		}
	}
	response, err := http.DefaultClient.Do(r)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return reply{response.StatusCode, response.Header, string(text)}
}

type record struct {
	Key     *string
	Value   json.RawMessage
	Headers map[string]string
}

// records reads a stream back. A server with tokens has one called "root".
func (s *server) records(t testing.TB, stream string) (records []record) {
	t.Helper()
	got := s.do(t, "GET /v1/streams/"+stream+"/records", "Authorization: Bearer root", "")
	if got.status == http.StatusNotFound {
		return nil
	}
	require.Equal(t, http.StatusOK, got.status, got.body)
	for line := range strings.Lines(got.body) {
		var r record
		require.NoError(t, json.Unmarshal([]byte(line), &r))
		records = append(records, r)
	}
	return records
}

// stored returns a stream's records as "value", or "key=value" for those with a key.
func (s *server) stored(t testing.TB, stream string) []string {
	t.Helper()
	lines := []string{}
	for _, r := range s.records(t, stream) {
		if r.Key == nil {
			lines = append(lines, string(r.Value))
		} else {
			lines = append(lines, *r.Key+"="+string(r.Value))
		}
	}
	return lines
}

// exchange is a request, its reply and what it writes.
type exchange struct {
	name, request, headers, body string

	status int
	want   string // the reply, in which "…" stands for any text
	writes string // "stream key=value"; empty for nothing
}

// play runs exchanges in order, and checks after each that the streams gained just what it writes.
func (s *server) play(t *testing.T, streams []string, exchanges []exchange) {
	t.Helper()
	counts := map[string]int{}
	for _, stream := range streams {
		counts[stream] = len(s.records(t, stream))
	}
	for _, x := range exchanges {
		t.Run(x.name, func(t *testing.T) {
			got := s.do(t, x.request, x.headers, x.body)
			var written []string
			for _, stream := range streams {
				all := s.stored(t, stream)
				for _, line := range all[counts[stream]:] {
					written = append(written, stream+" "+line)
				}
				counts[stream] = len(all)
			}
			require.Equal(t, x.status, got.status, got.body)
			requireLike(t, x.want, got.body)
			require.Equal(t, x.writes, strings.Join(written, "\n"))
			if strings.HasPrefix(x.want, "{") || strings.HasPrefix(x.want, "[") {
				require.True(t, json.Valid([]byte(got.body)))
				require.Contains(t, got.header.Get("Content-Type"), "application/json")
			} else {
				require.Contains(t, got.header.Get("Content-Type"), "text/plain")
			}
		})
	}
}

func requireLike(t testing.TB, pattern, text string) {
	t.Helper()
	quoted := strings.NewReplacer(`\`, `\\`, "{", `\{`, "[", `\[`, "(", `\(`, ")", `\)`, "$", `\$`, "|", `\|`, "…", ".*").Replace(pattern)
	require.Regexp(t, "(?s)^"+quoted+"$", text)
}

// report is the pattern of Hydra's report with one entry.
func report(name string, code int, message string) string {
	return fmt.Sprintf(`{"correlationId":"…","ingestors":{%q:{"code":%d,"message":"%s"}}}`, name, code, message)
}

func kafka(code int, message string) string { return report("kafka_ingestor", code, message) }

var ok = kafka(http.StatusOK, "OK")

const nobody = `{"correlationId":"…","ingestors":{}}`
