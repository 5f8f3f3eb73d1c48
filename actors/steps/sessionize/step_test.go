package sessionize_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"headgate/actors/steps"
	"headgate/actors/steps/sessionize"
	"headgate/protocol"
)

// memoryState is a [protocol.State] in a map.
type memoryState map[string][]byte

func (s memoryState) Get(key []byte) ([]byte, error) { return s[string(key)], nil }

func (s memoryState) Scan(from, to []byte, visit func(key, value []byte) bool) error {
	for _, key := range slices.Sorted(maps.Keys(s)) {
		if key >= string(from) && (to == nil || key < string(to)) && !visit([]byte(key), s[key]) {
			break
		}
	}
	return nil
}

// gateway drives a chain as a gateway does, and collects what comes out.
type gateway struct {
	t     *testing.T
	chain *steps.Chain
	state memoryState
	out   []output
}

type output struct {
	K, Key            string
	T                 any
	Session           string `json:"session_id"`
	Start, End, Count int64
	Stream, Failure   string
	Op                protocol.Op
}

func compile(options string) (*steps.Chain, error) {
	spec := protocol.StepSpec{"sessionize": protocol.Options(`{"key":"data.k","time":"data.t",` + options + `}`)}
	return steps.Compile(protocol.Env{}, steps.Builtin(), []protocol.StepSpec{spec})
}

func start(t *testing.T, options string) *gateway {
	chain, err := compile(options)
	require.NoError(t, err)
	require.True(t, chain.Stateful())
	g := &gateway{t: t, chain: chain, state: memoryState{}}
	require.NoError(t, chain.Restore(g.state))
	return g
}

func click(key string, at any) string {
	text, _ := json.Marshal(map[string]any{"k": key, "t": at})
	return string(text)
}

func (g *gateway) send(records ...string) {
	var events []protocol.Event
	for _, record := range records {
		e := protocol.Event{Data: []byte(record)}
		if record == "" {
			e.Op = protocol.Delete
		}
		events = append(events, e)
	}
	out, err := g.chain.Apply(g.t.Context(), nil, events)
	g.commit(out, err)
	for _, e := range events {
		clear(e.Data) // a gateway reuses its buffers
	}
}

func (g *gateway) flush(idle time.Duration, last bool) {
	for more := true; more; {
		out, again, err := g.chain.Flush(nil, idle, last)
		g.commit(out, err)
		more = again
	}
}

func (g *gateway) commit(events []protocol.Event, err error) {
	require.NoError(g.t, err)
	for _, e := range events {
		o := output{Stream: e.Stream, Op: e.Op}
		if len(e.Data) > 0 {
			require.NoError(g.t, json.Unmarshal(e.Data, &o))
		}
		if f := e.Failures(); f != nil {
			o.Failure = f[0].Code
		}
		g.out = append(g.out, o)
	}
	for _, w := range g.chain.Changes() {
		if g.state[string(w.Key)] = w.Value; w.Value == nil {
			delete(g.state, string(w.Key))
		}
	}
}

// pattern writes a letter for each event's session, in order of appearance, or its failure.
func (g *gateway) pattern() string {
	var ids, parts []string
	for _, o := range g.out {
		switch {
		case o.Failure != "":
			parts = append(parts, "<"+o.Failure+">")
		case o.Op == protocol.Delete:
			parts = append(parts, "-")
		case o.Stream == "":
			if !slices.Contains(ids, o.Session) {
				ids = append(ids, o.Session)
			}
			parts = append(parts, string(rune('a'+slices.Index(ids, o.Session))))
		}
	}
	return strings.Join(parts, "")
}

// dataFu holds the visits of the three users in Apache DataFu's SessionTests.
var dataFu = []string{
	"01:00:00 01:15:00 01:31:00 01:35:00 02:30:00",
	"01:00:00 01:31:00 02:10:00 02:40:30 03:30:00",
	"01:00:00 01:01:00 01:02:00 01:10:00 01:15:00 01:25:00 01:30:00",
}

func TestDataFuVectors(t *testing.T) {
	iso, millis := start(t, `"timeout":"30m"`), start(t, `"timeout":"30M"`)
	for user, visits := range dataFu {
		for clock := range strings.FieldsSeq(visits) {
			at, err := time.Parse(time.DateTime, "2010-01-01 "+clock)
			require.NoError(t, err)
			iso.send(click(fmt.Sprint(user), at))
			millis.send(click(fmt.Sprint(user), at.UnixMilli()))
		}
	}
	require.Equal(t, "aaaab"+"cdefg"+"hhhhhhh", iso.pattern())
	for i := range iso.out {
		require.Equal(t, iso.out[i].Session, millis.out[i].Session)
	}
}

func TestOnlyALongerGapEndsASession(t *testing.T) {
	for timeout, gap := range map[string]int{"30m": 1_800_000, "1h30m": 5_400_000, "0.450S": 450, "450ms": 450} {
		g := start(t, `"timeout":"`+timeout+`"`)
		g.send(click("u", 0), click("u", gap-1), click("u", 2*gap-1), click("u", 3*gap))
		require.Equal(t, "aaab", g.pattern(), timeout)
	}
}

func TestIDsNeverChange(t *testing.T) {
	require.Equal(t, "c5e69f75-e878-8de5-959b-b033ab939546", sessionize.ID("1", 1262307600000).String())
}

func TestSpellingsOfOneTime(t *testing.T) {
	g := start(t, `"timeout":"0s"`)
	for _, at := range []any{
		1262304000000, "1262304000000", json.Number("1.262304e12"), "2010-01-01", "2010-01-01T00:00:00",
		"2010-01-01 00:00:00.0004Z", "2010-01-01T01:00+01:00", "2009-12-31T19:00:00-0500",
	} {
		g.send(click("u", at))
	}
	require.Equal(t, "aaaaaaaa", g.pattern())
}

func TestEventsThatCannotHaveASession(t *testing.T) {
	g := start(t, `"timeout":"1s"`)
	g.send(`{"t":1}`, click("", 1), `{"k":"u"}`, click("u", "noon"), click("u", 1.5),
		click("u", 500), click("u", 499), click("u", "9000-01-01"), click("u", 501))
	require.Equal(t, "<no_session_key><no_session_key><no_session_time><no_session_time><no_session_time>"+
		"a<late_event><future_event>a", g.pattern())
}

func TestLatenessHoldsAndSorts(t *testing.T) {
	g := start(t, `"timeout":"10ms","lateness":"100ms"`)
	g.send(click("u", 20), click("u", 0), click("u", 10), "")
	g.flush(99*time.Millisecond, false)
	require.Empty(t, g.out)
	g.send(click("u", 120), click("v", 19), click("u", 30))
	require.Equal(t, "aaa-<late_event>", g.pattern())

	g.flush(100*time.Millisecond, false)
	require.Equal(t, "aaa-<late_event>ab", g.pattern())
	g.send(click("u", 125), click("u", 119))
	g.flush(0, true)
	require.Equal(t, "aaa-<late_event>ab<late_event>b", g.pattern())
}

func TestSessionsExpireByEventTime(t *testing.T) {
	g := start(t, `"timeout":"10ms","lateness":"0s","summary":"visits"`)
	g.send(click("u", 0), click("u", 5), click("v", 15))
	g.flush(time.Hour, false)
	require.Len(t, g.out, 3)
	g.send(click("v", 16))
	require.Equal(t, output{Key: "u", Session: g.out[0].Session, End: 5, Count: 2, Stream: "visits"}, g.out[4])
	g.flush(0, true)
	require.Equal(t, output{Key: "v", Session: g.out[2].Session, Start: 15, End: 16, Count: 2, Stream: "visits"}, g.out[5])
	require.Len(t, g.state, 1, "only the clock is left")
}

func TestWrongOptionsAreAllNamed(t *testing.T) {
	_, err := compile(`"timeout":"1d","into":"sid","summary":"a b"`)
	for _, path := range []string{"timeout", "into", "summary"} {
		require.ErrorContains(t, err, "steps[0].sessionize."+path+": ")
	}
}

// Neither batch sizes, restarts nor the memory bound change the output, whose sessions are those
// of the whole-file form and of the plain definition.
func TestAnyRunGivesTheSameSessions(t *testing.T) {
	for seed := range uint64(8) {
		random := rand.New(rand.NewPCG(seed, 0))
		var records []string
		times := map[string][]int64{}
		for now := int64(0); len(records) < 600; now += random.Int64N(4) + 500*(random.Int64N(200)/199) {
			key, at := fmt.Sprintf("%*d", 2*int(seed)+8, random.IntN(40)), now-random.Int64N(101)
			records, times[key] = append(records, click(key, at)), append(times[key], at)
		}
		const options = `"timeout":"50ms","lateness":"100ms","summary":"visits"`
		whole, broken := start(t, options), start(t, fmt.Sprintf(`%s,"memory":%d`, options, 1000*seed))
		whole.send(records...)
		whole.flush(0, true)
		for rest := records; len(rest) > 0; {
			n := min(len(rest), 1+random.IntN(30))
			broken.send(rest[:n]...)
			if rest = rest[n:]; random.IntN(4) == 0 {
				require.NoError(t, broken.chain.Restore(broken.state))
			}
		}
		broken.flush(0, true)
		require.Equal(t, whole.out, broken.out)

		want, summed, counted, filed := map[string]int64{}, map[string]int64{}, map[string]int64{}, map[string]int64{}
		for key, list := range times {
			slices.Sort(list)
			first := list[0]
			for i, at := range list {
				if i > 0 && at-list[i-1] > 50 {
					first = at
				}
				want[sessionize.ID(key, first).String()]++
			}
		}
		for _, o := range whole.out {
			if o.Stream != "" {
				summed[o.Session] += o.Count
			} else {
				counted[o.Session]++
			}
		}
		text, _, err := run(t, sessionize.File{Key: "k", Time: "t", Timeout: 50 * time.Millisecond}, "in.jsonl", strings.Join(records, "\n"))
		require.NoError(t, err)
		for line := range bytes.Lines([]byte(text)) {
			var o output
			require.NoError(t, json.Unmarshal(line, &o))
			filed[o.Session]++
		}
		require.Equal(t, []map[string]int64{want, want, want}, []map[string]int64{counted, summed, filed})
	}
}
