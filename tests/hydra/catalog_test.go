package hydra

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const asJSON = "Content-Type: application/json"

var (
	withAge = strings.Replace(personSchema, `"fields":[`, `"fields":[{"name":"age","type":"int","default":0},`, 1)
	broken  = strings.Replace(personSchema, `"fields":[`, `"fields":[{"name":"must","type":"int"},`, 1)
)

func topicBody(streamType, key, value string) string {
	return fmt.Sprintf(`{"schemas":{"key":%s,"value":%s},"streamType":%q,"dataClassification":"Public","createdDate":"ignored",
		"contact":{"email":"a@example.com"},"teamName":"data","numPartitions":3}`, key, value, streamType)
}

func streamBody(streamType, schema string) string {
	return fmt.Sprintf(`{"schema":%s,"streamType":%q,"derived":false,"contact":"data","dataClassification":"Public","notes":"n"}`, schema, streamType)
}

func (s *server) createTopic(t testing.TB, topic, streamType string) {
	t.Helper()
	got := s.do(t, "PUT /v2/topics/"+topic, "Authorization: Bearer root", topicBody(streamType, keySchema, personSchema))
	require.Equal(t, http.StatusOK, got.status, got.body)
}

func TestSchemas(t *testing.T) {
	s := start(t, t.TempDir(), "")
	created := s.do(t, "POST /schemas", "", personSchema)
	require.Equal(t, http.StatusCreated, created.status)
	require.Equal(t, s.URL()+"/schemas/acme.Person", created.header.Get("Location"))
	text, err := json.Marshal(personSchema)
	require.NoError(t, err)
	first, second := `{"id":1,"version":1,"schema":`+string(text)+`}`, `{"id":2,"version":2,"schema":"…age…"}`
	require.Equal(t, first, created.body)

	s.play(t, []string{"acme.Person"}, []exchange{
		{"bare", "GET /schemas/acme.Person?schema", "", "", 200, personSchema, ""},
		{"in use at once", post, "hydra-kafka-topic: acme.Person", ann, 200, ok, "acme.Person " + storedAnn},
		{"again", "POST /schemas", "", personSchema, 201, first, ""},
		{"evolved", "POST /schemas", "", withAge, 201, second, ""},
		{"incompatible", "POST /schemas", "", broken, 409, `{"status":409,"message":"Registry error: …must…"}`, ""},
		{"not a schema", "POST /schemas", "", `{"type":`, 400, `{"status":400,"message":"Unable to parse avro schema: …"}`, ""},
		{"not a record", "POST /schemas", "", `"int"`, 400, `{"status":400,…must be a record…}`, ""},
		{"unknown hydra.key", "POST /schemas", "", strings.Replace(keyedSchema, "shop,", "x,", 1), 400, `{"status":400,…hydra.key…}`, ""},
		{"nullable hydra.key", "POST /schemas", "", strings.Replace(keyedSchema, `"long"`, `["null","long"]`, 1), 400, `{…must not be nullable"}`, ""},
		{"list", "GET /schemas", "", "", 200, `["acme.Person"]`, ""},
		{"latest", "GET /schemas/acme.Person", "", "", 200, second, ""},
		{"versions", "GET /schemas/acme.Person/versions/", "", "", 200, "[" + first + "," + second + "]", ""},
		{"one version", "GET /schemas/acme.Person-value/versions/1", "", "", 200, first, ""},
		{"bad version", "GET /schemas/acme.Person/versions/0", "", "", 400, `{"status":400,…}`, ""},
		{"unknown", "GET /schemas/x", "", "", 404, `{"status":404,"message":"…"}`, ""},
		{"pair without a key", "GET /v2/schemas/acme.Person", "", "", 200, `{"valueSchemaResponse":` + second + `}`, ""},
		{"all", "GET /v2/schemas", "", "", 200, `{"schemasResponse":[{"topic":"acme.Person","valueSchemaResponse":` + second + `}]}`, ""},
	})
}

func TestStreamsAndTopics(t *testing.T) {
	s := start(t, t.TempDir(), "")
	const (
		put    = "PUT /v2/topics/a.b"
		stream = `{"subject":"acme.Person","streamType":"History","deprecated":false,"dataClassification":"Public","notes":"n","createdDate":"20…Z",` +
			`"derived":false,"contact":"data","id":"…","schemaId":1,"_links":{"hydra-schema":{"href":"/schemas/acme.Person"},"self":{"href":"/streams/acme.Person"}}}`
		topic = `{"subject":"a.b","streamType":"Entity",…"contact":{"email":"a@example.com"},"teamName":"data","parentSubjects":[],"tags":[],` +
			`"schemas":{"key":` + keySchema + `,"value":{…"age"…}}}`
	)
	otherKey := strings.Replace(keySchema, "int", "long", 1)
	s.play(t, nil, []exchange{
		{"stream", "POST /streams", asJSON, streamBody("History", personSchema), 200, stream, ""},
		{"missing fields", "POST /streams", asJSON, `{"schema":{},"contact":"a"}`, 400, "[\"the body needs `dataClassification`, `derived`, `streamType`\"]", ""},
		{"wrong type of field", "POST /streams", asJSON, `{"notes":1}`, 400, "[\"Field `notes` cannot be a JSON number\"]", ""},
		{"bad stream type", "POST /streams", asJSON, streamBody("Entity", keyedSchema), 400, `["…CurrentState, History…"]`, ""},
		{"incompatible stream", "POST /streams", asJSON, streamBody("Telemetry", broken), 400, `["…not compatible…"]`, ""},
		{"unknown stream", "GET /streams/x", "", "", 200, `[]`, ""},

		{"topic", put, asJSON, topicBody("Entity", keySchema, personSchema), 200, "OK", ""},
		{"evolved", put, asJSON, topicBody("Entity", keySchema, withAge), 200, "OK", ""},
		{"incompatible topic", put, asJSON, topicBody("Event", keySchema, broken), 400, "…not compatible…", ""},
		{"another key", put, asJSON, topicBody("Event", otherKey, withAge), 400, "the key schema cannot change…", ""},
		{"bad key", "PUT /v2/topics/c", asJSON, topicBody("Event", `"int"`, withAge), 400, "schemas.key: …", ""},
		{"bad name", "PUT /v2/topics/a%20b", asJSON, topicBody("Event", keySchema, withAge), 400, "…not a valid name…", ""},
		{"not JSON", put, asJSON, `{`, 400, "the body is not JSON…", ""},
		{"unknown topic", "GET /v2/topics/c", "", "", 404, "Subject c could not be found…", ""},
		{"unknown route", "GET /v2/tags", "", "", 404, "nothing is served…", ""},
	})
	s.stop()
	start(t, s.dir, "").play(t, nil, []exchange{
		{"nothing else was registered", "GET /schemas", "", "", 200, `["a.b-key","a.b","acme.Person"]`, ""},
		{"streams", "GET /streams", "", "", 200, "[" + stream + "]", ""},
		{"one stream", "GET /streams/acme.Person", "", "", 200, "[" + stream + "]", ""},
		{"topics", "GET /v2/streams", "", "", 200, "[" + topic + "]", ""},
		{"one topic", "GET /v2/topics/a.b", "", "", 200, topic, ""},
		{"pair", "GET /v2/schemas/a.b", "", "", 200, `{"keySchemaResponse":{"id":2,…},"valueSchemaResponse":{"id":3,"version":2,…}}`, ""},
	})
}

func TestRecords(t *testing.T) {
	s := serve(t, `
defaults: {ack: noack, validation: relaxed}
ingestors: [{name: own-key, match: {stream: keyed}, key: id}]`)
	s.createTopic(t, "a.b", "Entity")
	s.createTopic(t, "keyed", "Entity")
	const (
		records = "POST /v2/topics/a.b/records"
		key     = "a.b \x00\x00\x00\x00\x03\x02=" // the schema with id 3, and the int 1
		pair    = `{"key":{"id":1},"value":`
	)
	s.play(t, []string{"a.b", "people", "keyed"}, []exchange{
		{"record", records, asJSON + "; ps-correlation-id: c1", pair + ann + `,"other":1}`, 200, `{"offset":0,"partition":0}`, key + storedAnn},
		{"tombstone", records, asJSON, `{"key":{"id":1}}`, 200, `{"offset":1,"partition":0}`, key + "null"},
		{"null value", records, asJSON, pair + `null}`, 200, `{"offset":2,"partition":0}`, key + "null"},
		{"tagged unions", records, asJSON, pair + `{"id":1,"name":"A","nick":{"string":"a"}},"useSimpleFormat":false}`, 200, "{…}", key + `{"id":1,"name":"A","nick":"a"}`},
		{"untagged", records, asJSON, pair + `{"id":1,"name":"A","nick":"a"},"useSimpleFormat":false}`, 400, "nick: …", ""},
		{"strict", records, asJSON, pair + `{"id":1,"name":"Ann","x":1}}`, 400, "x: …", ""},
		{"relaxed", records, asJSON, pair + `{"id":1,"name":"Ann","x":1},"validationStrategy":"Relaxed"}`, 200, "{…}", key + storedAnn},
		{"no coercion", records, asJSON, pair + `{"id":1,"name":2}}`, 400, "name: …", ""},
		{"key and value differ", records, asJSON, pair + `{"id":2,"name":"Ann"}}`, 400, "…must be the same in each: check id", ""},
		{"only their spelling differs", records, asJSON, pair + `{"id":1.0,"name":"Ann"}}`, 200, "{…}", key + storedAnn},
		{"bad key", records, asJSON, `{"key":{"id":"x"}}`, 400, "the key: id: …", ""},
		{"no key", records, asJSON, `{"value":` + ann + `}`, 400, `the body needs a "key"…`, ""},
		{"two values", records, asJSON, pair + ann + `,"value":null}`, 400, `the body has "value" twice`, ""},
		{"bad strategy", records, asJSON, pair + ann + `,"validationStrategy":"x"}`, 400, "validationStrategy must be…", ""},
		{"cut short", records, asJSON, `{"key":{"id":1},"val`, 400, "the body is not a JSON object…", ""},
		{"content type", records, "", pair + ann + `}`, 415, "…application/json", ""},
		{"no key schema", "POST /v2/topics/people/records", asJSON, pair + ann + `}`, 400, "…people-key…", ""},
		{"an ingestor's own key", "POST /v2/topics/keyed/records", asJSON, pair + ann + `}`, 200, "{…}", "keyed 1=" + storedAnn},
		{"and its tombstone", "POST /v2/topics/keyed/records", asJSON, pair + `null}`, 200, "{…}", "keyed 1=null"},
		{"avro-key", post, "hydra-kafka-topic: a.b; hydra-record-format: avro-key; hydra-ack: replicated", `{"key":{"id":"1"},"value":` + ann + `}`, 200, ok, key + storedAnn},
	})
	require.Equal(t, "c1", s.records(t, "a.b")[0].Headers["ps-correlation-id"])
}
