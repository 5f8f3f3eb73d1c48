package schemas

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"headgate/protocol"
	"headgate/schemas/avro"
)

// refreshWait bounds how long a request that has a schema waits to hear of a newer one.
const refreshWait = time.Second

// Version is a parsed version of a subject.
type Version struct {
	protocol.SchemaRef
	Schema *avro.Schema
}

// Registry finds schemas for requests, from memory whenever it can. It implements
// [protocol.Schemas].
type Registry struct {
	backend backend
}

// key names what a request asks for: an id, or else a version of a subject.
type key struct {
	subject     string
	version, id int
}

// backend is a directory with a cache of parsed schemas.
type backend interface {
	Directory
	candidates(ctx context.Context, k key) ([]*Version, error)
	schema(ctx context.Context, id int) (*avro.Schema, error)
	has(ctx context.Context, subject string) (bool, error)
	refresh(ctx context.Context, subject string) bool
	// registerLater takes a schema file that could not be registered because of an outage.
	registerLater(ctx context.Context, subject, text string) error
	close()
}

// NewRegistry returns the registry of the schemas in a catalog.
func NewRegistry(c *Catalog) *Registry {
	return &Registry{backend: &own{c, rate.NewLimiter(20, 20)}}
}

// Close stops the registry's background work.
func (r *Registry) Close() { r.backend.close() }

// Directory returns the store behind the registry. Changes made through it are seen by the next
// request.
func (r *Registry) Directory() Directory { return r.backend }

// Candidates returns the versions that a record may be written with, in the order to try them.
// For "subject" that is its latest version and then the recent ones that are compatible with it.
// For "subject@version", or an id other than 0, it is that one alone. The list is shared, and
// stays the same list until the subject changes.
func (r *Registry) Candidates(ctx context.Context, name string, id int) ([]*Version, error) {
	if id != 0 {
		return r.backend.candidates(ctx, key{id: id})
	}
	k := key{subject: name, version: Latest}
	if at := strings.LastIndexByte(name, '@'); at >= 0 {
		if name[at+1:] == "latest" {
			k.subject = name[:at]
		} else if n, err := strconv.ParseInt(name[at+1:], 10, 32); err == nil && n > 0 {
			k = key{subject: name[:at], version: int(n)}
		}
	}
	return r.backend.candidates(ctx, k)
}

// Refresh looks for a version of a subject that this node has not seen yet, at a limited rate. It
// reports whether it looked, in which case [Registry.Candidates] may have a new answer.
func (r *Registry) Refresh(ctx context.Context, subject string) bool {
	ctx, cancel := context.WithTimeout(ctx, refreshWait)
	defer cancel()
	return r.backend.refresh(ctx, subject)
}

// Resolve finds "subject" (its latest version) or "subject@version".
func (r *Registry) Resolve(ctx context.Context, name string) (protocol.SchemaRef, error) {
	versions, err := r.Candidates(ctx, name, 0)
	if err != nil {
		return protocol.SchemaRef{}, err
	}
	return versions[0].SchemaRef, nil
}

// Has reports whether a subject has a schema, cheaply enough for every request to a stream that
// has none. Unlike [Registry.Resolve], it may lag a moment behind other nodes.
func (r *Registry) Has(ctx context.Context, subject string) (bool, error) {
	return r.backend.has(ctx, subject)
}

// Text returns a schema as JSON that stands alone, with its references written out.
func (r *Registry) Text(ctx context.Context, id int) (string, error) {
	s, err := r.backend.schema(ctx, id)
	if err != nil {
		return "", err
	}
	return s.Standalone(), nil
}

// AppendJSON appends a value in Confluent framing to dst as plain JSON.
func (r *Registry) AppendJSON(ctx context.Context, dst, framed []byte) ([]byte, error) {
	if len(framed) < frameSize || framed[0] != 0 {
		return dst, errors.New("the value is not in Confluent framing: a zero byte and a four-byte schema id")
	}
	s, err := r.backend.schema(ctx, int(int32(binary.BigEndian.Uint32(framed[1:]))))
	if err != nil {
		return dst, err
	}
	body := framed[frameSize:]
	if isBare(s) {
		body = append(binary.AppendVarint(nil, int64(len(body))), body...)
	}
	return s.AppendJSON(dst, body)
}

// Subjects returns the subjects in order.
func (r *Registry) Subjects(ctx context.Context) ([]string, error) {
	return r.backend.Subjects(ctx, false)
}

// Register adds a schema as a subject's next version, or returns the version that already has it.
func (r *Registry) Register(ctx context.Context, subject, text string, references ...Reference) (protocol.SchemaRef, error) {
	e, err := r.backend.Register(ctx, Entry{protocol.SchemaRef{Subject: subject}, Definition{Text: text, References: references}})
	if err != nil {
		return protocol.SchemaRef{}, err
	}
	return e.SchemaRef, nil
}

// LoadDir registers each NAME.avsc in a directory under the subject NAME-value, and reports every
// file that is refused. An outage is no error: those files are registered when it ends.
func (r *Registry) LoadDir(ctx context.Context, dir string) error {
	files, err := os.ReadDir(dir)
	if err != nil {
		return fmt.Errorf("reading the schema directory: %w", err)
	}
	var errs []error
	for _, file := range files {
		stream, ok := strings.CutSuffix(file.Name(), ".avsc")
		if !ok || file.IsDir() || strings.HasPrefix(stream, ".") {
			continue
		}
		path := filepath.Join(dir, file.Name())
		if err := r.loadFile(ctx, stream, path); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", path, err))
		}
	}
	return errors.Join(errs...)
}

func (r *Registry) loadFile(ctx context.Context, stream, path string) error {
	if err := protocol.CheckStream(stream); err != nil {
		return fmt.Errorf("a schema file is named after its stream, and %w", err)
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	subject, text := stream+"-value", strings.TrimPrefix(string(content), "\ufeff")
	if _, err = r.Register(ctx, subject, text); isUnavailable(err) {
		return r.backend.registerLater(ctx, subject, text)
	}
	return err
}
