package restproxy

import (
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	viewSchema = `{"type":"record","name":"View","fields":[{"name":"id","type":"string"},{"name":"user","type":"long"},{"name":"at","type":"long"},
		{"name":"url","type":"string"},{"name":"agent","type":"string"},{"name":"seconds","type":"double"},{"name":"tags","type":{"type":"array","items":"string"}},
		{"name":"geo","type":{"type":"record","name":"Geo","fields":[{"name":"country","type":"string"},{"name":"city","type":"string"}]}}]}`
	view = `{"id":"0b9c1f7e-52a4-4d0e-9a53-6f1d2c7b8e41","user":48213377,"at":1767323045678,"url":"https://shop.example/catalog/shoes/running?page=2",` +
		`"agent":"Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Gecko/20100101 Firefox/133.0","seconds":12.75,"tags":["sale","mobile"],"geo":{"country":"DE","city":"Berlin"}}`
)

// BenchmarkDialects sends the same records through /v1 and through the proxy, over loopback to the
// local transport. The CPU time is that of the server and the client together.
func BenchmarkDialects(b *testing.B) {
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
		{"batch/v1-array", "/v1/ingest/views", "application/json", "[" + strings.Repeat(view+",", 499) + view + "]", 500, false},
		{"batch/v2", "/topics/views", avroV2, v2(byID, 500), 500, false},
		{"batch/v3", records("views"), "application/json", strings.Repeat(v3, 500), 500, false},
		{"batch/v3-streamed", records("views"), "application/json", strings.Repeat(v3, 10000), 10000, true},
	} {
		b.Run(x.name, func(b *testing.B) {
			s := serve(b, "")
			s.register(b, "views-value", viewSchema)
			status, _, reply := s.do(b, http.MethodPost, x.path, x.mediaType, "", strings.NewReader(x.body))
			require.Equal(b, http.StatusOK, status, reply)
			require.Len(b, s.stored(b, "views"), x.records)
			b.ReportAllocs()
			start := cpuNanos(b)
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
			b.ReportMetric(float64(cpuNanos(b)-start)/float64(b.N*x.records), "cpu-ns/record")
		})
	}
}

func cpuNanos(b *testing.B) int64 {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return usage.Utime.Nano() + usage.Stime.Nano()
}
