package actors_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
)

func TestClonesKeepTheirKeySoThatDeletesFollowThem(t *testing.T) {
	n := start(t, with(
		`{"name":"fork","match":{"stream":"orders"},"steps":[{"clone":"copies"}]}`,
		`{"name":"by-sku","match":{"stream":"stock"},"format":"json","key":["sku"],"steps":[{"clone":"copies"}]}`,
		`{"name":"copies","match":{"stream":"copies"},"format":"json"}`))
	changes := orders(protocol.Replicated, "a", `{"type":"delete","id":"a"}`)
	changes.Envelope, changes.KeyPaths = protocol.DataEvent, nil
	n.send(changes, protocol.Produced)
	n.send(&protocol.Request{
		Metadata: protocol.Metadata{Stream: "orders", Ack: protocol.Replicated, Key: []byte("b")},
		Events:   []protocol.Event{{Op: protocol.Delete}},
		Timeout:  patience,
	}, protocol.Produced)
	changes = orders(protocol.Replicated, `{"type":"delete","sku":"c"}`)
	changes.Stream, changes.Envelope, changes.KeyPaths = "stock", protocol.DataEvent, nil
	n.send(changes, protocol.Produced)

	summary := orders(protocol.Replicated, `{"count":1}`)
	summary.Events[0].Stream = "copies"
	n.send(summary, protocol.Produced)
	require.Equal(t, []string{"a", "a", "b", "c", ""}, n.main.keys("copies"), "what is no clone does not take the request's key")
}

func TestItemsFilteredAfterASplitAreCounted(t *testing.T) {
	n := start(t, with(`{"name":"items","steps":[{"split":"data.items"},{"filter":"data.id != 'dull'"}]}`))
	r := orders(protocol.Replicated, `{"items":[{"id":"dull"},{"id":"a"},{"id":"dull"}]}`, `{"items":[]}`)
	require.Equal(t, 3, n.send(r, protocol.Produced).Filtered)
	require.Equal(t, []string{"a"}, n.main.keys("orders"))
}

func TestTheTallyOfSkippedEventsIsPartOfTheCommit(t *testing.T) {
	n := start(t, with())
	r := orders(protocol.Persisted, "a", `{"id":`, `{}`)
	r.OnInvalid, r.State = protocol.Skip, []protocol.StateWrite{{Key: []byte("bad"), Value: []byte("0")}}
	r.Tally = func(skipped int) protocol.StateWrite {
		return protocol.StateWrite{Key: []byte("bad"), Value: []byte(strconv.Itoa(skipped))}
	}
	n.send(r, protocol.Partial)
	value, err := n.State().Get([]byte("bad"))
	require.NoError(t, err)
	require.Equal(t, "2", string(value))
}

func TestALoopOfLargeClonesEndsBeforeItsTTL(t *testing.T) {
	n := start(t, with(`{"name":"loop","format":"json","steps":[{"clone":"orders"},{"filter":"!cloned"}]}`))
	r := orders(protocol.Persisted, `{"id":"a","pad":"`+strings.Repeat("x", 4<<20)+`"}`)
	n.settled(n.send(r, protocol.Produced).ID)
	require.Equal(t, []string{"a"}, n.main.keys("orders"))
	require.Len(t, n.letters(protocol.DeadLetterFilter{Code: "too_many_clones"}), 1)
}
