package kafka

import (
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"headgate/protocol"
)

var idHeader = []byte(protocol.IDHeader)

// encoder puts a round's records in sarama's shapes. Its slabs are reused, so that it allocates
// nothing for each record. A slab that grows leaves its old array to what points there.
type encoder struct {
	batches  []sarama.RecordBatch // one for each of the round's
	records  []sarama.Record
	inOrder  []*sarama.Record // batch after batch
	headers  []sarama.RecordHeader
	ofRecord []*sarama.RecordHeader // record after record
	text     []byte                 // the headers' names and values
}

var encoders = sync.Pool{New: func() any { return new(encoder) }}

// encode fills e.batches for the batches that have a leader. Keys and values are not copied.
func (e *encoder) encode(r *round, records []protocol.Record) {
	e.batches = slices.Grow(e.batches, len(r.batches))[:len(r.batches)]
	e.records = slices.Grow(e.records, len(records))[:len(records)]
	e.inOrder = slices.Grow(e.inOrder, len(records))[:len(records)]
	free := e.inOrder
	for i := range r.batches {
		b := &r.batches[i]
		e.batches[i] = sarama.RecordBatch{
			Version: 2, PartitionLeaderEpoch: -1, CompressionLevel: sarama.CompressionLevelDefault,
			ProducerID: r.producer.id, ProducerEpoch: r.producer.epoch, FirstSequence: b.sequence,
			LastOffsetDelta: b.count - 1, Records: free[:0:b.count],
			FirstTimestamp: time.UnixMilli(b.first), MaxTimestamp: time.UnixMilli(b.newest),
		}
		free = free[b.count:]
	}

	var origin *protocol.Origin
	var meta []*sarama.RecordHeader
	for i, at := range r.batchOf {
		if at < 0 || r.batches[at].leader == nil {
			continue
		}
		record, into, out := &records[i], &e.batches[at], &e.records[i]
		start := len(e.ofRecord)
		if record.Origin == origin {
			e.ofRecord = append(e.ofRecord, meta...)
		} else {
			e.addHeaders(record.Meta)
			origin, meta = record.Origin, e.ofRecord[start:]
		}
		e.addHeaders(record.Headers)
		e.text = record.ID.Append(e.text)
		e.addHeader(idHeader, e.text[len(e.text)-idLength:])

		out.Key, out.Value, out.Headers = record.Key, record.Value, e.ofRecord[start:]
		out.OffsetDelta = int64(len(into.Records))
		out.TimestampDelta = time.Duration(record.Time-r.batches[at].first) * time.Millisecond
		into.Records = append(into.Records, out)
	}
}

func (e *encoder) addHeaders(headers []protocol.Header) {
	for _, h := range headers {
		start := len(e.text)
		e.text = append(append(slices.Grow(e.text, 1), h.Name...), h.Value...) // never nil: that is a null
		e.addHeader(e.text[start:start+len(h.Name)], e.text[start+len(h.Name):])
	}
}

func (e *encoder) addHeader(name, value []byte) {
	e.headers = append(e.headers, sarama.RecordHeader{Key: name, Value: value})
	e.ofRecord = append(e.ofRecord, &e.headers[len(e.headers)-1])
}

// reset lets go of the round's bytes, and keeps the slabs.
func (e *encoder) reset() {
	clear(e.batches)
	clear(e.records)
	*e = encoder{e.batches[:0], e.records[:0], e.inOrder[:0], e.headers[:0], e.ofRecord[:0], e.text[:0]}
}
