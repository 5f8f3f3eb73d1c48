package jsonscan_test

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"headgate/internal/jsonscan"
)

func split(body string, lines bool) (records []string, err error) {
	err = jsonscan.Split([]byte(body), lines, func(record []byte) { records = append(records, string(record)) })
	return records, err
}

func TestSplit(t *testing.T) {
	for _, c := range []struct {
		body  string
		lines bool
		want  []string
	}{
		{" \r\n", false, nil},
		{"[ ]", false, nil},
		{"\ufeff{\"a\":\n1}{}\r\n7 \"s\\\"\"null", false, []string{"{\"a\":\n1}", "{}", "7", `"s\""`, "null"}},
		{`[{"a":"}\\"}, [1,2] ,3] [{"a|b_":"\"]"}]`, false, []string{`{"a":"}\\"}`, "[1,2]", "3", `{"a|b_":"\"]"}`}},
		{`{"{":"\\\"{\\","\"}":{}} [["[\"",["\\"]]]`, false, []string{`{"{":"\\\"{\\","\"}":{}}`, `["[\"",["\\"]]`}},
		{`[{"a":[1},{"b":2]},{}]`, false, []string{`{"a":[1}`, `{"b":2]}`, "{}"}},
		{`[{"bad":},oops,{}]`, false, []string{`{"bad":}`, "oops", "{}"}},
		{"\ufeff[1,2]\r\n\r\n  {\"cut\n 1 2 ", true, []string{"[1,2]", `{"cut`, "1 2"}},
	} {
		records, err := split(c.body, c.lines)
		require.NoError(t, err)
		require.Equal(t, c.want, records)
	}
	for body, message := range map[string]string{
		`[{},`:             "ends inside an array or object",
		`[1,]`:             "column 4: unexpected ']' after a comma",
		`[1 2]`:            "column 4: unexpected '2'",
		`{},{}`:            "column 3: unexpected ','",
		`"open`:            "ends inside a string",
		"{}\n{\"a\":1\n{}": "line 3, column 1: unexpected '{'",
	} {
		_, err := split(body, false)
		require.ErrorContains(t, err, message)
	}
}

func TestLeavesStringOpen(t *testing.T) {
	for record, open := range map[string]bool{
		``: false, `{"a":"\""}`: false, `{"a":"\\"}`: false, `{"a":"\\\"",}`: false,
		`{"a":"x},{"b":1}`: true, `{"a":"\"}`: true, `"\`: true, `"\"`: true,
	} {
		require.Equal(t, open, jsonscan.LeavesStringOpen([]byte(record)), record)
	}
}

// Strings made only of what could mislead the search for a value's end.
func TestSkipIsNotMisledByStrings(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func() (s string) {
		for range random.IntN(6) {
			s += []string{`"`, `\`, "{", "}", "[", "]", ":", ",", " ", "a", "long enough"}[random.IntN(11)]
		}
		return s
	}
	var value func(depth int) any
	value = func(depth int) any {
		switch random.IntN(2 + 2*min(depth, 1)) {
		case 0:
			return text()
		case 1:
			return random.Float64()
		case 2:
			return []any{value(depth - 1), value(depth - 1), value(depth - 1)}[:random.IntN(4)]
		}
		return map[string]any{text(): value(depth - 1), text(): value(depth - 1)}
	}
	for i := range 20_000 {
		record, err := json.Marshal(value(4))
		if i%2 == 0 {
			record, err = json.MarshalIndent(value(4), "", "\t")
		}
		require.NoError(t, err)
		require.Equal(t, len(record), jsonscan.Skip(append(record, `,"}]"]}`...), 0), "%s", record)
	}
}

func TestCheckNamesTheCause(t *testing.T) {
	nest := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	require.NoError(t, jsonscan.Check([]byte(nest(jsonscan.MaxDepth))))
	for value, message := range map[string]string{
		nest(jsonscan.MaxDepth + 1): "more than 128 levels",
		``:                          "ends before a whole value",
		`{'a':1}`:                   "double quotes",
		`{"é":tru}`:                 "column 9: unexpected '}'",
		`"\x"`:                      "escape",
		"\"a\tb\"":                  "U+0009",
		"\"\xed\xa0\x80\"":          "UTF-8",
		`1 1`:                       "after the value",
	} {
		require.ErrorContains(t, jsonscan.Check([]byte(value)), message)
	}
}

func TestLookup(t *testing.T) {
	value := []byte(` {"a": {"\u0062": [1, {"c": null}]}, "0": "zero"}`)
	for path, want := range map[string]string{
		"a.b[1].c": "null", "a.b.0": "1", "0": `"zero"`, "a.b": `[1, {"c": null}]`,
		"a.b[2]": "", "a.b[-1]": "", "a.b.x": "", "0.x": "", "b": "",
	} {
		got, ok := jsonscan.Lookup(value, path)
		require.Equal(t, want, string(got), path)
		require.Equal(t, want != "", ok)
	}
}

func TestMembersAndItems(t *testing.T) {
	var seen []string
	require.NoError(t, jsonscan.Members([]byte(`{"\u0061" : [1, {}], "b":2, "c":3}`), func(name, value []byte) bool {
		seen = append(seen, string(name), string(value))
		return string(name) != "b"
	}))
	visit := func(value []byte) bool {
		seen = append(seen, string(value))
		return true
	}
	require.NoError(t, jsonscan.Items([]byte(seen[1]), visit))
	require.Equal(t, []string{"a", "[1, {}]", "b", "2", "1", "{}"}, seen)
	require.ErrorContains(t, jsonscan.Items([]byte(`{}`), visit), "expected a JSON array")
	require.ErrorContains(t, jsonscan.Items([]byte(`[1,]`), visit), "invalid JSON")
}

// FuzzScanner holds the package to encoding/json.
func FuzzScanner(f *testing.F) {
	for _, seed := range []string{
		`{"a":[1,-0.5e+3,true,null],"long enough for two words":{"}":"\\"}}`, `"\ud83d\ude00 \ud83d \u00e9\n 東京 😀"`,
		`[01]`, `-`, `1e`, "\"\xc0\x80\"", "\"\xe0\x80\x80 \xf4\x90\x80\x80\"", `{"a" 1}`, "\x00\"\\",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var back string
		require.NoError(t, json.Unmarshal(jsonscan.AppendString(nil, text), &back))
		require.Equal(t, string(bytes.Runes(text)), back)
		jsonscan.Lookup(text, "a[1]")
		if records, err := split(string(text), false); err == nil {
			require.NotContains(t, records, "")
		}

		err := jsonscan.Check(text)
		if bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) <= jsonscan.MaxDepth {
			require.Equal(t, json.Valid(text) && utf8.Valid(text), err == nil, err)
		}
		if err != nil {
			return
		}
		value := string(bytes.TrimSpace(text))
		records, err := split("["+string(text)+","+string(text)+"]", false)
		require.NoError(t, err)
		require.Equal(t, []string{value, value}, records)
		if value[0] == '"' {
			require.NoError(t, json.Unmarshal(text, &back))
			content, _ := jsonscan.AppendText(nil, []byte(value))
			require.Equal(t, back, string(content))
		}
	})
}

func BenchmarkSplit(b *testing.B) {
	const record = `{"event_id":"cd613e30-d8f1-6adf-91b7-584a2265b1f5","member_id":820096753,"tags":["shoes","sale"],"geo":{"city":"Leeds","lat":53.7997}}`
	for name, body := range map[string]string{"lines": strings.Repeat(record+"\n", 500), "array": "[" + strings.Repeat(record+",", 499) + record + "]"} {
		b.Run(name, func(b *testing.B) {
			text, lines := []byte(body), name == "lines"
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				if err := jsonscan.Split(text, lines, func([]byte) {}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
