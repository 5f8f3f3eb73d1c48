package avro_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/internal/jsonscan"
	"headgate/protocol"
	"headgate/schemas/avro"
)

const (
	decimal      = `{"type":"bytes","logicalType":"decimal","precision":6,"scale":2}`
	fixedDecimal = `{"type":"fixed","name":"D","size":16,"logicalType":"decimal","precision":38,"scale":2}`
	fixedUUID    = `{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}`
	duration     = `{"type":"fixed","name":"P","size":12,"logicalType":"duration"}`
	colour       = `{"type":"enum","name":"Colour","symbols":["RED","GREEN"]}`
	intMap       = `{"type":"map","values":"int"}`
	recordA      = `{"type":"record","name":"x.A","fields":[{"name":"a","type":"int","default":0}]}`
	recordB      = `{"type":"record","name":"x.B","fields":[{"name":"b","type":"int","default":0}]}`
)

func logical(base, name string) string { return `{"type":"` + base + `","logicalType":"` + name + `"}` }

func record(fields ...string) string {
	return `{"type":"record","name":"R","fields":[` + strings.Join(fields, ",") + `]}`
}

func union(branches ...string) string { return "[" + strings.Join(branches, ",") + "]" }

func mustParse(t testing.TB, text string, references ...*avro.Schema) *avro.Schema {
	t.Helper()
	s, err := avro.Parse(text, references...)
	require.NoError(t, err, "%.2000s", text)
	return s
}

// outcome is what a value reads back as, after its branch if the schema is a union, or else "!"
// and its first problem's code.
func outcome(t *testing.T, e *avro.Encoder, s *avro.Schema, value string) string {
	t.Helper()
	body, problems := e.Encode(nil, s, []byte(value))
	if problems != nil {
		return "!" + problems[0].Code
	}
	text, err := s.AppendJSON(nil, body)
	require.NoError(t, err)
	if s.Root().Kind == avro.Union {
		return fmt.Sprintf("%d:%s", body[0]/2, text)
	}
	return string(text)
}

func TestPlainJSON(t *testing.T) {
	millis, date, timeOfDay := logical("long", "timestamp-millis"), logical("int", "date"), logical("int", "time-millis")
	aliased := record(`{"name":"id","type":"int","aliases":["uid"]}`, `{"name":"n","type":["null","int"]}`, `{"name":"d","type":["int","null"],"default":3}`)
	for _, c := range []struct{ schema, value, strict, relaxed string }{ // relaxed is "" if it is the same
		{`"int"`, `7.0`, `7`, ``},
		{`"int"`, `1e3`, `1000`, ``},
		{`"int"`, `12300e-2`, `123`, ``},
		{`"int"`, `-2147483648`, `-2147483648`, ``},
		{`"int"`, `-2147483649`, `!out_of_range`, ``},
		{`"int"`, `0e99999999999999999999`, `0`, ``},
		{`"int"`, `1e99999999999999999999`, `!out_of_range`, ``},
		{`"int"`, `1e-99999999999999999999`, `!inexact`, ``},
		{`"int"`, `"12"`, `!wrong_type`, `12`},
		{`"int"`, `"12.5"`, `!wrong_type`, `!inexact`},
		{`"int"`, `" 12"`, `!wrong_type`, ``},
		{`"int"`, `""`, `!wrong_type`, ``},
		{`"int"`, `012`, `!invalid_json`, ``},
		{`"int"`, `1 2`, `!invalid_json`, ``},
		{`"int"`, ``, `!invalid_json`, ``},
		{`"long"`, `-9223372036854775808`, `-9223372036854775808`, ``},
		{`"long"`, `9223372036854775808`, `!out_of_range`, ``},
		{`"long"`, `18446744073709551617`, `!out_of_range`, ``},
		{`"long"`, `9007199254740993.0`, `9007199254740993`, ``},
		{`"long"`, `"-9007199254740993"`, `-9007199254740993`, ``},
		{`"long"`, `"-"`, `!wrong_type`, ``},
		{`"double"`, `-0.0`, `-0`, ``},
		{`"double"`, `1e400`, `!out_of_range`, ``},
		{`"double"`, `1.`, `!invalid_json`, ``},
		{`"double"`, `"1.5"`, `!wrong_type`, `1.5`},
		{`"double"`, `"0x10"`, `!wrong_type`, ``},
		{`"double"`, `"NaN"`, `"NaN"`, ``},
		{`"float"`, `"-Infinity"`, `"-Infinity"`, ``},
		{`"float"`, `1e39`, `!out_of_range`, ``},
		{`"float"`, `1.00000017881393432617187499`, `1.0000001`, ``}, // rounding twice gives 1.0000002
		{`"boolean"`, `"true"`, `!wrong_type`, `true`},
		{`"boolean"`, `"True"`, `!wrong_type`, ``},
		{`"boolean"`, `1`, `!wrong_type`, ``},
		{`"string"`, `12`, `!wrong_type`, ``},
		{`"string"`, `"\ud83d"`, `!invalid_value`, ``},
		{`"string"`, "\"\xff\"", `!invalid_json`, ``},
		{`"bytes"`, `"/wA"`, `!invalid_value`, ``},
		{`{"type":"fixed","name":"F","size":3}`, `"/wA="`, `!invalid_value`, ``},
		{colour, `"red"`, `!unknown_symbol`, ``},
		{logical("string", "uuid"), `"123e4567-e89b-12d3-a456-42661417400g"`, `!invalid_value`, ``},
		{logical("string", "uuid"), `"123e4567_e89b-12d3-a456-426614174000"`, `!invalid_value`, ``},
		{fixedUUID, `"123E4567-e89b-12d3-a456-426614174000"`, `"123e4567-e89b-12d3-a456-426614174000"`, ``},
		{logical("string", "postcode"), `"x"`, `"x"`, ``},
		{`{"type":"bytes","logicalType":"decimal","precision":2,"scale":3}`, `"/wA="`, `"/wA="`, ``},
		{decimal, `-1.28`, `-1.28`, ``},
		{decimal, `1.2000`, `1.20`, ``},
		{decimal, `"1e-2"`, `0.01`, ``},
		{decimal, `0`, `0.00`, ``},
		{decimal, `10000`, `!out_of_range`, ``},
		{decimal, `1e999999999`, `!out_of_range`, ``},
		{decimal, `0.001`, `!inexact`, ``},
		{decimal, `"free"`, `!wrong_type`, ``},
		{logical("bytes", "big-decimal"), `1.50`, `1.50`, ``},
		{logical("bytes", "big-decimal"), `1e2000000000`, `1e2000000000`, ``},
		{duration, `"P1Y2DT1M0.5S"`, `"P12M2DT60.500S"`, ``},
		{duration, `"PT"`, `!invalid_value`, ``},
		{duration, `"AQAAAAIAAAADAAAA"`, `"P1M2DT0.003S"`, ``},
		{date, `"2024-02-29"`, `"2024-02-29"`, ``},
		{date, `"20240229"`, `"2024-02-29"`, ``},
		{date, `"20230229"`, `!invalid_value`, ``},
		{millis, `"20240229"`, `"1970-01-01T05:37:20.229Z"`, ``},
		{date, `"2023-02-29"`, `!invalid_value`, ``},
		{date, `"2024-02-29T00:00:00Z"`, `"2024-02-29"`, ``},
		{date, `"2024-02-29T10:00:00Z"`, `!inexact`, `"2024-02-29"`},
		{date, `2147483647`, `2147483647`, ``},
		{timeOfDay, `"13:45"`, `"13:45:00.000"`, ``},
		{timeOfDay, `"1345"`, `!invalid_value`, `"00:00:01.345"`},
		{timeOfDay, `86400000`, `!out_of_range`, ``},
		{timeOfDay, `"13:45+02:00"`, `!inexact`, ``},
		{millis, `"2024-05-17T13:45:30"`, `"2024-05-17T13:45:30.000Z"`, ``},
		{millis, `"20240517T134530,5-0130"`, `"2024-05-17T15:15:30.500Z"`, ``},
		{millis, `"2024-05-17"`, `"2024-05-17T00:00:00.000Z"`, ``},
		{millis, `"1969-12-31T23:59:59.9999Z"`, `!inexact`, `"1969-12-31T23:59:59.999Z"`},
		{millis, `"2024-05-17T13:45:30.0000000001Z"`, `!inexact`, `"2024-05-17T13:45:30.000Z"`},
		{millis, `"2024-05-17T24:00:00Z"`, `!invalid_value`, ``},
		{millis, `-0.5`, `!inexact`, `"1969-12-31T23:59:59.999Z"`},
		{logical("long", "timestamp-nanos"), `"2262-04-11T23:47:16.854775808Z"`, `!out_of_range`, ``},
		{logical("long", "timestamp-nanos"), `"1677-09-21T00:12:43.145224192Z"`, `"1677-09-21T00:12:43.145224192Z"`, ``},
		{logical("long", "timestamp-nanos"), `"1677-09-21T00:12:43.145224191Z"`, `!out_of_range`, ``},
		{logical("long", "timestamp-nanos"), `"2600-01-01"`, `!out_of_range`, ``},
		{logical("long", "local-timestamp-millis"), `"2024-05-17T13:45:30+02:00"`, `!inexact`, ``},
		{intMap, `{"a":1,"\u0061":2}`, `!duplicate_key`, ``},
		{intMap, `{"a":1,"b":1,"c":1,"d":1,"e":1,"f":1,"g":1,"h":1,"i":1,"c":1}`, `!duplicate_key`, ``},
		{intMap, `{"a":1,}`, `!invalid_json`, ``},
		{aliased, `{"uid":1}`, `{"id":1,"n":null,"d":3}`, ``},
		{aliased, `{"d":null,"id":1}`, `{"id":1,"n":null,"d":null}`, ``},
		{aliased, `{"id":1,"uid":1}`, `!duplicate_key`, ``},
		{aliased, `{"d":1,"id":1,"d":1}`, `!duplicate_key`, ``},
		{aliased, `{"id":1,"x":[{}]}`, `!unknown_field`, `{"id":1,"n":null,"d":3}`},
		{aliased, `{"id":1,"x":[{]}`, `!invalid_json`, ``},
		{`["long","string"]`, `"12"`, `1:"12"`, ``},
		{`["bytes","string"]`, `"abcd"`, `1:"abcd"`, ``},
		{union(millis, `"string"`), `"2024-05-17"`, `1:"2024-05-17"`, ``},
		{union(colour, `"string"`), `"RED"`, `1:"RED"`, ``},
		{union(colour, `"string"`), `{"Colour":"RED"}`, `0:"RED"`, ``},
		{`["int","long"]`, `"12"`, `1:12`, ``},
		{`["int","boolean"]`, `"true"`, `!wrong_type`, `1:true`},
		{`["int","long","double"]`, `7.0`, `0:7`, ``},
		{`["int","long","double"]`, `2147483648`, `1:2147483648`, ``},
		{`["int","long","double"]`, `1.5`, `2:1.5`, ``},
		{`["double","long"]`, `9007199254740992`, `0:9007199254740992`, ``},
		{`["double","long"]`, `9007199254740993`, `1:9007199254740993`, ``},
		{`["float","double"]`, `0.5`, `0:0.5`, ``},
		{`["float","double"]`, `0.1`, `1:0.1`, ``},
		{`["float","double"]`, `0.12345678901234567890123`, `1:0.12345678901234568`, ``},
		{`["int","float"]`, `0.1`, `1:0.1`, ``},
		{union(`"double"`, fixedDecimal), `12345678901234567.89`, `1:12345678901234567.89`, ``},
		{`["null","int"]`, `{"int":1,"long":2}`, `!wrong_type`, ``},
		{`["null","int"]`, `{"null":null}`, `0:null`, ``},
		{`["int","string"]`, `null`, `!wrong_type`, ``},
		{`[]`, `null`, `!wrong_type`, ``},
		{union(`"int"`, intMap), `{"int":1}`, `1:{"int":1}`, ``},
		{union(`"string"`, intMap), `{"string":"s"}`, `0:"s"`, ``},
		{union(recordA, intMap), `{"a":1}`, `0:{"a":1}`, ``},
		{union(recordA, intMap), `{"a":1,"z":2}`, `1:{"a":1,"z":2}`, ``},
		{union(recordA, recordB), `{"b":1}`, `1:{"b":1}`, ``},
		{union(recordA, recordB), `{"b":1,"z":2}`, `!unknown_field`, `1:{"b":1}`},
		{union(recordA, recordB), `{"b":"bad"}`, `!wrong_type`, ``},
		{union(recordA, recordB), `{}`, `!ambiguous_union`, ``},
		{union(recordA, recordB), `{"B":{}}`, `1:{"b":0}`, ``},
		{union(recordA, strings.Replace(recordB, "x.B", "y.A", 1), `"null"`), `{"A":{}}`, `!wrong_type`, `!ambiguous_union`},
		{union(`"null"`, recordA), `{"x.A":{"a":1,"z":2}}`, `!unknown_field`, `1:{"a":1}`},
		{union(`"null"`, recordA), `{"x.A":{"a":"bad"}}`, `!wrong_type`, ``},
	} {
		s := mustParse(t, c.schema)
		var e avro.Encoder
		// With padding the value is read eight bytes at a time, and without it byte by byte.
		for _, padding := range []string{"", strings.Repeat(" ", 20)} {
			e.Reset(protocol.Strict, protocol.PlainJSON)
			require.Equal(t, c.strict, outcome(t, &e, s, c.value+padding), "strict %s %s", c.schema, c.value)
			if c.relaxed == "" {
				c.relaxed = c.strict
			}
			e.Reset(protocol.Relaxed, protocol.PlainJSON)
			require.Equal(t, c.relaxed, outcome(t, &e, s, c.value+padding), "relaxed %s %s", c.schema, c.value)
		}
	}
}

func TestAvroJSON(t *testing.T) {
	var e avro.Encoder
	e.Reset(protocol.Strict, protocol.AvroJSON)
	for _, c := range [][3]string{
		{`["null","string"]`, `"bare"`, `!wrong_type`},
		{`["null","string"]`, `null`, `0:null`},
		{union(`"int"`, intMap), `{"int":1}`, `0:1`},
		{`"bytes"`, `"\u0100"`, `!invalid_value`},
		{decimal, `"\u0007Ï"`, `19.99`},
		{decimal, `"\u007fÿÿÿ"`, `!out_of_range`},
		{decimal, `19.99`, `!wrong_type`},
		{logical("int", "date"), `"2024-02-29"`, `!wrong_type`},
	} {
		require.Equal(t, c[2], outcome(t, &e, mustParse(t, c[0]), c[1]), c)
	}
}

func TestEveryFaultIsListed(t *testing.T) {
	s := mustParse(t, record(
		`{"name":"member_id","type":"long"}`, `{"name":"colour","type":`+colour+`}`,
		`{"name":"items","type":{"type":"array","items":{"type":"record","name":"Item","fields":[{"name":"price","type":["null","double"]}]}}}`,
		`{"name":"either","type":`+union(recordA, recordB)+`}`, `{"name":"counts","type":`+intMap+`}`))
	value := `{"memberId":1,"colour":"GRENE","items":[{},{"price":"free"}],"either":{"b":true},"counts":{"k":1.5}}`
	_, problems := new(avro.Encoder).Encode(nil, s, []byte(value))
	require.Equal(t, []protocol.Problem{
		{Path: "memberId", Code: "unknown_field", Message: `R has no field "memberId"; did you mean "member_id"?`},
		{Path: "colour", Code: "unknown_symbol", Message: `expected a symbol of Colour (RED, GREEN), got the string "GRENE"; did you mean "GREEN"?`},
		{Path: "items[1].price", Code: "wrong_type", Message: `expected a double, got the string "free"`},
		{Path: "either.b", Code: "wrong_type", Message: `expected an int, got the boolean true`},
		{Path: "counts.k", Code: "inexact", Message: `expected an int, got the number 1.5: it is not a whole number`},
		{Path: "member_id", Code: "missing_field", Message: `the field is missing and has no default; expected a long`},
	}, problems)

	_, problems = new(avro.Encoder).Encode(nil, mustParse(t, `{"type":"array","items":"string"}`), []byte("["+strings.Repeat("1,", 500)+"1]"))
	require.Len(t, problems, protocol.MaxProblems)

	var e avro.Encoder
	for range 5000 {
		_, problems = e.Encode(nil, s, []byte(`{}`))
	}
	require.Len(t, problems, 1, "a flood of faults gets less detail")
}

func TestNestedUnionsAreNotExponential(t *testing.T) {
	s := mustParse(t, `{"type":"record","name":"A","fields":[{"name":"next","type":["null","A",
		{"type":"record","name":"B","fields":[{"name":"next","type":["null","A","B"]},{"name":"b","type":"int"}]}]},
		{"name":"a","type":"int"}]}`)
	nest := func(core string, depth int) string {
		return strings.Repeat(`{"next":`, depth) + core + strings.Repeat(`,"b":1}`, depth-1) + `,"a":1}`
	}
	for _, validation := range []protocol.Validation{protocol.Strict, protocol.Relaxed} {
		var e avro.Encoder
		e.Reset(validation, protocol.PlainJSON)
		require.Equal(t, nest("null", 128), outcome(t, &e, s, nest("null", 128)))
		require.Equal(t, "!invalid_json", outcome(t, &e, s, nest("null", 129)))
		_, problems := e.Encode(nil, s, []byte(nest("7", 120)))
		require.Len(t, problems, 1)
		require.Equal(t, strings.Repeat("next.", 119)+"next", problems[0].Path)
	}
}

func TestWideUnionsCannotReadAValueForever(t *testing.T) {
	var branches []string
	for n := range 5000 {
		branches = append(branches, fmt.Sprintf(`{"type":"enum","name":"E%d","symbols":["S%[1]d"]}`, n))
	}
	s := mustParse(t, union(branches...))
	_, problems := new(avro.Encoder).Encode(nil, s, []byte(`"S4999"`))
	require.Empty(t, problems)
	require.Equal(t, "!record_too_large", outcome(t, new(avro.Encoder), s, `"`+strings.Repeat("x", 1<<20)+`"`))
}

func TestDefaultsCannotMakeARecordHuge(t *testing.T) {
	s := mustParse(t, `{"type":"array","items":`+record(`{"name":"s","type":"string","default":"`+strings.Repeat("x", 500_000)+`"}`)+`}`)
	require.Equal(t, "!record_too_large", outcome(t, new(avro.Encoder), s, "["+strings.Repeat("{},", 100_000)+"{}]"))
}

func TestReaderRefusesBadData(t *testing.T) {
	for _, c := range [][3]string{
		{`"long"`, "", "ends before"},
		{`"long"`, "\x02\x02", "left after"},
		{`"long"`, "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x7f", "64 bits"},
		{`"int"`, "\x80\x80\x80\x80\x10", "32 bits"},
		{`"boolean"`, "\x02", "boolean"},
		{`"string"`, "\x01", "ends before"},
		{`"string"`, "\x02\xff", "UTF-8"},
		{`"double"`, "\x00", "ends before"},
		{colour, "\x04", "index 2"},
		{`["null"]`, "\x01", "index -1"},
		{intMap, "\x80\x80\x80\x01", "ends before"},
		{`{"type":"array","items":"null"}`, "\xfe\xff\xff\xff\xff\x01\x00", "too large"},
		{`{"type":"array","items":` + record(`{"name":"`+strings.Repeat("n", 250)+`","type":"null"}`) + `}`, "\x80\x80\x80\x01\x00", "too large"},
		{record(`{"name":"r","type":"R"}`), "", "levels deep"},
		{decimal, "\x80\x08\x01" + strings.Repeat("\x00", 511), "digits"},
	} {
		out, err := mustParse(t, c[0]).AppendJSON([]byte("kept"), []byte(c[1]))
		require.ErrorContains(t, err, c[2], c[0])
		require.Equal(t, "kept", string(out))
	}
}

func fuzzSchemas(f *testing.F, seed func(index uint8, s *avro.Schema, value []byte)) (schemas []*avro.Schema) {
	for n := range uint8(64) {
		g := &generator{Rand: rand.New(rand.NewPCG(uint64(n), 2)), logicals: true}
		m := g.model(0)
		schemas = append(schemas, mustParse(f, g.schema(m)))
		seed(n, schemas[n], []byte(g.value(m, 3, false).plain))
	}
	return schemas
}

func FuzzEncode(f *testing.F) {
	schemas := fuzzSchemas(f, func(index uint8, _ *avro.Schema, value []byte) { f.Add(index, value) })
	var e avro.Encoder
	f.Fuzz(func(t *testing.T, index uint8, value []byte) {
		s := schemas[index%64]
		e.Reset(protocol.Validation(index>>6&1), protocol.Encoding(index>>7))
		_, fits := e.Try(nil, s, value)
		e.Patch(nil, s, value)
		e.Select(s, value, "f0.f1")
		body, problems := e.Encode([]byte("kept"), s, value)
		require.Equal(t, "kept", string(body[:4]))
		require.Equal(t, fits, problems == nil)
		if jsonscan.Check(value) != nil {
			require.NotEmpty(t, problems)
			require.Equal(t, avro.CodeInvalidJSON, problems[0].Code)
		} else if fits {
			_, err := s.AppendJSON(nil, body[4:])
			require.NoError(t, err)
			s.Select(body[4:], "field_2[1]").AppendText(nil)
		}
	})
}

func FuzzAppendJSON(f *testing.F) {
	schemas := fuzzSchemas(f, func(index uint8, s *avro.Schema, value []byte) {
		body, _ := new(avro.Encoder).Encode(nil, s, value)
		f.Add(index, body)
	})
	f.Fuzz(func(t *testing.T, index uint8, body []byte) {
		if text, err := schemas[index%64].AppendJSON(nil, body); err == nil {
			require.True(t, json.Valid(text), "%s", text)
		}
	})
}
