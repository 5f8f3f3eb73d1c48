package restproxy

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTokens(t *testing.T) {
	const admin, sender, deleter, reader, hasty = "admin-0123456789ab", "sender-0123456789ab", "deleter-0123456789ab", "reader-0123456789ab", "hasty-0123456789ab"
	s := serve(t, `
tokens:
  - {name: admin, token: `+admin+`, can: [admin]}
  - {name: sender, token: `+sender+`, can: [ingest], streams: [orders, "*test"], defaults: {on_invalid: skip, envelope: data-event}}
  - {name: deleter, token: `+deleter+`, can: [delete]}
  - {name: reader, token: `+reader+`, can: [read]}
  - {name: hasty, token: `+hasty+`, can: [ingest], rate: 0.001, burst: 1}
`)
	s.admin = admin
	s.register(t, "orders-value", orderSchema)
	s.register(t, "secrets-value", keySchema)
	inline := func(schema string) string {
		return `{"value_schema":` + quote(schema) + `,"records":[{"value":{"id":1}}]}`
	}
	const one, tombstone = `-=\x00\x00\x00\x00\x01\x02\x00`, `{"records":[{"key":"aw=="}]}`
	s.run(t, []exchange{
		{name: "no token", path: "/topics/orders", mediaType: avroV2, body: inline(orderSchema), status: 401, reply: failed(40101, "needs a token")},
		{name: "no token to list", path: "/v3/clusters", status: 401, reply: failed(40101, "needs a token")},
		{name: "a reader", path: records("orders"), token: reader, body: `{}`, status: 403, reply: failed(40301, "ingest scope")},
		{name: "another stream", path: "/topics/secrets", token: sender, mediaType: avroV2, body: inline(keySchema), status: 403, reply: failed(40301, "may not use")},
		{
			name: "a known inline schema", path: "/topics/orders", token: sender, mediaType: avroV2, body: inline(" " + orderSchema),
			status: 200, reply: offsets("null", "1", 0), wrote: []string{one},
		},
		{name: "a new inline schema", path: "/topics/orders", token: sender, mediaType: avroV2, body: inline(laterSchema), status: 403, reply: failed(40301, "admin scope")},
		{
			name: "defaults do not make a request partial", path: "/topics/orders", token: sender, mediaType: avroV2,
			body: `{"value_schema_id":1,"records":[{"value":{"id":1}},{"value":1}]}`, status: 400, reply: failed(400, "record 1"),
		},
		{name: "a tombstone needs delete", path: "/topics/orders", token: sender, mediaType: binaryV2, body: tombstone, status: 403, reply: failed(40301, "delete scope")},
		{name: "delete is enough", path: "/topics/orders", token: deleter, mediaType: binaryV2, body: tombstone, status: 200, reply: offsets("null", "null", 1), wrote: []string{"k=-"}},
		{name: "delete is not ingest", path: "/topics/orders", token: deleter, mediaType: avroV2, body: inline(orderSchema), status: 403, reply: failed(40301, "ingest scope")},
		{
			name: "an admin caches another stream's subject", path: records("other"), token: admin, body: `{"value":{"subject":"secrets-value","schema_id":2,"data":{"k":1}}}`,
			status: 200, reply: reports(written(0, ",…")), wrote: []string{`-=\x00\x00\x00\x00\x02\x02`},
		},
		{
			name: "version 3 refuses record by record", path: records("orders"), token: sender, status: 200,
			body: `{"key":{"type":"STRING","data":"k"}}{"value":{"data":{"id":1}}}{"value":{"subject":"secrets-value","schema_id":2,"data":{"k":1}}}
				{"value":{"type":"AVRO","schema":` + quote(laterSchema) + `,"data":{"id":1}}}`,
			reply: reports(failed(40301, "delete scope"), written(2, ",…"), failed(40301, "may not use the subject"), failed(40301, "admin scope")), wrote: []string{one},
		},
		{
			name: "a hidden schema keeps its name", path: records("orders"), token: sender, status: 200,
			body:  `{"value":{"subject_name_strategy":"RECORD_NAME","schema_id":2,"data":{"k":1}}}`,
			reply: reports(failed(422, "not a version of any subject that the token may use")),
		},
		{
			name: "a subject's name holds no version", path: records("orders"), token: sender, status: 200,
			body:  `{"key":{"subject":"secrets-value@latest","data":{"k":1}},"value":{"data":{"id":1}}}`,
			reply: reports(failed(422, `\"secrets-value@latest\" has no schema`)),
		},
		{name: "a list is bounded", path: "/topics", token: sender, status: 200, reply: `["orders"]`},
		{name: "a whole list", path: "/topics", token: reader, status: 200, reply: `["orders","other","secrets"]`},
		{name: "a hidden topic", path: "/v3/clusters/c1/topics/secrets", token: sender, status: 403, reply: failed(40301, "may not use")},
		{name: "within the rate", path: "/brokers", token: hasty, status: 200, reply: `{"brokers":[]}`},
		{name: "past the rate", path: "/topics/orders", token: hasty, mediaType: avroV2, body: inline(orderSchema), status: 429, reply: failed(429, "requests a second")},
	})
	require.JSONEq(t, "[1]", s.operate(t, http.MethodGet, "/registry/subjects/orders-value/versions", ""))

	status, _, _ := s.do(t, http.MethodPost, records("orders"), "", reader, chunked(strings.NewReader(`{}`)))
	require.Equal(t, http.StatusForbidden, status)
}

func TestAnAckThatWaitsForNoOffsets(t *testing.T) {
	s := serve(t, "defaults: {ack: persisted}")
	status, _, reply := s.do(t, http.MethodPost, "/topics/plain", jsonV2, "", strings.NewReader(`{"records":[{"value":1}]}`))
	require.Equal(t, http.StatusOK, status)
	require.Contains(t, []string{offsets("null", "null", -1), offsets("null", "null", 0)}, reply, "delivery may overtake the reply")
	require.Eventually(t, func() bool { return len(s.stored(t, "plain")) == 1 }, time.Minute, 10*time.Millisecond)
}

func TestListingsWithoutKafka(t *testing.T) {
	s := serve(t, "")
	s.register(t, "orders-value", orderSchema)
	const partition = `{"leader":0,"partition":0,"replicas":[{"broker":0,"in_sync":true,"leader":true}]}`
	topic := "/v3/clusters/c1/topics/orders"
	s.run(t, []exchange{
		{name: "topic", path: "/topics/orders", status: 200, reply: `{"configs":{},"name":"orders","partitions":[` + partition + `]}`},
		{name: "partitions", path: "/topics/orders/partitions", status: 200, reply: `[` + partition + `]`},
		{name: "partition", path: "/topics/orders/partitions/0", status: 200, reply: partition},
		{name: "no partition", path: "/topics/orders/partitions/1", status: 404, reply: failed(40402, "no partition")},
		{name: "no topic", path: "/topics/other/partitions", status: 404, reply: failed(40401, "does not exist")},
		{
			name: "clusters", path: "/kafka/v3/clusters", status: 200,
			reply: `{"data":[{…"cluster_id":"headgate",…"topics":{"related":"` + s.url + `/kafka/v3/clusters/headgate/topics"}}],` +
				`"kind":"KafkaClusterList","metadata":{"next":null,"self":"` + s.url + `/kafka/v3/clusters"}}`,
		},
		{name: "a slash at the end", path: "/topics/", status: 200, reply: `["orders"]`},
		{name: "clusters with a slash", path: "/v3/clusters/", status: 200, reply: `{…"self":"` + s.url + `/v3/clusters"}}`},
		{name: "cluster", path: "/v3/clusters/c1", status: 200, reply: `{…"cluster_id":"c1",…"kind":"KafkaCluster",…}`},
		{name: "topics", path: "/v3/clusters/c1/topics", status: 200, reply: `{"data":[{…"partitions_count":1,"replication_factor":1,"topic_name":"orders"}],"kind":"KafkaTopicList",…}`},
		{name: "v3 topic", path: topic, status: 200, reply: `{…"kind":"KafkaTopic","metadata":{"resource_name":"crn:///kafka=c1/topic=orders","self":"` + s.url + topic + `"},…}`},
		{name: "v3 partitions", path: topic + "/partitions", status: 200, reply: `{"data":[{…"partition_id":0,…}],"kind":"KafkaPartitionList",…}`},
		{name: "v3 partition", path: topic + "/partitions/0", status: 200, reply: `{…"kind":"KafkaPartition",…}`},
		{name: "no v3 partition", path: topic + "/partitions/1", status: 404, reply: failed(40403, "no partition")},
		{name: "no v3 topic", path: topic + "s", status: 404, reply: failed(40403, "does not exist")},
		{name: "no broker", path: "/v3/clusters/c1/brokers/1", status: 404, reply: failed(404, "no broker")},
		{name: "administration", path: "/v3/clusters/c1/acls", status: 404, reply: failed(404, "Headgate has producing")},
		{name: "wrong method", path: records("orders"), status: 405, reply: failed(405, "takes POST")},
	})
}
