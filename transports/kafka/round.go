package kafka

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/IBM/sarama"

	"headgate/internal/wire"
	"headgate/protocol"
)

const (
	batchOverhead = 61 // the bytes of a batch's header
	// placeOverhead is the most that a record grows by when it is not its batch's first.
	placeOverhead = 10
	idLength      = 36

	largestBatch = 1 << 20
	largestRound = 16 << 20

	noteVersion = 1
)

// round is a group of records laid out in batches, at most one for each partition. Its note
// holds all that the layout depends on besides the records, as varints:
//
//	version producer epoch time topic-id partitions sticky batch-count (partition count sequence)...
type round struct {
	producer   producer
	planned    int64 // Unix milliseconds
	topicID    sarama.Uuid
	partitions int32
	sticky     int32 // where records without a key go
	batches    []batch
	restored   bool // from a note, so its producer takes nothing new

	batchOf []int32 // for each record, its place in batches; -1 if it is unsendable
	seats   []int32 // for each partition, 1 more than its place in batches, or 0

	partitioner sarama.Partitioner
	message     sarama.ProducerMessage
	key         sarama.ByteEncoder
}

// batch is one partition's share of a round. A broker writes all of it or none.
type batch struct {
	partition int32
	sequence  int32 // of its first record
	count     int32
	size      int   // no less than it takes uncompressed
	first     int64 // the time of its first record
	newest    int64 // the latest time among its records

	// maybe says that an attempt may have written it. A refusal then proves nothing by itself.
	maybe   bool
	written bool

	// The attempt under way.
	leader  *conn // nil unless the batch is part of it
	decided bool  // by an earlier one
	outcome outcome
}

// recordSize is what a record takes on the wire as the first of its batch.
func recordSize(r *protocol.Record) int {
	size := 3 + sized(len(r.Key)) + sized(len(r.Value)) + varintSize(len(r.Meta)+len(r.Headers)+1) +
		2 + len(protocol.IDHeader) + idLength
	for _, h := range r.Meta {
		size += sized(len(h.Name)) + sized(len(h.Value))
	}
	for _, h := range r.Headers {
		size += sized(len(h.Name)) + sized(len(h.Value))
	}
	return sized(size)
}

func sized(length int) int { return varintSize(length) + length }
func varintSize(n int) int { return (bits.Len(uint(n)) + 7) / 7 }

// batchBudget is how far a batch is filled, given the topic's limit or 0 if that is unknown.
func batchBudget(limit int) int { return withHeadroom(min(cmp.Or(limit, largestBatch), largestBatch)) }

// withHeadroom leaves room under a limit for data that compression makes larger.
func withHeadroom(limit int) int { return limit - limit/64 - 64 }

// partitionOf places a record as Kafka's Java client does.
func (r *round) partitionOf(record *protocol.Record) int32 {
	switch {
	case record.Partition >= 0:
		return record.Partition
	case record.Key == nil || r.partitions == 1:
		return r.sticky
	}
	r.key, r.message.Key = record.Key, &r.key                         // a pointer, which need not be boxed
	partition, _ := r.partitioner.Partition(&r.message, r.partitions) // only an encoder can fail
	return partition
}

// layOut takes the longest prefix of records in which no batch of several exceeds budget, nor
// all of them total, and returns its length.
func (r *round) layOut(records []protocol.Record, budget, total int) int {
	r.seats = slices.Grow(r.seats[:0], int(r.partitions))[:r.partitions]
	r.batches, r.batchOf = r.batches[:0], r.batchOf[:0]
	for i := range records {
		record := &records[i]
		size := recordSize(record)
		if unsendable(record, size, int(r.partitions)) != nil {
			r.batchOf = append(r.batchOf, -1)
			continue
		}
		if total -= size; total < 0 && i > 0 {
			break
		}
		partition := r.partitionOf(record)
		seat := r.seats[partition]
		if seat == 0 {
			r.batches = append(r.batches, batch{partition: partition, first: record.Time, size: batchOverhead - placeOverhead})
			seat = int32(len(r.batches))
			r.seats[partition] = seat
		}
		b := &r.batches[seat-1]
		if size += b.size + placeOverhead; size > budget && b.count > 0 {
			break
		}
		b.size, b.count, b.newest = size, b.count+1, max(b.newest, record.Time)
		r.batchOf = append(r.batchOf, seat-1)
	}
	for i := range r.batches {
		r.seats[r.batches[i].partition] = 0
	}
	r.key = nil
	return len(r.batchOf)
}

func (r *round) note() []byte {
	note := make([]byte, 0, 64+12*len(r.batches))
	for _, n := range [...]int64{noteVersion, r.producer.id, int64(r.producer.epoch), r.planned} {
		note = wire.AppendInt(note, n)
	}
	note = wire.AppendBytes(note, r.topicID[:])
	note = wire.AppendInt(wire.AppendInt(wire.AppendInt(note, r.partitions), r.sticky), len(r.batches))
	for i := range r.batches {
		b := &r.batches[i]
		note = wire.AppendInt(wire.AppendInt(wire.AppendInt(note, b.partition), b.count), b.sequence)
	}
	return note
}

// restore lays records out as the note says. It reports false if they are not the note's own.
func (r *round) restore(note []byte, records []protocol.Record) bool {
	const unbounded, mostPartitions = 1<<31 - 1, 1 << 20
	r.restored = true
	in := wire.NewReader(note)
	if in.Int() != noteVersion {
		return false
	}
	r.producer, r.planned = producer{in.Int(), int16(in.Int())}, in.Int()
	copy(r.topicID[:], in.Bytes())
	r.partitions, r.sticky = int32(in.UpTo(mostPartitions)), int32(in.UpTo(mostPartitions))
	if in.Err() != nil || r.sticky >= r.partitions ||
		r.layOut(records, unbounded, unbounded) != len(records) || in.Int() != int64(len(r.batches)) {
		return false
	}
	for i := range r.batches {
		b := &r.batches[i]
		if in.Int() != int64(b.partition) || in.Int() != int64(b.count) {
			return false
		}
		b.sequence, b.maybe = int32(in.UpTo(unbounded)), true
	}
	return in.Err() == nil
}
