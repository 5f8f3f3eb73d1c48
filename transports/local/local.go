// Package local is the transport that keeps streams in the server's own store, so that Headgate
// works with no other server. A stream has one partition, and offsets that count from 0.
//
// A round of records is one chunk. A chunk's key holds its last offset, so that a seek finds the
// chunk that holds any offset:
//
//	l stream 0 last-offset[8]  ->  written-at count record...
//	n stream                   ->  next-offset bytes
package local

import (
	"cmp"
	"context"
	"encoding/binary"
	"sync"
	"time"

	"headgate/internal/store"
	"headgate/internal/wire"
	"headgate/protocol"
)

// chunkBytes is the size at which a round is cut.
const chunkBytes = 1 << 20

// Options sets the retention. Records go, oldest first, when either bound is passed.
type Options struct {
	Retention time.Duration // 7 days unless set
	MaxBytes  int64         // of all streams together; 10 GiB unless set
}

// Transport is the local transport.
type Transport struct {
	store   *store.Store
	options Options
	env     protocol.Env
	stop    context.CancelFunc
	trimmer sync.WaitGroup

	mu      sync.Mutex
	streams map[string]*stream
	grown   chan struct{} // closed when any stream grows; nil if no reader waits
}

type stream struct {
	next   int64 // the offset after the last record committed
	synced int64 // the same, for those that readers may see
	bytes  int64
}

// New opens the streams in a store.
func New(env protocol.Env, s *store.Store, options Options) (*Transport, error) {
	options.Retention = cmp.Or(options.Retention, 7*24*time.Hour)
	options.MaxBytes = cmp.Or(options.MaxBytes, 10<<30)
	t := &Transport{store: s, options: options, env: env, streams: map[string]*stream{}}
	var malformed error
	err := s.Scan(store.LocalEnds.Key(), store.After(store.LocalEnds.Key()), func(key, value []byte) bool {
		r := wire.NewReader(value)
		next := r.Int()
		t.streams[string(key[1:])] = &stream{next: next, synced: next, bytes: r.Int()}
		malformed = r.Err()
		return malformed == nil
	})
	if err := cmp.Or(err, malformed); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	t.stop = stop
	t.trimmer.Go(func() { t.keepTrimming(ctx) })
	return t, nil
}

func chunkPrefix(name string) []byte { return store.Local.Key(name, "\x00") }

func chunkKey(name string, offset int64) []byte {
	return binary.BigEndian.AppendUint64(chunkPrefix(name), uint64(offset))
}

func (s *stream) write(w store.Batch, name string) {
	w.Set(store.LocalEnds.Key(name), wire.AppendInt(wire.AppendInt(nil, s.next), s.bytes))
}

// Check refuses what a log of one partition cannot hold.
func (t *Transport) Check(_ context.Context, destination string, records []protocol.Record) ([]protocol.Problem, error) {
	if err := protocol.CheckStream(destination); err != nil {
		return []protocol.Problem{{Code: "invalid_destination", Message: err.Error()}}, nil
	}
	var problems []protocol.Problem
	for i := range records {
		switch r := &records[i]; {
		case r.Op == protocol.Update:
			problems = append(problems, protocol.Problem{
				Record: new(int(r.Index)), Code: "unsupported_operation",
				Message: "the local transport cannot apply a partial update: send the whole record as an add",
			})
		case r.Partition > 0:
			problems = append(problems, protocol.Problem{
				Record: new(int(r.Index)), Code: "unknown_partition", Message: "a local stream has only partition 0",
			})
		}
	}
	return problems, nil
}

// Open returns the sink of a stream.
func (t *Transport) Open(destination string) protocol.Sink { return &sink{t: t, name: destination} }

// Close stops the trimming.
func (t *Transport) Close() error {
	t.stop()
	t.trimmer.Wait()
	return nil
}

type sink struct {
	t     *Transport
	name  string
	chunk []byte
}

// Plan notes the offset at which the round starts.
func (s *sink) Plan(_ context.Context, records []protocol.Record) (n int, note []byte, err error) {
	if err := s.t.store.Room(); err != nil {
		return 0, nil, err
	}
	for size := 0; n < len(records) && size < chunkBytes; n++ {
		size += len(records[n].Key) + len(records[n].Value) + 32
	}
	return n, wire.AppendInt(nil, s.t.end(s.name)), nil
}

// Send appends the round, unless the stream has already grown past its noted start.
func (s *sink) Send(_ context.Context, round *protocol.Round) error {
	note := wire.NewReader(round.Note)
	first := note.Int()
	if note.Err() != nil { // the note is another kind's, from before the config changed
		round.SetAll(protocol.Result{Fate: protocol.Unwritten})
		return nil
	}
	if s.t.end(s.name) <= first {
		s.chunk = wire.AppendInt(wire.AppendInt(s.chunk[:0], time.Now().UnixMilli()), len(round.Records))
		for i := range round.Records {
			s.chunk = wire.AppendRecord(s.chunk, &round.Records[i], round.Records[i].Meta)
		}
		s.t.append(s.name, first+int64(len(round.Records)), s.chunk)
	}
	for i := range round.Results {
		round.Results[i] = protocol.Result{Fate: protocol.Written, Offset: first + int64(i)}
	}
	return nil
}

func (s *sink) Close() error { return nil }

// end returns the offset after a stream's last synced record.
func (t *Transport) end(name string) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.streams[name]; s != nil {
		return s.synced
	}
	return 0
}

func (t *Transport) append(name string, next int64, chunk []byte) {
	var s *stream
	t.store.Write(func(w store.Batch) {
		t.mu.Lock()
		defer t.mu.Unlock()
		if s = t.streams[name]; s == nil {
			s = &stream{}
			t.streams[name] = s
		}
		s.next, s.bytes = next, s.bytes+int64(len(chunk))
		w.Set(chunkKey(name, next-1), chunk)
		s.write(w, name)
	})
	t.mu.Lock()
	defer t.mu.Unlock()
	s.synced = next
	if t.grown != nil {
		close(t.grown)
		t.grown = nil
	}
}
