package schemas_test

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
	"headgate/schemas"
)

// forgetfulLog is a catalog's log for tests that never reopen it.
type forgetfulLog struct{}

func (forgetfulLog) Load() ([][]byte, error) { return nil, nil }
func (forgetfulLog) Append(...[]byte) error  { return nil }

func recordOf(fields ...string) string {
	return `{"type":"record","name":"R","fields":[` + strings.Join(fields, ",") + `]}`
}

// registryOf returns a registry in which the stream "s" has these versions.
func registryOf(t testing.TB, versions ...string) *schemas.Registry {
	t.Helper()
	catalog, err := schemas.OpenCatalog(t.Context(), forgetfulLog{}, nil, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	t.Cleanup(func() { catalog.Close() })
	registry := schemas.NewRegistry(catalog)
	for _, text := range versions {
		_, err := registry.Register(t.Context(), "s-value", text)
		require.NoError(t, err)
	}
	return registry
}

func converterOn(t testing.TB, registry *schemas.Registry, spec schemas.Conversion) *schemas.Converter {
	t.Helper()
	spec.Stream = "s"
	c, err := registry.Converter(t.Context(), spec)
	require.NoError(t, err)
	t.Cleanup(c.Release)
	return c
}

func converterFor(t testing.TB, spec schemas.Conversion, versions ...string) *schemas.Converter {
	t.Helper()
	return converterOn(t, registryOf(t, versions...), spec)
}

// convertOne returns an event's record, or else its problems as "path code" with commas between.
func convertOne(t testing.TB, c *schemas.Converter, e protocol.Event) (protocol.Record, string) {
	t.Helper()
	r := protocol.Record{Key: e.Key, Time: -1}
	buf, problems, err := c.Convert(t.Context(), []byte("earlier"), &e, &r)
	require.NoError(t, err)
	require.Equal(t, "earlier", string(buf[:7]))
	var faults []string
	for _, p := range problems {
		require.Len(t, buf, 7)
		require.NotEmpty(t, p.Message)
		faults = append(faults, strings.TrimSpace(p.Path+" "+p.Code))
	}
	return r, strings.Join(faults, ", ")
}

func added(data string) protocol.Event { return protocol.Event{Data: []byte(data)} }

func TestConversionCases(t *testing.T) {
	text, err := os.ReadFile("testdata/conversion.jsonl")
	require.NoError(t, err)
	for line := range strings.Lines(string(text)) {
		var c struct {
			Name, Body, Avro, Refused string
			Schema                    json.RawMessage
			Headers                   struct {
				Validation protocol.Validation `json:"Headgate-Validation"`
				Encoding   protocol.Encoding   `json:"Headgate-Encoding"`
			}
		}
		require.NoError(t, json.Unmarshal([]byte(line), &c))
		t.Run(c.Name, func(t *testing.T) {
			converter := converterFor(t, schemas.Conversion{Validation: c.Headers.Validation, Encoding: c.Headers.Encoding}, string(c.Schema))
			r, faults := convertOne(t, converter, added(c.Body))
			path, _, _ := strings.Cut(faults, " ")
			if require.Equal(t, c.Refused, path); c.Refused == "" {
				require.Equal(t, fmt.Sprintf("00%08x%s", converter.SchemaID(), c.Avro), hex.EncodeToString(r.Value))
			}
		})
	}
}

const keyedOrder = `{"type":"record","name":"Order","hydra.key":"shop, id","fields":[
	{"name":"lines","type":{"type":"array","items":{"type":"map","values":["int","string"]}},"default":[]},
	{"name":"id","type":["long","string"],"aliases":["order_id"]},
	{"name":"shop","type":"string","default":"main"},
	{"name":"total","type":["null",{"type":"bytes","logicalType":"decimal","precision":6,"scale":2}]},
	{"name":"at","type":["null",{"type":"long","logicalType":"timestamp-micros"},"double"]},
	{"name":"geo","type":["null",{"type":"record","name":"Geo","fields":[
		{"name":"lat","type":"double"},{"name":"country","type":{"type":"enum","name":"Country","symbols":["GB","FR"]}}]}]}]}`

func TestKeys(t *testing.T) {
	registry := registryOf(t, keyedOrder)
	for _, c := range []struct {
		op                protocol.Op
		format            protocol.Format
		paths, data, want string // want is the key, or "!" and the faults
	}{
		{data: `{"order_id":7.0}`, want: "main|7"},
		{data: `{"id":"a|b"}`, want: "!id invalid_key"},
		{paths: "id", data: `{"id":{"string":"a|\u00e9"}}`, want: "a|é"},
		{paths: "id", data: `{"id":""}`, want: ""},
		{paths: "total at", data: `{"id":1,"total":"1.5","at":"1970-01-01T00:00:01Z"}`, want: "1.50|1000000"},
		{paths: "geo.country geo.lat", data: `{"id":1,"lines":[{"a":1}],"geo":{"Geo":{"country":"FR","lat":1e1}}}`, want: "FR|10"},
		{paths: "geo.country", data: `{"id":1}`, want: "!geo.country missing_key"},
		{paths: "lines[1].b", data: `{"id":1,"lines":[{"b":1},{"a":"x","b":"y"}]}`, want: "y"},
		{paths: "lines[1].b", data: `{"id":1,"lines":[{"b":1}]}`, want: "!lines[1].b missing_key"},
		{op: protocol.Delete, data: `{"order_id":1e1,"other":1}`, want: "main|10"},
		{op: protocol.Delete, paths: "geo.country", data: `{"geo":{"country":"GB"}}`, want: "GB"},
		{op: protocol.Delete, data: `{"id":1,"order_id":2}`, want: "!order_id duplicate_key"},
		{op: protocol.Delete, data: `{"id":true}`, want: "!id wrong_type"},
		{op: protocol.Delete, data: `{"id":1`, want: "!invalid_json"},
		{op: protocol.Delete, data: ``, want: "!shop missing_key"},
		{op: protocol.Delete, format: protocol.JSON, data: `{}`, want: "!missing_key"},
		{op: protocol.Update, data: `{"shop":"b","id":2}`, want: "b|2"},
		{format: protocol.JSON, paths: "a.b c[0]", data: `{"a":{"b":"x\n"},"c":[1.0]}`, want: "x\n|1.0"},
		{format: protocol.JSON, paths: "a", data: `{"a":{}}`, want: "!a invalid_key"},
		{format: protocol.JSON, paths: "a", data: `{"a":null}`, want: "!a missing_key"},
	} {
		converter := converterOn(t, registry, schemas.Conversion{Format: c.format, KeyPaths: strings.Fields(c.paths)})
		r, faults := convertOne(t, converter, protocol.Event{Op: c.op, Data: []byte(c.data)})
		if faults != "" {
			require.Equal(t, c.want, "!"+faults, c.data)
			continue
		}
		require.Equal(t, []byte(c.want), r.Key, c.data)
		require.Equal(t, c.op == protocol.Delete, r.Value == nil)
	}

	converter := converterOn(t, registry, schemas.Conversion{})
	require.Equal(t, []string{"shop", "id"}, converter.KeyPaths())
	r, _ := convertOne(t, converter, protocol.Event{Key: []byte("literal"), Data: []byte(`{"id":1}`)})
	require.Equal(t, "literal", string(r.Key))
}

func TestPathsAreCheckedAgainstTheSchema(t *testing.T) {
	registry := registryOf(t, keyedOrder)
	for message, spec := range map[string]schemas.Conversion{
		`Geo has no field "contry"; did you mean "country"?`: {KeyPaths: []string{"geo.contry"}},
		`a single value, not to record Geo`:                  {KeyPaths: []string{"geo"}},
		`there is no "x" inside string`:                      {KeyPaths: []string{"shop.x"}},
		`the timestamp path`:                                 {TimePath: "geo.country"},
	} {
		spec.Stream = "s"
		_, err := registry.Converter(t.Context(), spec)
		require.ErrorContains(t, err, message)
		require.Equal(t, schemas.CodeInvalidPath, protocol.AsProblem(err, "").Code)
	}
	_, err := registry.Converter(t.Context(), schemas.Conversion{Stream: "other"})
	require.Equal(t, protocol.CodeNoSchema, protocol.AsProblem(err, "").Code)
}

func TestTimestamps(t *testing.T) {
	registry := registryOf(t, keyedOrder)
	for _, c := range []struct {
		format     protocol.Format
		path, data string
		want       int64 // -1 if refused
	}{
		{protocol.Avro, "at", `{"id":1,"at":1999}`, 1},
		{protocol.Avro, "at", `{"id":1,"at":1999.5}`, 1999},
		{protocol.Avro, "id", `{"id":1999}`, 1999},
		{protocol.Avro, "id", `{"id":"1970-01-01T01:00:02+01:00"}`, 2000},
		{protocol.Avro, "id", `{"id":"soon"}`, -1},
		{protocol.Avro, "id", `{"id":-5}`, -1},
		{protocol.Avro, "at", `{"id":1}`, -1},
		{protocol.JSON, "at", `{"at":1.5e3}`, 1500},
		{protocol.JSON, "at", `{"at":"1970-01-02"}`, 86400000},
		{protocol.JSON, "at", `{"at":true}`, -1},
	} {
		r, faults := convertOne(t, converterOn(t, registry, schemas.Conversion{Format: c.format, TimePath: c.path}), added(c.data))
		require.Equal(t, c.want, r.Time, c.data)
		require.Equal(t, c.want < 0, faults == c.path+" invalid_timestamp", c.data)
	}
}

func TestFormatsWithoutASchema(t *testing.T) {
	for _, c := range []struct {
		format              protocol.Format
		data, value, faults string
	}{
		{protocol.JSON, `{"a": 1.0}`, `{"a": 1.0}`, ""},
		{protocol.JSON, `{"a":}`, "", "invalid_json"},
		{protocol.Text, `"a\tb"`, "a\tb", ""},
		{protocol.Text, `""`, "", ""},
		{protocol.Text, `[1]`, "[1]", ""},
		{protocol.Text, `"\udc00"`, "", "invalid_value"},
		{protocol.Binary, "\xff{", "\xff{", ""},
	} {
		r, faults := convertOne(t, converterFor(t, schemas.Conversion{Format: c.format}), added(c.data))
		require.Equal(t, c.faults, faults)
		require.Equal(t, c.value, string(r.Value))
		require.Equal(t, faults == "", r.Value != nil)
	}
}

func TestUpdates(t *testing.T) {
	c := converterFor(t, schemas.Conversion{}, keyedOrder)
	r, faults := convertOne(t, c, protocol.Event{Op: protocol.Update, Data: []byte(`{"total":"2", "order_id":{"long":3},"geo":null}`)})
	require.Empty(t, faults)
	require.Equal(t, `{"total":2.00,"id":3,"geo":null}`, string(r.Value))
	_, faults = convertOne(t, c, protocol.Event{Op: protocol.Update, Data: []byte(`{"id":3,"geo":{"lat":1},"x":1,"id":4}`)})
	require.Equal(t, "geo.country missing_field, x unknown_field, id duplicate_key", faults)

	c = converterFor(t, schemas.Conversion{Validation: protocol.Relaxed}, keyedOrder)
	r, _ = convertOne(t, c, protocol.Event{Op: protocol.Update, Data: []byte(`{"id":3,"x":1}`)})
	require.Equal(t, `{"id":3}`, string(r.Value))
	require.Equal(t, []string{"x"}, c.Dropped())
}

func TestDroppedFieldsAreListedOnce(t *testing.T) {
	c := converterFor(t, schemas.Conversion{Validation: protocol.Relaxed},
		recordOf(`{"name":"n","type":"int","default":0}`, `{"name":"items","type":{"type":"array","items":"R"},"default":[]}`))
	for _, data := range []string{`{"items":[{},{"x":1},{"x":2}],"x":3}`, `{"x":1,"y":2}`, `{"of_an_invalid_record":1,"n":"?"}`} {
		convertOne(t, c, added(data))
	}
	require.Equal(t, []string{"items[1].x", "x", "y"}, c.Dropped())
}

func TestDefaultsCannotMakeARequestHuge(t *testing.T) {
	c := converterFor(t, schemas.Conversion{}, recordOf(`{"name":"s","type":"string","default":"`+strings.Repeat("x", 1<<19)+`"}`))
	buf, e, taken := make([]byte, 0, 1<<21), added(`{}`), 0
	for range 1000 {
		if _, problems, _ := c.Convert(t.Context(), buf, &e, new(protocol.Record)); problems == nil {
			taken++
		}
	}
	require.Equal(t, 512, taken)
}

func TestInvalidRecordsDoNotCopyAFullBufferAgainAndAgain(t *testing.T) {
	c := converterFor(t, schemas.Conversion{}, recordOf(`{"name":"s","type":"string"}`))
	e := added(`{"s":"text","x":1}`)
	buf, problems, _ := c.Convert(t.Context(), make([]byte, 1<<20), &e, new(protocol.Record))
	require.Len(t, problems, 1)
	again, _, _ := c.Convert(t.Context(), buf, &e, new(protocol.Record))
	require.Len(t, again, 1<<20)
	require.Same(t, &buf[0], &again[0])
	require.Greater(t, cap(buf), len(buf))
}

func TestVersionFallback(t *testing.T) {
	const id = `{"name":"id","type":"int"}`
	registry := registryOf(t,
		recordOf(id, `{"name":"fax","type":"string"}`),
		recordOf(id, `{"name":"email","type":["null","string"],"default":null}`))
	for _, c := range []struct {
		validation   protocol.Validation
		schema, data string
		want         string // the version and the dropped fields, or the faults
	}{
		{protocol.Strict, "", `{"id":1}`, "2 []"},
		{protocol.Strict, "", `{"id":1,"fax":"f"}`, "1 []"},
		{protocol.Strict, "", `{"id":1,"fax":"f","email":"e"}`, "fax unknown_field"},
		{protocol.Strict, "", `{"id":1,"fax":5}`, "fax unknown_field"},
		{protocol.Strict, "s-value@2", `{"id":1,"fax":"f"}`, "fax unknown_field"},
		{protocol.Strict, "s-value@1", `{"id":1}`, "fax missing_field"},
		{protocol.Relaxed, "", `{"id":1,"fax":"f"}`, "1 []"},
		{protocol.Relaxed, "", `{"id":1,"x":0}`, "2 [x]"},
		{protocol.Relaxed, "", `{"id":1,"x":0,"fax":"f"}`, "1 [x]"},
		{protocol.Relaxed, "", `{"id":1,"fax":"f","email":"e"}`, "2 [fax]"},
		{protocol.Relaxed, "", `{"id":1,"email":5,"fax":"f"}`, "email wrong_type"},
	} {
		converter := converterOn(t, registry, schemas.Conversion{Validation: c.validation, Schema: c.schema})
		r, got := convertOne(t, converter, added(c.data))
		if got == "" {
			used := converter.Used()[0]
			require.Equal(t, fmt.Sprintf("00%08x", used.ID), hex.EncodeToString(r.Value[:5]))
			got = fmt.Sprint(used.Version, " ", converter.Dropped())
		}
		require.Equal(t, c.want, got, c.data)
	}
}

func TestANewerVersionIsLookedForBeforeRefusing(t *testing.T) {
	const id = `{"name":"id","type":"int"}`
	registry := registryOf(t, recordOf(id))
	c := converterOn(t, registry, schemas.Conversion{})
	ref, err := registry.Register(t.Context(), "s-value", recordOf(id, `{"name":"n","type":"int","default":0}`))
	require.NoError(t, err)
	_, faults := convertOne(t, c, added(`{"id":1,"n":2}`))
	require.Empty(t, faults)
	require.Equal(t, []protocol.SchemaRef{ref}, c.Used())
	require.Equal(t, ref.ID, c.SchemaID())
}

func TestFramingOfASchemaThatIsOnlyBytes(t *testing.T) {
	for _, x := range []struct{ schema, value, body string }{
		{`"bytes"`, `"AQID"`, "010203"},
		{`{"type":"bytes"}`, `""`, ""},
		{`"bytes"`, `"` + strings.Repeat("AQID", 100) + `"`, strings.Repeat("010203", 100)},
		{`{"type":"bytes","logicalType":"decimal","precision":6,"scale":2}`, `2.57`, "0101"},
		{`["null","bytes"]`, `"AQID"`, "0206010203"},
		{`"string"`, `"a"`, "0261"},
	} {
		registry := registryOf(t, x.schema)
		r, faults := convertOne(t, converterOn(t, registry, schemas.Conversion{}), protocol.Event{Data: []byte(x.value)})
		require.Empty(t, faults)
		require.Equal(t, "0000000001"+x.body, hex.EncodeToString(r.Value), x.schema)
		back, err := registry.AppendJSON(t.Context(), nil, r.Value)
		require.NoError(t, err)
		require.Equal(t, x.value, string(back))
	}
}
