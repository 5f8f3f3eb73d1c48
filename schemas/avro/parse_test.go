package avro_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/schemas/avro"
)

func TestParseRefuses(t *testing.T) {
	doubling := `{"type":"record","name":"T0","fields":[]}`
	for n := 1; n < 36; n++ {
		doubling = fmt.Sprintf(`{"type":"record","name":"T%d","fields":[{"name":"a","type":%s,"default":{}},{"name":"b","type":"T%d","default":{}}]}`, n, doubling, n-1)
	}
	for _, c := range [][2]string{
		{`{"type":`, "invalid JSON"},
		{`7`, "a type is a name"},
		{`{"name":"R"}`, `needs a "type"`},
		{record(`{"name":"a","type":"strng"}`), `field a of R: the type "strng" is not defined; did you mean "string"?`},
		{record(`{"name":"a"}`), `needs a "type"`},
		{record(`"a"`), "field 0 of record R"},
		{record(`{"name":"a-b","type":"int"}`), "not a valid field name"},
		{record(`{"name":"a","type":"int"}`, `{"name":"a","type":"int"}`), "the field a twice"},
		{record(`{"name":"a","type":` + record() + `}`), "R is already defined"},
		{record(`{"name":"a","type":"int","order":"up"}`), `"order"`},
		{record(`{"name":"a","type":"int","default":1.7}`), "not a whole number"},
		{record(`{"name":"a","type":"string","default":null}`), "expected a string, got null"},
		{record(`{"name":"a","type":"R","default":{}}`), "the default does not fit"},
		{`{"type":"record","name":"R"}`, `needs "fields"`},
		{`{"type":"array"}`, `needs "items"`},
		{`{"type":"fixed","name":"F","size":-1}`, `"size"`},
		{`{"type":"enum","name":"E","symbols":["A","A"]}`, "the symbol A twice"},
		{`{"type":"enum","name":"E","symbols":["A"],"default":"B"}`, "not one of its symbols"},
		{`["int",["long"]]`, "another union"},
		{union(`"int"`, logical("int", "date")), "int twice"},
		{strings.Repeat(`{"type":"array","items":`, 10_000), "128 levels"},
		{`"` + strings.Repeat("x", avro.MaxSchemaBytes) + `"`, "the limit is"},
		{doubling, "defaults are over"},
	} {
		_, err := avro.Parse(c[0])
		require.ErrorContains(t, err, c[1])
	}
}

func TestLenientParsingTakesABadDefaultForNone(t *testing.T) {
	s, err := avro.ParseLenient(record(`{"name":"a-b","type":"string","default":null}`))
	require.NoError(t, err)
	require.Equal(t, "!missing_field", outcome(t, new(avro.Encoder), s, `{}`))
	require.Equal(t, `{"a-b":"x"}`, outcome(t, new(avro.Encoder), s, `{"a-b":"x"}`))
}

func TestDefaults(t *testing.T) {
	s := mustParse(t, record(
		`{"name":"big","type":"long","default":9007199254740993}`,
		`{"name":"second","type":["null","string"],"default":"s"}`,
		`{"name":"first","type":`+union(colour, `"string"`)+`,"default":"RED"}`,
		`{"name":"price","type":`+decimal+`,"default":"\u0007\u00cf"}`,
		`{"name":"id","type":`+logical("string", "uuid")+`,"default":""}`,
		`{"name":"inner","type":`+recordA+`,"default":{}}`))
	require.Equal(t, `{"big":9007199254740993,"second":"s","first":"RED","price":19.99,"id":"","inner":{"a":0}}`, outcome(t, new(avro.Encoder), s, `{}`))
	require.Equal(t, "19.99", string(s.Root().Field("price").Default))
}

func TestNamespaces(t *testing.T) {
	s := mustParse(t, `{"type":"record","name":"R","namespace":"a","aliases":["Q",".P"],"fields":[
		{"name":"inherits","type":{"type":"fixed","name":"F","size":1}},
		{"name":"none","type":{"type":"fixed","name":"G","namespace":"","size":1}},
		{"name":"dotted","type":{"type":"fixed","name":"b.F","namespace":"ignored","size":1}},
		{"name":"near","type":"F"},{"name":"far","type":"b.F"},{"name":"bare","type":"G"}]}`)
	for _, s := range []*avro.Schema{s, mustParse(t, s.Normalized())} {
		var names []string
		for _, f := range s.Root().Fields {
			names = append(names, f.Type.Name)
		}
		require.Equal(t, []string{"a.F", "G", "b.F", "a.F", "b.F", "G"}, names)
		require.ElementsMatch(t, []string{"a.Q", "P"}, s.Root().Aliases)
	}
}

func TestReferences(t *testing.T) {
	text := record(`{"name":"one","type":"x.A"}`, `{"name":"two","type":"x.A","default":{}}`)
	_, err := avro.Parse(text)
	require.ErrorContains(t, err, `"x.A" is not defined`)

	s := mustParse(t, text, mustParse(t, recordA), mustParse(t, recordA))
	require.Equal(t, text, s.Text())
	for _, s := range []*avro.Schema{s, mustParse(t, s.Standalone())} {
		require.Equal(t, `{"one":{"a":1},"two":{"a":0}}`, outcome(t, new(avro.Encoder), s, `{"one":{"a":1}}`))
	}
	_, err = avro.Parse(text, mustParse(t, recordA), mustParse(t, strings.Replace(recordA, "int", "long", 1)))
	require.ErrorContains(t, err, "two different ways")
}

func TestNormalized(t *testing.T) {
	same := mustParse(t, ` {"fields":[{"default":0,"type":{"type":"int"},"name":"a"}],"namespace":"x","name":"A","type":"record"}`)
	require.Equal(t, mustParse(t, recordA).Normalized(), same.Normalized())
	for _, change := range []string{`"default":1`, `"default":0,"doc":"d"`, `"default":0,"aliases":["b"]`} {
		require.NotEqual(t, same.Normalized(), mustParse(t, strings.Replace(recordA, `"default":0`, change, 1)).Normalized())
	}
}

func TestBreaksGiveEachPath(t *testing.T) {
	reader := mustParse(t, record(
		`{"name":"items","type":{"type":"array","items":`+strings.Replace(recordA, `"int","default":0`, `"string"`, 1)+`}}`,
		`{"name":"price","type":`+strings.Replace(decimal, `"scale":2`, `"scale":3`, 1)+`}`,
		`{"name":"at","type":`+union(`"double"`, logical("long", "timestamp-micros"))+`}`,
		`{"name":"colour","type":`+strings.Replace(colour, `,"GREEN"`, ``, 1)+`}`,
		`{"name":"added","type":["null","int"]}`))
	writer := mustParse(t, record(
		`{"name":"items","type":{"type":"array","items":`+recordA+`}}`, `{"name":"price","type":`+decimal+`}`,
		`{"name":"at","type":`+logical("long", "timestamp-millis")+`}`, `{"name":"colour","type":`+colour+`}`))
	require.Equal(t, []string{
		"items[].a: the reader's string cannot read the writer's int",
		"price: the decimal's scale is 3 for the reader and 2 for the writer",
		"at: the time unit differs: the reader has timestamp-micros and the writer timestamp-millis",
		"colour: the reader's enum Colour has no default, and lacks the writer's symbols GREEN",
		"added: the reader's field has no default, and the writer lacks it",
	}, avro.Breaks(reader, writer))
}

func infer(t *testing.T, name string, samples ...string) *avro.Schema {
	t.Helper()
	var inferrer avro.Inferrer
	for _, sample := range samples {
		require.NoError(t, inferrer.Add([]byte(sample)))
	}
	text, err := inferrer.Schema(name)
	require.NoError(t, err)
	s := mustParse(t, text)
	for _, sample := range samples {
		_, problems := new(avro.Encoder).Encode(nil, s, []byte(sample))
		require.Empty(t, problems, "%s\n%s", text, sample)
	}
	return s
}

func TestInfer(t *testing.T) {
	s := infer(t, "web.page-views",
		`{"id":1,"score":1,"at":"2024-05-17T13:45:30Z","day":"2024-05-17","geo":{"geo":{"x":true}},"heads":{"a":1},"tags":[],"any":1}`,
		`{"id":2,"score":0.5,"at":"2024-05-17T13:45:30.000001+02:00","day":"2024-05-18","geo":null,"heads":{"x-id":2},"tags":["a"],"any":"s","new":"20240517"}`)
	require.Equal(t, "web.page_views", s.Root().Name)
	var fields []string
	for _, f := range s.Root().Fields {
		fields = append(fields, f.Name+" "+f.Type.String()+string(f.Default))
	}
	require.Equal(t, []string{
		"id long", "score double", "at timestamp-micros", "day date", "geo [null, record web.Geo]null",
		"heads map", "tags array", "any [long, string]", "new [null, string]null",
	}, fields)

	var empty avro.Inferrer
	require.ErrorContains(t, empty.Add([]byte(`{`)), "invalid JSON")
	_, err := empty.Schema("R")
	require.ErrorContains(t, err, "no samples")
}

func TestInferredSchemasRoundNoWholeNumber(t *testing.T) {
	for _, samples := range [][]string{
		{`{"id":18446744073709551615}`, `{"id":7}`},
		{`{"id":-9223372036854775809}`, `{"id":0.5}`, `{"id":"12"}`, `{"id":9007199254740993}`},
		{`{"id":18446744073709551615}`, `{"not-a-name":1}`},
	} {
		s := infer(t, "R", samples...)
		for _, sample := range samples {
			body, problems := new(avro.Encoder).Encode(nil, s, []byte(sample))
			require.Empty(t, problems)
			back, err := s.AppendJSON(nil, body)
			require.NoError(t, err)
			require.Equal(t, sample, string(back))
		}
	}
}

func TestInferredSchemasFitTheirSamples(t *testing.T) {
	for seed := range uint64(300) {
		g := &generator{Rand: rand.New(rand.NewPCG(seed, 3)), logicals: true}
		var samples []string
		for range 2 {
			m := g.model(0)
			g.schema(m)
			samples = append(samples, g.value(m, 2, false).plain, g.value(m, 2, false).plain)
		}
		infer(t, "R", samples...)
	}
}

func FuzzParse(f *testing.F) {
	fuzzSchemas(f, func(_ uint8, s *avro.Schema, _ []byte) { f.Add(s.Text()) })
	f.Fuzz(func(t *testing.T, text string) {
		if s, err := avro.Parse(text); err == nil {
			again := mustParse(t, s.Normalized())
			require.Equal(t, s.Normalized(), again.Normalized())
			require.Empty(t, avro.Breaks(again, s))
		}
	})
}
