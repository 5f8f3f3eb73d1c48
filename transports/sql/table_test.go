package sql_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
	"headgate/transports/transporttest"
)

var anyDatabase = []scenario{
	{"every Avro type is kept exactly", avroTypes},
	{"columns follow the schema", evolution},
	{"JSON fields become columns", jsonColumns},
	{"random changes end as they would one by one", randomChanges},
	{"keys of several fields, and of times", compoundKeys},
	{"literal, nested and absent keys", otherKeys},
	{"a table made by its owner", ownTable},
	{"names and values stay text", hostileText},
	{"values that do not fit are dead letters", misfits},
	{"create off", createOff},
	{"nodes share a table", severalNodes},
	{"a resent round does not undo newer rows", resentRound},
}

func avroTypes(h *harness) {
	var fields []string
	for name, typ := range map[string]string{
		"i": `"int"`, "l": `"long"`, "f": `"float"`, "d": `"double"`, "ok": `"boolean"`, "b": `"bytes"`, "s": `["null", "string"]`,
		"u": `["long", "string"]`, "a": `{"type": "array", "items": "long"}`, "e": `{"type": "enum", "name": "E", "symbols": ["X"]}`,
		"dec":   `{"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": 9}`,
		"id":    `{"type": "string", "logicalType": "uuid"}`,
		"day":   `{"type": "int", "logicalType": "date"}`,
		"clock": `{"type": "long", "logicalType": "time-micros"}`,
		"at":    `{"type": "long", "logicalType": "timestamp-micros"}`,
		"nanos": `{"type": "long", "logicalType": "timestamp-nanos"}`,
		"wall":  `{"type": "long", "logicalType": "local-timestamp-millis"}`,
	} {
		fields = append(fields, fmt.Sprintf(`{"name": %q, "type": %s}`, name, typ))
	}
	h.write(h.typed(strings.Join(fields, ",")), `add - {"i": -7, "l": 9223372036854775807, "f": 0.1, "d": 1e-300, "ok": true,
		"b": "AP8=", "s": null, "u": "7", "a": [9007199254740993], "e": "X", "dec": "12345678901234567890123456789.123456789",
		"id": "cd613e30-d8f1-6adf-91b7-584a2265b1f5", "day": "2024-02-29", "clock": "23:59:59.999999",
		"at": "2024-02-29T01:02:03.456789+01:00", "nanos": "2024-02-29T01:02:03.123456789Z", "wall": "2024-02-29T01:02:03.456"}`)
	h.requireRows(`SELECT i, l, f, d, b, s, u, a, e, "dec", id, nanos FROM t`, "-7 9223372036854775807 0.1 1e-300 \x00\xff - \"7\" [9007199254740993] X "+
		"12345678901234567890123456789.123456789 cd613e30-d8f1-6adf-91b7-584a2265b1f5 2024-02-29T01:02:03.123456789Z")
	h.requireRows(`SELECT count(*) FROM t WHERE ok AND day = '2024-02-29' AND clock = '23:59:59.999999'
		AND at = '2024-02-29T00:02:03.456789Z' AND wall = '2024-02-29T01:02:03.456'`, "1")
}

func evolution(h *harness) {
	old := h.typed(`{"name": "id", "type": "int"}, {"name": "dropped", "type": "string"}`, "id")
	h.write(old, `add 1 {"id": 1, "dropped": "a"}`, `add 2 {"id": 2, "dropped": "b"}`)
	grown := h.typed(`{"name": "id", "type": "long"}, {"name": "note", "type": ["null", "string"], "default": null}`, "id")
	h.write(grown, `add 2 {"id": 2}`, `add 5000000000 {"id": 5000000000}`)
	h.requireRows("SELECT * FROM t ORDER BY id", "1 a -", "2 - -", "5000000000 - -")
}

func jsonColumns(h *harness) {
	h.write(plain("id"), `delete 9`, `update 9 {"a": 1}`)
	h.write(plain("id"), `add 1 {"id": 1, "n": 1, "later": null}`, `add 2 {"n": 1.5, "id": 2, "tags": ["a"]}`)
	h.write(plain("id"), `update 1 {"later": "x"}`, `update 3 {"n": 3}`, `update 2 {"id": 2}`)
	h.requireRows("SELECT * FROM t ORDER BY id", "1 1 - x", `2 1.5 ["a"] -`)
}

func randomChanges(h *harness) {
	random, model := rand.New(rand.NewPCG(7, 7)), map[int][2]string{}
	var lines, want []string
	for n := range 1500 {
		id, text := random.IntN(40), fmt.Sprint(n)
		switch row, exists := model[id]; random.IntN(6) {
		case 0:
			lines = append(lines, fmt.Sprintf("delete %d", id))
			delete(model, id)
		case 1:
			if lines = append(lines, fmt.Sprintf(`update %d {"b": %d}`, id, n)); exists {
				model[id] = [2]string{row[0], text}
			}
		case 2:
			lines, model[id] = append(lines, fmt.Sprintf(`add %d {"id": %[1]d, "b": %d}`, id, n)), [2]string{"-", text}
		default:
			lines, model[id] = append(lines, fmt.Sprintf(`add %d {"id": %[1]d, "a": %d}`, id, n)), [2]string{text, "-"}
		}
	}
	for part := range slices.Chunk(lines, 400) {
		h.write(plain("id"), part...)
	}
	for id, row := range model {
		want = append(want, fmt.Sprint(id, " ", row[0], " ", row[1]))
	}
	require.ElementsMatch(h, want, h.rows("SELECT id, a, b FROM t"))
}

func compoundKeys(h *harness) {
	origin := h.typed(`{"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
		{"name": "shop", "type": "string"}, {"name": "n", "type": "int"}`, "shop", "at")
	h.write(origin, `add a|1500 {"shop": "a", "at": 1500, "n": 1}`, `add a|2000 {"shop": "a", "at": 2000, "n": 2}`,
		`add b|2000 {"shop": "b", "at": 2000, "n": 3}`, `delete a|1500`, `update b|2000 {"n": 4}`)
	h.requireRows("SELECT shop, n FROM t ORDER BY n", "a 2", "b 4")
	h.refuses(origin, "delete a", "key has 2 columns")
}

func otherKeys(h *harness) {
	h.write(plain(), `add - {"n": 1}`, `add - {"n": 1}`, `delete k`)
	h.refuses(plain("n"), `add 1 {"n": 1}`, "no primary key or unique index")
	h.write(plain(), `add k {"n": 2}`, `add k {"n": 3}`, `add gone {"n": 4}`, `delete gone`, `add - {"n": 5}`)
	h.write(plain("geo.id"), `add k2 {"n": 6, "geo": {"id": "k2"}}`, `update k2 {"n": 7}`)
	h.requireRows("SELECT _key, n FROM t ORDER BY n", "- 1", "- 1", "k 3", "- 5", "k2 7")
}

func ownTable(h *harness) {
	h.exec(`CREATE TABLE t (serial ` + h.pick("serial", "INTEGER") + ` PRIMARY KEY, userId int UNIQUE, name text, source text DEFAULT 'db')`)
	h.write(plain("userId"), `add 7 {"userId": 7, "name": "a"}`)
	h.write(plain("userId"), `add 7 {"userId": 7.0, "name": "c"}`, `add 7 {"userId": 7, "name": "b"}`)
	h.requireRows("SELECT * FROM t", "1 7 b db")
	h.write(plain(), `add - {"serial": 1, "name": "by its primary key"}`, `update 1 {"userId": 8}`, `add - {"name": "new"}`)
	h.requireRows("SELECT userid, name FROM t ORDER BY serial", "8 by its primary key", "- new")
}

func hostileText(h *harness) {
	const text = "x\"`'); DROP TABLE t; -- $1 ? \\ {NULL}, é"
	quoted, err := json.Marshal(text)
	require.NoError(h, err)
	h.sink = h.Open(text)
	h.write(plain(), fmt.Sprintf(`add k {%s: %[1]s, "select": "NULL", "excluded": ""}`, quoted))
	h.requireRows(`SELECT * FROM "`+strings.ReplaceAll(text, `"`, `""`)+`"`, text+" NULL  k")
}

func misfits(h *harness) {
	h.exec(`CREATE TABLE t (id bigint PRIMARY KEY, price numeric(30,2), b ` + h.pick("bytea", "BLOB") + `)`)
	causes := h.deliver(plain("id"), `add 1 {"id": 1, "price": 1.50}`, `add 1.5 {"id": 1.5}`, `add x {"id": "x"}`,
		`add 9223372036854775808 {"id": 9223372036854775808}`, `add 2 {"id": 2, "price": 0.12345678901234567890123}`,
		`add 3 {"id": 3, "b": "not base64", "unwanted": 1}`, `add 1e999999999 {"id": 1e999999999}`, `add 40 {"id": 4e1}`)
	for i := 1; i <= 6; i++ {
		require.Error(h, causes[i], "line %d", i)
	}
	h.requireRows("SELECT * FROM t ORDER BY id", h.pick("1 1.50 -", "1 1.5 -"), "40 - -")
}

func createOff(h *harness) {
	h.connect(h.url, `, "create": false`)
	h.pauses(plain(), `add - {"a": 1}`, `the table "t" does not exist`)
	probe := h.Transport.(protocol.Prober).Probe
	require.ErrorContains(h, probe(h.Context(), []string{"t"})[0], "create is off")
	h.exec("CREATE TABLE t (a int)")
	require.Empty(h, probe(h.Context(), []string{"t"}))
	h.write(plain(), `add - {"a": 1, "b": null}`)
	h.refuses(plain(), `add - {"b": 1}`, `has no column "b"`)
}

// severalNodes has them create the table, add columns and upsert the same keys, all at once.
func severalNodes(h *harness) {
	var (
		group sync.WaitGroup
		errs  [3]error
	)
	for node := range errs {
		var lines []string
		for _, id := range rand.New(rand.NewPCG(uint64(node), 1)).Perm(500) {
			lines = append(lines, fmt.Sprintf(`add %d {"id": %[1]d, "from%d": 1}`, id, node))
		}
		h.connect(h.url, "")
		sink, records := h.sink, h.records(plain("id"), lines...)
		group.Go(func() { _, errs[node] = transporttest.Deliver(h.Context(), sink, records) })
	}
	group.Wait()
	require.Equal(h, [3]error{}, errs)
	h.requireRows("SELECT count(*), count(from0) + count(from1) + count(from2) FROM t", "500 500")
}

func resentRound(h *harness) {
	round := h.plan(h.records(plain("id"), `add 1 {"id": 1, "v": "old"}`))
	require.NoError(h, h.sink.Send(h.Context(), round))
	h.connect(h.url, "")
	h.write(plain("id"), `add 1 {"id": 1, "v": "new"}`)

	h.connect(h.url, "")
	clear(round.Results)
	require.NoError(h, h.sink.Send(h.Context(), round))
	require.Equal(h, protocol.Written, round.Results[0].Fate)
	h.requireRows("SELECT v FROM t", "new")
}
