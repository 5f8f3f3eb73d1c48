package sql_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/actors/gateways/gatewaytest"
	gateway "headgate/actors/gateways/sql"
	"headgate/protocol"
	"headgate/tests/rig"
)

type scenario struct {
	name string
	run  func(*harness)
}

var anyDatabase = []scenario{
	{"ties that come later are taken once", laterTies},
	{"a cursor need not be unique", identicalRows},
	{"a row that changes within one version", sameVersion},
	{"a backlog is read in order, with its lag", backlog},
	{"a query, deletes and omitted columns", queryAndDeletes},
	{"types", types},
	{"large and exact cursors", exactCursors},
	{"a new column, and a new source", changedSource},
	{"the probe names what is wrong", probe},
}

func TestSQLite(t *testing.T) { runAll(t, nil, anyDatabase) }

func TestPostgres(t *testing.T) {
	runAll(t, rig.Postgres(t), slices.Concat(anyDatabase, anyServer, onlyPostgres))
}

func TestMariaDB(t *testing.T) {
	runAll(t, rig.MariaDB(t), slices.Concat(anyDatabase, anyServer, onlyMariaDB))
}

func runAll(t *testing.T, server *rig.Database, scenarios []scenario) {
	t.Run("conformance", func(t *testing.T) {
		gatewaytest.Run(t, func(t *testing.T) gatewaytest.Source { return source(newHarness(t, server)) })
	})
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) { s.run(newHarness(t, server)) })
	}
}

func source(h *harness) gatewaytest.Source {
	h.exec("CREATE TABLE t (v bigint, n bigint, k text, doc text)")
	more := settings{"types": settings{"doc": "json"}}
	setup := h.setup(more)
	more["follow"] = false
	return gatewaytest.Source{
		Setup: setup, Finite: h.setup(more).Options,
		Append: func(rows []gatewaytest.Row) {
			var values []string
			for _, row := range rows {
				values = append(values, fmt.Sprintf("(%d, %d, '%s')", row.N/10, row.N, row.Key))
			}
			h.exec("INSERT INTO t (v, n, k) VALUES %s", strings.Join(values, ", "))
		},
		AppendBad: func() { h.exec("INSERT INTO t SELECT max(v), -1, '', '{broken' FROM t") },
	}
}

const plainTable = "CREATE TABLE t (v bigint, n bigint)"

func laterTies(h *harness) {
	h.exec(plainTable)
	want := h.insert(100, 130, func(n int) int { return n / 20 })
	require.Equal(h, want, h.numbers(h.drain(nil)))
	want = h.insert(0, 20, func(int) int { return 6 })
	require.Equal(h, want, h.numbers(h.drain(nil)))
	require.Empty(h, h.drain(nil))
}

func identicalRows(h *harness) {
	h.exec(plainTable)
	byVersion := settings{"cursor": "v", "window": 100}
	want := h.insert(0, 30, func(int) int { return 1 })
	h.insert(0, 30, func(int) int { return 1 })
	require.ElementsMatch(h, slices.Concat(want, want), h.numbers(h.drain(byVersion)))
	h.insert(3, 4, func(int) int { return 1 })
	require.Equal(h, []int{3}, h.numbers(h.drain(byVersion)))

	byVersion["window"] = 10
	require.ErrorContains(h, h.pulls(byVersion, func(protocol.Pull) {}), "add a unique column to the cursor")
}

func sameVersion(h *harness) {
	h.exec("CREATE TABLE t (v bigint, n bigint, state text)")
	h.insert(0, 1, func(int) int { return 1 })
	for _, state := range []string{"a", "b", "a"} {
		h.exec("UPDATE t SET state = '%s'", state)
		events := h.drain(nil)
		require.Len(h, events, 1)
		require.JSONEq(h, `{"v": 1, "n": 0, "state": "`+state+`"}`, string(events[0].Data))
	}
}

// backlog ends in a tie that is larger than the window.
func backlog(h *harness) {
	h.exec(plainTable)
	want := h.insert(0, 400, func(n int) int { return min(n, 200) })
	var got []int
	require.NoError(h, h.pulls(settings{"window": 20, "grace": "30ms"}, func(pull protocol.Pull) {
		got = append(got, h.numbers(pull.Events)...)
		require.EqualValues(h, len(want)-len(got), pull.Lag)
		require.Equal(h, fmt.Sprint(min(len(got)-1, 200), ", ", len(got)-1), pull.Version)
		require.Less(h, len(pull.Position), 600, "the position stays small")
	}))
	require.Equal(h, want, got)
}

func queryAndDeletes(h *harness) {
	h.exec("CREATE TABLE t (v bigint, n bigint, gone int); INSERT INTO t VALUES (1, 1, NULL), (2, 2, 1), (3, 3, 0), (4, 4, 0)")
	events := h.drain(settings{
		"table": "", "query": "SELECT v AS version, n, gone FROM t WHERE n < 4 -- not the last\n;", "cursor": "VERSION",
		"deleted_when": "gone = 1", "omit": []string{"gone", "version"},
	})
	var got []string
	for _, event := range events {
		got = append(got, fmt.Sprint(event.Version, " ", event.Op, " ", string(event.Data)))
	}
	require.Equal(h, []string{`1 add {"n":1}`, `2 delete {"n":2}`, `3 add {"n":3}`}, got)
}

func types(h *harness) {
	h.exec("%s", h.pick(
		`CREATE TABLE t (v bigint, n numeric(40,10), f real, ok boolean, b bytea, s text, j jsonb, at timestamptz, wall timestamp, more int[], z int);
		INSERT INTO t VALUES (9223372036854775807, 123456789012345678901234567890.0123456789, 0.1, true, '\x00ff', 'é"', '[1]',
			'2024-02-29 01:02:03.456789+01', '2024-02-29 01:02:03', '{1,NULL}', NULL)`,
		`CREATE TABLE t (v bigint unsigned, n decimal(40,10) zerofill, f float, ok boolean, b blob, s text, j json, at timestamp(6), wall datetime, more bit(9), z int);
		INSERT INTO t VALUES (18446744073709551615, 0.0123456789, 0.1, true, x'00ff', 'é"', '[1]',
			'2024-02-29 05:32:03.456789', '2024-02-29 01:02:03', 257, NULL)`,
		`CREATE TABLE t (v bigint, n numeric, f real, ok boolean, b blob, s text, j json, at timestamp, wall datetime, more, z int);
		INSERT INTO t VALUES (9223372036854775807, 1.5, 0.1, true, x'00ff', 'é"', '[1]', 1709164923, '2024-02-29 01:02:03', 9e999, NULL)`))
	more := settings{}
	if strings.HasPrefix(h.url, "mysql") {
		more["types"] = settings{"ok": "boolean", "j": "json"}
	}
	const common = `"f":0.1,"ok":true,"b":"AP8=","s":"é\"","j":[1],`
	require.Equal(h, h.pick(
		`{"v":9223372036854775807,"n":123456789012345678901234567890.0123456789,`+common+`"at":"2024-02-29T00:02:03.456789+00:00","wall":"2024-02-29T01:02:03","more":[1,null],"z":null}`,
		`{"v":18446744073709551615,"n":0.0123456789,`+common+`"at":"2024-02-29T00:02:03.456789Z","wall":"2024-02-29T01:02:03","more":257,"z":null}`,
		`{"v":9223372036854775807,"n":1.5,`+common+`"at":1709164923,"wall":"2024-02-29 01:02:03","more":"Infinity","z":null}`,
	), string(h.drain(more)[0].Data))
	require.Empty(h, h.drain(more))
}

// exactCursors has neighbours that a float, or a time cut to milliseconds, cannot tell apart.
func exactCursors(h *harness) {
	for i, c := range []struct{ typ, value string }{
		{"bigint", "90071992547409%02d"},
		{h.pick("numeric", "decimal(40,2)", "text"), "'1234567890123456789012345.%02d'"},
		{h.pick("timestamptz", "datetime(6)", "datetime"), "'2024-01-01 00:00:00.0000%02d'"},
		{h.pick("bytea", "varbinary(9)", "blob"), h.pick(`'\xff%02d'`, "x'ff%02d'", "x'ff%02d'")},
		{"varchar(20)", "'it''s é %02d'"},
	} {
		h.exec("CREATE TABLE t%d (v %s, n int)", i, c.typ)
		more := settings{"table": fmt.Sprint("t", i), "cursor": "v", "batch": 2}
		for _, numbers := range [][]int{{90, 91, 92, 93, 94}, {95}} {
			for _, n := range numbers {
				h.exec("INSERT INTO t%d VALUES ("+c.value+", %d)", i, n, n)
			}
			require.Equal(h, numbers, h.numbers(h.drain(more)), c.typ)
		}
	}
}

func changedSource(h *harness) {
	h.exec(plainTable)
	h.insert(0, 3, func(n int) int { return n })
	running := h.start(nil)
	running.AwaitEvents(3)
	h.exec("ALTER TABLE t ADD COLUMN extra int")
	h.exec("INSERT INTO t VALUES (9, 9, 42)")
	running.Await("the new column", func() bool {
		return slices.ContainsFunc(h.engine.Events(), func(e protocol.Event) bool { return string(e.Data) == `{"v":9,"n":9,"extra":42}` })
	})
	running.Stop()
	require.Equal(h, []int{0, 1, 2, 9}, h.numbers(h.drain(settings{"cursor": "n"})))
}

func probe(h *harness) {
	h.exec(plainTable)
	require.NoError(h, h.probe(nil))
	require.ErrorContains(h, h.probe(settings{"table": "absent"}), "absent")
	require.ErrorContains(h, h.probe(settings{"cursor": "id"}), `cursor names the column "id", and the source has only v, n`)
	require.ErrorContains(h, h.probe(settings{"deleted_when": "gone"}), "deleted_when")
	h.exec("INSERT INTO t VALUES (NULL, 1)")
	require.ErrorContains(h, h.probe(nil), "NULL in a cursor column")
}

func TestBadOptionsAreReportedTogether(t *testing.T) {
	_, err := gateway.New(protocol.Env{}, protocol.GatewaySpec{
		Options: protocol.Options(`{"url": "oracle://u:s3cret@127.0.0.1", "table": "t", "query": "q", "batch": 0, "types": {"a": "xml"}}`),
	})
	for _, want := range []string{"url: must start with", "table: set either", "cursor: name the columns", "batch: must be", "types.a: must be"} {
		require.ErrorContains(t, err, want)
	}
	require.NotContains(t, err.Error(), "s3cret")
}
