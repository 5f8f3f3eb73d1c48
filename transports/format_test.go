package transports

import (
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/internal/store"
	"headgate/protocol"
)

func sampleEntry() *entry {
	b := &Batch{
		Address: Address{"kafka", "orders"}, Name: "eu/orders", Events: 3, Tap: true,
		Origin: protocol.Origin{
			Request: protocol.DeriveID("request"), Stream: "orders", Ingestor: "eu", Principal: "web", Ack: protocol.Persisted,
			Format: protocol.JSON, SchemaID: 7, KeyPaths: []string{"id", "geo.country"}, Create: true,
			Meta: []protocol.Header{{Name: "region", Value: "eu"}},
		},
	}
	b.Records = []protocol.Record{
		{Origin: &b.Origin, ID: protocol.DeriveID("0"), Value: []byte(`{}`), Time: 1700000000000, Partition: -1},
		{Origin: &b.Origin, Key: []byte{}, Op: protocol.Delete, Index: 1, Headers: []protocol.Header{{Name: "empty"}}},
		{Origin: &b.Origin, Key: []byte("k"), Value: []byte{}, Op: protocol.Update, Index: 2, Partition: 5},
	}
	return &entry{seq: 1<<40 + 1, before: tally{10, 2000}, tally: tally{3, b.size()}, batch: b}
}

func (e *entry) key() []byte { return withSeq(e.batch.key(store.Journal), e.seq) }

func requireSameEntry(t *testing.T, want *entry) {
	t.Helper()
	got, err := decodeEntry(want.key(), want.encode(nil))
	require.NoError(t, err)
	require.Equal(t, []any{want.seq, want.before, want.tally}, []any{got.seq, got.before, got.tally})
	got.batch.Bytes = want.batch.Bytes
	require.Equal(t, want.batch, got.batch)
}

func TestEntryKeepsEveryFieldAndRefusesAnyPrefix(t *testing.T) {
	e := sampleEntry()
	requireSameEntry(t, e)
	value := e.encode(nil)
	for n := range value {
		_, err := decodeEntry(e.key(), value[:n])
		require.Error(t, err, "%d bytes of %d", n, len(value))
	}
}

func FuzzEntry(f *testing.F) {
	f.Add(sampleEntry().key(), sampleEntry().encode(nil))
	f.Add([]byte{}, []byte{})
	f.Fuzz(func(t *testing.T, key, value []byte) {
		if e, err := decodeEntry(key, value); err == nil {
			requireSameEntry(t, e)
		}
	})
}

func FuzzNote(f *testing.F) {
	f.Add(appendNote(nil, []byte("sink"), []*entry{{seq: 9, states: []recordState{done, inRound, inRound, waiting}}}), uint8(4))
	f.Fuzz(func(t *testing.T, value []byte, count uint8) {
		n, err := decodeNote(value)
		if err != nil {
			return
		}
		for _, noted := range n.entries {
			states := noted.expand(int(count))
			if states == nil {
				continue
			}
			require.Len(t, states, int(count))
			again, err := decodeNote(appendNote(nil, n.sink, []*entry{{seq: noted.seq, states: states}}))
			require.NoError(t, err)
			require.Equal(t, []any{n.sink, noted.seq, states}, []any{again.sink, again.entries[0].seq, again.entries[0].expand(int(count))})
		}
	})
}

func FuzzLetter(f *testing.F) {
	sample := Letter{
		Request: protocol.DeriveID("request"), Event: protocol.DeriveID("event"), Index: 2, Name: "eu", Stage: AtDestination,
		Tap: true, Ack: protocol.NoAck, Events: 3, Stream: "orders", Ingestor: "eu", Principal: "web", Dump: []byte(`{"data":1}`),
		Problems: []protocol.Problem{{Record: new(2), Ingestor: "eu", Code: "wrong_type", Path: "id", Message: "expected a long"}},
	}
	read, err := decodeLetter(sample.Key(), sample.encode(nil))
	require.NoError(f, err)
	require.Equal(f, sample, read)
	f.Add(sample.Key(), sample.encode(nil))
	f.Fuzz(func(t *testing.T, key, value []byte) {
		if l, err := decodeLetter(key, value); err == nil {
			again, err := decodeLetter(l.Key(), l.encode(nil))
			require.NoError(t, err)
			require.Equal(t, l, again)
		}
	})
}
