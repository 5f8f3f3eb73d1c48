package protocol_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
)

func newEvent(t *testing.T, data any) protocol.Event {
	t.Helper()
	e, err := protocol.NewEvent(data)
	require.NoError(t, err)
	return e
}

func at(t *testing.T, e protocol.Event, path string) string {
	t.Helper()
	value, err := e.Get(path)
	require.NoError(t, err)
	return string(value)
}

func dump(e protocol.Event) []byte { return e.Dump(nil, nil, protocol.ID{}) }

func TestANewEventsDump(t *testing.T) {
	e := newEvent(t, "hi")
	require.Equal(t, `"hi"`, at(t, e, ""))
	require.Equal(t, `"hi"`, at(t, e, "data"))
	require.JSONEq(t, fmt.Sprintf(`{"cloned":false,"bulk":false,"data":"hi","errors":{},"tags":[],"timestamp":%s,
		"tmp":{},"ttl":254,"uuid_previous":[],"uuid":%q,"key":null,"op":"add","version":"","headers":{},"metadata":{"record":0}}`,
		at(t, e, "timestamp"), e.ID), string(dump(e)))
}

func TestPaths(t *testing.T) {
	e := newEvent(t, map[string]any{"a": nil})
	require.True(t, e.Has("data.a"))
	require.False(t, e.Has("data.a.b"))
	require.NoError(t, e.Set("tmp.list", []int{1, 2}))
	shared := e
	require.NoError(t, e.Copy("tmp.list[1]", "own.n"))
	require.NoError(t, e.Delete("tmp.list"))
	require.Equal(t, `{"n":2}`, at(t, e, "own"))
	require.Equal(t, `{"list":[1,2]}`, at(t, shared, "tmp"))
	require.NoError(t, e.Delete("own"))
	require.ErrorIs(t, e.Delete("own"), protocol.ErrNoSuchPath)
	require.ErrorIs(t, e.Copy("data.b", "data.c"), protocol.ErrNoSuchPath)
	require.ErrorContains(t, e.Delete("tags"), "part of every event")
	require.ErrorContains(t, e.Set("uuid", "x"), "read-only")
	require.ErrorContains(t, e.Set("key", []int{1}), "expected a string, got an array")
}

func TestClonesListTheirAncestors(t *testing.T) {
	first := newEvent(t, "hello")
	second := first.Clone()
	third := second.Clone()
	require.Equal(t, "false []", at(t, first, "cloned")+" "+at(t, first, "uuid_previous"))
	require.Equal(t, fmt.Sprintf("[%q]", first.ID), at(t, second, "uuid_previous"))
	require.Equal(t, fmt.Sprintf("[%q,%q]", first.ID, second.ID), at(t, third, "uuid_previous"))
	require.NotEqual(t, second.ID, third.ID)
}

func TestADumpRoundTrips(t *testing.T) {
	m := protocol.Metadata{
		Stream: "orders", Ingestor: "eu", Principal: "web", Schema: "orders-value@2", SchemaID: 4,
		KeyPaths: []string{"id"}, TimestampPath: "at", Format: new(protocol.JSON), Validation: protocol.Relaxed,
		Encoding: protocol.AvroJSON, Meta: []protocol.Header{{Name: "region", Value: "\xff"}},
	}
	deep := strings.Repeat("[", 128) + strings.Repeat("]", 128)
	for _, data := range [][]byte{
		[]byte(`{"n":18446744073709551615,"d":1.10}`), []byte(`{"cut":`), []byte("\xff\x00"), []byte("a\nb"),
		[]byte(`null`), []byte(deep), []byte("[" + deep + "]"), {}, nil,
	} {
		original := newEvent(t, nil)
		e := original.Clone()
		e.Data, e.Key, e.Op, e.Version, e.Index = data, []byte("\xfe"), protocol.Update, "file:7", 3
		e.Time, e.HasTime, e.HasPartition = -5, true, true
		e.Headers = []protocol.Header{{Name: "h", Value: "2"}, {Name: "h", Value: "\x80"}}
		e.Tag("a")
		e.Hop("here")
		e.Fail("eu", protocol.Problem{Code: "one", Message: "first", Path: "n"})
		e.Fail("eu", protocol.Problem{Code: "two", Message: "second"})
		require.NoError(t, e.Set("tmp.x", 1))
		require.NoError(t, e.Set("own", true))

		line := e.Dump(nil, &m, protocol.ID{})
		require.True(t, json.Valid(line))
		require.NotContains(t, string(line), "\n")
		events, got, err := protocol.Slurp(line)
		require.NoError(t, err)
		require.Equal(t, m, got)
		require.Equal(t, data, events[0].Data)
		require.Equal(t, e.Failures(), events[0].Failures())
		require.Equal(t, string(line), string(events[0].Dump(nil, &got, protocol.ID{})))
	}
}

func TestSlurpReadsWishbonesDumps(t *testing.T) {
	const item = `{"cloned":false,"bulk":false,"data":{"one":1},"errors":{"m":[3,"KeyError","x"]},"tags":[],` +
		`"timestamp":1505674274.242459,"tmp":{},"ttl":254,"uuid_previous":[],"version":1,"uuid":"0469f2f6-2e1e-4f54-bc9d-01d926a31c5f"}`
	events, _, err := protocol.Slurp([]byte(`{"bulk":true,"uuid":"15887953-51ad-437f-af51-2bc9d99681a3","data":[` + item + `,` + item + `]}`))
	require.NoError(t, err)
	require.Len(t, events, 2)
	require.Equal(t, "1505674274.242459", at(t, events[1], "timestamp"))
	require.Equal(t, "m", events[1].Failures()[0].Source)

	for broken, want := range map[string]string{
		`{"data":1}`: "needs the fields data and uuid", `[]`: "expected an object", `{`: "invalid JSON",
		strings.Replace(item, `254`, `"9"`, 1):                  "ttl: expected a whole number",
		strings.Replace(item, `"tags":[]`, `"tags":1`, 1):       "tags: holds a value of the wrong type",
		strings.Replace(item, `"bulk":false`, `"bulk":true`, 1): "expected an array",
	} {
		_, _, err := protocol.Slurp([]byte(broken))
		require.ErrorContains(t, err, want)
	}
}

func TestOnlyABulkEventHoldsOthers(t *testing.T) {
	e := newEvent(t, []int{})
	require.ErrorContains(t, e.AppendBulk(e), "not a bulk event")
	_, err := e.ExtractBulk()
	require.ErrorContains(t, err, "not a bulk event")
}

func TestDataEvents(t *testing.T) {
	for in, want := range map[string]string{
		`{"type":"add","data":{"id":1,"type":"x"}}`:  `add {"id":1,"type":"x"}`,
		`{"id":1,"data":{"a":1}}`:                    `add {"id":1,"data":{"a":1}}`,
		`{"type":"ADD","id":1,"a":2}`:                `add {"id":1,"a":2}`,
		`{"type":"delete","id":9007199254740993}`:    `delete {"id":9007199254740993}`,
		`{"type":"update","id":1,"data":{"a":2}}`:    `update {"a":2,"id":1}`,
		`{"type":"delete","id":1,"data":{}}`:         `delete {"id":1}`,
		`{"type":"update","id":"1","data":{"id":1}}`: `update {"id":1}`,
		`{"type":"update","id":2,"data":{"id":1}}`:   `id: has one value in data and another beside it`,
		`{"type":"upsert","id":1}`:                   `type: "upsert" is not a type of data event: use add, update, delete or skip`,
		`{"type":"add","type":"delete","id":1}`:      `a data event gives type or data twice`,
		`[1]`:                                        `a data event: expected an object, got an array`,
	} {
		m := protocol.Metadata{Envelope: protocol.DataEvent}
		out, skipped := protocol.Unwrap(&m, []protocol.Event{{Data: []byte(`{"type":"skip"}`)}, {Data: []byte(in), Index: 1}})
		require.Equal(t, 1, skipped)
		require.Equal(t, []string{"id"}, m.KeyPaths)
		e := out[0]
		require.EqualValues(t, 1, e.Index)
		got, replayAs := fmt.Sprint(e.Op, " ", string(e.Data)), protocol.NoEnvelope
		if f := e.Failures(); f != nil {
			got, replayAs = f[0].Error(), protocol.DataEvent
			require.Equal(t, in, string(e.Data))
		}
		require.Equal(t, want, got)
		_, again, err := protocol.Slurp(e.Dump(nil, &m, protocol.ID{}))
		require.NoError(t, err)
		require.Equal(t, replayAs, again.Envelope)
	}
}

func TestDumpsComeBackIn(t *testing.T) {
	letter, spent := newEvent(t, 1), newEvent(t, 2)
	letter.Fail("default", protocol.Problem{Code: "wrong_type"})
	require.NoError(t, spent.Set("ttl", 1))
	from := &protocol.Metadata{Stream: "old", KeyPaths: []string{"id"}, Meta: []protocol.Header{{Name: "region", Value: "eu"}}}
	bulk := protocol.NewBulk()
	require.NoError(t, bulk.AppendBulk(spent, letter))

	m := protocol.Metadata{Stream: "new", Envelope: protocol.DumpedEvent}
	out, _ := protocol.Unwrap(&m, []protocol.Event{
		{Data: letter.Dump(nil, from, protocol.ID{})}, {Data: dump(bulk), Index: 1}, {Data: []byte(`{}`), Index: 2},
	})
	require.Len(t, out, 4)
	require.Equal(t, protocol.Metadata{Stream: "new", Envelope: protocol.DumpedEvent, KeyPaths: from.KeyPaths}, m)
	require.Equal(t, []any{letter.ID, 253, "", from.Meta}, []any{out[0].ID, out[0].TTL(), out[0].Stream, out[0].Headers})
	require.Nil(t, out[0].Failures())
	require.Equal(t, protocol.CodeTTLExpired, out[1].Failures()[0].Code)
	require.Contains(t, out[2].Failures()[0].Message, "key paths differ")
	require.Equal(t, protocol.CodeInvalidEnvelope, out[3].Failures()[0].Code)
	require.Equal(t, []int32{1, 1, 2}, []int32{out[1].Index, out[2].Index, out[3].Index})
}

func FuzzSlurp(f *testing.F) {
	e, bulk := protocol.Event{Data: []byte("{"), Key: []byte("\xff")}, protocol.NewBulk()
	require.NoError(f, bulk.AppendBulk(e))
	f.Add(dump(e))
	f.Add(dump(bulk))
	f.Fuzz(func(t *testing.T, text []byte) {
		events, m, _ := protocol.Slurp(text)
		for _, e := range events {
			_, _, err := protocol.Slurp(e.Dump(nil, &m, protocol.ID{}))
			require.NoError(t, err)
		}
	})
}
