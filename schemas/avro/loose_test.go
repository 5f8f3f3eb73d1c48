package avro_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
	"headgate/schemas/avro"
)

func TestLooseJSON(t *testing.T) {
	for _, c := range []struct{ schema, value, want string }{ // an empty want is a refusal
		{`"int"`, `"12"`, `12`},
		{`"int"`, `"12.5"`, ``},
		{`"int"`, `"2147483648"`, ``},
		{`"double"`, `"1.5"`, `1.5`},
		{`"boolean"`, `"TRUE"`, `true`},
		{`"boolean"`, `0`, `false`},
		{`"boolean"`, `10`, ``},
		{`"boolean"`, `"yes"`, ``},
		{`"string"`, `1.50`, `"1.50"`},
		{`"string"`, `false`, `"false"`},
		{`"string"`, `tru`, ``},
		{`"string"`, `{"a":1}`, ``},
		{`"string"`, `null`, ``},
		{`["null","string"]`, `7`, `"7"`},
		{`["null","int"]`, `"7"`, `7`},
		{`["null","int"]`, `true`, ``},
		{`["null","boolean"]`, `1`, `true`},
		{`["string","int"]`, `7`, `7`},
		{`["int","string"]`, `"7"`, `"7"`},
		{`["null","bytes"]`, `1234`, ``},
		{`{"type":"map","values":"string"}`, `{"a":1}`, `{"a":"1"}`},
		{`{"type":"map","values":"string"}`, `{1:1}`, ``},
		{`{"type":"record","name":"R","fields":[]}`, `{"a":1}`, ``},
	} {
		schema, err := avro.Parse(c.schema)
		require.NoError(t, err)
		var e avro.Encoder
		e.Reset(protocol.Strict, protocol.LooseJSON)
		body, problems := e.Encode(nil, schema, []byte(c.value))
		if c.want == "" {
			require.NotEmpty(t, problems, "%+v", c)
			continue
		}
		require.Empty(t, problems, "%+v", c)
		text, err := schema.AppendJSON(nil, body)
		require.NoError(t, err)
		require.JSONEq(t, c.want, string(text), "%+v", c)
	}
}
