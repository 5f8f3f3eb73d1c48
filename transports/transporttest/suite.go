// Package transporttest is the conformance suite for [protocol.Transport]. Every built-in
// transport passes it, and the author of another can run it with one call to [Run].
package transporttest

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
)

// patience bounds each test, so that a transport that never succeeds fails instead of hanging.
const patience = 90 * time.Second

// Subject is a transport under test, and the store behind it.
type Subject struct {
	// New makes the transport. It is called for each test, and again after each simulated crash,
	// and must reach the same store every time.
	New func(env protocol.Env) (protocol.Transport, error)
	// Prepare, if set, creates an empty destination in the store. Each name is used once, and has
	// only lower-case letters, digits and underscores.
	Prepare func(t *testing.T, destination string)
	// Read returns all that a destination holds, in the store's order, each value as plain JSON or
	// as it was sent. It may be nil if the transport is a [protocol.Reader].
	Read func(t *testing.T, destination string) []protocol.Stored
	// Outage, if set, puts the store out of reach until restore is called.
	Outage func(t *testing.T) (restore func())
	// Refuse, if set, makes an empty destination refuse, for good, the records whose field "text"
	// is the given one.
	Refuse func(t *testing.T, destination, text string)

	// Table says that the store holds each key's latest value, and no headers. Otherwise it is a
	// log, which holds every record with its headers and [protocol.IDHeader].
	Table bool
	// ExactlyOnce says that a round sent again after a crash, with its note, adds nothing.
	ExactlyOnce bool
}

// Run tests the subject against all that the journal relies on.
func Run(t *testing.T, subject Subject) {
	t.Helper()
	for _, test := range []struct {
		name string
		run  func(*trial)
	}{
		{"AvroValuesSurvive", func(tr *trial) { valuesSurvive(tr, protocol.Avro) }},
		{"JSONValuesSurvive", func(tr *trial) { valuesSurvive(tr, protocol.JSON) }},
		{"KeysKeepTheirOrder", keysKeepTheirOrder},
		{"DeleteIsAppliedOrRefused", deleteIsAppliedOrRefused},
		{"UpdateIsAppliedOrRefused", updateIsAppliedOrRefused},
		{"PlanWritesNothing", planWritesNothing},
		{"CrashBeforeSendLosesNothing", crashBeforeSend},
		{"CrashAfterSendLosesNothing", crashAfterSend},
		{"CancelledSendTellsTheTruth", cancelledSend},
		{"DestinationsAreApart", destinationsAreApart},
		{"RefusedRecordIsOneDeadLetter", refusedRecord},
		{"OutagePausesAndLosesNothing", outage},
	} {
		t.Run(test.name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			tr := &trial{T: t, Subject: subject, ctx: ctx, dir: t.TempDir()}
			tr.destination = tr.newDestination()
			tr.start()
			defer func() { tr.stop() }()
			test.run(tr)
		})
	}
}

// trial is one test's transport, with a sink on a destination of its own.
type trial struct {
	*testing.T
	Subject
	ctx         context.Context
	dir         string
	transport   protocol.Transport
	destination string
	sink        protocol.Sink
}

func (tr *trial) newDestination() string {
	name := fmt.Sprintf("conformance_%x", newID())
	if tr.Prepare != nil {
		tr.Prepare(tr.T, name)
	}
	return name
}

func (tr *trial) start() {
	var err error
	tr.transport, err = tr.New(protocol.Env{
		Name: "subject", Node: "test", Dir: tr.dir, Logger: slog.New(slog.DiscardHandler), Schemas: sampleSchemas{},
	})
	require.NoError(tr, err)
	tr.sink = tr.transport.Open(tr.destination)
}

func (tr *trial) stop() {
	require.NoError(tr, tr.sink.Close())
	require.NoError(tr, tr.transport.Close())
}

// restart leaves the transport with nothing that it had in memory.
func (tr *trial) restart() {
	tr.stop()
	tr.start()
}

// takes reports whether Check lets the records through.
func (tr *trial) takes(records []protocol.Record) bool {
	problems, err := tr.transport.Check(tr.ctx, tr.destination, records)
	require.NoError(tr, err)
	for _, p := range problems {
		require.NotEmpty(tr, p.Code, "a problem needs a code")
		require.NotEmpty(tr, p.Message, "a problem needs a message")
	}
	return len(problems) == 0
}

// write checks and delivers records that must all be written.
func (tr *trial) write(records []protocol.Record) {
	require.True(tr, tr.takes(records), "Check refused good records")
	results, err := Deliver(tr.ctx, tr.sink, records)
	require.NoError(tr, err)
	tr.requireWritten(results)
}

func (tr *trial) requireWritten(results []protocol.Result) {
	for i, result := range results {
		require.Equal(tr, protocol.Written, result.Fate, "record %d: %v", i, result.Err)
	}
}

// plan returns the first round for the records.
func (tr *trial) plan(records []protocol.Record) *protocol.Round {
	round, err := plan(tr.ctx, tr.sink, records)
	require.NoError(tr, err)
	return round
}

// finish sends a round until it is decided, then delivers what it left out of records.
func (tr *trial) finish(round *protocol.Round, records []protocol.Record) {
	require.NoError(tr, settle(tr.ctx, tr.sink, round))
	var rest []protocol.Record
	for i, result := range round.Results {
		require.Contains(tr, []protocol.Fate{protocol.Written, protocol.Unwritten}, result.Fate,
			"good record %d was blamed: %v", i, result.Err)
		if result.Fate == protocol.Unwritten {
			rest = append(rest, round.Records[i])
		}
	}
	results, err := Deliver(tr.ctx, tr.sink, append(rest, records[len(round.Records):]...))
	require.NoError(tr, err)
	tr.requireWritten(results)
}

func (tr *trial) read(destination string) []protocol.Stored {
	if tr.Read != nil {
		return tr.Read(tr.T, destination)
	}
	reader, ok := tr.transport.(protocol.Reader)
	require.True(tr, ok, "Subject.Read is nil, and the transport is not a protocol.Reader")
	var all []protocol.Stored
	err := reader.Read(tr.ctx, destination, protocol.ReadOptions{}, func(batch []protocol.Stored) error {
		for _, s := range batch {
			s.Key, s.Value, s.Headers = slices.Clone(s.Key), slices.Clone(s.Value), slices.Clone(s.Headers)
			all = append(all, s)
		}
		return nil
	})
	if err != nil {
		require.Equal(tr, protocol.CodeNotFound, protocol.AsProblem(err, "").Code, "reading back: %v", err)
	}
	return all
}

// samples returns the values that a destination holds, leaving out tombstones.
func (tr *trial) samples(destination string) []sample {
	var all []sample
	for _, s := range tr.read(destination) {
		if s.Value != nil {
			value, err := decodeSample(s.Value)
			require.NoError(tr, err)
			all = append(all, value)
		}
	}
	return all
}

// requireHolds fails unless the destination has each of want: once, if the subject promises that.
func (tr *trial) requireHolds(want []sample) {
	got := tr.samples(tr.destination)
	if !tr.ExactlyOnce {
		got = slices.Compact(sorted(got))
	}
	require.Equal(tr, sorted(want), sorted(got))
}
