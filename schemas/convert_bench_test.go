package schemas_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
	"headgate/schemas"
)

type workload struct {
	name, schema string
	records      []string
	spec         schemas.Conversion
	invalid      bool
}

// shuffleMembers reorders the members of an object, and of the objects in it.
func shuffleMembers(random *rand.Rand, value string) string {
	var members map[string]json.RawMessage
	if value[0] != '{' || json.Unmarshal([]byte(value), &members) != nil {
		return value
	}
	parts := slices.Sorted(maps.Keys(members))
	random.Shuffle(len(parts), func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
	for n, name := range parts {
		parts[n] = `"` + name + `":` + shuffleMembers(random, string(members[name]))
	}
	return "{" + strings.Join(parts, ",") + "}"
}

func workloads(t testing.TB) []workload {
	read := func(name string) string {
		text, err := os.ReadFile("testdata/" + name)
		require.NoError(t, err)
		return string(bytes.TrimSpace(text))
	}
	schema, view := read("page-view.avsc"), read("page-view.json")
	edited := func(pairs ...string) []string { return []string{strings.NewReplacer(pairs...).Replace(view)} }

	var pretty bytes.Buffer
	require.NoError(t, json.Indent(&pretty, []byte(view), "", "  "))
	random := rand.New(rand.NewPCG(1, 1))
	var shuffled, wide, nulls, sparse []string
	for range 500 {
		shuffled = append(shuffled, shuffleMembers(random, view))
	}
	for n := range 200 {
		wide = append(wide, fmt.Sprintf(`{"name":"column_%d","type":["null","string"],"default":null}`, n))
		if nulls = append(nulls, fmt.Sprintf(`"column_%d":null`, n)); n%20 == 7 {
			nulls[n] = fmt.Sprintf(`"column_%d":"value"`, n)
			sparse = append(sparse, nulls[n])
		}
	}
	const payment = `{"name":"id","type":{"type":"string","logicalType":"uuid"}},
		{"name":"amount","type":{"type":"bytes","logicalType":"decimal","precision":12,"scale":2}},
		{"name":"rate","type":{"type":"bytes","logicalType":"decimal","precision":38,"scale":18}},
		{"name":"at","type":{"type":"long","logicalType":"timestamp-micros"}},
		{"name":"due","type":{"type":"int","logicalType":"date"}}`
	return []workload{
		{name: "page-view", schema: schema, records: []string{view}},
		{name: "shuffled", schema: schema, records: shuffled[:1]},
		{name: "each-shuffled", schema: schema, records: shuffled},
		{name: "key-and-time", schema: schema, records: []string{view}, spec: schemas.Conversion{KeyPaths: []string{"member_id"}, TimePath: "ts"}},
		{name: "pretty", schema: schema, records: []string{pretty.String()}},
		{name: "non-ascii", schema: schema, records: edited("Leeds", "東京都渋谷区", "shoes", "обувь", "sale", `r\u00e9duction`, "autumn", "🍂 秋")},
		{name: "dropped-field", schema: schema, records: edited(`"ts"`, `"extra":1,"ts"`), spec: schemas.Conversion{Validation: protocol.Relaxed}},
		{name: "invalid", schema: schema, records: edited("49870", `"long"`), invalid: true},
		{name: "misspelt", schema: schema, records: edited("member_id", "memberId"), invalid: true},
		{name: "50KB", schema: schema, records: edited(`"shoes",`, strings.Repeat(`"shoes","`+strings.Repeat("lorem ipsum ", 20)+`",`, 200))},
		{name: "100B", schema: recordOf(`{"name":"sensor","type":"string"},{"name":"ts","type":"long"},{"name":"value","type":"double"},{"name":"unit","type":"string"},{"name":"ok","type":"boolean"}`),
			records: []string{`{"sensor":"hall-7/line-2/temp-0042","ts":1798067760436,"value":21.375,"unit":"celsius","ok":true}`}},
		{name: "200-fields-null", schema: recordOf(wide...), records: []string{"{" + strings.Join(nulls, ",") + "}"}},
		{name: "200-fields-absent", schema: recordOf(wide...), records: []string{"{" + strings.Join(sparse, ",") + "}"}},
		{name: "logical-types", schema: recordOf(payment),
			records: []string{`{"id":"cd613e30-d8f1-6adf-91b7-584a2265b1f5","amount":1249.99,"rate":"1.0835","at":"2026-12-23T23:16:00.436123+01:00","due":"2027-01-31"}`}},
		{name: "format-json", schema: schema, records: []string{view}, spec: schemas.Conversion{Format: protocol.JSON}},
	}
}

// start returns a function that converts the workload's next record.
func (w workload) start(t testing.TB) func() {
	c, ctx := converterFor(t, w.spec, w.schema), t.Context()
	events := make([]protocol.Event, len(w.records))
	for n, text := range w.records {
		events[n].Data = []byte(text)
	}
	buf, next := make([]byte, 0, 1<<20), 0
	var r protocol.Record
	return func() {
		r.Key = nil
		if _, problems, err := c.Convert(ctx, buf, &events[next], &r); err != nil || (problems != nil) != w.invalid {
			t.Fatal(problems, err)
		}
		if next++; next == len(events) {
			next = 0
		}
	}
}

func TestConvertAllocatesNothing(t *testing.T) {
	for _, w := range workloads(t) {
		if !w.invalid {
			require.Zero(t, testing.AllocsPerRun(200, w.start(t)), w.name)
		}
	}
}

func BenchmarkConvert(b *testing.B) {
	for _, w := range workloads(b) {
		b.Run(w.name, func(b *testing.B) {
			convert := w.start(b)
			b.SetBytes(int64(len(w.records[0])))
			b.ReportAllocs()
			for b.Loop() {
				convert()
			}
		})
	}
}

func BenchmarkReadBack(b *testing.B) {
	w := workloads(b)[0]
	registry, ctx := registryOf(b, w.schema), b.Context()
	r, _ := convertOne(b, converterOn(b, registry, w.spec), protocol.Event{Data: []byte(w.records[0])})
	buf := make([]byte, 0, 1024)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := registry.AppendJSON(ctx, buf, r.Value); err != nil {
			b.Fatal(err)
		}
	}
}
