package transporttest

import (
	"context"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
)

// outageWait is how long one call may go on trying to reach a store that is down.
const outageWait = time.Second

func valuesSurvive(tr *trial, format protocol.Format) {
	want := []sample{
		{"plain", 0, ""},
		{"largest", math.MaxInt64, "line\nbreak\ttab\\ \"quotes\" 'single' `back` $1 ? %s; -- <b>"},
		{"smallest", math.MinInt64, "naïve 日本語 😀 \u2028"},
		{"key with ' and é", 1<<53 + 1, strings.Repeat("long ", 20_000)},
	}
	records := tr.keyed(format, want)
	records[1].Headers = []protocol.Header{{Name: "trace", Value: "é 1"}}
	tr.write(records)

	stored := tr.read(tr.destination)
	require.Len(tr, stored, len(want))
	for i, r := range records {
		at := slices.IndexFunc(stored, func(s protocol.Stored) bool { return string(s.Key) == want[i].ID })
		require.NotEqual(tr, -1, at, "the key %q is missing", want[i].ID)
		got, err := decodeSample(stored[at].Value)
		require.NoError(tr, err)
		require.Equal(tr, want[i], got)
		if !tr.Table {
			id := []protocol.Header{{Name: protocol.IDHeader, Value: r.ID.String()}}
			require.Subset(tr, stored[at].Headers, slices.Concat(r.Meta, r.Headers, id))
		}
	}
}

// byID lists each id's numbers in order. With latestOnly it keeps only the last.
func byID(samples []sample, latestOnly bool) map[string][]int64 {
	numbers := map[string][]int64{}
	for _, s := range samples {
		if latestOnly {
			delete(numbers, s.ID)
		}
		numbers[s.ID] = append(numbers[s.ID], s.N)
	}
	return numbers
}

func (tr *trial) requireHistory(want []sample) {
	require.Equal(tr, byID(want, tr.Table), byID(tr.samples(tr.destination), false))
}

func keysKeepTheirOrder(tr *trial) {
	want := series(1200, 7)
	for part := range slices.Chunk(want, 400) {
		tr.write(tr.keyed(protocol.Avro, part))
	}
	tr.requireHistory(want)
}

// latest folds what the destination holds into each key's last value.
func (tr *trial) latest() map[string][]byte {
	values := map[string][]byte{}
	for _, s := range tr.read(tr.destination) {
		if values[string(s.Key)] = s.Value; s.Value == nil {
			delete(values, string(s.Key))
		}
	}
	return values
}

func deleteIsAppliedOrRefused(tr *trial) {
	records := tr.keyed(protocol.Avro, []sample{
		{ID: "gone"}, {ID: "back"}, {ID: "gone"}, {ID: "back"}, {ID: "absent"}, {ID: "back", N: 2},
	})
	for i := 2; i <= 4; i++ {
		records[i].Op, records[i].Value = protocol.Delete, nil
	}
	if !tr.takes(records) {
		return
	}
	tr.write(records)
	values := tr.latest()
	require.Len(tr, values, 1)
	got, err := decodeSample(values["back"])
	require.NoError(tr, err)
	require.Equal(tr, sample{ID: "back", N: 2}, got)
}

func updateIsAppliedOrRefused(tr *trial) {
	records := tr.keyed(protocol.Avro, []sample{{"a", 1, "kept"}, {ID: "a"}})
	records[1].Op, records[1].Value = protocol.Update, []byte(`{"n":2}`)
	if !tr.takes(records) {
		return
	}
	tr.write(records)
	if tr.Table {
		require.Equal(tr, []sample{{"a", 2, "kept"}}, tr.samples(tr.destination))
	} else {
		require.JSONEq(tr, `{"n":2}`, string(tr.latest()["a"]))
	}
}

func planWritesNothing(tr *trial) {
	want := series(3, 3)
	tr.write(tr.keyed(protocol.Avro, want[:1]))
	_, _, err := tr.sink.Plan(tr.ctx, nil)
	require.NoError(tr, err, "a probe of a store that is up")

	// A round may be planned and then given up, when its requests time out.
	tr.plan(tr.keyed(protocol.Avro, []sample{{ID: "abandoned"}}))
	tr.write(tr.keyed(protocol.Avro, want[1:]))
	tr.requireHistory(want)
}

// crash plans a round of records that have no key, so that a table cannot hide a repeat. It then
// restarts the transport, with or without having sent the round, and sends it from its note.
func crash(tr *trial, sent bool) {
	want := series(60, 60)
	tr.write(tr.keyless(protocol.Avro, want[:20]))
	records := tr.keyless(protocol.Avro, want[20:40])
	round := tr.plan(records)
	if sent {
		require.NoError(tr, settle(tr.ctx, tr.sink, round))
	}
	tr.restart()
	tr.finish(newRound(round.Records, round.Note), records)
	tr.write(tr.keyless(protocol.Avro, want[40:]))
	tr.requireHolds(want)
}

func crashBeforeSend(tr *trial) { crash(tr, false) }
func crashAfterSend(tr *trial)  { crash(tr, true) }

func cancelledSend(tr *trial) {
	want := series(20, 20)
	records := tr.keyless(protocol.Avro, want)
	round := tr.plan(records)
	cancelled, cancel := context.WithCancel(tr.ctx)
	cancel()
	if err := send(cancelled, tr.sink, round); err == nil {
		require.NotEqual(tr, protocol.Undecided, round.Results[0].Fate, "Send decided nothing, and gave no cause")
	}
	tr.finish(round, records)
	tr.requireHolds(want)
}

func destinationsAreApart(tr *trial) {
	const sinks, each = 3, 50
	var (
		names [sinks]string
		errs  [sinks]error
		group sync.WaitGroup
	)
	want := series(sinks*each, sinks*each)
	for i := range names {
		names[i] = tr.newDestination()
	}
	for i, name := range names {
		records := tr.keyed(protocol.Avro, want[i*each:][:each])
		group.Go(func() {
			sink := tr.transport.Open(name)
			if _, errs[i] = Deliver(tr.ctx, sink, records); errs[i] == nil {
				errs[i] = sink.Close()
			}
		})
	}
	group.Wait()
	for i, name := range names {
		require.NoError(tr, errs[i])
		require.Equal(tr, sorted(want[i*each:][:each]), sorted(tr.samples(name)))
	}
}

func refusedRecord(tr *trial) {
	if tr.Refuse == nil {
		tr.Skip("the subject has no Refuse")
	}
	tr.Refuse(tr.T, tr.destination, "refused")
	samples := series(40, 3)
	bad := []int{13, 39}
	var want []sample
	for i := range samples {
		if slices.Contains(bad, i) {
			samples[i].Text = "refused"
		} else {
			want = append(want, samples[i])
		}
	}
	results, err := Deliver(tr.ctx, tr.sink, tr.keyed(protocol.Avro, samples))
	require.NoError(tr, err)
	for i, result := range results {
		if slices.Contains(bad, i) {
			require.Equal(tr, protocol.Poison, result.Fate, "record %d", i)
			require.Error(tr, result.Err, "a dead letter needs its cause")
		} else {
			require.Equal(tr, protocol.Written, result.Fate, "record %d: %v", i, result.Err)
		}
	}
	tr.requireHistory(want)
}

func outage(tr *trial) {
	if tr.Outage == nil {
		tr.Skip("the subject has no Outage")
	}
	want := series(40, 40)
	tr.write(tr.keyless(protocol.Avro, want[:20]))
	records := tr.keyless(protocol.Avro, want[20:])
	round := tr.plan(records)

	restore := sync.OnceFunc(tr.Outage(tr.T))
	defer restore()
	brief, cancel := context.WithTimeout(tr.ctx, outageWait)
	defer cancel()
	require.Error(tr, send(brief, tr.sink, round), "Send during an outage")
	for i, result := range round.Results {
		require.Contains(tr, []protocol.Fate{protocol.Undecided, protocol.Unwritten}, result.Fate, "record %d", i)
	}

	// A server must start and stop while its store is down.
	tr.restart()
	brief, cancel = context.WithTimeout(tr.ctx, outageWait)
	defer cancel()
	_, _, err := tr.sink.Plan(brief, nil)
	require.Error(tr, err, "a probe during an outage")

	restore()
	tr.finish(newRound(round.Records, round.Note), records)
	tr.requireHolds(want)
}
