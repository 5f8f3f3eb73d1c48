package api

import (
	"context"
	"time"

	"headgate/protocol"
)

// Engine is the running protocol, as the HTTP doors see it. Errors that a caller can act on are
// [protocol.Problem]s.
type Engine interface {
	// Admit reserves room for so many requests and bytes in flight, or fails at once as
	// overloaded or draining. A door admits one request before it reads a body, then more bytes
	// as they come, and gives it all back with Release once it has the report.
	Admit(requests int, bytes int64) error
	Release(requests int, bytes int64)
	// Submit runs a request through the protocol, and returns its report within its timeout.
	Submit(ctx context.Context, request *protocol.Request) *protocol.Report
	// Refuse records a request that a door turned away, and returns its report.
	Refuse(m *protocol.Metadata, problems ...protocol.Problem) *protocol.Report

	// Request returns a request's present state with its timeline, after waiting up to wait for
	// its deliveries to end.
	Request(ctx context.Context, id protocol.ID, wait time.Duration) (*protocol.Report, error)
	// Recent returns up to limit of the recent requests that keep accepts, newest first.
	Recent(limit int, keep func(*protocol.Report) bool) []*protocol.Report
	// Watch calls visit with the requests answered or delivered since its last call, and the
	// number it was too slow to see, until ctx ends or visit fails. The first call comes at once
	// and is empty. A slow visit holds up nothing else.
	Watch(ctx context.Context, visit func(reports []*protocol.Report, missed int) error) error

	Ingestors() []protocol.IngestorInfo
	// PutIngestor registers an ingestor in the catalog, and returns the known streams that it
	// takes over from the default one.
	PutIngestor(ctx context.Context, spec protocol.IngestorSpec) (created bool, takenOver []string, err error)
	DeleteIngestor(ctx context.Context, name string) error

	protocol.Streams
	Streams(ctx context.Context) ([]protocol.StreamInfo, error)

	// DeadLetters calls visit with each dead letter as a dumped event, oldest first.
	DeadLetters(filter protocol.DeadLetterFilter, visit func(dump []byte) error) error
	ReplayDeadLetters(ctx context.Context, filter protocol.DeadLetterFilter, dryRun bool) (protocol.DeadLetterResult, error)
	DropDeadLetters(filter protocol.DeadLetterFilter, dryRun bool) (protocol.DeadLetterResult, error)

	Destinations() []protocol.DestinationStatus
	// Ready returns the cause while no request can be taken.
	Ready() error
	// Drain stops taking requests. The server exits when the journal is empty.
	Drain()
}

// Keys is the engine's memory of idempotency keys, which other nodes ask about.
type Keys interface {
	// Holds reports whether a request with this [protocol.Request.KeyID] is remembered or under way.
	Holds(key protocol.ID) (bool, error)
	// Repeat answers a request whose key has been seen, even while draining, or returns nil.
	Repeat(ctx context.Context, request *protocol.Request) *protocol.Report
}

// Gateways controls the server's gateways.
type Gateways interface {
	Statuses() []protocol.GatewayStatus
	Pause(name string) error
	Resume(name string) error
}
