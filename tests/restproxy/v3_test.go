package restproxy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestV3Produces(t *testing.T) {
	s := serve(t, "ingestors: [{name: own, match: {stream: own}, schema: orders-value}]")
	s.register(t, "orders-value", orderSchema)
	s.register(t, "orders-value", laterSchema)
	avro := func(side, subject string, id, version, size int) string {
		return fmt.Sprintf(`,"%s":{"type":"AVRO","subject":"%s","schema_id":%d,"schema_version":%d,"size":%d}`, side, subject, id, version, size)
	}
	s.run(t, []exchange{{
		name: "every field", path: records("orders"), status: 200,
		body: `{"partition_id":0,"headers":[{"name":"h","value":"dg=="},{"name":"empty","value":null}],"timestamp":"2026-01-02T04:04:05.678+01:00",
			"key":{"type":"STRING","data":"order-1"},"value":{"data":{"id":7}}}`,
		reply: reports(`{"error_code":200,"cluster_id":"c1","topic_name":"orders","partition_id":0,"offset":0,"timestamp":"2026-01-02T03:04:05.678Z",` +
			`"key":{"type":"STRING","size":7},"value":{"type":"AVRO","subject":"orders-value","schema_id":2,"schema_version":2,"size":7}}`),
		wrote: []string{`order-1=\x00\x00\x00\x00\x02\x0e\x02`},
	}, {
		name: "each way to name a schema", path: "/kafka" + records("orders"), status: 200,
		body: `{"value":{"schema_id":1,"data":{"id":1}}}{"value":{"schema_version":2,"subject_name_strategy":"TOPIC_NAME","data":{"id":2}}}
			{"value":{"subject":"orders-value","data":{"id":3}}} {"value":{"type":"AVRO","schema":` + quote(orderSchema) + `,"data":{"id":4}}}`,
		reply: reports(written(1, avro("value", "orders-value", 1, 1, 7)), written(2, avro("value", "orders-value", 2, 2, 7)),
			written(3, avro("value", "orders-value", 2, 2, 7)), written(4, avro("value", "orders-value", 1, 1, 7))),
		wrote: []string{`-=\x00\x00\x00\x00\x01\x02\x00`, `-=\x00\x00\x00\x00\x02\x04\x02`, `-=\x00\x00\x00\x00\x02\x06\x02`, `-=\x00\x00\x00\x00\x01\b\x00`},
	}, {
		name: "subjects named after records", path: records("mixed"), status: 200,
		body: `{"key":{"type":"AVRO","subject_name_strategy":"RECORD_NAME","schema":` + quote(keySchema) + `,"data":{"k":1}},
			"value":{"type":"AVRO","subject_name_strategy":"TOPIC_RECORD_NAME","schema":` + quote(orderSchema) + `,"data":{"id":1}}}
			{"key":{"subject_name_strategy":"RECORD_NAME","schema_id":3,"data":{"k":1}}}`,
		reply: reports(written(0, avro("key", "Key", 3, 1, 6)+avro("value", "mixed-shop.Order", 1, 1, 7)), written(1, avro("key", "Key", 3, 1, 6))),
		wrote: []string{`\x00\x00\x00\x00\x03\x02=\x00\x00\x00\x00\x01\x02\x00`, `\x00\x00\x00\x00\x03\x02=-`},
	}, {
		name: "types without a schema", path: records("plain"), status: 200,
		body: `{"key":{"type":"BINARY","data":"aw=="},"value":{"type":"JSON","data":{"a":1}}}{"key":{"type":"JSON","data":"k"},"value":{"type":"STRING","data":"d\u00eda"}}
			{"value":{"type":"BINARY","data":"/w=="}}{"key":{"type":"STRING","data":"k"},"value":{"type":"JSON","data":null}}`,
		reply: reports(written(0, `,"key":{"type":"BINARY","size":1},"value":{"type":"JSON","size":7}`), written(1, `,"key":{"type":"JSON","size":3},"value":{"type":"STRING","size":4}`),
			written(2, `,"value":{"type":"BINARY","size":1}`), written(3, `,"key":{"type":"STRING","size":1},"value":{"type":"JSON","size":0}`)),
		wrote: []string{`k={"a":1}`, `"k"=día`, `-=\xff`, `k=-`},
	}, {
		name: "an ingestor's own schema", path: records("own"), body: `{"value":{"data":{"id":1}}}`, status: 200,
		reply: reports(written(0, avro("value", "orders-value", 2, 2, 7))), wrote: []string{`-=\x00\x00\x00\x00\x02\x02\x02`},
	}, {
		name: "a tombstone under an ingestor's own schema", path: records("own"), body: `{"key":{"type":"STRING","data":"k"}}`, status: 200,
		reply: reports(written(1, `,"key":{"type":"STRING","size":1}`)), wrote: []string{`k=-`},
	}, {
		name: "bad records leave their neighbours alone", path: records("orders"), status: 200,
		body:  `{"value":{"data":{"id":1}}}{"value":{"data":{"id":"x"}}}{"nonsense":1}{"value":{"data":{"id":2}}}{"value":{"type":"JSON","data":1}}{"key":{"type":"STRING","data":"k"}}`,
		reply: reports(written(5, ",…"), failed(400, "Bad Request: id: "), failed(400, "nonsense"), written(6, ",…"), failed(422, "allow_unchecked"), written(7, ",…")),
		wrote: []string{`-=\x00\x00\x00\x00\x02\x02\x02`, `-=\x00\x00\x00\x00\x02\x04\x02`, `k=-`},
	}, {
		name: "broken JSON ends the records", path: records("plain"), status: 200,
		body:  `{"value":{"type":"JSON","data":1}}{"value" 2}{"value":{"type":"JSON","data":3}}`,
		reply: reports(written(4, ",…"), failed(400, "invalid JSON")), wrote: []string{`-=1`},
	}, {
		name: "a batch", path: records("plain") + ":batch", status: 207,
		body: `{"entries":[{"id":"a","value":{"type":"JSON","data":1},"timestamp":"2026-01-02T03:04:05Z"},{"id":"b","partition_id":4,"value":{"type":"JSON","data":2}},
			{"value":{"type":"BINARY","data":"*"},"id":"c"},{"id":"d","value":{"type":"JSON","data":3}}]}`,
		reply: `{"successes":[{"id":"a","cluster_id":"c1","topic_name":"plain","partition_id":0,"offset":5,"timestamp":"2026-01-02T03:04:05Z","value":{"type":"JSON","size":1}},` +
			`{"id":"d",…"offset":6,…}],"failures":[{"id":"b","error_code":40403,"message":"…"},{"id":"c","error_code":400,"message":"…base64…"}]}`,
		wrote: []string{`-=1`, `-=3`},
	}})

	first, _, _ := strings.Cut(s.operate(t, http.MethodGet, "/v1/streams/orders/records", ""), "\n")
	require.Contains(t, first, `"h":"v","empty":""`)
	require.Contains(t, first, `"timestamp":1767323045678`)
}

func TestV3RefusesAndWritesNothing(t *testing.T) {
	s := serve(t, "")
	s.register(t, "orders-value", orderSchema)
	const good = `"value":{"data":{"id":1}}`
	var exchanges []exchange
	for _, x := range []struct {
		body string
		code int
		says string
	}{
		{`[{` + good + `}]`, 400, "a record must be an object"},
		{`null`, 400, "a record must be an object"},
		{`{}`, 400, "needs a key"},
		{`{"id":"a",` + good + `}`, 400, "unknown field"},
		{`{"value":7}`, 400, "value must be an object"},
		{`{"value":{"id":1}}`, 400, "unknown field"},
		{`{"value":{"data":null}}`, 400, "null"},
		{`{"value":{"data":{"id":1,}}}`, 400, "invalid JSON"},
		{`{"value":{"type":"AVRO","data":{"id":1}}}`, 400, "needs schema"},
		{`{"value":{"schema":"\"int\"","data":1}}`, 400, "needs the type AVRO"},
		{`{"value":{"type":"PROTOBUF","schema":"x","data":1}}`, 400, "type must be"},
		{`{"value":{"type":"JSON","schema_id":1,"data":1}}`, 400, "takes no schema"},
		{`{"value":{"type":"STRING","data":{}}}`, 400, "must be a string"},
		{`{"value":{"schema_id":1,"schema_version":1,"data":{"id":1}}}`, 400, "only one of schema_id"},
		{`{"value":{"subject":"a","subject_name_strategy":"TOPIC_NAME","data":{"id":1}}}`, 400, "only one of subject"},
		{`{"value":{"subject":"","data":{"id":1}}}`, 400, "empty subject"},
		{`{"value":{"subject_name_strategy":"OTHER","data":{"id":1}}}`, 400, "is not TOPIC_NAME"},
		{`{"value":{"subject_name_strategy":"RECORD_NAME","data":{"id":1}}}`, 400, "needs the schema or schema_id"},
		{`{"value":{"schema_id":9,"data":{"id":1}}}`, 422, "Error: 42207 : no schema has the id 9"},
		{`{"value":{"schema_version":9,"data":{"id":1}}}`, 422, "no version 9"},
		{`{"value":{"type":"AVRO","schema":"{","data":1}}`, 422, "42205"},
		{`{"key":{"data":1},` + good + `}`, 422, "orders-key"},
		{`{"partition_id":1,` + good + `}`, 40403, "partition"},
		{`{"partition_id":1.5,` + good + `}`, 400, "whole number"},
		{`{"timestamp":"yesterday",` + good + `}`, 400, "timestamp"},
		{`{"timestamp":"1969-01-01T00:00:00Z",` + good + `}`, 400, "1970"},
		{`{"headers":{"a":"b"},` + good + `}`, 400, "headers must be an array"},
		{`{"headers":[{"value":"YQ=="}],` + good + `}`, 400, "needs a name"},
		{`{"headers":[{"name":"a","value":"*"}],` + good + `}`, 400, "base64"},
		{`{"headers":[{"name":"headgate-id","value":"YQ=="}],` + good + `}`, 400, "Headgate's own"},
	} {
		exchanges = append(exchanges, exchange{name: x.body, path: records("orders"), body: x.body, status: 200, reply: reports(failed(x.code, x.says))})
	}
	batch := records("orders") + ":batch"
	s.run(t, append(exchanges,
		exchange{name: "no schema", path: records("unknown"), body: `{` + good + `}`, status: 200, reply: reports(failed(40403, "headgate schema add unknown"))},
		exchange{name: "not JSON", path: records("orders"), body: `{"value":`, status: 400, reply: failed(400, "invalid JSON")},
		exchange{name: "empty", path: records("orders"), body: " ", status: 422, reply: failed(42206, "empty")},
		exchange{name: "empty batch", path: batch, body: `{"entries":[]}`, status: 422, reply: failed(42208, "empty")},
		exchange{name: "no id", path: batch, body: `{"entries":[{` + good + `}]}`, status: 422, reply: failed(42208, "must be a string")},
		exchange{name: "long id", path: batch, body: `{"entries":[{"id":"` + strings.Repeat("a", 81) + `",` + good + `}]}`, status: 422, reply: failed(42208, "1 to 80")},
		exchange{name: "same ids", path: batch, body: `{"entries":[{"id":"a",` + good + `},{"id":"\u0061",` + good + `}]}`, status: 422, reply: failed(42208, "earlier entry")},
		exchange{name: "broken batch", path: batch, body: `{"entries":[{"id":"a",` + good + `},{`, status: 400, reply: failed(400, "invalid JSON")},
		exchange{name: "unknown field of a batch", path: batch, body: `{"x":1,"entries":[{"id":"a",` + good + `}]}`, status: 400, reply: failed(400, "unknown field")},
	))
}

func TestRecordsWithManyFaultsCostLittleRepeatedWork(t *testing.T) {
	const n = 128
	s := serve(t, "")
	s.register(t, "lists-value", `{"type":"array","items":"long"}`)
	good, bad := `{"value":{"data":[1]}}`, `{"value":{"data":[`+strings.Repeat("true,", 150)+`true]}}`
	reply := s.operate(t, http.MethodPost, records("lists"), strings.Repeat(good, n)+strings.Repeat(bad, n)+good)
	require.Equal(t, n+1, strings.Count(reply, `"error_code":200`))
	require.Equal(t, n, strings.Count(reply, `"error_code":400`))
	require.Len(t, s.stored(t, "lists"), n+1)

	var requests []struct{ Records int }
	require.NoError(t, json.Unmarshal([]byte(s.operate(t, http.MethodGet, "/v1/requests?limit=1000", "")), &requests))
	checked := 0
	for _, r := range requests {
		checked += r.Records
	}
	require.Less(t, checked, 20*n)
}

func TestAClusterIDCannotSwellTheReports(t *testing.T) {
	serve(t, "").run(t, []exchange{{
		name: "escapes", path: "/v3/clusters/" + strings.Repeat("%01", 100) + "/topics/t/records",
		body: `{"value":{"type":"STRING","data":"a"}}`, status: 404, reply: failed(404, "255 bytes"),
	}})
}
