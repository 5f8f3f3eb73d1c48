package hydra

import (
	"database/sql"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"
)

func (s *server) database(t *testing.T) *sql.DB {
	db, err := sql.Open("sqlite", "file:"+filepath.Join(s.dir, "rows.db")+"?_pragma=busy_timeout(30000)")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

func TestDatabaseAndQueueHeaders(t *testing.T) {
	s := serve(t, `
transports:
  db: {kind: sql, url: "sqlite:rows.db"}
ingestors:
  - {name: rows, match: {meta: {hydra-db-profile: main}}, transport: db}
  - {name: jobs, match: {stream: jobs, meta: {hydra-rabbit-queue: "*"}}}
  - {name: news, match: {stream: news, meta: {hydra-rabbit-exchange: "*"}}}`)
	const profile = "hydra-db-profile: main; "
	rows, queued := report("jdbc_ingestor", 200, "OK"), report("rabbit_ingestor", 200, "OK")
	s.play(t, []string{"people", "orders", "person", "staff", "jobs", "news"}, []exchange{
		{"table from the record's name", post, profile + "hydra-schema: orders", `{"shop":"s","id":1}`, 200, rows, ""},
		{"table and key", post, profile + "hydra-schema: people; hydra-dtable: Staff; hydra-db-primary-key: id", `{"id":1,"name":"old"}`, 200, rows, ""},
		{"Kafka too", post, profile + toPeople + "; hydra-schema: people; hydra-dtable: staff; hydra-db-primary-key: id", ann, 200,
			`{…"ingestors":{"kafka_ingestor":{"code":200,"message":"OK"},"jdbc_ingestor":{"code":200,"message":"OK"}}}`, "people " + storedAnn},
		{"Kafka waits for the table's check", post, profile + toPeople + "; hydra-schema: people; hydra-db-primary-key: nick", ann, 400,
			`{…"kafka_ingestor":{"code":424,…"jdbc_ingestor":{"code":400,"message":"nick: …}`, ""},
		{"only the one named", post, profile + toPeople + "; hydra-schema: people; hydra-ingestor: rows", ann, 200, rows, ""},
		{"Kafka's key is not the table's", post, profile + "hydra-schema: people; hydra-record-key: k", ann, 200, rows, ""},
		{"so the same one adds a row", post, profile + "hydra-schema: people; hydra-record-key: k", ann, 200, rows, ""},
		{"a row to delete", post, profile + "hydra-schema: orders", `{"shop":"s","id":2}`, 200, rows, ""},
		{"delete", "DELETE /ingest", profile + "hydra-schema: orders; hydra-record-key: s|2", "", 200, rows, ""},
		{"unknown profile", post, "hydra-db-profile: x; hydra-schema: people", ann, 400, report("jdbc_ingestor", 400, "No db profile named 'x' found.…"), ""},
		{"no schema named", post, profile, ann, 400, report("jdbc_ingestor", 400, "…needs hydra-schema…"), ""},
		{"unknown schema", post, profile + "hydra-schema: x", ann, 400, report("jdbc_ingestor", 400, "…x-value…"), ""},
		{"queue", post, "hydra-rabbit-queue: jobs", "as it is", 200, queued, `jobs "as it is"`},
		{"exchange", post, "hydra-rabbit-exchange: news", ann, 200, queued, "news " + ann},
		{"queue and exchange", post, "hydra-rabbit-queue: jobs; hydra-rabbit-exchange: news", ann, 400, report("rabbit_ingestor", 400, "…not both"), ""},
		{"a queue that is not opened", post, "hydra-rabbit-queue: people", ann, 400, report("rabbit_ingestor", 400, "No exchange or queue named…"), ""},
		{"a file that is not opened", post, "hydra-file-stream: people", ann, 400, report("file_ingestor", 400, "No file stream named…"), ""},
		{"listed", "GET /ingestors", "", "", 200, `[{"group":"global","name":"jdbc_ingestor","path":"…","registeredAt":"20…T…Z"},…"kafka_ingestor"…"rabbit_ingestor"…"rows"…]`, ""},
	})

	var all string
	require.NoError(t, s.database(t).QueryRowContext(t.Context(),
		`SELECT (SELECT group_concat(shop || id) FROM shop_order) || ' ' || (SELECT group_concat(name) FROM staff) || ' ' || (SELECT count(*) FROM person)`).Scan(&all))
	require.Equal(t, "s1 Ann 3", all)
}

func TestAFailedWriteIsNever200(t *testing.T) {
	release := make(chan struct{})
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if r.URL.Path == "/slow" {
			<-release
		} else {
			w.WriteHeader(http.StatusUnprocessableEntity)
		}
	}))
	defer service.Close()
	defer close(release)
	s := serve(t, `
tokens:
  - {name: root, token: root, can: [admin]}
  - {name: hasty, token: hasty, can: [ingest], defaults: {timeout: 1s}}
transports:
  slow: {kind: http, url: "`+service.URL+`/slow"}
  picky: {kind: http, url: "`+service.URL+`/picky"}
ingestors:
  - {name: slow, match: {stream: orders}, transport: slow}
  - {name: picky, match: {stream: "people*"}, transport: picky}`)
	s.createTopic(t, "people.v2", "Event")
	s.play(t, nil, []exchange{
		{"refused by the store", post + "?token=root", toPeople, ann, 503, report("picky", 503, "…422…"), ""},
		{"the same under v2", "POST /v2/topics/people.v2/records?token=root", asJSON, `{"key":{"id":1},"value":` + ann + `}`, 503, "…422…", ""},
		{"no answer in time", post + "?token=hasty", "hydra-kafka-topic: orders", `{"shop":"s","id":1}`, 408, report("slow", 408, "Request Timeout"), ""},
	})
}

func TestSeveralStoresSayWhatWasWritten(t *testing.T) {
	var checks atomic.Int32
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if r.URL.Path == "/refuse" || r.URL.Path == "/check" && checks.Add(1) > 1 {
			w.WriteHeader(http.StatusUnprocessableEntity)
		}
	}))
	defer service.Close()
	s := serve(t, `
transports:
  picky: {kind: http, url: "`+service.URL+`/refuse"}
  fickle: {kind: http, url: "`+service.URL+`/take", validate_url: "`+service.URL+`/check"}
ingestors:
  - {name: picky, match: {stream: orders}, transport: picky}
  - {name: jobs, match: {stream: jobs, meta: {hydra-rabbit-queue: "*"}}}
  - {name: news, match: {stream: news, meta: {hydra-rabbit-queue: "*"}}, transport: fickle}`)
	s.play(t, []string{"people", "jobs"}, []exchange{
		{"nothing follows a failure", post, "hydra-kafka-topic: orders; hydra-rabbit-queue: jobs", `{"shop":"s","id":1}`, 503,
			`{…"picky":{"code":503,…"rabbit_ingestor":{"code":424,…}`, ""},
		{"no 400 after a write", post, toPeople + "; hydra-rabbit-queue: news", ann, 503,
			`{…"kafka_ingestor":{"code":200,…"rabbit_ingestor":{"code":400,…}`, "people " + storedAnn},
	})
}

func TestStreamsBoundTheSchemasThatARequestNames(t *testing.T) {
	s := serve(t, `
tokens:
  - {name: root, token: root, can: [admin]}
  - {name: web, token: web, can: [ingest], streams: ["web.*"]}
  - {name: given, token: given, can: [ingest], streams: ["web.*"], defaults: {schema: people-value}}
ingestors: [{name: fixed, match: {stream: web.fixed}, schema: people-value}]`)
	const hidden = `{…may not use the subject \"people-value\"…}`
	s.play(t, []string{"web.a", "web.fixed"}, []exchange{
		{"by Hydra's header", post + "?token=web", "hydra-kafka-topic: web.a; hydra-schema: people", "{}", 403, hidden, ""},
		{"for a table", post + "?token=web", "hydra-db-profile: main; hydra-schema: people", "{}", 403, hidden, ""},
		{"under /v1", "POST /v1/validate/web.a?token=web&schema=people-value@1", "", "{}", 403, hidden + "\n", ""},
		{"the token's default", post + "?token=given", "hydra-kafka-topic: web.a; hydra-schema: people#1", ann, 200, ok, "web.a " + storedAnn},
		{"the ingestor's own", post + "?token=web", "hydra-kafka-topic: web.fixed; hydra-schema: people#1", ann, 200, report("fixed", 200, "OK"), "web.fixed " + storedAnn},
	})
}

func TestTextIsReadBackAsText(t *testing.T) {
	s := serve(t, `
ingestors:
  - {name: lines, match: {stream: lines}, format: text}
  - {name: copy, match: {stream: copy}, format: json}
gateways: [{name: copier, kind: stream, source: lines, stream: copy}]`)
	want := []string{`"12"`, `"null"`, `"\"a\""`, `"a b"`}
	require.Equal(t, http.StatusOK, s.do(t, "POST /v1/ingest/lines", "", strings.Join(want, " ")).status)
	require.Equal(t, want, s.stored(t, "lines"))
	require.Eventually(t, func() bool { return len(s.stored(t, "copy")) == len(want) }, time.Minute, 10*time.Millisecond)
	require.Equal(t, want, s.stored(t, "copy"))
}
