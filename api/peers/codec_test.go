package peers

import (
	"errors"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
)

// requireFilled fails when a struct gains a field that the test, and so perhaps the codec, lacks.
func requireFilled(t *testing.T, value any, except ...string) {
	t.Helper()
	v := reflect.ValueOf(value)
	for _, field := range reflect.VisibleFields(v.Type()) {
		if field.IsExported() && !slices.Contains(except, field.Name) {
			require.False(t, v.FieldByIndex(field.Index).IsZero(), "%s.%s", v.Type(), field.Name)
		}
	}
}

func admitAll(int) error { return nil }

func TestRequestsCrossWhole(t *testing.T) {
	headers := []protocol.Header{{Name: "n", Value: "\xff"}, {Name: "n"}}
	event := protocol.Event{
		Data: []byte("\x00\xfe"), Key: []byte{}, Headers: headers, Stream: "other", Version: "3:4", ID: keyOf(1),
		Time: -5, HasTime: true, Partition: 2, HasPartition: true, Op: protocol.Update,
	}
	event.Fail("door", protocol.Problem{Path: "p", Code: "c", Message: "m"})
	want := protocol.Request{
		Metadata: protocol.Metadata{
			Stream: "s", Ack: protocol.NoAck, Validation: protocol.Relaxed, Encoding: protocol.AvroJSON, OnInvalid: protocol.Skip,
			Envelope: protocol.DumpedEvent, Key: []byte{}, KeyPaths: []string{"a", "b"}, TimestampPath: "t", Schema: "s@1",
			SchemaID: 9, Meta: headers, Format: new(protocol.Avro), Ingestor: "i", Principal: "web",
		},
		Events:  []protocol.Event{event, {}},
		Timeout: time.Second, IdempotencyKey: "k\xff", BodyHash: 1<<64 - 1, Positions: true,
	}
	requireFilled(t, event, "Index")
	requireFilled(t, want, "State", "Tally", "DryRun", "Preview", "Retained")
	for _, r := range []*protocol.Request{&want, {Events: []protocol.Event{}}} {
		got, err := DecodeRequest(EncodeRequest(r), admitAll)
		require.NoError(t, err)
		require.Equal(t, r, got)
	}

	encoded := EncodeRequest(&want)
	for size := range encoded {
		_, err := DecodeRequest(encoded[:size], admitAll)
		require.Error(t, err, "cut to %d bytes", size)
	}
	full := errors.New("full")
	_, err := DecodeRequest(encoded, func(int) error { return full })
	require.ErrorIs(t, err, full)
}

func TestReportsCrossWhole(t *testing.T) {
	share := protocol.IngestorReport{
		Name: "z", Outcome: protocol.Partial, Delivery: protocol.Pending, Offsets: []protocol.Range{{Count: 1}},
		Schemas: []protocol.SchemaRef{{ID: 1}}, Transport: "kafka", Required: true, Positions: []protocol.Position{{Partition: 1, Offset: -1}},
	}
	requireFilled(t, share)
	want := &protocol.Report{
		ID: keyOf(1), Outcome: protocol.Partial, Principal: "web",
		Ingestors: protocol.IngestorReports{share, {Name: "a"}}, Errors: []protocol.Problem{{Record: new(0)}},
	}
	text, err := EncodeReport(want)
	require.NoError(t, err)
	got, err := DecodeReport(text)
	require.NoError(t, err)
	require.Equal(t, want, got)
}
