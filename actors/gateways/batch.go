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

// copy returns events that share nothing with pulled, and stay valid until the next call.
func (b *batch) copy(pulled []protocol.Event) []protocol.Event {
	size := 0
	for i := range pulled {
		size += len(pulled[i].Data) + len(pulled[i].Key)
	}
	b.bytes = slices.Grow(b.bytes[:0], size+1) // never nil, so that empty stays apart from none
	b.headers = b.headers[:0]
	b.events = append(b.events[:0], pulled...)
	for i := range b.events {
		e := &b.events[i]
		e.Index = int32(i)
		e.Data, e.Key = keep(&b.bytes, e.Data), keep(&b.bytes, e.Key)
		e.Headers = keep(&b.headers, e.Headers)
	}
	return b.events
}

func keep[T any](arena *[]T, items []T) []T {
	if items == nil {
		return nil
	}
	start := len(*arena)
	*arena = append(*arena, items...)
	return slices.Clip((*arena)[start:])
}
