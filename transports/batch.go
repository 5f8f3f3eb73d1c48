package transports

import (
	"math/bits"
	"sync"
	"unsafe"

	"headgate/protocol"
)

// Address names a destination of a transport.
type Address struct{ Transport, Destination string }

// Batch is the records that one ingestor made of one request. Once it is submitted the journal
// owns it, and reuses its memory after delivery.
type Batch struct {
	Address
	protocol.Origin
	// Name is the batch's in its request's report.
	Name string
	// Events is how many events the whole request had.
	Events int
	// Tap marks a batch that must not fail its request.
	Tap bool
	// Records point into Bytes, and at Origin.
	Records []protocol.Record
	Bytes   []byte
	// Watcher comes back in the batch's [Delivery].
	Watcher any
	// Positions asks for [Delivery.Positions].
	Positions bool
}

// Batches are pooled by the power of two of their size, so that a small batch in a backlog does
// not hold a large buffer.
var batchPools [22]sync.Pool

// NewBatch returns an empty batch with room for about size bytes.
func NewBatch(size int) *Batch {
	class := bits.Len(uint(size | 255))
	if class >= len(batchPools) {
		return &Batch{Bytes: make([]byte, 0, size)}
	}
	if b, ok := batchPools[class].Get().(*Batch); ok {
		return b
	}
	return &Batch{Bytes: make([]byte, 0, 1<<class)}
}

// Release gives back a batch that will not be submitted.
func (b *Batch) Release() {
	if class := bits.Len(uint(cap(b.Bytes))) - 1; class >= 0 && class < len(batchPools) {
		clear(b.Records)
		*b = Batch{Records: b.Records[:0], Bytes: b.Bytes[:0]}
		batchPools[class].Put(b)
	}
}

// memory is what the batch holds of the heap.
func (b *Batch) memory() int64 {
	return int64(cap(b.Bytes) + cap(b.Records)*int(unsafe.Sizeof(protocol.Record{})) + int(unsafe.Sizeof(*b)))
}

// size is about what the batch takes in the store.
func (b *Batch) size() int64 {
	const perBatch, perRecord = 160, 32
	size := perBatch + headerSize(b.Meta)
	for i := range b.Records {
		r := &b.Records[i]
		size += perRecord + len(r.Key) + len(r.Value) + headerSize(r.Headers)
	}
	return int64(size)
}

func headerSize(headers []protocol.Header) (size int) {
	for _, h := range headers {
		size += len(h.Name) + len(h.Value) + 2
	}
	return size
}

// Delivery is the final fate of a batch.
type Delivery struct {
	Request protocol.ID
	Name    string
	// Watcher is the batch's, or nil if the batch waited on disk with no sender waiting for it.
	Watcher any
	// Err is set if the batch was withdrawn: none of it was written, nor will be.
	Err error

	Written   int
	Offsets   []protocol.Range
	Positions []protocol.Position
	// Refused counts the records that became dead letters, and Problems says why.
	Refused  int
	Problems []protocol.Problem
}

// note adds a written record to the offsets.
func (d *Delivery) note(result *protocol.Result) {
	d.Written++
	if result.Offset < 0 {
		return
	}
	// Each partition's open run is among the latest, unless there are very many partitions.
	for i := len(d.Offsets) - 1; i >= max(0, len(d.Offsets)-1024); i-- {
		if run := &d.Offsets[i]; run.Partition == result.Partition {
			if run.First+int64(run.Count) == result.Offset {
				run.Count++
				return
			}
			break
		}
	}
	d.Offsets = append(d.Offsets, protocol.Range{Partition: result.Partition, First: result.Offset, Count: 1})
}
