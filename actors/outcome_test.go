package actors_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
)

func TestAnOutageRefusesReplicatedAndJournalsTheRest(t *testing.T) {
	n := start(t, nil)
	n.main.change(func() { n.main.down = errors.New("no route") })
	report := n.send(orders(protocol.Replicated, "refused"), protocol.NotProduced)
	require.Contains(t, report.Errors[0].Message, "no route")
	require.Equal(t, protocol.Failed, report.Ingestors[0].Delivery)
	id := n.send(orders(protocol.Persisted, "a"), protocol.Produced).ID
	n.send(orders(protocol.NoAck, "b"), protocol.Accepted)
	require.NoError(t, n.Ready())

	n.restart()
	report, err := n.Request(t.Context(), id, 0)
	require.NoError(t, err)
	require.Equal(t, protocol.Produced, report.Outcome)
	require.True(t, report.Pending())
	require.EqualValues(t, 2, n.Destinations()[0].Backlog)

	n.main.change(func() { n.main.down = nil })
	require.NoError(t, n.Flush(t.Context()))
	require.Equal(t, []string{"a", "b"}, n.main.keys("orders"))
}

func TestAFullBacklogRefusesAndRecovers(t *testing.T) {
	n := start(t, with(`{"name":"side","match":{"stream":"side"},"format":"json","transport":"other"}`))
	n.main.change(func() { n.main.down = errors.New("no route") })
	n.send(orders(protocol.Persisted, strings.Repeat("x", 300<<10)), protocol.Produced)
	require.Equal(t, protocol.CodeJournalFull, n.send(orders(protocol.Persisted, "a"), protocol.NotProduced).Errors[0].Code)
	side := orders(protocol.Persisted, "a")
	side.Stream = "side"
	n.send(side, protocol.Produced)

	n.main.change(func() { n.main.down = nil })
	require.NoError(t, n.Flush(t.Context()))
	n.send(orders(protocol.Persisted, "a"), protocol.Produced)
}

func TestATimeoutTellsWhetherAWriteMayBeUnderWay(t *testing.T) {
	n := start(t, nil)
	hang := make(chan struct{})
	n.main.change(func() { n.main.hang = hang })
	ctx, giveUp := context.WithCancel(t.Context())
	go func() { <-n.main.sending; giveUp() }()
	sent := n.Submit(ctx, orders(protocol.Replicated, "sent"))
	require.Equal(t, protocol.Unknown, sent.Outcome)

	queued := orders(protocol.Replicated, "queued")
	queued.Timeout = 50 * time.Millisecond
	n.send(queued, protocol.NotProduced)

	close(hang)
	report := n.settled(sent.ID)
	require.Equal(t, protocol.Produced, report.Outcome)
	require.Empty(t, report.Errors)
	n.send(orders(protocol.Replicated, "next"), protocol.Produced)
	require.Equal(t, []string{"sent", "next"}, n.main.keys("orders"))
}

func TestAShutdownKeepsWhatMayHaveBeenWritten(t *testing.T) {
	n := start(t, nil)
	n.main.change(func() { n.main.hang = make(chan struct{}) })
	ctx, giveUp := context.WithCancel(t.Context())
	go func() { <-n.main.sending; giveUp() }()
	require.Equal(t, protocol.Unknown, n.Submit(ctx, orders(protocol.Replicated, "sent")).Outcome)
	n.main.change(func() { n.main.hang = nil })
	n.restart()
	require.NoError(t, n.Flush(t.Context()))
	require.Equal(t, []string{"sent"}, n.main.keys("orders"))
}

func TestDrainingTakesNothingNew(t *testing.T) {
	n := start(t, nil)
	n.send(orders(protocol.NoAck, "a"), protocol.Accepted)
	n.Drain()
	require.Error(t, n.Ready())
	require.Equal(t, protocol.CodeDraining, n.send(orders(protocol.NoAck, "b"), protocol.NotProduced).Errors[0].Code)
	require.NoError(t, n.AwaitDrained(t.Context()))
	require.Equal(t, []string{"a"}, n.main.keys("orders"))
}

func keyed(key string, hash uint64, r *protocol.Request) *protocol.Request {
	r.IdempotencyKey, r.BodyHash = key, hash
	return r
}

func TestAnIdempotencyKeyWritesOnce(t *testing.T) {
	for _, ack := range []protocol.Ack{protocol.Replicated, protocol.Persisted, protocol.NoAck} {
		n := start(t, nil)
		reports := make([]*protocol.Report, 16)
		var senders sync.WaitGroup
		for i := range reports {
			senders.Go(func() { reports[i] = n.Submit(t.Context(), keyed("k", 1, orders(ack, "a"))) })
		}
		senders.Wait()
		for _, report := range reports {
			require.Empty(t, report.Errors)
			require.Equal(t, reports[0].ID, report.ID)
		}
		n.settled(reports[0].ID)
		n.restart()
		repeat := n.send(keyed("k", 1, orders(ack, "a")), protocol.Produced)
		require.Equal(t, reports[0].ID, repeat.ID)
		require.True(t, repeat.Repeat)
		require.Equal(t, protocol.CodeIdempotencyConflict, n.send(keyed("k", 2, orders(ack, "b")), protocol.Refused).Errors[0].Code)
		require.NoError(t, n.Flush(t.Context()))
		require.Equal(t, []string{"a"}, n.main.keys("orders"))

		another := keyed("k", 1, orders(protocol.Replicated, "a"))
		another.Principal = "someone else"
		require.False(t, n.send(another, protocol.Produced).Repeat)
	}
}

func TestAKeyIsNotRememberedWhenNothingWasWritten(t *testing.T) {
	n := start(t, nil)
	n.send(keyed("k", 1, orders(protocol.Replicated, `{"id":1}`)), protocol.Invalid)
	n.main.change(func() { n.main.down = errors.New("down") })
	n.send(keyed("k", 2, orders(protocol.Replicated, "a")), protocol.NotProduced)
	n.main.change(func() { n.main.down = nil })
	require.False(t, n.send(keyed("k", 3, orders(protocol.Replicated, "b")), protocol.Produced).Repeat)

	elsewhere := start(t, nil)
	elsewhere.send(keyed("k", 3, orders(protocol.Replicated, "b")), protocol.Produced)
	require.Equal(t, n.main.held("orders")[0].ID, elsewhere.main.held("orders")[0].ID, "a repeat has the same event id on any node")
}

func TestSkippedRecordsAreDeadLettersThatReplay(t *testing.T) {
	n := start(t, nil)
	r := orders(protocol.Replicated, "a", `{"id":"b","note":"x"}`, "huge", "c")
	r.OnInvalid = protocol.Skip
	report := n.send(r, protocol.Partial)
	require.Equal(t, 2, report.Skipped)
	require.Equal(t, []int{1, 2}, []int{*report.Errors[0].Record, *report.Errors[1].Record})
	require.Equal(t, []string{"a", "c"}, n.main.keys("orders"))

	n.restart()
	recalled := n.settled(report.ID)
	require.Equal(t, protocol.Partial, recalled.Outcome)
	require.Equal(t, report.Errors, recalled.Errors)
	letter := n.letters(protocol.DeadLetterFilter{ID: report.ID, Code: "unknown_field"})[0]
	require.JSONEq(t, `{"id":"b","note":"x"}`, string(letter.Data))

	n.addSchema("orders", strings.Replace(orderSchema, `]}`, `,{"name":"note","type":"string","default":""}]}`, 1))
	result, err := n.ReplayDeadLetters(t.Context(), everyLetter, true)
	require.NoError(t, err)
	require.Equal(t, protocol.DeadLetterResult{Matched: 2, DryRun: true}, result)
	result, err = n.ReplayDeadLetters(t.Context(), everyLetter, false)
	require.NoError(t, err)
	require.Equal(t, []int{2, 1, 1}, []int{result.Matched, result.Replayed, result.Failed})
	require.NoError(t, n.Flush(t.Context()))
	require.Equal(t, []string{"a", "c", "b"}, n.main.keys("orders"))
	require.Equal(t, letter.ID, n.main.held("orders")[2].ID)

	result, err = n.DropDeadLetters(protocol.DeadLetterFilter{Code: "too_large"}, false)
	require.NoError(t, err)
	require.Equal(t, 1, result.Dropped)
	require.Empty(t, n.letters(everyLetter))
}

func TestARecordThatTheStoreRefusesFailsAloneAndReplaysWithoutItsSteps(t *testing.T) {
	n := start(t, with(`{"name":"taxed","steps":[{"set":{"path":"data.total","expr":"data.total + 1"}}]}`))
	n.main.change(func() { n.main.refuses = "b" })
	report := n.send(orders(protocol.Replicated, `{"id":"a","total":1}`, `{"id":"b","total":1}`, `{"id":"c","total":1}`), protocol.Partial)
	require.Equal(t, protocol.Problem{Record: new(1), Ingestor: "taxed", Code: protocol.CodeRefusedByStore, Message: "not that one"}, report.Errors[0])
	require.Equal(t, protocol.DeadLettered, report.Ingestors[0].Delivery)

	n.main.change(func() { n.main.refuses = "" })
	_, err := n.ReplayDeadLetters(t.Context(), everyLetter, false)
	require.NoError(t, err)
	require.NoError(t, n.Flush(t.Context()))
	require.Equal(t, []string{"a", "c", "b"}, n.main.keys("orders"))
	value, err := n.registry.AppendJSON(t.Context(), nil, n.main.held("orders")[2].Value)
	require.NoError(t, err)
	require.JSONEq(t, `{"id":"b","total":2}`, string(value))
}

func TestAnEventThatIsSplitStandsOrFallsWhole(t *testing.T) {
	n := start(t, with(`{"name":"lines","steps":[{"split":"data.lines"}]}`))
	r := orders(protocol.Replicated, `{"lines":[{"id":"a"},{"id":5}]}`, `{"lines":[{"id":"c"},{"id":"d"}]}`)
	r.OnInvalid = protocol.Skip
	n.send(r, protocol.Partial)
	require.Equal(t, []string{"c", "d"}, n.main.keys("orders"))
	require.Equal(t, r.Events[0].Data, n.letters(everyLetter)[0].Data)
}

func TestStateIsCommittedOnlyWithItsRecords(t *testing.T) {
	n := start(t, nil)
	position := func(r *protocol.Request, value string) *protocol.Request {
		r.State = []protocol.StateWrite{{Key: []byte("at"), Value: []byte(value)}}
		return r
	}
	n.send(position(orders(protocol.Persisted), "1"), protocol.Produced)
	n.send(position(orders(protocol.Persisted, `{"id":1}`), "2"), protocol.Invalid)
	n.restart()
	value, err := n.State().Get([]byte("at"))
	require.NoError(t, err)
	require.Equal(t, "1", string(value))
}

func TestASlowWatcherIsToldWhatItMissed(t *testing.T) {
	n := start(t, nil)
	const sent = 10_000
	seen, missed, first := 0, 0, true
	enough := errors.New("enough")
	err := n.Watch(t.Context(), func(reports []*protocol.Report, gap int) error {
		if first { // all of these are answered while the watcher is busy
			for range sent {
				n.Refuse(&protocol.Metadata{Stream: "orders"}, protocol.Problem{Code: "no"})
			}
		}
		if first, seen, missed = false, seen+len(reports), missed+gap; seen+missed == sent {
			return enough
		}
		return nil
	})
	require.ErrorIs(t, err, enough)
	require.Positive(t, missed)
	require.Len(t, n.Recent(1000, func(*protocol.Report) bool { return true }), 64)
}

func TestARequestsDeadLettersAreBounded(t *testing.T) {
	n := start(t, nil)
	r := orders(protocol.Persisted, append(slices.Repeat([]string{"{}"}, 70), "valid")...)
	r.OnInvalid, r.Meta = protocol.Skip, []protocol.Header{{Name: "long", Value: strings.Repeat("x", 1<<20)}}
	require.Equal(t, "too_many_dead_letters", n.send(r, protocol.Invalid).Errors[0].Code)
	require.Empty(t, n.letters(everyLetter))
}
