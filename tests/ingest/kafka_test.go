package ingest

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"headgate/protocol"
	"headgate/tests/history"
	"headgate/tests/rig"
)

const viewSchema = `{"type":"record","name":"View","fields":[
{"name":"n","type":"long"},{"name":"member","type":"long"},{"name":"url","type":"string"},
{"name":"referrer","type":["null","string"],"default":null},
{"name":"device","type":{"type":"enum","name":"Device","symbols":["DESKTOP","MOBILE","TABLET"]}},
{"name":"score","type":"double"},{"name":"known","type":"boolean"},
{"name":"tags","type":{"type":"array","items":"string"}},{"name":"props","type":{"type":"map","values":"string"}},
{"name":"geo","type":{"type":"record","name":"Geo","fields":[{"name":"city","type":"string"},{"name":"lat","type":"double"}]}}]}`

type view struct {
	N        history.ID        `json:"n"`
	Member   int64             `json:"member"`
	URL      string            `json:"url"`
	Referrer *string           `json:"referrer"`
	Device   string            `json:"device"`
	Score    float64           `json:"score"`
	Known    bool              `json:"known"`
	Tags     []string          `json:"tags"`
	Props    map[string]string `json:"props"`
	Geo      struct {
		City string  `json:"city"`
		Lat  float64 `json:"lat"`
	} `json:"geo"`
}

// newView returns the same record for the same arguments.
func newView(n history.ID, member int64) view {
	r := rand.New(rand.NewPCG(uint64(n), 1))
	pick := func(words ...string) string { return words[r.IntN(len(words))] }
	v := view{
		N: n, Member: member, URL: fmt.Sprintf("https://shop.example/p/%d?a=1&b=\"2\"", r.Uint32()),
		Device: pick("DESKTOP", "MOBILE", "TABLET"), Score: r.NormFloat64(), Known: r.IntN(2) == 0,
		Tags: []string{"shoes", "sale", "autumn"}[:r.IntN(4)], Props: map[string]string{"locale": pick("en-GB", "ja-JP")},
	}
	if r.IntN(2) == 0 {
		v.Referrer = new(pick("", "https://search.example/"))
	}
	v.Geo.City, v.Geo.Lat = pick("Leeds", "Zürich", "東京", "🌍"), r.Float64()*90
	return v
}

func call(t *testing.T, method, url, body string) (status int, reply []byte) {
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	if !assert.NoError(t, err) {
		return 0, nil
	}
	response, err := http.DefaultClient.Do(request)
	if !assert.NoError(t, err) {
		return 0, nil
	}
	defer response.Body.Close()
	reply, err = io.ReadAll(response.Body)
	assert.NoError(t, err)
	return response.StatusCode, reply
}

func mustCall(t *testing.T, want int, method, url, body string) []byte {
	t.Helper()
	status, reply := call(t, method, url, body)
	require.Equal(t, want, status, "%s", reply)
	return reply
}

func addSchema(t *testing.T, server *rig.Server, stream, schema string) {
	body, err := json.Marshal(map[string]string{"schema": schema})
	require.NoError(t, err)
	mustCall(t, http.StatusOK, http.MethodPost, server.URL+"/registry/subjects/"+stream+"-value/versions", string(body))
}

func TestIntoKafka(t *testing.T) {
	kafka := rig.Kafka(t, rig.KafkaProperties("num.partitions=12"))
	server := rig.Serve(t, "", "--kafka", kafka.Brokers()[0])
	// A server starts even if a new broker is slow to make its catalog. This gets a 503 until then.
	require.NoError(t, server.Await(t.Context(), func() error {
		if status, reply := call(t, http.MethodDelete, server.URL+"/v1/ingestors/absent", ""); status != http.StatusNotFound {
			return fmt.Errorf("%d %s", status, reply)
		}
		return nil
	}))
	for _, ack := range []string{"replicated", "persisted", "noack"} {
		t.Run("batches under "+ack, func(t *testing.T) { testBatches(t, kafka, server, ack) })
	}
	t.Run("as kcat sees it", func(t *testing.T) { testWithKcat(t, kafka, server) })
}

// testBatches sends INGEST_RECORDS records, and finds each once, equal, and in order per key.
func testBatches(t *testing.T, kafka *rig.Cluster, server *rig.Server, ack string) {
	total, err := strconv.Atoi(cmp.Or(os.Getenv("INGEST_RECORDS"), "6000"))
	require.NoError(t, err)
	const senders, perBatch, membersEach = 4, 500, 97
	stream := "views-" + ack
	addSchema(t, server, stream, viewSchema)

	var sent history.History
	var sending sync.WaitGroup
	for s := range int64(senders) {
		sending.Go(func() {
			keys := make([]string, perBatch)
			for i := range keys {
				keys[i] = fmt.Sprint(s*membersEach + int64(i%membersEach))
			}
			for n := range total / senders / perBatch {
				batch := sent.Send(keys...)
				var body bytes.Buffer
				for i := range keys {
					assert.NoError(t, json.NewEncoder(&body).Encode(newView(batch.ID(i), s*membersEach+int64(i%membersEach))))
				}
				var status int
				var reply []byte
				// A topic that is slow to be created counts as down, and a 503 has written nothing.
				assert.NoError(t, server.Await(t.Context(), func() error {
					status, reply = call(t, http.MethodPost, server.URL+"/v1/ingest/"+stream+"?timeout=1m&key_path=member&ack="+ack, body.String())
					if n == 0 && ack == "replicated" && status == http.StatusServiceUnavailable {
						return fmt.Errorf("%s", reply)
					}
					return nil
				}))
				if assert.Contains(t, []int{http.StatusOK, http.StatusAccepted}, status, "%s", reply) {
					batch.Ack()
				}
			}
		})
	}
	sending.Wait()
	require.Equal(t, total, sent.Counts().Acked)
	require.NoError(t, server.Await(t.Context(), func() error {
		var statuses []protocol.DestinationStatus
		require.NoError(t, json.Unmarshal(mustCall(t, http.StatusOK, http.MethodGet, server.URL+"/v1/transports", ""), &statuses))
		for _, s := range statuses {
			if s.Backlog > 0 {
				return fmt.Errorf("%+v", s)
			}
		}
		return nil
	}))

	decoder := exec.CommandContext(t.Context(), rig.Python(t), "decode.py", kafka.Brokers()[0], stream, "12", viewSchema)
	decoder.Stderr = os.Stderr
	decoded, err := decoder.Output()
	require.NoError(t, err)
	readBack := mustCall(t, http.StatusOK, http.MethodGet, server.URL+"/v1/streams/"+stream+"/records", "")
	for _, lines := range [][]byte{decoded, readBack} {
		var held []history.ID
		for scanner := bufio.NewScanner(bytes.NewReader(lines)); scanner.Scan(); {
			var record struct {
				Key   string
				Value view
			}
			require.NoError(t, json.Unmarshal(scanner.Bytes(), &record))
			member, err := strconv.ParseInt(record.Key, 10, 64)
			require.NoError(t, err)
			require.Equal(t, newView(record.Value.N, member), record.Value)
			held = append(held, record.Value.N)
		}
		require.NoError(t, sent.Check(held, history.ExactlyOnce))
	}
}

func testWithKcat(t *testing.T, kafka *rig.Cluster, server *rig.Server) {
	kcat := rig.Tool(t, "kcat")
	addSchema(t, server, "orders", `{"type":"record","name":"Order","fields":[{"name":"id","type":"string"}]}`)
	orders := server.URL + "/v1/ingest/orders"
	mustCall(t, http.StatusUnprocessableEntity, http.MethodPost, orders+"?key_path=id", `[{"id":"order-3"},{"id":4}]`)
	mustCall(t, http.StatusNotFound, http.MethodPost, server.URL+"/v1/ingest/odrers", `{"id":"order-3"}`)

	var report protocol.Report
	require.NoError(t, json.Unmarshal(mustCall(t, http.StatusAccepted, http.MethodPost,
		orders+"?ack=noack&key_path=id&meta.region=eu", `[{"id":"order-1"},{"id":"order-2"},{"id":"order-6"}]`), &report))
	require.NoError(t, json.Unmarshal(mustCall(t, http.StatusOK, http.MethodGet, server.URL+"/v1/requests/"+report.ID.String()+"?wait=1m", ""), &report))
	require.Equal(t, []protocol.Range{{Partition: 10, Count: 1}, {Partition: 3, Count: 1}, {Partition: 9, Count: 1}}, report.Ingestors[0].Offsets)
	mustCall(t, http.StatusOK, http.MethodDelete, orders+"?key=order-2", "")

	out, err := exec.CommandContext(t.Context(), kcat, "-Cqe", "-b", kafka.Brokers()[0], "-t", "orders", "-f", "%p@%o %k %S %h\n").Output()
	require.NoError(t, err)
	var lines []string
	for line := range strings.Lines(string(out)) {
		before, id, _ := strings.Cut(strings.TrimSpace(line), protocol.IDHeader+"=")
		require.Len(t, id, 36)
		lines = append(lines, before)
	}
	require.ElementsMatch(t, []string{"10@0 order-1 13 region=eu,", "3@0 order-2 13 region=eu,", "9@0 order-6 13 region=eu,", "3@1 order-2 -1 "}, lines)

	topics, err := exec.CommandContext(t.Context(), kcat, "-L", "-b", kafka.Brokers()[0]).Output()
	require.NoError(t, err)
	require.NotContains(t, string(topics), "odrers")
}
