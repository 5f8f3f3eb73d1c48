package steps_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/actors/steps"
	"headgate/protocol"
)

func get(t *testing.T, e protocol.Event, path string) string {
	t.Helper()
	value, err := e.Get(path)
	require.NoError(t, err)
	return string(value)
}

func TestClonesHaveALineageAndTheSameIDsOnAReplay(t *testing.T) {
	in := event(`[1,2]`)
	in.Index = 7
	out := apply(t, `{"split":"data"},{"clone":"audit"}`, in)
	require.Equal(t, "1 1 2 2", show(out))
	require.Equal(t, "audit", out[1].Stream)
	require.Equal(t, `["`+in.ID.String()+`","`+out[0].ID.String()+`"]`, get(t, out[1], "uuid_previous"))
	ids := map[protocol.ID]bool{in.ID: true}
	for i, again := range apply(t, `{"split":"data"},{"clone":"audit"}`, in) {
		require.Equal(t, out[i].ID, again.ID)
		require.EqualValues(t, 7, again.Index)
		ids[again.ID] = true
	}
	require.Len(t, ids, 5)
}

func TestTheTTLEndsALoop(t *testing.T) {
	e, rounds := event("1"), 0
	for ; e.Failures() == nil; rounds++ {
		out := apply(t, `{"clone":"orders"}`, e)
		e = out[len(out)-1]
		e.Stream = ""
	}
	require.Equal(t, protocol.DefaultTTL, rounds)
	require.Equal(t, protocol.CodeTTLExpired, e.Failures()[0].Code)
}

func TestADeleteReachesItsDestination(t *testing.T) {
	tombstone, byID := protocol.Event{Op: protocol.Delete, Key: []byte("k")}, event(`{"id":"A"}`)
	byID.Op = protocol.Delete
	out := apply(t, `{"filter":"data.status == 'paid'"},{"split":"data.items"},
		{"set":{"path":"data.net","expr":"data.total * 2"}},{"set":{"path":"data.id","expr":"lower(data.id)"}}`, tombstone, byID)
	require.Equal(t, ` {"id":"a"}`, show(out))
	require.Empty(t, apply(t, `{"filter":"op != 'delete'"}`, tombstone, byID))
}

func TestStepsChangeTheEnvelope(t *testing.T) {
	out := apply(t, `{"render":{"path":"key","template":"{{ metadata.stream }}/{{ data.id }}"}},
		{"set":{"path":"headers.kind","expr":"data.text"}},{"set":{"path":"op","value":"update"}}`,
		event(`{"id":9007199254740993,"text":"{{ uuid }}"}`))
	require.Equal(t, "orders/9007199254740993", string(out[0].Key))
	require.Equal(t, []protocol.Header{{Name: "kind", Value: "{{ uuid }}"}}, out[0].Headers)
	require.Equal(t, protocol.Update, out[0].Op)
}

type doubler struct{}

func (doubler) Apply(_ context.Context, out, events []protocol.Event) ([]protocol.Event, error) {
	for _, e := range events {
		out = append(out, e, e)
	}
	return out, nil
}

func TestAStepOfOnesOwnSeesOnlyLiveEvents(t *testing.T) {
	kinds := steps.Builtin()
	kinds["double"] = func(protocol.Env, protocol.Options) (protocol.Step, error) { return doubler{}, nil }
	chain, err := steps.Compile(protocol.Env{}, kinds, []protocol.StepSpec{{"double": nil}, {"double": nil}})
	require.NoError(t, err)
	in := []protocol.Event{event("1"), event("2"), event("3"), event("4")}
	in[1].Fail("source", protocol.Problem{Code: "bad"})
	in[2].Stream = "elsewhere"
	before := slices.Clone(in)
	out, err := chain.Apply(t.Context(), []protocol.Event{event("0")}, in)
	require.NoError(t, err)
	require.Equal(t, `0 1 1 1 1 bad at "":  3 4 4 4 4`, show(out))
	require.Equal(t, before, in)
}

func BenchmarkSteps(b *testing.B) {
	const pageView = `{"event_id":"cd613e30-d8f1-6adf-91b7-584a2265b1f5","member_id":820096753,"ts":1798067760436,` +
		`"url":"https://shop.example/products/267459?ref=home","referrer":null,"device":"MOBILE","duration_ms":49870,` +
		`"score":0.4495,"logged_in":true,"tags":["shoes","sale","autumn"],"props":{"ab_test":"checkout-b","locale":"en-GB"},` +
		`"geo":{"country":"GB","city":"Leeds","lat":53.7997,"lon":-1.5492}}`
	const filter, set = `{"filter":"data.duration_ms > 100"}`, `{"set":{"path":"data.source","value":"web"}}`
	for _, c := range [][2]string{
		{"filter", filter},
		{"set", set},
		{"filter-and-set", filter + "," + set},
		{"render", `{"render":{"path":"data.label","template":"{{ data.member_id }}/{{ data.device }}"}}`},
	} {
		b.Run(c[0], func(b *testing.B) {
			chain, err := compile(c[1])
			require.NoError(b, err)
			in := slices.Repeat([]protocol.Event{event(pageView)}, 500)
			var out []protocol.Event
			b.ReportAllocs()
			for n := 0; n < b.N; n += len(in) {
				out, err = chain.Apply(b.Context(), out[:0], in)
				require.NoError(b, err)
			}
		})
	}
}
