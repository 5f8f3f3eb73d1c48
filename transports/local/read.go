package local

import (
	"cmp"
	"context"
	"encoding/binary"
	"maps"
	"slices"

	"headgate/internal/wire"
	"headgate/protocol"
)

// Destinations lists the streams that have been written to.
func (t *Transport) Destinations(context.Context) ([]string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Sorted(maps.Keys(t.streams)), nil
}

// Read reads a stream's synced records.
func (t *Transport) Read(ctx context.Context, name string, options protocol.ReadOptions, visit func([]protocol.Stored) error) error {
	from, ok := options.Offsets[0]
	if !ok {
		from = options.From
	}
	from = max(from, 0)
	end := t.end(name)
	if end == 0 && !options.Follow {
		return protocol.Problemf(protocol.CodeNotFound, "nothing has been written to the local stream %q", name)
	}
	var p page
	for ctx.Err() == nil {
		if from >= end {
			if !options.Follow {
				return nil
			}
			end = t.awaitGrowth(ctx, name, from)
			continue
		}
		if err := p.load(t, name, from, end); err != nil {
			return err
		}
		if len(p.records) == 0 { // all were trimmed
			from = end
			continue
		}
		from = p.records[len(p.records)-1].Offset + 1
		if options.Lag != nil {
			options.Lag(t.end(name) - from)
		}
		if err := visit(p.records); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// awaitGrowth returns the stream's end once that is past offset, or ctx has ended.
func (t *Transport) awaitGrowth(ctx context.Context, name string, offset int64) int64 {
	for {
		t.mu.Lock()
		if t.grown == nil {
			t.grown = make(chan struct{})
		}
		grown := t.grown
		t.mu.Unlock()
		if end := t.end(name); end > offset || ctx.Err() != nil {
			return end
		}
		select {
		case <-grown:
		case <-ctx.Done():
		}
	}
}

// page is records copied out of the store, so that a slow reader holds no iterator open.
type page struct {
	bytes   []byte
	headers []protocol.Header
	records []protocol.Stored
}

func (p *page) load(t *Transport, name string, from, end int64) error {
	p.bytes, p.headers, p.records = p.bytes[:0], p.headers[:0], p.records[:0]
	var malformed error
	err := t.store.Scan(chunkKey(name, from), chunkKey(name, end), func(key, value []byte) bool {
		p.bytes = append(p.bytes, value...)
		r := wire.NewReader(p.bytes[len(p.bytes)-len(value):])
		r.Int() // when it was written
		last := int64(binary.BigEndian.Uint64(key[len(key)-8:]))
		for offset := last - int64(r.Count()) + 1; offset <= last && r.Err() == nil; offset++ {
			if record := r.Record(); offset >= from {
				p.add(offset, &record)
			}
		}
		malformed = r.Err()
		return malformed == nil && len(p.bytes) < chunkBytes/2
	})
	return cmp.Or(err, malformed)
}

func (p *page) add(offset int64, r *protocol.Record) {
	start := len(p.headers)
	p.headers = append(append(p.headers, r.Headers...), protocol.Header{Name: protocol.IDHeader, Value: r.ID.String()})
	p.records = append(p.records, protocol.Stored{
		Offset: offset, Time: r.Time, Key: r.Key, Value: r.Value, Headers: slices.Clip(p.headers[start:]),
	})
}
