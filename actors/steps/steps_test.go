package steps_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/actors/steps"
	"headgate/protocol"
)

func compile(list string) (*steps.Chain, error) {
	var specs []protocol.StepSpec
	if err := json.Unmarshal([]byte("["+list+"]"), &specs); err != nil {
		panic(err)
	}
	return steps.Compile(protocol.Env{}, steps.Builtin(), specs)
}

func apply(t *testing.T, list string, events ...protocol.Event) []protocol.Event {
	t.Helper()
	chain, err := compile(list)
	require.NoError(t, err)
	m := &protocol.Metadata{Stream: "orders", Meta: []protocol.Header{{Name: "region", Value: "eu"}}}
	out, err := chain.Apply(steps.WithMetadata(t.Context(), m), nil, events)
	require.NoError(t, err)
	return out
}

func event(data string) protocol.Event {
	return protocol.Event{Data: []byte(data), ID: protocol.DeriveID(data)}
}

// show writes each event's data, or else its failure.
func show(events []protocol.Event) string {
	var parts []string
	for _, e := range events {
		if f := e.Failures(); f != nil {
			parts = append(parts, fmt.Sprintf("%s at %q: %s", f[0].Code, f[0].Path, f[0].Message))
		} else {
			parts = append(parts, string(e.Data))
		}
	}
	return strings.Join(parts, " ")
}

func TestSteps(t *testing.T) {
	const exact = `"big":18446744073709551615,"price":0.10000000000000000001`
	for _, c := range []struct{ steps, in, want string }{
		{`{"filter":"data.n > 0"}`, `{"n":1}`, `{"n":1}`},
		{`{"filter":"data.n > 0"}`, `{"n":0}`, ``},
		{`{"filter":false}`, `{}`, ``},
		{`{"filter":"data.n == 9007199254740993"}`, `{"n":9007199254740992}`, ``},
		{`{"filter":"metadata.meta.region == 'eu' && metadata.stream == 'orders'"}`, `1`, `1`},
		{`{"filter":"data.n"}`, `{"n":1}`, `step_failed at "": steps[0].filter: the condition gave a number, not true or false`},
		{`{"filter":"data.n > 0"}`, `{}`, `step_failed at "n": steps[0].filter: is missing or null: invalid operation: <nil> > int, at column 8 of the expression`},
		{`{"filter":"data.n == 1"}`, `{"n":2,}`, `invalid_json at "": invalid JSON at column 8: unexpected '}' after a comma`},
		{`{"set":{"path":"data.a.b","value":"<x>"}}`, `{` + exact + `}`, `{` + exact + `,"a":{"b":"<x>"}}`},
		{`{"set":{"path":"data.a","value":null}}`, ` { "a" : 1 } `, `{ "a" : null }`},
		{`{"set":{"path":"data.a[1]","expr":"data.a[0] * 2"}}`, `{"a":[4,0]}`, `{"a":[4,8]}`},
		{`{"set":{"path":"data","expr":"data.big"}}`, `{` + exact + `}`, `18446744073709551615`},
		{`{"set":{"path":"data.a.b","value":1}}`, `{"a":"x"}`, `step_failed at "a.b": steps[0].set: cannot set "b" inside a string`},
		{`{"copy":{"from":"data.price","to":"tmp.p"}},{"copy":{"from":"tmp","to":"data"}}`, `{` + exact + `}`, `{"p":0.10000000000000000001}`},
		{`{"copy":{"from":"data.x","to":"data.y"}}`, `{}`, `step_failed at "x": steps[0].copy: the event has nothing at this path`},
		{`{"delete":["data.a","data.none"]}`, `{"a":1,` + exact + `,"a":2}`, `{` + exact + `}`},
		{`{"tag":"x"},{"tag":{"tags":["x","y"],"when":"data == 1"}},{"copy":{"from":"tags","to":"data"}}`, `1`, `["x","y"]`},
		{`{"tag":{"tags":"x","when":"data == 1"}},{"filter":"'x' in tags"}`, `2`, ``},
		{`{"set":{"path":"tmp.a","value":1}},{"copy":{"from":"ttl","to":"data"}}`, `1`, `252`},
		{`{"split":"data.items"},{"filter":"data != 2"}`, `{"items":[1,2,3]}`, `1 3`},
		{`{"split":{"path":"data.items","into":"data.item"}}`, `{"id":7,"items":[1,2]}`, `{"id":7,"item":1} {"id":7,"item":2}`},
		{`{"split":"data.items"}`, `{"items":[]}`, ``},
		{`{"split":"data.items"}`, `{"items":3}`, `step_failed at "items": steps[0].split: expected an array, got a number`},
		{`{"clone":"audit"},{"set":{"path":"data","value":2}}`, `1`, `2 1`},
		{`{"clone":{"stream":"audit","when":"data > 1"}}`, `1`, `1`},
	} {
		in := event(c.in)
		require.Equal(t, c.want, show(apply(t, c.steps, in)), c.steps)
		require.Equal(t, c.in, string(in.Data))
	}
}

func TestExpressions(t *testing.T) {
	const record = `{"n":7,"s":"a,b","list":[3,1,3],"items":[{"p":2},{"p":5}],"a.b":1,"at":"2010-01-01T01:00:00Z","type":"t"}`
	for source, want := range map[string]string{
		`data.n + 1`:                                   `8`,
		`data.n / 2 - 1`:                               `2.5`,
		`data.s + "!" + data.type`:                     `"a,b!t"`,
		`data["a.b"]`:                                  `1`,
		`data.list[-1] + data.list[data.n - 6]`:        `4`,
		`data.no.such.path ?? "none"`:                  `"none"`,
		`data?.no?.path`:                               `null`,
		`1 + (find(data.items, .p > 9)?.p ?? 0)`:       `1`,
		`sum(map(data.items, .p * data.n))`:            `49`,
		`sum(data.items, .p)`:                          `7`,
		`reduce(data.list, #acc + #, 0)`:               `7`,
		`join(split(upper(data.s), ","), "-")`:         `"A-B"`,
		`trim(replace(data.s, "a", " "))`:              `",b"`,
		`sort(uniq(data.list))`:                        `[1,3]`,
		`data.s matches "^a" && data.n in 1..9`:        `true`,
		`data.s not matches "^a"`:                      `false`,
		`1 < data.n < 9 ? {"k": data.s[0:1]} : nil`:    `{"k":"a"}`,
		`date(data.at).UnixMilli()`:                    `1262307600000`,
		`date(data.at) + duration("1h")`:               `"2010-01-01T02:00:00Z"`,
		`fromJSON(toJSON(data.items))[1].p`:            `5`,
		`fromJSON("9007199254740993")`:                 `9007199254740993`,
		`9223372036854775800 + data.n`:                 `9223372036854775807`,
		`[op, key, cloned, len(uuid), len(data.list)]`: `["add",null,false,36,3]`,
	} {
		require.Equal(t, want, show(apply(t, setTo(source), event(record))), source)
	}
}

func setTo(source string) string {
	quoted, _ := json.Marshal(source)
	return `{"set":{"path":"data","expr":` + string(quoted) + `}}`
}
