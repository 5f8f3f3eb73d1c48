package restproxy

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestV2Produces(t *testing.T) {
	s := serve(t, `
ingestors:
  - {name: open, match: {stream: open}, allow_unchecked: true}
  - {name: reshape, match: {stream: reshaped}, format: json, steps: [{split: data}, {filter: data > 0}]}
  - {name: own, match: {stream: own}, schema: orders-value}
  - {name: typed, match: {stream: typed}, format: avro, schema: orders-value}
`)
	order, key := quote(orderSchema), quote(keySchema)
	s.run(t, []exchange{{
		name: "an inline schema is registered", path: "/topics/orders", mediaType: avroV2,
		body:   `{"value_schema":` + order + `,"records":[{"value":{"id":7,"note":{"string":"a"}}},{"value":{"id":8,"note":null},"partition":0}]}`,
		status: 200, reply: offsets("null", "1", 0, 1), wrote: []string{`-=\x00\x00\x00\x00\x01\x0e\x02\x02a`, `-=\x00\x00\x00\x00\x01\x10\x00`},
	}, {
		name: "by id, after the records, with a key", path: "/topics/orders", mediaType: avroV2 + "; charset=utf-8",
		body:   `{"records":[{"key":{"k":1},"value":{"id":1}},{"key":null,"value":{"id":2},"partition":null}],"value_schema_id":1,"key_schema":` + key + `,"key_schema_id":null}`,
		status: 200, reply: offsets("2", "1", 2, 3), wrote: []string{`\x00\x00\x00\x00\x02\x02=\x00\x00\x00\x00\x01\x02\x00`, `-=\x00\x00\x00\x00\x01\x04\x00`},
	}, {
		name: "a tombstone names no value schema", path: "/topics/orders/partitions/0", mediaType: avroV2,
		body:   `{"key_schema_id":"2","records":[{"key":{"k":1},"value":null}]}`,
		status: 200, reply: offsets("2", "null", 4), wrote: []string{`\x00\x00\x00\x00\x02\x02=-`},
	}, {
		name: "a tombstone holds no unchecked value", path: "/topics/orders", mediaType: "application/vnd.kafka.v1+json", body: `{"records":[{"key":"aw=="}]}`,
		status: 200, reply: offsets("null", "null", 5), wrote: []string{`k=-`},
	}, {
		name: "a new version", path: "/topics/orders", mediaType: avroV2, body: `{"value_schema":` + quote(laterSchema) + `,"records":[{"value":{"id":1}}]}`,
		status: 200, reply: offsets("null", "3", 6), wrote: []string{`-=\x00\x00\x00\x00\x03\x02\x02`},
	}, {
		name: "the old version is still what its id says", path: "/topics/orders", mediaType: "application/vnd.kafka.avro.v1+json",
		body:   `{"value_schema_id":1,"records":[{"value":{"id":1}}]}`,
		status: 200, reply: offsets("null", "1", 7), wrote: []string{`-=\x00\x00\x00\x00\x01\x02\x00`},
	}, {
		name: "json", path: "/topics/plain", mediaType: jsonV2,
		body:   `{"records":[{"key":{ "a" : "d\u00eda b" },"value":{"b":[1.10]}},{"key":"k","value":"text"},{"key":1}]}`,
		status: 200, reply: offsets("null", "null", 0, 1, 2), wrote: []string{`{"a":"día b"}={"b":[1.10]}`, `"k"="text"`, `1=-`},
	}, {
		name: "binary", path: "/topics/plain", mediaType: binaryV2, body: `{"records":[{"key":"","value":"\/wA="},{"value":"YQ"},{"value":""}]}`,
		status: 200, reply: offsets("null", "null", 3, 4, 5), wrote: []string{`=\xff\x00`, `-=a`, `-=`},
	}, {
		name: "a record's partition wins over the path's", path: "/topics/plain/partitions/9", mediaType: jsonV2, body: `{"records":[{"value":1,"partition":0}]}`,
		status: 200, reply: offsets("null", "null", 6), wrote: []string{`-=1`},
	}, {
		name: "a tombstone needs no schema", path: "/topics/plain", mediaType: jsonV2, body: `{"records":[{"key":1,"value":null}]}`,
		status: 200, reply: offsets("null", "null", 7), wrote: []string{`1=-`},
	}, {
		name: "a tombstone under an ingestor's own schema", path: "/topics/own", mediaType: binaryV2, body: `{"records":[{"key":"aw=="}]}`,
		status: 200, reply: offsets("null", "null", 0), wrote: []string{`k=-`},
	}, {
		name: "a path may end in a slash", path: "/topics/slash/", mediaType: jsonV2, body: `{"records":[{"value":1}]}`,
		status: 200, reply: offsets("null", "null", 0), wrote: []string{`-=1`},
	}, {
		name: "offsets follow records through steps", path: "/topics/reshaped", mediaType: jsonV2, body: `{"records":[{"value":[1,2]},{"value":[0]},{"value":[3]}]}`,
		status: 200, reply: offsets("null", "null", 0, -1, 2), wrote: []string{`-=1`, `-=2`, `-=3`},
	}, {
		name: "an ingestor's format wins", path: "/topics/typed", mediaType: jsonV2, body: `{"records":[{"value":{"id":1,"note":"a"}}]}`,
		status: 200, reply: offsets("null", "null", 0), wrote: []string{`-=\x00\x00\x00\x00\x01\x02\x02\x02a`},
	}})

	s.register(t, "open-value", orderSchema)
	byID := exchange{
		name: "before its deletion", path: "/topics/open", mediaType: avroV2, body: `{"value_schema_id":1,"records":[{"value":{"id":1}}]}`,
		status: 200, reply: offsets("null", "1", 1), wrote: []string{`-=\x00\x00\x00\x00\x01\x02\x00`},
	}
	s.run(t, []exchange{{
		name: "the operator allows unchecked values", path: "/topics/open", mediaType: jsonV2, body: `{"records":[{"value":1}]}`,
		status: 200, reply: offsets("null", "null", 0), wrote: []string{`-=1`},
	}, byID})
	s.operate(t, http.MethodDelete, "/registry/subjects/open-value", "")
	byID.name, byID.status, byID.reply, byID.wrote = "a deleted version is forgotten", 422, failed(42207, "not a version"), nil
	s.run(t, []exchange{byID})
}

func TestV2RefusesAndWritesNothing(t *testing.T) {
	s := serve(t, "limits: {max_records: 3, max_body_bytes: 2KiB}")
	s.register(t, "orders-value", orderSchema)
	s.register(t, "orders-key", keySchema)
	const good = `{"value":{"id":1}}`
	var exchanges []exchange
	for _, x := range []struct {
		name, path, mediaType, body string
		code                        int
		says                        string
	}{
		{"wrong type", "orders", avroV2, `{"value_schema_id":1,"records":[` + good + `,{"value":{"id":"x"}}]}`, 400, "Bad Request: record 1: id: "},
		{"untagged union", "orders", avroV2, `{"value_schema_id":1,"records":[{"value":{"id":1,"note":"a"}}]}`, 400, "record 0: note: "},
		{"null under a schema", "orders", avroV2, `{"value_schema_id":1,"key_schema_id":2,"records":[{"key":{"k":1}}]}`, 400, "null"},
		{"wrong key", "orders", avroV2, `{"value_schema_id":1,"key_schema_id":2,"records":[` + good + `,{"key":{"k":true},"value":{"id":1}}]}`, 400, "record 1: key.k: "},
		{"no key schema", "orders", avroV2, `{"value_schema_id":1,"records":[{"key":1,"value":{"id":1}}]}`, 42201, "key_schema_id"},
		{"no value schema", "orders", avroV2, `{"records":[` + good + `]}`, 42202, "value_schema_id"},
		{"two schemas", "orders", avroV2, `{"value_schema_id":1,"value_schema":"1","records":[` + good + `]}`, 400, "not both"},
		{"invalid schema", "orders", avroV2, `{"value_schema":"{","records":[` + good + `]}`, 42205, "schema is not valid"},
		{"schema as an object", "orders", avroV2, `{"value_schema":{"type":"int"},"records":[` + good + `]}`, 422, "value_schema must be a string"},
		{"incompatible schema", "orders", avroV2, `{"value_schema":` + quote(otherSchema) + `,"records":[{"value":{"id":true}}]}`, 42207, "boolean"},
		{"unknown id", "orders", avroV2, `{"value_schema_id":99,"records":[` + good + `]}`, 42207, "no schema has the id 99"},
		{"another subject's id", "orders", avroV2, `{"value_schema_id":2,"records":[{"value":{"k":1}}]}`, 42207, "not a version of the subject"},
		{"unchecked json", "orders", jsonV2, `{"records":[` + good + `]}`, 42202, "allow_unchecked"},
		{"unchecked bytes", "orders", binaryV2, `{"records":[{"key":"aw=="},{"value":"AAAAAAECAA=="}]}`, 42202, "allow_unchecked"},
		{"bad base64", "plain", binaryV2, `{"records":[{"value":"YQ=="},{"value":"*"}]}`, 400, "record 1: the value is not base64"},
		{"base64 of no string", "plain", binaryV2, `{"records":[{"key":{},"value":"YQ=="}]}`, 400, "the key must be a string of base64"},
		{"bad JSON in a value", "plain", jsonV2, `{"records":[` + good + `,{"value":{"a":tru}}]}`, 400, "record 1: invalid JSON"},
		{"bad JSON in a key", "plain", jsonV2, `{"records":[{"key":[1,],"value":1}]}`, 400, "the key: invalid JSON"},
		{"half a pair in a key", "plain", jsonV2, `{"records":[{"key":"\ud800","value":1}]}`, 400, "surrogate"},
		{"cut short", "plain", jsonV2, `{"records":[` + good, 400, "the text ends inside"},
		{"text after the body", "plain", jsonV2, `{"records":[` + good + `]}{}`, 400, "after the value"},
		{"empty body", "plain", jsonV2, " ", 42206, "empty"},
		{"no records", "plain", jsonV2, `{"records":[]}`, 422, "at least one"},
		{"an array", "plain", jsonV2, `[` + good + `]`, 422, "must be an object"},
		{"a null record", "plain", jsonV2, `{"records":[` + good + `,null]}`, 422, "record 1: a record must be an object"},
		{"unknown field", "plain", jsonV2, `{"records":[{"value":1,"headers":[]},` + good + `]}`, 422, `record 0: a record has the unknown field \"headers\"`},
		{"a field twice", "plain", jsonV2, `{"records":[{"value":1,"value":2}]}`, 422, "twice"},
		{"neither key nor value", "plain", jsonV2, `{"records":[` + good + `,{}]}`, 400, "needs a key"},
		{"negative partition", "plain", jsonV2, `{"records":[{"value":1,"partition":-1}]}`, 422, "partition must be a whole number"},
		{"no such partition", "plain/partitions/1", jsonV2, `{"records":[` + good + `]}`, 40402, "partition"},
		{"not a partition", "plain/partitions/x", jsonV2, `{"records":[` + good + `]}`, 40402, "partition"},
		{"plain JSON type", "plain", "application/json", `{"records":[` + good + `]}`, 415, "avro, json or binary"},
		{"protobuf", "plain", "application/vnd.kafka.protobuf.v2+json", `{"records":[` + good + `]}`, 415, "protobuf"},
		{"too many records", "plain", jsonV2, `{"records":[` + strings.Repeat(good+",", 4) + good + `]}`, 413, "max_records"},
		{"too large", "plain", jsonV2, `{"records":[{"value":"` + strings.Repeat("a", 2048) + `"}]}`, 413, "max_body_bytes"},
	} {
		status := x.code
		if status > 999 {
			status /= 100
		}
		exchanges = append(exchanges, exchange{name: x.name, path: "/topics/" + x.path, mediaType: x.mediaType, body: x.body, status: status, reply: failed(x.code, x.says)})
	}
	s.run(t, exchanges)
	require.Equal(t, len(exchanges), strings.Count(s.operate(t, http.MethodGet, "/v1/requests", ""), `"ack"`), "each is in the outcome log")

	s.run(t, []exchange{
		{name: "bad name", path: "/topics/_x", stream: "plain", mediaType: jsonV2, body: `{"records":[` + good + `]}`, status: 404, reply: failed(40401, "not a valid name")},
		{name: "consumers", path: "/consumers/group", stream: "plain", body: `{}`, status: 404, reply: failed(404, "Headgate has producing")},
	})
}
