package hydra

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	post     = "POST /ingest"
	toPeople = "hydra-kafka-topic: people"
)

func TestIngest(t *testing.T) {
	s := serve(t, `
limits: {max_body_bytes: 4KiB}
defaults: {on_invalid: skip, envelope: data-event}
ingestors:
  - {name: logs, match: {stream: logs}}
  - {name: copy, match: {stream: people}, required: false, destination: copies}
  - {name: as-text, match: {stream: both}, format: json}
  - {name: checked, match: {stream: both}, schema: people-value, destination: checked}`)
	const toLogs = "hydra-kafka-topic: logs; hydra-record-format: "
	s.play(t, []string{"people", "orders", "logs", "both", "checked"}, []exchange{
		{"plain", post, toPeople, ann, 200, ok, "people " + storedAnn},
		{"trailing slash", post + "/", toPeople, ann, 200, ok, "people " + storedAnn},
		{"correlation id", post + "?correlationId=a%22b&other=1", toPeople, ann, 200,
			`{"correlationId":"a\"b","ingestors":{"kafka_ingestor":{"code":200,"message":"OK"}}}`, "people " + storedAnn},
		{"last topic and first ack", post, "hydra-kafka-topic: x; " + toPeople + "; hydra-ack: Replicated; hydra-ack: x", ann, 200, ok, "people " + storedAnn},
		{"lossless coercions", post, toPeople, `{"id":"7","name":12,"nick":true}`, 200, ok, `people {"id":7,"name":"12","nick":"true"}`},
		{"overflow", post, toPeople, `{"id":4294967297,"name":"a"}`, 400, kafka(400, "id: …"), ""},
		{"fraction", post, toPeople, `{"id":1.5,"name":"a"}`, 400, kafka(400, "id: …"), ""},
		{"every fault is named", post, toPeople, `{"name":{"a":1}}`, 400, kafka(400, "name: …; id: …"), ""},
		{"strict", post, toPeople, `{"id":1,"name":"Ann","age":3}`, 400, kafka(400, "age: …"), ""},
		{"unknown validation is strict", post, toPeople + "; hydra-validation: x", `{"id":1,"name":"Ann","age":3}`, 400, kafka(400, "age: …"), ""},
		{"relaxed", post, toPeople + "; hydra-validation: RELAXED", `{"id":1,"name":"Ann","age":3}`, 200, ok, "people " + storedAnn},
		{"bad JSON", post, toPeople, `{"id":`, 400, kafka(400, "…"), ""},
		{"an array is no batch", post, toPeople, "[" + ann + "]", 400, kafka(400, "…"), ""},
		{"empty body", post, toPeople, "", 400, "Request entity expected but not supplied", ""},
		{"bad ack", post, toPeople + "; hydra-ack: Explicit", ann, 400, `{"errorMessage":"explicit is not a valid ack strategy.","status":400}`, ""},
		{"too large", post, toPeople, strings.Repeat(" ", 5000), 413, `{"errorMessage":"…max_body_bytes…","status":413}`, ""},
		{"wrong method", "PUT /ingest", toPeople, ann, 405, `{"errorMessage":"…","status":405}`, ""},
		{"no topic", post, "", ann, 404, nobody, ""},
		{"bad topic", post, "hydra-kafka-topic: a b", ann, 400, kafka(400, "…not a valid name…"), ""},
		{"no schema", post, "hydra-kafka-topic: logs", ann, 400, report("logs", 400, "…logs-value…"), ""},

		{"named as Hydra does", post, toPeople + "; hydra-ingestor: kafka_ingestor", ann, 200, ok, "people " + storedAnn},
		{"unknown ingestor", post, toPeople + "; hydra-ingestor: nope", ann, 404, nobody, ""},
		{"an ingestor that ignores", post, toPeople + "; hydra-ingestor: jdbc_ingestor", ann, 404, nobody, ""},
		{"two ingestors", post, "hydra-kafka-topic: both", ann, 200, `{…"code":200…"code":200…}`, "both " + ann + "\nchecked " + storedAnn},
		{"one of two refuses", post, "hydra-kafka-topic: both", `{}`, 400, `{…"as-text":{"code":424,…}`, ""},
		{"one of two by name", post, "hydra-kafka-topic: both; hydra-ingestor: as-text", ann, 200, report("as-text", 200, "OK"), "both " + ann},

		{"another schema", post, "hydra-kafka-topic: logs; hydra-schema: people", ann, 200, report("logs", 200, "OK"), "logs " + storedAnn},
		{"pinned version", post, toPeople + "; hydra-schema: people-value#1", ann, 200, ok, "people " + storedAnn},
		{"missing version", post, toPeople + "; hydra-schema: people#2", ann, 400, kafka(400, "…no version 2"), ""},
		{"bad version", post, toPeople + "; hydra-schema: people#x", ann, 400, kafka(400, "…not a schema version…"), ""},

		{"json", post, toLogs + "JSON; hydra-record-key: {$.a.b}", `{"a":{"b":"k"}}`, 200, report("logs", 200, "OK"), `logs k={"a":{"b":"k"}}`},
		{"json that is not", post, toLogs + "json", `{`, 400, report("logs", 400, "…"), ""},
		{"string", post, toLogs + "string", "a \"b\"\n", 200, report("logs", 200, "OK"), `logs "a \"b\"\n"`},
		{"string past a schema", post, toPeople + "; hydra-record-format: string", "a", 400, kafka(400, "…allow_unchecked"), ""},
		{"bad format", post, toPeople + "; hydra-record-format: xml", ann, 400, kafka(400, "'xml' is not a valid format."), ""},

		{"literal key", post, toPeople + "; hydra-record-key: a,b", ann, 200, ok, "people a,b=" + storedAnn},
		{"key path", post, toPeople + "; hydra-record-key: {$.name}", ann, 200, ok, "people Ann=" + storedAnn},
		{"key path to nothing", post, toPeople + "; hydra-record-key: {$.nick}", ann, 400, kafka(400, "nick: …"), ""},
		{"key path to many", post, toPeople + "; hydra-record-key: {$..name}", ann, 400, kafka(400, "…not a path to one value…"), ""},
		{"hydra.key", post, "hydra-kafka-topic: orders", `{"id":"2","shop":"s"}`, 200, ok, `orders s|2={"shop":"s","id":2}`},

		{"delete", "DELETE /ingest", toPeople + "; hydra-record-key: k", "not read", 200, ok, "people k=null"},
		{"delete by path", "DELETE /ingest", toPeople + "; hydra-record-key: {$.name}", ann, 200, ok, "people Ann=null"},
		{"delete by path with no body", "DELETE /ingest", toPeople + "; hydra-record-key: {$.name}", "", 400, kafka(400, "name: …"), ""},
		{"delete needs no schema", "DELETE /ingest", "hydra-kafka-topic: logs; hydra-record-key: k", "", 200, report("logs", 200, "OK"), "logs k=null"},
		{"delete needs a key", "DELETE /ingest", toPeople, "", 400, "Request is missing required HTTP header 'hydra-record-key'", ""},
	})
	require.Equal(t, http.StatusOK, s.do(t, "GET /v1/dead-letters?stream=both", "", "").status)
	require.Empty(t, s.do(t, "GET /v1/dead-letters?stream=both", "", "").body)
	require.Contains(t, s.do(t, post, "", ann).header.Get("Headgate-Error"), "hydra-kafka-topic")
}

func TestAcksAreInTheOutcomeLog(t *testing.T) {
	s := serve(t, "")
	for given, want := range map[string]string{"": "replicated", "NoAck": "noack", "persisted": "persisted"} {
		got := s.do(t, post, toPeople+"; hydra-ack: "+given, ann)
		require.Equal(t, http.StatusOK, got.status)
		require.Regexp(t, `^\{"correlationId":"[0-9A-Za-z]{11}",`, got.body)
		logged := s.do(t, "GET /v1/requests/"+got.header.Get("Headgate-Request-Id")+"?wait=1m", "", "")
		requireLike(t, `…"ack":"`+want+`"…"delivery":"delivered"…`, logged.body)
	}
	require.Len(t, s.records(t, "people"), 3)
}

const tokens = `
tokens:
  - {name: root, token: root, can: [admin]}
  - {name: web, token: web, can: [ingest], streams: [people]}
  - {name: owner, token: owner, can: [admin], streams: ["mine.*"]}
  - {name: reader, token: reader, can: [read]}
  - {name: slow, token: slow, can: [ingest], rate: 0.001, burst: 1}
`

func TestTokens(t *testing.T) {
	s := serve(t, tokens)
	for _, stream := range []string{"people", "orders"} {
		s.createTopic(t, stream+".v2", "Event")
	}
	const web, owner = "Authorization: Bearer web; ", "Authorization: Bearer owner; "
	s.play(t, []string{"people", "orders", "orders.v2"}, []exchange{
		{"none", post, toPeople, ann, 401, `{"errorMessage":"…","status":401}`, ""},
		{"in the query", post + "?token=web", toPeople, ann, 200, ok, "people " + storedAnn},
		{"another stream", post, web + "hydra-kafka-topic: orders", `{"shop":"s","id":1}`, 403, `{…"status":403}`, ""},
		{"no scope", post + "?token=reader", toPeople, ann, 403, `{…"status":403}`, ""},
		{"delete", "DELETE /ingest", web + toPeople + "; hydra-record-key: k", "", 403, `{…delete scope…}`, ""},
		{"within its rate", post + "?token=slow", toPeople, ann, 200, ok, "people " + storedAnn},
		{"past its rate", post + "?token=slow", toPeople, ann, 429, `{…"status":429}`, ""},
		{"v2 record", "POST /v2/topics/orders.v2/records", web + asJSON, `{"key":{"id":1},"value":` + ann + `}`, 403, "…may not use…", ""},
		{"socket", "GET /ws-ingest?token=reader", "", "", 403, `{"status":403,"message":"…"}`, ""},
		{"subjects", "GET /schemas", web, "", 200, `["people"]`, ""},
		{"another's schema", "GET /schemas/orders", web, "", 403, `{"status":403,…}`, ""},
		{"another's pair", "GET /v2/schemas/orders", web, "", 403, `{"status":403,…}`, ""},
		{"others' schemas", "GET /v2/schemas", owner, "", 200, `{"schemasResponse":[]}`, ""},
		{"others' topics", "GET /v2/topics", web, "", 200, `[]`, ""},
		{"another's topic", "GET /v2/topics/orders.v2", web, "", 403, "…may not use…", ""},
		{"register", "POST /schemas", web, personSchema, 403, `{…admin scope"}`, ""},
		{"register another's", "POST /schemas", owner, personSchema, 403, `{…may not use…}`, ""},
		{"create another's", "PUT /v2/topics/yours.a", owner, topicBody("Event", keySchema, personSchema), 403, "…may not use…", ""},
		{"create its own", "PUT /v2/topics/mine.a", owner, topicBody("Event", keySchema, personSchema), 200, "OK", ""},
		{"ingestors", "GET /ingestors", "", "", 401, `{…"status":401}`, ""},
		{"health", "GET /health", "", "", 200, `{"BuildInfo":{"name":"headgate","version":"1.2.3"},…"State":true}}`, ""},
	})
}
