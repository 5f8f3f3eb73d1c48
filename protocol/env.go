package protocol

import (
	"context"
	"log/slog"
	"path/filepath"
)

// Env is what the server lends to a transport, gateway, ingestor or step. When a config is only
// being checked, Schemas and Streams are nil, so a kind uses them later and not while it is made.
type Env struct {
	Name    string // of the transport, gateway or ingestor
	Node    string
	Dir     string // where relative paths start
	Logger  *slog.Logger
	Schemas Schemas
	Streams Streams
}

// Path resolves a file path from the config.
func (e Env) Path(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(e.Dir, path)
}

// Schemas reads the registry. An unknown schema is a [CodeNoSchema] problem, and an outage of an
// outside registry a [CodeUnavailable] one.
type Schemas interface {
	// AppendJSON appends a value in Confluent framing to dst as plain JSON.
	AppendJSON(ctx context.Context, dst, framed []byte) ([]byte, error)
	// Text returns a schema as JSON that stands alone, with its references written out.
	Text(ctx context.Context, id int) (string, error)
	// Resolve finds "subject" (its latest version) or "subject@version".
	Resolve(ctx context.Context, name string) (SchemaRef, error)
}

// Streams reads Headgate's own streams.
type Streams interface {
	// Read is [Reader.Read] on the destination that stream is written to. An empty transport
	// means that of the ingestor which takes the stream.
	Read(ctx context.Context, stream, transport string, options ReadOptions, visit func([]Stored) error) error
}
