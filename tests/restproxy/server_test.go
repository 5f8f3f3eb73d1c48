package restproxy

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"headgate"
)

const (
	avroV2   = "application/vnd.kafka.avro.v2+json"
	jsonV2   = "application/vnd.kafka.json.v2+json"
	binaryV2 = "application/vnd.kafka.binary.v2+json"

	orderSchema = `{"type":"record","name":"Order","namespace":"shop","fields":[{"name":"id","type":"long"},{"name":"note","type":["null","string"],"default":null}]}`
	// laterSchema may follow orderSchema, and otherSchema may not.
	laterSchema = `{"type":"record","name":"Order","namespace":"shop","fields":[{"name":"id","type":"long"},{"name":"n","type":"int","default":1}]}`
	otherSchema = `{"type":"record","name":"Order","namespace":"shop","fields":[{"name":"id","type":"boolean"}]}`
	keySchema   = `{"type":"record","name":"Key","fields":[{"name":"k","type":"int"}]}`
)

// server is a Headgate in this process.
type server struct {
	url   string
	admin string // a token that may do anything, if tokens are needed
	stop  func()
}

func serve(t testing.TB, configText string) *server {
	t.Helper()
	file := filepath.Join(t.TempDir(), "headgate.yaml")
	require.NoError(t, os.WriteFile(file, []byte("listen: 127.0.0.1:0\ndata_dir: data\n"+configText), 0o600))
	config, err := headgate.LoadConfig(file)
	require.NoError(t, err)
	node, err := headgate.New(t.Context(), config, headgate.Options{Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- node.Run(ctx) }()
	t.Cleanup(func() {
		http.DefaultClient.CloseIdleConnections()
		stop()
		require.NoError(t, <-ended)
	})
	return &server{url: node.URL(), stop: stop}
}

func (s *server) do(t testing.TB, method, path, mediaType, token string, body io.Reader) (status int, header http.Header, reply string) {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, s.url+path, body)
	require.NoError(t, err)
	r.Header.Set("Content-Type", cmp.Or(mediaType, "application/json"))
	if token != "" {
		r.SetBasicAuth("anyone", token)
	}
	response, err := http.DefaultClient.Do(r)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, response.Header, string(text)
}

// operate makes a call that must succeed.
func (s *server) operate(t testing.TB, method, path, body string) string {
	t.Helper()
	status, _, reply := s.do(t, method, path, "", s.admin, strings.NewReader(body))
	require.Equal(t, 2, status/100, reply)
	return reply
}

// await repeats a call until it gets a status. It leaves the default client an open connection.
func (s *server) await(t testing.TB, status int, method, path string) {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, s.url+path, nil)
	require.NoError(t, err)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		response, err := http.DefaultClient.Do(r)
		require.NoError(c, err)
		defer response.Body.Close()
		reply, err := io.ReadAll(response.Body)
		require.NoError(c, err)
		require.Equal(c, status, response.StatusCode, "%s", reply)
	}, time.Minute, 50*time.Millisecond)
}

func (s *server) register(t testing.TB, subject, schema string) {
	t.Helper()
	s.operate(t, http.MethodPost, "/registry/subjects/"+subject+"/versions", `{"schema":`+quote(schema)+`}`)
}

func quote(text string) string { return fmt.Sprintf("%q", text) }

// stored returns a stream's records as "key=value", with bytes quoted and "-" for null.
func (s *server) stored(t testing.TB, stream string) (records []string) {
	t.Helper()
	status, _, reply := s.do(t, http.MethodGet, "/v1/streams/"+stream+"/records?raw=true", "", s.admin, nil)
	if status == http.StatusNotFound {
		return nil
	}
	require.Equal(t, http.StatusOK, status, reply)
	for line := range strings.Lines(reply) {
		var record struct {
			Key    *string
			Value  []byte
			Base64 []string
		}
		require.NoError(t, json.Unmarshal([]byte(line), &record))
		var key []byte
		if slices.Contains(record.Base64, "key") {
			var err error
			key, err = base64.StdEncoding.DecodeString(*record.Key)
			require.NoError(t, err)
		} else if record.Key != nil {
			key = []byte(*record.Key)
		}
		records = append(records, show(key, record.Value))
	}
	return records
}

func show(key, value []byte) string {
	one := func(b []byte) string {
		if b == nil {
			return "-"
		}
		return strings.ReplaceAll(strings.TrimSuffix(quote(string(b))[1:], `"`), `\"`, `"`)
	}
	return one(key) + "=" + one(value)
}

// exchange is one call and all that comes of it.
type exchange struct {
	name                   string
	path, mediaType, token string
	body                   string // makes the call a POST
	status                 int
	// reply is the whole text, in which "…" stands for anything.
	reply string
	// stream gains the records in wrote, and no others.
	stream string
	wrote  []string
}

func (s *server) run(t *testing.T, exchanges []exchange) {
	for _, x := range exchanges {
		t.Run(x.name, func(t *testing.T) {
			method, before := http.MethodGet, 0
			if x.body != "" {
				_, rest, _ := strings.Cut(x.path, "/topics/")
				topic, _, _ := strings.Cut(rest, "/")
				method, x.stream = http.MethodPost, cmp.Or(x.stream, topic)
				before = len(s.stored(t, x.stream))
			}
			status, header, reply := s.do(t, method, x.path, x.mediaType, x.token, strings.NewReader(strings.TrimSpace(x.body)))
			requireLike(t, x.reply, reply)
			require.Equal(t, x.status, status, reply)
			if strings.Contains(x.path, "/v3/") {
				require.Equal(t, "application/json", header.Get("Content-Type"))
			} else {
				require.Equal(t, "application/vnd.kafka.v2+json", header.Get("Content-Type"))
			}
			if x.body != "" {
				require.Equal(t, strings.Join(x.wrote, "\n"), strings.Join(s.stored(t, x.stream)[before:], "\n"))
			}
		})
	}
}

func requireLike(t testing.TB, pattern, reply string) {
	t.Helper()
	if !regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), "…", "[^\n]*") + "$").MatchString(reply) {
		require.Equal(t, pattern, reply)
	}
	for line := range strings.Lines(reply) {
		require.True(t, json.Valid([]byte(line)), line)
	}
}

// failed is the pattern of an error's body.
func failed(code int, says string) string {
	return fmt.Sprintf(`{"error_code":%d,"message":"…%s…"}`, code, says)
}

// reports is the pattern of a version 3 reply.
func reports(lines ...string) string { return strings.Join(lines, "\r\n") + "\r\n" }

// written is the pattern of the report on a record that was written.
func written(offset int, rest string) string {
	return fmt.Sprintf(`{"error_code":200,"cluster_id":"c1",…"offset":%d,"timestamp":"20…Z"%s}`, offset, rest)
}

// offsets is the pattern of a version 2 reply for partition 0.
func offsets(keyID, valueID string, at ...int) string {
	var items []string
	for _, offset := range at {
		items = append(items, fmt.Sprintf(`{"partition":%d,"offset":%d,"error_code":null,"error":null}`, min(offset, 0), offset))
	}
	return `{"offsets":[` + strings.Join(items, ",") + `],"key_schema_id":` + keyID + `,"value_schema_id":` + valueID + `}`
}

func records(topic string) string { return "/v3/clusters/c1/topics/" + topic + "/records" }
