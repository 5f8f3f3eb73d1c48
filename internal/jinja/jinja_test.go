package jinja_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/internal/jinja"
)

// cases holds templates with what Jinja2 makes of them. tests/steps asks Jinja2 itself.
type cases struct {
	Data     json.RawMessage
	Rendered map[string]string
}

func load(t testing.TB) (c cases) {
	t.Helper()
	text, err := os.ReadFile("testdata/jinja2.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &c))
	return c
}

func render(source string, data []byte) (string, error) {
	template, err := jinja.Parse(source)
	if err != nil {
		return "", err
	}
	text, err := template.Render(func(name string) []byte {
		return map[string][]byte{"data": data}[name]
	}, new(1<<20))
	return string(text), err
}

func TestAgreesWithJinja2(t *testing.T) {
	c := load(t)
	for source, want := range c.Rendered {
		got, err := render(source, c.Data)
		require.NoError(t, err, source)
		require.Equal(t, want, got, source)
	}
}

func TestPrintsValuesAsJSON(t *testing.T) {
	const data = `[18446744073709551615,1.50,true,null,{"a":[1]},"{{ 1 + 1 }}"]`
	got, err := render(`{{ data | join(" ") }}`, []byte(data))
	require.NoError(t, err)
	require.Equal(t, `18446744073709551615 1.50 true null {"a":[1]} {{ 1 + 1 }}`, got)
}

func TestRefusals(t *testing.T) {
	const tooMuch = "too much work"
	for source, want := range map[string]string{
		`{% include "notes.txt" %}`:     `the tag "include" is not available`,
		`{% macro m() %}{% endmacro %}`: `the tag "macro" is not available`,
		`{{ range(9) }}`:                "cannot call functions",
		"a\n{{ data.a":                  `expected "}}", but the template ends, at line 2, column 10`,
		`{% if data %}`:                 "{% endif %} is missing",
		`{{ data | nope }}`:             `there is no filter "nope"`,
		`{{ data | replace("a") }}`:     "replace needs the argument new",
		`{{ data | join(x=1) }}`:        "join takes no such argument",
		`{{ data.b.c }}`:                `"b" is undefined`,
		`{{ 1 % 0 }}`:                   "division by zero",
		`{{ "a" * -1 }}`:                "cannot use * on a string and a number",
		`{{ 9223372036854775807 + 1 }}`: "does not fit",
		`{{ 1e308 * 10 }}`:              "not a finite number",

		"{{" + strings.Repeat("(", 5000):                                                 tooDeep,
		strings.Repeat("x", jinja.MaxSource+1):                                           "bytes at most",
		`{% set s = "x" %}` + strings.Repeat(`{% set s = s ~ s %}`, 60):                  tooMuch,
		`{% set s = [1] %}` + strings.Repeat(`{% set s = [s, s] %}`, 60):                 tooMuch,
		`{{ data.a` + strings.Repeat(` | replace("", data.a)`, 30) + `}}`:                tooMuch,
		`{{ data.a` + strings.Repeat(` | tojson`, 60) + `}}`:                             tooMuch,
		strings.Repeat(`{% for c in data.a %}`, 30) + strings.Repeat(`{% endfor %}`, 30): tooMuch,
	} {
		_, err := render(source, []byte(`{"a":"0123456789"}`))
		require.ErrorContains(t, err, want, "%.80s", source)
	}
}

const tooDeep = "nesting is more than"

func FuzzRender(f *testing.F) {
	c := load(f)
	for source := range c.Rendered {
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		text, _ := render(source, c.Data)
		require.LessOrEqual(t, len(text), 1<<20)
	})
}
