package gateways

import (
	"slices"

	"headgate/protocol"
)

// batch holds the runner's own copy of a pull. A source may reuse its buffers once emit returns,
// while a slow ingestor may go on reading a request after its report; then the runner leaves the
// batch to it, and starts another.
type batch struct {
	events  []protocol.Event
	shaped  []protocol.Event // what the steps made of events
	bytes   []byte
	headers []protocol.Header
}

// copy returns events that share nothing with p but lasting bytes, and stay valid until the next call.
func (b *batch) copy(p *protocol.Pull) []protocol.Event {
	b.bytes, b.headers = b.bytes[:0], b.headers[:0]
	if !p.Lasting {
		b.bytes = slices.Grow(b.bytes, sizeOf(p)+1) // never nil, so that empty stays apart from none
	}
	clear(b.events[min(len(p.Events), len(b.events)):])
	b.events = append(b.events[:0], p.Events...)
	for i := range b.events {
		e := &b.events[i]
		e.Index, e.Headers = int32(i), keep(&b.headers, e.Headers)
		if !p.Lasting {
			e.Data, e.Key = keep(&b.bytes, e.Data), keep(&b.bytes, e.Key)
		}
	}
	return b.events
}

func sizeOf(p *protocol.Pull) (size int) {
	for i := range p.Events {
		size += len(p.Events[i].Data) + len(p.Events[i].Key)
	}
	return size
}

func keep[T any](arena *[]T, items []T) []T {
	if items == nil {
		return nil
	}
	start := len(*arena)
	*arena = append(*arena, items...)
	return slices.Clip((*arena)[start:])
}
