package faults

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"sync"

	"headgate/internal/wire"
	"headgate/protocol"
	"headgate/tests/history"
)

const partitions = 3

// broker is a store that outlives power cuts. As Kafka does, it knows a repeat by its producer
// and number alone, and remembers a producer's last five batches in each partition.
type broker struct {
	mu        sync.Mutex
	random    *rand.Rand
	unsteady  bool // it loses replies and refuses batches at random
	producers int64
	logs      map[string]*[partitions][]history.ID
	recent    map[[2]int64][]int64 // by producer and partition
	repeats   int
}

func newBroker() *broker {
	return &broker{random: newRandom(), logs: map[string]*[partitions][]history.ID{}, recent: map[[2]int64][]int64{}}
}

func (b *broker) held(destination string) []history.ID {
	b.mu.Lock()
	defer b.mu.Unlock()
	if log := b.logs[destination]; log != nil {
		return slices.Concat(log[:]...)
	}
	return nil
}

func (b *broker) chance(oneIn int) bool { return b.unsteady && b.random.IntN(oneIn) == 0 }

// produce returns the fate of one partition's batch.
func (b *broker) produce(destination string, producer, number int64, partition int, rows []row) protocol.Fate {
	b.mu.Lock()
	defer b.mu.Unlock()
	key := [2]int64{producer, int64(partition)}
	switch {
	case slices.Contains(b.recent[key], number):
		b.repeats++
		return protocol.Written
	case slices.ContainsFunc(rows, func(r row) bool { return r.Pad == poison }):
		return protocol.Suspect
	case b.chance(30):
		return protocol.Unwritten
	}
	if b.logs[destination] == nil {
		b.logs[destination] = new([partitions][]history.ID)
	}
	for _, r := range rows {
		b.logs[destination][partition] = append(b.logs[destination][partition], r.N)
	}
	b.recent[key] = append(b.recent[key][max(0, len(b.recent[key])-4):], number)
	if b.chance(60) {
		return protocol.Undecided
	}
	return protocol.Written
}

// link is the transport by which one life of a server reaches the broker.
type link struct {
	broker *broker
	// across runs what happens on the wire, and fails if it cannot.
	across func(ctx context.Context, destination string, do func()) error
}

func (link) Check(context.Context, string, []protocol.Record) ([]protocol.Problem, error) {
	return nil, nil
}

func (link) Close() error { return nil }

func (l link) Open(destination string) protocol.Sink {
	l.broker.mu.Lock()
	defer l.broker.mu.Unlock()
	l.broker.producers++
	return &linkSink{link: l, destination: destination, producer: l.broker.producers}
}

type linkSink struct {
	link
	destination      string
	producer, number int64
}

func (s *linkSink) Plan(ctx context.Context, records []protocol.Record) (n int, note []byte, err error) {
	if err := s.across(ctx, s.destination, func() {}); err != nil {
		return 0, nil, err
	}
	s.broker.mu.Lock()
	defer s.broker.mu.Unlock()
	if n = len(records); n > 1 && s.broker.chance(3) { // a round may end in the middle of a request
		n = 1 + s.broker.random.IntN(n)
	}
	s.number++
	return n, wire.AppendInt(wire.AppendInt(nil, s.producer), s.number), nil
}

func (s *linkSink) Send(ctx context.Context, round *protocol.Round) error {
	note := wire.NewReader(round.Note)
	producer, number := note.Int(), note.Int()
	var places [partitions][]int
	var rows [partitions][]row
	for i, record := range round.Records {
		var r row
		if err := errors.Join(note.Err(), json.Unmarshal(record.Value, &r)); err != nil {
			return err
		}
		if p := crc32.ChecksumIEEE([]byte(r.K)) % partitions; round.Results[i].Fate == protocol.Undecided {
			places[p], rows[p] = append(places[p], i), append(rows[p], r)
		}
	}
	for p := range partitions {
		if len(rows[p]) == 0 {
			continue
		}
		var fate protocol.Fate
		if err := s.across(ctx, s.destination, func() { fate = s.broker.produce(s.destination, producer, number, p, rows[p]) }); err != nil {
			return err
		}
		for _, i := range places[p] {
			round.Results[i] = protocol.Result{Fate: fate, Offset: -1, Err: errors.New("the broker has refused the batch")}
		}
	}
	return nil
}

// withoutNotes is a transport that keeps each round's note in memory, and gives the journal none.
type withoutNotes struct{ protocol.Transport }

func (t withoutNotes) Open(destination string) protocol.Sink {
	return &sinkWithoutNotes{Sink: t.Transport.Open(destination)}
}

type sinkWithoutNotes struct {
	protocol.Sink
	note []byte
}

func (s *sinkWithoutNotes) Plan(ctx context.Context, records []protocol.Record) (n int, _ []byte, err error) {
	n, s.note, err = s.Sink.Plan(ctx, records)
	return n, nil, err
}

func (s *sinkWithoutNotes) Send(ctx context.Context, round *protocol.Round) error {
	if s.note == nil { // after a restart, all that it can do is start again
		round.SetAll(protocol.Result{Fate: protocol.Unwritten})
		return nil
	}
	return s.Sink.Send(ctx, &protocol.Round{Records: round.Records, Results: round.Results, Note: bytes.Clone(s.note)})
}
