package jsonedit_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/internal/jsonedit"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]jsonedit.Path{
		`a`: {"a"}, `a.b[0].c`: {"a", "b", "0", "c"}, `a["b.c"].d`: {"a", "b.c", "d"}, `[""]`: {""},
	} {
		path, err := jsonedit.Parse(text)
		require.NoError(t, err)
		require.Equal(t, want, path)
		require.Equal(t, text, path.String())
	}
	for _, text := range []string{``, `.a`, `a.`, `a..b`, `a[`, `a[b]`, `a[-1]`, `a[0]b`, `a]`, `a["b"`} {
		_, err := jsonedit.Parse(text)
		require.ErrorContains(t, err, "is not a path", text)
	}
}

func TestEdits(t *testing.T) {
	for _, c := range []struct{ doc, path, got, set, deleted string }{
		{`{}`, `a.b`, ``, `{"a":{"b":9}}`, `{}`},
		{`{ }`, `a`, ``, `{"a":9}`, `{ }`},
		{`{"a":null}`, `a.b`, ``, `{"a":{"b":9}}`, `{"a":null}`},
		{`{"a":1,"b":2.0}`, `a`, `1`, `{"a":9,"b":2.0}`, `{"b":2.0}`},
		{`{"a":1 , "b,":2 }`, `a`, `1`, `{"a":9 , "b,":2 }`, `{ "b,":2 }`},
		{`{"a":1,"\u0062":2}`, `b`, `2`, `{"a":1,"\u0062":9}`, `{"a":1}`},
		{`{"a":1,"a":2,"b":3}`, `a`, `1`, `{"a":9,"a":9,"b":3}`, `{"b":3}`},
		{`{"a":[1,{"b":2},3]}`, `a[1].b`, `2`, `{"a":[1,{"b":9},3]}`, `{"a":[1,{},3]}`},
		{`[1,2,3]`, `[1]`, `2`, `[1,9,3]`, `[1,3]`},
		{`[1]`, `[1]`, ``, ``, `[1]`},
		{`[1]`, `a`, ``, ``, `[1]`},
		{`{"a":"x"}`, `a.b`, ``, ``, `{"a":"x"}`},
	} {
		path, err := jsonedit.Parse(c.path)
		require.NoError(t, err)
		got, found := jsonedit.Get([]byte(c.doc), path)
		require.Equal(t, c.got, string(got), c)
		set, err := jsonedit.Set([]byte(c.doc), path, []byte("9"))
		require.Equal(t, c.set, string(set), c)
		require.Equal(t, c.set == "", err != nil, c)
		deleted, wasThere := jsonedit.Delete([]byte(c.doc), path)
		require.Equal(t, c.deleted, string(deleted), c)
		require.Equal(t, found, wasThere, c)
	}
}

func TestDecode(t *testing.T) {
	require.Equal(t,
		map[string]any{"a\n": []any{9007199254740993, 1.0, true, nil, "é", []any{}}, "b": map[string]any{}},
		jsonedit.Decode([]byte(`{ "a\n" : [ 9007199254740993 , 1e0,true,null,"\u00e9",[ ]] , "b":{}}`)))
}
