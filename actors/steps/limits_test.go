package steps_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/actors/steps"
	"headgate/protocol"
)

func nest(before, middle, after string, n int) string {
	return strings.Repeat(before, n) + middle + strings.Repeat(after, n)
}

func TestWrongStepsAreRefusedWhenCompiled(t *testing.T) {
	for list, want := range map[string]string{
		`{"filtr":"true"}`:                                `steps[0]: "filtr" is not a kind of step`,
		`{"tag":"a","delete":"data.a"}`:                   "steps[0]: a step has exactly one key",
		`{"tag":"a"},{"filter":"data.n >"}`:               "steps[1].filter: unexpected token EOF, at line 1, column 8",
		`{"filter":"total > 0"}`:                          "the record's is data.total",
		`{"filter":"1 + 1"}`:                              "expected bool",
		`{"filter":"data.a matches data.b"}`:              "must be a quoted string",
		`{"filter":"data.a matches '('"}`:                 "missing closing )",
		`{"set":{"path":"data.a"}}`:                       "give either value or expr",
		`{"set":{"path":"a","value":1}}`:                  "steps[0].set.path: an event has no field",
		`{"set":{"path":"data..a","value":1}}`:            "is not a path",
		`{"set":{"path":"uuid","value":1}}`:               "uuid is read-only",
		`{"set":{"path":"op","value":"upsert"}}`:          "steps[0].set.value: does not fit op",
		`{"set":{"path":"ttl","value":999}}`:              "can only be lowered",
		`{"delete":"data"}`:                               "part of every event",
		`{"clone":"a b"}`:                                 "steps[0].clone.stream: ",
		`{"render":{"path":"key"}}`:                       "steps[0].render.template: give a template",
		`{"render":{"path":"key","template":"{{ id }}"}}`: "the record's is data.id",

		setTo(`nope(1)`):                        "nope is not a function",
		setTo(`$env`):                           `no field "$env"`,
		setTo(`repeat("a", 9)`):                 "repeat is not available",
		setTo(`timezone("Europe/Paris")`):       "timezone is not available",
		setTo(`date(data, "15:04", "CET")`):     "takes no time zone",
		setTo(`let a = 1; a`):                   "let is not available",
		setTo(nest("1<(", "1", ")<1", 100)):     "too large",
		setTo(strings.Repeat("1+", 5000) + "1"): "bytes",
	} {
		_, err := compile(list)
		require.ErrorContains(t, err, want, "%.80s", list)
	}
}

func TestExpressionsStayWithinTheirBudget(t *testing.T) {
	record := fmt.Sprintf(`{"s":%q,"list":[%s0]}`, strings.Repeat("ab", 50_000), strings.Repeat("1,", 20_000))
	for _, source := range []string{
		nest("all(data.list, ", "true", ")", 20),
		nest("all([1,2,3,4], ", "true", ")", 40),
		nest("all(1..999, ", "true", ")", 20),
		nest("toJSON(", "data.s", ")", 60),
		nest("map(", "data.list", ", [#, #])", 60),
		`reduce(data.list, #acc + #acc, "x")`,
		`reduce(data.list, [#acc, #acc], 1)`,
		`replace(data.s, "", data.s)`,
		`join(split(data.s, ""), data.s)`,
		`uniq(1..100000)`,
		`data.s matches "(a?b?){900}c"`,
	} {
		out := apply(t, setTo(source), event(record))
		require.Contains(t, show(out), steps.CodeStepLimit, "%.80s", source)
	}
}

func TestAFaultFailsOnlyItsEvent(t *testing.T) {
	for source, want := range map[string]string{
		`1 % data`:                               "divide by zero",
		`1 / data`:                               "no JSON form",
		`9223372036854775807 + (1 - data)`:       "does not fit a 64-bit integer",
		`4294967296 * (4294967296 * (1 - data))`: "does not fit a 64-bit integer",
		`[1][1 - data]`:                          "out of range",
		`len(1..(1 - data) * 99999999999)`:       "memory budget",
	} {
		out := apply(t, setTo(source), event("1"), event("0"), event("1"))
		require.Len(t, out, 3, source)
		require.Contains(t, show(out[1:2]), want, source)
		require.Equal(t, "0", string(out[1].Data))
		require.Nil(t, out[0].Failures(), source)
		require.Nil(t, out[2].Failures(), source)
	}
}

func TestABatchCannotGrowWithoutBound(t *testing.T) {
	record := fmt.Sprintf(`{"s":%q,"list":[%s0]}`, strings.Repeat("x", 1<<20), strings.Repeat("1,", 100_000))
	out := apply(t, `{"split":{"path":"data.list","into":"data.item"}}`, event(record), event(`{"list":[1]}`))
	require.Len(t, out, 2)
	require.Equal(t, steps.CodeStepLimit, out[0].Failures()[0].Code)
	require.Equal(t, `{"item":1}`, show(out[1:]))

	deeper := `{"copy":{"from":"data","to":"data` + strings.Repeat(".a", 100) + `"}}`
	require.Contains(t, show(apply(t, deeper+","+deeper, event(nest(`{"b":`, "1", "}", 30)))), "levels deep")
}

func TestStepsStopWhenTheirContextEnds(t *testing.T) {
	chain, err := compile(`{"tag":"a"}`)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = chain.Apply(ctx, nil, []protocol.Event{event("1")})
	require.ErrorIs(t, err, context.Canceled)
}

func FuzzExpression(f *testing.F) {
	for _, source := range []string{`data.a[0]?.b ?? 1 < 2 < 3`, `map(data.a, {"k": .b * 2}) | toJSON()`, `data.s matches "a+" ? date(data.s).Unix() : data.s[1:]`} {
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		if _, err := compile(setTo(source)); err == nil {
			require.Len(t, apply(t, setTo(source), event(`{"a":[{"b":1},{"b":2.5}],"s":"abc"}`)), 1)
		}
	})
}
