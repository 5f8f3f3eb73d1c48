package actors

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"headgate/protocol"
	"headgate/transports"
)

// locate returns where a stream's records can be read: the destination of the ingestor that
// takes it, on the given transport if that is not empty. It also reports whether that ingestor
// writes text.
func (e *Engine) locate(stream, transport string) (at transports.Address, text bool) {
	r := e.roster.Load()
	at = transports.Address{Transport: cmp.Or(transport, e.config.DefaultTransport), Destination: stream}
	const nowhere, unreadable, partOrCopy, byDefault, wholeStream = 0, 1, 2, 3, 4
	best := nowhere
	if r.fallback != nil && at.Transport == e.config.DefaultTransport && !r.claims(&protocol.Metadata{Stream: stream}) {
		best = byDefault
	}
	for _, i := range r.ingestors {
		spec := &i.spec
		_, readable := i.transport.(protocol.Reader)
		if transport != "" && spec.Transport != transport || !protocol.Glob(cmp.Or(spec.Match.Stream, "*"), stream) {
			continue
		}
		whole := spec.IsRequired() && len(spec.Match.Meta) == 0
		rank := nowhere
		switch {
		case whole && readable:
			rank = wholeStream
		case whole:
			rank = unreadable
		case readable:
			rank = partOrCopy
		}
		if here := (transports.Address{Transport: spec.Transport, Destination: cmp.Or(spec.Destination, stream)}); rank > best {
			best, at, text = rank, here, spec.Format != nil && *spec.Format == protocol.Text
		}
	}
	return at, text
}

// Read reads a stream back from its destination.
func (e *Engine) Read(ctx context.Context, stream, transport string, options protocol.ReadOptions, visit func([]protocol.Stored) error) error {
	at, text := e.locate(stream, transport)
	found, ok := e.config.Transports[at.Transport]
	if !ok {
		return protocol.Problemf(protocol.CodeNotFound, "no transport is called %.64q; the config declares %s", at.Transport, listKeys(e.config.Transports))
	}
	reader, ok := found.(protocol.Reader)
	if !ok {
		return protocol.Problemf(protocol.CodeNotFound, "the stream %q goes to the transport %q, which cannot be read back", stream, at.Transport)
	}
	err := reader.Read(ctx, at.Destination, options, func(records []protocol.Stored) error {
		for i := range records {
			records[i].Text = text
		}
		return visit(records)
	})
	if err != nil && protocol.AsProblem(err, "").Code == protocol.CodeNotFound {
		if known, _ := e.hasSchema(ctx, stream); known {
			return nil // it has no records yet
		}
	}
	return err
}

// Streams lists the streams that have a schema, or records in a transport that can be reached.
func (e *Engine) Streams(ctx context.Context) ([]protocol.StreamInfo, error) {
	subjects, err := e.config.Registry.Subjects(ctx)
	if err != nil {
		return nil, err
	}
	streams := map[string]protocol.StreamInfo{}
	for _, subject := range subjects {
		if name, ok := strings.CutSuffix(subject, "-value"); ok && protocol.CheckStream(name) == nil {
			at, _ := e.locate(name, "")
			info := protocol.StreamInfo{Name: name, Transport: at.Transport}
			if ref, err := e.config.Registry.Resolve(ctx, subject); err == nil {
				info.Schema = &ref
			}
			streams[name] = info
		}
	}
	for _, transport := range slices.Sorted(maps.Keys(e.config.Transports)) {
		for _, name := range readable(ctx, e.config.Transports[transport]) {
			if _, known := streams[name]; !known && protocol.CheckStream(name) == nil {
				streams[name] = protocol.StreamInfo{Name: name, Transport: transport}
			}
		}
	}
	return slices.SortedFunc(maps.Values(streams), func(a, b protocol.StreamInfo) int { return strings.Compare(a.Name, b.Name) }), nil
}

// readable returns a transport's destinations, or none while it is down.
func readable(ctx context.Context, t protocol.Transport) []string {
	reader, ok := t.(protocol.Reader)
	if monitor, watched := t.(protocol.Monitor); !ok || watched && monitor.Down() != nil {
		return nil
	}
	names, _ := reader.Destinations(ctx) // the transport's status has the cause
	return names
}
