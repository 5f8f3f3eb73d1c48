package kafka

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/IBM/sarama"

	"headgate/protocol"
)

// cursor is a reader's place in one partition.
type cursor struct {
	partition int32
	next      int64 // the first offset not yet read
	end       int64 // of what is committed: when the read began, or lately if it follows
	placed    bool  // next is within what the partition holds
	maxBytes  int32
}

func newCursor(partition int32, options *protocol.ReadOptions) *cursor {
	next, ok := options.Offsets[partition]
	if !ok {
		next = options.From
	}
	return &cursor{partition: partition, next: next, end: math.MaxInt64, maxBytes: 1 << 20}
}

// take appends the block's committed records to stored, and moves past all that the block
// covers, so that a read also ends where the last offsets are markers or were compacted away.
func (c *cursor) take(stored []protocol.Stored, block *sarama.FetchResponseBlock, follow bool) ([]protocol.Stored, error) {
	if follow {
		c.end = block.LastStableOffset
	}
	if len(block.RecordsSet) == 0 {
		c.next = max(c.next, afterEmptyBatches(block))
	}
	aborts := slices.SortedFunc(slices.Values(block.AbortedTransactions), func(a, b *sarama.AbortedTransaction) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})
	aborted := map[int64]bool{} // by producer, within its transaction
	for i, records := range block.RecordsSet {
		batch := records.RecordBatch
		if batch == nil {
			return nil, fmt.Errorf("partition %d has records at offset %d in a format from before Kafka 0.11", c.partition, c.next)
		}
		if batch.PartialTrailingRecord {
			if i == 0 {
				c.maxBytes = min(2*c.maxBytes, largestRecord)
			}
			break
		}
		for ; len(aborts) > 0 && aborts[0].FirstOffset <= batch.LastOffset(); aborts = aborts[1:] {
			aborted[aborts[0].ProducerID] = true
		}
		switch {
		case batch.Control && isAbortMarker(batch.Records[0]):
			delete(aborted, batch.ProducerID)
		case batch.Control, batch.IsTransactional && aborted[batch.ProducerID]:
		default:
			stored = c.appendBatch(stored, batch)
		}
		c.next = max(c.next, batch.LastOffset()+1)
	}
	return stored, nil
}

func isAbortMarker(r *sarama.Record) bool {
	return len(r.Key) >= 4 && sarama.ControlRecordType(binary.BigEndian.Uint16(r.Key[2:])) == sarama.ControlRecordAbort
}

// afterEmptyBatches returns the offset after the batches that compaction has left without
// records, or 0. Sarama leaves those out of a block and keeps their end in a private field, and
// guessing it could skip records.
func afterEmptyBatches(block *sarama.FetchResponseBlock) int64 {
	if next := reflect.ValueOf(block).Elem().FieldByName("recordsNextOffset"); !next.IsNil() {
		return next.Elem().Int()
	}
	return 0
}

func (c *cursor) appendBatch(stored []protocol.Stored, batch *sarama.RecordBatch) []protocol.Stored {
	headers := make([]protocol.Header, 0, len(batch.Records))
	for _, r := range batch.Records {
		offset := batch.FirstOffset + r.OffsetDelta
		if offset < c.next || offset >= c.end {
			continue
		}
		at := batch.FirstTimestamp.Add(r.TimestampDelta)
		if batch.LogAppendTime {
			at = batch.MaxTimestamp
		}
		start := len(headers)
		for _, h := range r.Headers {
			headers = append(headers, protocol.Header{Name: string(h.Key), Value: string(h.Value)})
		}
		stored = append(stored, protocol.Stored{
			Partition: c.partition, Offset: offset, Time: max(0, at.UnixMilli()),
			Key: r.Key, Value: r.Value, Headers: slices.Clip(headers[start:]),
		})
	}
	return stored
}
