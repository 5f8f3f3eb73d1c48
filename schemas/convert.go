package schemas

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"sync"

	"headgate/internal/jsonscan"
	"headgate/protocol"
	"headgate/schemas/avro"
)

// The codes of problems with keys and times. Those with values are in package avro.
const (
	CodeInvalidPath      = "invalid_path" // the schema has no suitable value at a key or timestamp path
	CodeMissingKey       = "missing_key"
	CodeInvalidKey       = "invalid_key"
	CodeInvalidTimestamp = "invalid_timestamp"
)

// maxConvertedBytes bounds what defaults can make one converter add to a request's records.
const maxConvertedBytes = 256 << 20

// Conversion says how a request's events become records.
type Conversion struct {
	Format     protocol.Format
	Stream     string
	Schema     string // "subject" or "subject@version"; "" for "{stream}-value"
	SchemaID   int    // an exact schema, instead of Schema
	KeyPaths   []string
	TimePath   string
	Validation protocol.Validation
	Encoding   protocol.Encoding
}

// Converter turns one request's events into records. It is for one goroutine, and once warm it
// allocates nothing for valid events.
type Converter struct {
	spec      Conversion
	registry  *Registry
	versions  []*Version // the latest first
	refreshed bool
	grown     int // how much longer the values are than their JSON

	encoder avro.Encoder
	drops   []avro.Drop
	used    []protocol.SchemaRef
	text    []byte

	// These outlive Release, since the next request is likely to need the same.
	subject  string
	lastUsed []protocol.SchemaRef
}

var converters = sync.Pool{New: func() any { return new(Converter) }}

// Converter returns a converter, which the caller releases. An error is a [protocol.Problem]: the
// schema is unknown or unavailable, or a path is wrong for it ([CodeInvalidPath]).
func (r *Registry) Converter(ctx context.Context, spec Conversion) (*Converter, error) {
	c := converters.Get().(*Converter)
	c.spec, c.registry = spec, r
	if spec.Format != protocol.Avro {
		return c, nil
	}
	c.encoder.Reset(spec.Validation, spec.Encoding)
	if spec.Schema == "" {
		if stream, ok := strings.CutSuffix(c.subject, "-value"); !ok || stream != spec.Stream {
			c.subject = spec.Stream + "-value"
		}
		c.spec.Schema = c.subject
	}
	var err error
	if c.versions, err = r.Candidates(ctx, c.spec.Schema, spec.SchemaID); err == nil {
		if err = c.checkPaths(); err != nil && c.refresh(ctx) {
			err = c.checkPaths()
		}
	}
	if err != nil {
		c.Release()
		return nil, err
	}
	if len(spec.KeyPaths) == 0 {
		c.spec.KeyPaths = c.versions[0].Schema.KeyPaths()
	}
	return c, nil
}

func (c *Converter) checkPaths() error {
	schema := c.versions[0].Schema
	for _, path := range c.spec.KeyPaths {
		if err := schema.CheckKeyPath(path); err != nil {
			return &pathProblem(path, CodeInvalidPath, "the key path does not suit the schema: "+err.Error())[0]
		}
	}
	if path := c.spec.TimePath; path != "" {
		if err := schema.CheckTimePath(path); err != nil {
			return &pathProblem(path, CodeInvalidPath, "the timestamp path does not suit the schema: "+err.Error())[0]
		}
	}
	return nil
}

func pathProblem(path, code, message string) []protocol.Problem {
	return []protocol.Problem{{Path: path, Code: code, Message: message}}
}

// Release returns the converter to its pool. What its methods returned stays valid.
func (c *Converter) Release() {
	c.encoder.Reset(protocol.Strict, protocol.PlainJSON)
	c.spec, c.registry, c.versions, c.refreshed, c.grown = Conversion{}, nil, nil, false, 0
	c.used = c.used[:0]
	if max(cap(c.drops), cap(c.text)) > 1<<10 {
		c.drops, c.text = nil, nil
	}
	converters.Put(c)
}

// KeyPaths returns the paths that keys are taken from: the conversion's, or else the schema's.
func (c *Converter) KeyPaths() []string { return c.spec.KeyPaths }

// SchemaID returns the id of the newest schema that records are checked against, or 0.
func (c *Converter) SchemaID() int {
	if c.versions == nil {
		return 0
	}
	return c.versions[0].ID
}

// Used returns the versions that values were written with. The list must not be changed.
func (c *Converter) Used() []protocol.SchemaRef {
	if len(c.used) == 0 {
		return nil
	}
	if !slices.Equal(c.used, c.lastUsed) {
		c.lastUsed = slices.Clip(slices.Clone(c.used))
	}
	return c.lastUsed
}

// Dropped returns the paths of the fields that relaxed validation left out of valid records.
func (c *Converter) Dropped() []string { return c.encoder.Dropped() }

// Convert appends an event's value and key to buf, whose spare capacity it may overwrite, and
// points r.Value and r.Key at them. A key that r already has is kept. It sets r.Time if there is a
// timestamp path. An invalid event gets its problems, and leaves r and buf's content as they were.
// The error is the context's, if that ended while a newer schema was being looked for.
func (c *Converter) Convert(ctx context.Context, buf []byte, e *protocol.Event, r *protocol.Record) ([]byte, []protocol.Problem, error) {
	if c.grown > maxConvertedBytes {
		return buf, pathProblem("", avro.CodeTooLarge, "with their defaults filled in, the request's records are too large: send fewer at a time"), nil
	}
	refreshed := c.refreshed
	out, version, problems := c.appendValue(ctx, buf, e)
	if c.refreshed != refreshed && ctx.Err() != nil {
		return buf, nil, ctx.Err()
	}
	if problems != nil {
		return out[:len(buf)], problems, nil // any room that it took is kept for the next
	}
	if out == nil {
		out = []byte{} // an empty value is not a tombstone
	}
	end := len(out)
	from := converted{c, e, version, out[len(buf):]}
	keyed := r.Key == nil && (len(c.spec.KeyPaths) > 0 || e.Op != protocol.Add)
	if keyed {
		out, problems = from.appendKey(out)
	}
	at := r.Time
	if c.spec.TimePath != "" {
		problems = append(problems, from.readTime(&at)...)
	}
	c.grown += end - len(buf) - len(e.Data)
	if problems != nil {
		return out[:len(buf)], problems, nil
	}

	r.Time, r.Value = at, nil
	if keyed {
		r.Key = out[end:len(out):len(out)]
	}
	if e.Op != protocol.Delete {
		r.Value = out[len(buf):end:end]
	}
	if version != nil && e.Op != protocol.Delete {
		if !slices.Contains(c.used, version.SchemaRef) {
			c.used = append(c.used, version.SchemaRef)
		}
		c.encoder.Accept()
	}
	return out, nil, nil
}

// appendValue returns the version that it used as well, which is nil unless the format is Avro.
func (c *Converter) appendValue(ctx context.Context, buf []byte, e *protocol.Event) ([]byte, *Version, []protocol.Problem) {
	format := c.spec.Format
	switch {
	case format == protocol.Avro:
		return c.appendAvro(ctx, buf, e)
	case e.Op == protocol.Delete:
		return buf, nil, nil
	case format == protocol.Binary && e.Op == protocol.Add:
		return append(buf, e.Data...), nil, nil
	}
	if problems := checkJSON(e.Data); problems != nil {
		return buf, nil, problems
	}
	data := bytes.TrimSpace(e.Data)
	switch {
	case e.Op == protocol.Update && data[0] != '{':
		return buf, nil, pathProblem("", avro.CodeWrongType, "an update must be an object of the fields to change")
	case format != protocol.Text:
		return append(buf, data...), nil, nil
	}
	out, exact := jsonscan.AppendText(buf, data)
	if !exact {
		return out, nil, pathProblem("", avro.CodeInvalidValue, jsonscan.HalfPair)
	}
	return out, nil, nil
}

func checkJSON(data []byte) []protocol.Problem {
	if err := jsonscan.Check(data); err != nil {
		return pathProblem("", avro.CodeInvalidJSON, err.Error())
	}
	return nil
}
