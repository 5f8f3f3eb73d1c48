package transports

import (
	"bytes"
	"encoding/binary"
	"time"

	"headgate/internal/store"
	"headgate/internal/wire"
	"headgate/protocol"
)

// entry is a batch in its destination's queue. In the store it is two keys:
//
//	j transport 0 destination 0 seq[8]  ->  records-before bytes-before size count origin record...
//	r request[16] seq[8]                ->  the first key
//
// The running totals let a restart size a backlog from its two ends.
type entry struct {
	seq    uint64
	before tally
	tally  tally
	batch  *Batch
	// What it holds of the heap counts either as its queue's memory or against awaitedMemory.
	memory, awaited int64

	// Guarded by the journal's lock.
	durable   bool // in the store, or in a commit on its way there
	touched   bool // some record may have been written
	withdrawn bool

	// The drain's own.
	seen     bool // has been in a round
	states   []recordState
	next     int // the first record that is not done
	left     int // how many are not done
	delivery Delivery
}

type recordState uint8

const (
	waiting recordState = iota
	inRound
	done
)

type tally struct{ records, bytes int64 }

func (t *tally) add(u tally) { t.records, t.bytes = t.records+u.records, t.bytes+u.bytes }

func (t *tally) sub(u tally) {
	t.records, t.bytes = max(0, t.records-u.records), max(0, t.bytes-u.bytes)
}

func (e *entry) age() time.Duration { return time.Since(e.batch.Request.Time()) }

func (a Address) key(space store.Space) []byte {
	return space.Key(a.Transport, "\x00", a.Destination, "\x00")
}

func parseAddress(key []byte) (Address, error) {
	parts := bytes.SplitN(key[1:], []byte{0}, 3)
	if len(parts) != 3 {
		return Address{}, wire.ErrMalformed
	}
	return Address{string(parts[0]), string(parts[1])}, nil
}

func withSeq(prefix []byte, seq uint64) []byte {
	return binary.BigEndian.AppendUint64(prefix[:len(prefix):len(prefix)], seq)
}

func pendingKey(request protocol.ID, seq uint64) []byte {
	return binary.BigEndian.AppendUint64(store.Pending.Key(string(request[:])), seq)
}

func (e *entry) encode(dst []byte) []byte {
	b := e.batch
	dst = wire.AppendInt(dst, e.before.records)
	dst = wire.AppendInt(dst, e.before.bytes)
	dst = wire.AppendInt(dst, e.tally.bytes)
	dst = wire.AppendInt(dst, len(b.Records))
	dst = append(dst, b.Request[:]...)
	dst = wire.AppendString(dst, b.Name)
	dst = wire.AppendInt(dst, b.Events)
	dst = wire.AppendBool(dst, b.Tap)
	dst = wire.AppendString(dst, b.Stream)
	dst = wire.AppendString(dst, b.Ingestor)
	dst = wire.AppendString(dst, b.Principal)
	dst = wire.AppendInt(dst, b.Ack)
	dst = wire.AppendInt(dst, b.Format)
	dst = wire.AppendInt(dst, b.SchemaID)
	dst = wire.AppendStrings(dst, b.KeyPaths)
	dst = wire.AppendHeaders(dst, b.Meta, nil)
	dst = wire.AppendBool(dst, b.Create)
	for i := range b.Records {
		dst = wire.AppendRecord(dst, &b.Records[i], nil)
	}
	return dst
}

// decodeEntry reads an entry into a batch of its own.
func decodeEntry(key, value []byte) (*entry, error) {
	if len(key) <= 8 {
		return nil, wire.ErrMalformed
	}
	address, err := parseAddress(key[:len(key)-8])
	if err != nil {
		return nil, err
	}
	b := NewBatch(len(value))
	b.Address, b.Bytes = address, append(b.Bytes, value...)
	r := wire.NewReader(b.Bytes)
	e := &entry{seq: binary.BigEndian.Uint64(key[len(key)-8:]), batch: b, durable: true}
	e.before = tally{records: r.Int(), bytes: r.Int()}
	e.tally.bytes, e.left = r.Int(), r.Count()
	e.tally.records = int64(e.left)
	b.Request, b.Name, b.Events, b.Tap = r.ID(), r.Text(), int(r.Int()), r.Bool()
	b.Stream, b.Ingestor, b.Principal = r.Text(), r.Text(), r.Text()
	b.Ack, b.Format = protocol.Ack(r.UpTo(int(protocol.NoAck))), protocol.Format(r.UpTo(int(protocol.Binary)))
	b.SchemaID, b.KeyPaths, b.Meta, b.Create = int(r.Int()), r.Strings(), r.Headers(), r.Bool()
	for len(b.Records) < e.left && r.Err() == nil {
		record := r.Record()
		record.Origin = &b.Origin
		b.Records = append(b.Records, record)
	}
	if r.Err() != nil || e.left == 0 {
		return nil, wire.ErrMalformed
	}
	e.memory = b.memory()
	return e, nil
}
