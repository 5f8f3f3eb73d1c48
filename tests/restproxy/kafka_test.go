package restproxy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"headgate/tests/rig"
)

// consume reads a topic's first records with another client than the one that wrote them.
func consume(t *testing.T, cluster *rig.Cluster, topic string, count int) (found []*kgo.Record) {
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Brokers()...), kgo.ConsumeTopics(topic))
	require.NoError(t, err)
	defer client.Close()
	for len(found) < count {
		fetches := client.PollFetches(t.Context())
		require.NoError(t, fetches.Err())
		found = append(found, fetches.Records()...)
	}
	require.Len(t, found, count)
	return found
}

func TestWithKafka(t *testing.T) {
	python, cluster := rig.Python(t), rig.Kafka(t)
	cluster.CreateTopic(t, "spread", 3)
	cluster.CreateTopic(t, "python", 1)
	cluster.CreateTopic(t, "small", 1, "max.message.bytes=1000")
	s := serve(t, fmt.Sprintf(`
transports: {kafka: {kind: kafka, brokers: [%q]}}
ingestors: [{name: alias, match: {stream: alias}, destination: spread}]
`, cluster.Brokers()[0]))
	// A server starts even if a new broker is slow to make its catalog. This gets a 503 until then.
	s.await(t, http.StatusNotFound, http.MethodDelete, "/v1/ingestors/absent")
	s.register(t, "alias-value", orderSchema)
	pythonClient := func(t *testing.T, topic string) string {
		output, err := exec.CommandContext(t.Context(), python, "python_client.py", s.url, topic).CombinedOutput()
		require.NoError(t, err, string(output))
		return strings.TrimSpace(string(output))
	}

	t.Run("a public client", func(t *testing.T) {
		require.Equal(t, "produced", pythonClient(t, "python"))
		found := consume(t, cluster, "python", 2)
		require.Equal(t, []string{`"first"`, `"año"`}, []string{string(found[0].Key), string(found[1].Key)})
		require.JSONEq(t, `{"endpoint":"parse","payload":{"text":"día"}}`, string(found[0].Value))
		require.Equal(t, "404 40401", pythonClient(t, "mistyped"))
	})

	t.Run("offsets say where each record is", func(t *testing.T) {
		var sent []string
		for i := range 30 {
			sent = append(sent, fmt.Sprintf(`{"key":%d,"value":%[1]d}`, i))
		}
		status, _, text := s.do(t, http.MethodPost, "/topics/spread", jsonV2, "", strings.NewReader(`{"records":[`+strings.Join(sent, ",")+`]}`))
		require.Equal(t, http.StatusOK, status, text)
		type position struct{ Partition, Offset int64 }
		var reply struct{ Offsets []position }
		require.NoError(t, json.Unmarshal([]byte(text), &reply))
		stored := make([]position, len(sent))
		for _, r := range consume(t, cluster, "spread", len(sent)) {
			var i int
			require.NoError(t, json.Unmarshal(r.Value, &i))
			stored[i] = position{int64(r.Partition), r.Offset}
		}
		require.Equal(t, stored, reply.Offsets)
	})

	t.Run("a version 3 record creates its topic", func(t *testing.T) {
		_, _, reply := s.do(t, http.MethodPost, records("orders"), "", "", chunked(strings.NewReader(
			`{"headers":[{"name":"h","value":"/wA="}],"timestamp":"2026-01-02T03:04:05.678Z","key":{"type":"BINARY","data":"/w=="},`+
				`"value":{"type":"AVRO","schema":`+quote(orderSchema)+`,"data":{"id":7}}}{"key":{"type":"BINARY","data":"/w=="}}`)))
		requireLike(t, reports(written(0, `,…"schema_id":1,"schema_version":1,"size":7}`), written(1, ",…")), reply)
		found := consume(t, cluster, "orders", 2)
		require.Equal(t, `\xff=\x00\x00\x00\x00\x01\x0e\x00`, show(found[0].Key, found[0].Value))
		require.Equal(t, kgo.RecordHeader{Key: "h", Value: []byte{0xff, 0}}, found[0].Headers[0])
		require.Equal(t, "2026-01-02T03:04:05.678Z", found[0].Timestamp.UTC().Format(time.RFC3339Nano))
		require.Equal(t, `\xff=-`, show(found[1].Key, found[1].Value))
	})

	var broker *sarama.Broker
	cluster.Admin(t, func(admin sarama.ClusterAdmin) (err error) {
		broker, err = admin.Controller()
		return err
	})
	id, large := fmt.Sprint(broker.ID()), `"`+strings.Repeat("a", 1000)+`"`
	_, port, _ := strings.Cut(cluster.Brokers()[0], ":")
	s.run(t, []exchange{
		{name: "topics", path: "/topics", status: 200, reply: `["alias","orders","python","small","spread"]`},
		{name: "brokers", path: "/brokers", status: 200, reply: `{"brokers":[` + id + `]}`},
		{name: "broker", path: "/v3/clusters/c1/brokers/" + id, status: 200, reply: `{"broker_id":` + id + `,…"port":` + port + `,"rack":null}`},
		{name: "clusters", path: "/v3/clusters", status: 200, reply: `{"data":[{…"controller":{"related":"…/brokers/` + id + `"},…}`},
		{name: "partition", path: "/topics/spread/partitions/2", status: 200, reply: `{"leader":` + id + `,"partition":2,"replicas":[{"broker":` + id + `,"in_sync":true,"leader":true}]}`},
		{name: "an ingestor's destination", path: "/v3/clusters/c1/topics/alias", status: 200, reply: `{…"partitions_count":3,"replication_factor":1,"topic_name":"alias"}`},
		{name: "the catalog is hidden", path: "/topics/_headgate_catalog", status: 404, reply: failed(40401, "does not exist")},
		{name: "no such partition", path: "/topics/spread/partitions/3", mediaType: jsonV2, body: `{"records":[{"value":1}]}`, status: 404, reply: failed(40402, "only 0 to 2")},
		{name: "no such topic", path: records("mistyped"), body: jsonRecord(1), status: 200, reply: reports(failed(40403, "does not exist"))},
		{
			name: "too large for the topic", path: records("small"), body: jsonRecord(large) + jsonRecord(1), status: 200,
			reply: reports(failed(413, "max.message.bytes"), written(0, ",…")), wrote: []string{"-=1"},
		},
	})

	t.Run("an outage is no success", func(t *testing.T) {
		cluster.Node(int(broker.ID())).Kill()
		s.await(t, http.StatusServiceUnavailable, http.MethodGet, "/topics")
		require.Regexp(t, "^50[34] 50003$", pythonClient(t, "python"))

		status, header, reply := s.do(t, http.MethodPost, "/topics/alias", avroV2, "", strings.NewReader(`{"value_schema":`+quote(orderSchema)+`,"records":[{"value":{"id":1}}]}`))
		require.Equal(t, http.StatusServiceUnavailable, status, reply)
		require.NotEmpty(t, header.Get("Retry-After"))
		requireLike(t, `{"error_code":50003,"message":"…","offsets":[{"partition":null,"offset":null,"error_code":50003,"error":"…"}],"key_schema_id":null,"value_schema_id":1}`, reply)
		_, _, reply = s.do(t, http.MethodPost, records("spread"), "", "", strings.NewReader(jsonRecord(1)+`{"value":{"type":"STRING","data":"a"}}`))
		requireLike(t, reports(failed(50003, "unavailable"), failed(50003, "not sent")), reply)
	})
}
