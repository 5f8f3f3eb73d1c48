package restproxy

import (
	"fmt"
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

// workload is one way to send records.
type workload struct {
	name, path, mediaType, body string
	records                     int
}

// BenchmarkDialects sends the same records through /v1 and through the proxy to a real Kafka, and
// reports the server's CPU time for each record. The workloads take short turns, so that a busy
// machine slows them alike.
func BenchmarkDialects(b *testing.B) {
	s := &server{url: rig.Serve(b, "", "--kafka", rig.Kafka(b).Brokers()[0]).URL}
	s.register(b, "views-value", viewSchema)
	v2 := func(schema string, n int) string {
		return `{` + schema + `,"records":[` + strings.TrimSuffix(strings.Repeat(`{"value":`+view+`},`, n), ",") + `]}`
	}
	const byID, v3 = `"value_schema_id":1`, `{"value":{"data":` + view + "}}\n"
	b.Run("single", func(b *testing.B) {
		s.compare(b, 200, []workload{
			{"v1", "/v1/ingest/views", "application/json", view, 1},
			{"v2", "/topics/views", avroV2, v2(byID, 1), 1},
			{"v2-inline", "/topics/views", avroV2, v2(`"value_schema":`+quote(viewSchema), 1), 1},
			{"v3", records("views"), "application/json", v3, 1},
		})
	})
	b.Run("batch", func(b *testing.B) {
		entries := make([]string, 500)
		for i := range entries {
			entries[i] = fmt.Sprintf(`{"id":"%d","value":{"data":%s}}`, i, view)
		}
		s.compare(b, 60000, []workload{
			{"v1", "/v1/ingest/views", "application/x-ndjson", strings.Repeat(view+"\n", 500), 500},
			{"v2", "/topics/views", avroV2, v2(byID, 500), 500},
			{"v3", records("views"), "application/json", strings.Repeat(v3, 500), 500},
			{"v3-batch", records("views") + ":batch", "application/json", `{"entries":[` + strings.Join(entries, ",") + "]}", 500},
			{"v3-stream", records("views"), "application/json", strings.Repeat(v3, 60000), 60000}, // longer than a body may be
		})
	})
}

func (s *server) compare(b *testing.B, recordsInATurn int, workloads []workload) {
	seconds := make([]float64, len(workloads))
	for b.Loop() {
		for i, w := range workloads {
			start := s.cpuSeconds(b)
			for range recordsInATurn / w.records {
				status, _, reply := s.do(b, http.MethodPost, w.path, w.mediaType, "", strings.NewReader(w.body))
				require.Equal(b, 2, status/100)
				require.False(b, strings.Contains(reply, `"message"`), "a record failed")
			}
			seconds[i] += s.cpuSeconds(b) - start
		}
	}
	for i, w := range workloads {
		b.ReportMetric(seconds[i]*1e9/float64(b.N*recordsInATurn), w.name+"-cpu-ns/record")
	}
}

func (s *server) cpuSeconds(b *testing.B) (seconds float64) {
	_, figure, _ := strings.Cut(s.operate(b, http.MethodGet, "/metrics", ""), "\nprocess_cpu_seconds_total ")
	_, err := fmt.Sscan(figure, &seconds)
	require.NoError(b, err)
	return seconds
}
