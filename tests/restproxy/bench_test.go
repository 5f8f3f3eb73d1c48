package restproxy

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/tests/rig"
)

const (
	viewSchema = `{"type":"record","name":"View","fields":[{"name":"id","type":"string"},{"name":"user","type":"long"},{"name":"at","type":"long"},
		{"name":"url","type":"string"},{"name":"agent","type":"string"},{"name":"seconds","type":"double"},{"name":"tags","type":{"type":"array","items":"string"}},
		{"name":"geo","type":{"type":"record","name":"Geo","fields":[{"name":"country","type":"string"},{"name":"city","type":"string"}]}}]}`
	view = `{"id":"0b9c1f7e-52a4-4d0e-9a53-6f1d2c7b8e41","user":48213377,"at":1767323045678,"url":"https://shop.example/catalog/shoes/running?page=2",` +
		`"agent":"Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Gecko/20100101 Firefox/133.0","seconds":12.75,"tags":["sale","mobile"],"geo":{"country":"DE","city":"Berlin"}}`
)

// BenchmarkDialects sends the same records through /v1 and through the proxy, to a real Kafka.
// The CPU time is the server's alone.
func BenchmarkDialects(b *testing.B) {
	s := &server{url: rig.Serve(b, "", "--kafka", rig.Kafka(b).Brokers()[0]).URL}
	s.register(b, "views-value", viewSchema)
	v2 := func(schema string, n int) string {
		return `{` + schema + `,"records":[` + strings.TrimSuffix(strings.Repeat(`{"value":`+view+`},`, n), ",") + `]}`
	}
	const byID, v3 = `"value_schema_id":1`, `{"value":{"data":` + view + "}}\n"
	inline := `"value_schema":` + quote(viewSchema)
	for _, x := range []struct {
		name, path, mediaType, body string
		records                     int
		streamed                    bool
	}{
		{"single/v1", "/v1/ingest/views", "application/json", view, 1, false},
		{"single/v2", "/topics/views", avroV2, v2(byID, 1), 1, false},
		{"single/v2-inline", "/topics/views", avroV2, v2(inline, 1), 1, false},
		{"single/v3", records("views"), "application/json", v3, 1, false},
		{"batch/v1", "/v1/ingest/views", "application/x-ndjson", strings.Repeat(view+"\n", 500), 500, false},
		{"batch/v2", "/topics/views", avroV2, v2(byID, 500), 500, false},
		{"batch/v3", records("views"), "application/json", strings.Repeat(v3, 500), 500, false},
		{"stream/v3", records("views"), "application/json", strings.Repeat(v3, 50000), 50000, true},
	} {
		b.Run(x.name, func(b *testing.B) {
			status, _, reply := s.do(b, http.MethodPost, x.path, x.mediaType, "", strings.NewReader(x.body))
			require.Equal(b, http.StatusOK, status, reply)
			require.NotContains(b, reply, `"message"`)
			start := s.cpuSeconds(b)
			for b.Loop() {
				var body io.Reader = strings.NewReader(x.body)
				if x.streamed {
					body = chunked(body)
				}
				response, err := http.Post(s.url+x.path, x.mediaType, body)
				require.NoError(b, err)
				_, err = io.Copy(io.Discard, response.Body)
				require.NoError(b, err)
				require.NoError(b, response.Body.Close())
				require.Equal(b, http.StatusOK, response.StatusCode)
			}
			b.ReportMetric((s.cpuSeconds(b)-start)*1e9/float64(b.N*x.records), "cpu-ns/record")
		})
	}
}

func (s *server) cpuSeconds(b *testing.B) (seconds float64) {
	_, figure, _ := strings.Cut(s.operate(b, http.MethodGet, "/metrics", ""), "\nprocess_cpu_seconds_total ")
	_, err := fmt.Sscan(figure, &seconds)
	require.NoError(b, err)
	return seconds
}
