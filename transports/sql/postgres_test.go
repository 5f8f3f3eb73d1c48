package sql_test

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
	"headgate/tests/rig"
)

var onlyPostgres = []scenario{
	{"nothing is cut or rounded", nothingIsCut},
	{"no offset is dropped", noOffsetIsDropped},
	{"denied access pauses", deniedAccess},
	{"a constraint that fails at commit", deferredConstraint},
	{"a commit is synced whatever the default", commitIsSynced},
	{"a timeout beyond the server's range", longTimeout},
}

func nothingIsCut(h *harness) {
	h.exec("CREATE DOMAIN code AS varchar(2)", "CREATE TYPE mood AS ENUM ('ok')",
		"CREATE TABLE t (v varchar(3), c char(3), d code, at timestamptz(3), day date, hundreds numeric(5,-2), m mood, tags int[], i int)")
	for value, cause := range map[string]string{
		`"v": "four"`: "too long", `"d": "abc"`: "too long", `"v": "\u0000"`: "0x00", `"m": "bad"`: "enum", `"i": "NaN"`: `"i" (integer) takes a number`,
		`"at": "2024-01-01T00:00:00.0001Z"`: "keeps 3 decimal places", `"day": "2024-01-01T10:00:00Z"`: "time of day",
		`"hundreds": 150`: "would round", `"tags": {"a": 1}`: "cannot extract elements",
	} {
		h.refuses(plain(), "add - {"+value+"}", cause)
	}
	h.write(plain(), `add - {"c": "abc", "at": "2024-01-01T00:00:00.123000", "hundreds": 200, "m": "ok", "tags": [1, null]}`, `add - {"i": 1}`)
	h.requireRows("SELECT c, at AT TIME ZONE 'UTC', hundreds, m, tags FROM t ORDER BY c", "abc 2024-01-01T00:00:00.123Z 200 ok {1,NULL}", "- - - - -")
}

func noOffsetIsDropped(h *harness) {
	h.exec("CREATE TABLE t (wall timestamp, clock time, instant timestamptz)")
	for _, value := range []string{`"wall": "2024-01-01T10:00:00+02:00"`, `"wall": "2024-01-01 10:00-05"`, `"clock": "10:00:00+00:30"`} {
		h.refuses(plain(), "add - {"+value+"}", "offset from UTC")
	}
	h.write(plain(), `add - {"wall": "2024-01-01T10:00:00+00:00", "instant": "2024-01-01T12:00:00+02:00"}`,
		`add - {"wall": "2024-01-02", "instant": "2024-01-02T00:00:00Z"}`)
	h.requireRows("SELECT wall = instant AT TIME ZONE 'UTC' FROM t", "true", "true")
}

func deniedAccess(h *harness) {
	h.write(plain(), `add - {"a": 1}`)
	h.exec("CREATE ROLE writer LOGIN", "GRANT ALL ON _headgate_rounds TO writer", "GRANT SELECT ON t TO writer")
	h.connect(strings.Replace(h.url, "postgres@", "writer@", 1), "")
	problems := errors.Join(h.Transport.(protocol.Prober).Probe(h.Context(), []string{"t", "absent"})...)
	require.ErrorContains(h, problems, `lacks INSERT, UPDATE, DELETE on the table "t"`)
	require.ErrorContains(h, problems, `"absent" does not exist, and the user may not create it`)

	h.pauses(plain(), `add - {"a": 2}`, "permission denied")
	h.exec("GRANT ALL ON t TO writer")
	h.write(plain(), `add - {"a": 2}`)
	h.requireRows("SELECT a FROM t ORDER BY a", "1", "2")
}

func deferredConstraint(h *harness) {
	h.exec("CREATE TABLE t (id int PRIMARY KEY, parent int REFERENCES t DEFERRABLE INITIALLY DEFERRED)")
	causes := h.deliver(plain("id"), `add 1 {"id": 1}`, `add 2 {"id": 2, "parent": 9}`, `add 3 {"id": 3, "parent": 1}`)
	require.Len(h, causes, 1)
	require.ErrorContains(h, causes[1], "foreign key")
	h.requireRows("SELECT id FROM t ORDER BY id", "1", "3")
}

func commitIsSynced(h *harness) {
	h.exec("CREATE TABLE t (a text, mode text DEFAULT current_setting('synchronous_commit'))", "CREATE ROLE hasty LOGIN SUPERUSER")
	url := strings.Replace(h.url, "postgres@", "hasty@", 1)
	for _, mode := range []string{"off", "remote_apply"} {
		h.exec("ALTER ROLE hasty SET synchronous_commit = " + mode)
		h.connect(url, "")
		h.write(plain(), `add - {"a": "`+mode+`"}`)
	}
	h.requireRows("SELECT a, mode FROM t ORDER BY a", "off local", "remote_apply remote_apply")
}

// PostgreSQL refuses a setting that is out of range with the code of a bad value in a row.
func longTimeout(h *harness) {
	h.connect(h.url, `, "timeout": "720h"`)
	h.write(plain(), `add - {"a": 1}`)
	h.requireRows("SELECT a FROM t", "1")
}

// BenchmarkUpserts reports this process's CPU time for each record, without PostgreSQL's own.
func BenchmarkUpserts(b *testing.B) {
	b.Run("postgres", func(b *testing.B) { benchmarkUpserts(b, rig.Postgres(b)) })
	b.Run("sqlite", func(b *testing.B) { benchmarkUpserts(b, nil) })
}

func benchmarkUpserts(b *testing.B, server *rig.Database) {
	h := newHarness(b, server)
	origin := h.typed(`{"name": "id", "type": "long"}, {"name": "url", "type": "string"}, {"name": "score", "type": "double"},
		{"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}}, {"name": "tags", "type": {"type": "array", "items": "string"}}`, "id")
	lines := make([]string, 5000)
	for i := range lines {
		lines[i] = fmt.Sprintf(`add %d {"id": %[1]d, "url": "https://shop.example/products/%[1]d?ref=home", "score": 0.4495,
			"at": 1798067760436, "tags": ["shoes", "sale", "autumn"]}`, i)
	}
	records := h.records(origin, lines...)
	cpu := func() int64 {
		var usage syscall.Rusage
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	start := cpu()
	for b.Loop() {
		require.NoError(b, h.sink.Send(b.Context(), h.plan(records)))
	}
	b.ReportMetric(float64(cpu()-start)/float64(b.N*len(records)), "cpu-ns/record")
}
