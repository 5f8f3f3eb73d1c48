// Package file is the gateway that reads files of records: one, or all that match a pattern, once
// or as they grow. It knows a file by its inode and by the bytes that it has read, so it follows
// one that is renamed and starts again on one that is replaced.
package file

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"headgate/internal/pause"
	"headgate/internal/recordfile"
	"headgate/protocol"
	"headgate/schemas/avro"
)

type options struct {
	recordfile.Dialect
	Path   string `json:"path"`
	Follow bool   `json:"follow"`
	// Poll is how often followed files are looked at.
	Poll protocol.Duration `json:"poll"`
	// Linger is how long a followed file must be quiet before it is taken to be complete: one
	// that was rotated away, or one that cannot be read to its end.
	Linger protocol.Duration `json:"linger"`
	// Untyped makes every cell of a table a string, for a stream that has no schema.
	Untyped bool `json:"untyped"`
}

type gateway struct {
	options
	env     protocol.Env
	pattern string // Path, resolved
	glob    bool
	schema  string // the subject that types a table's cells
	// keepUnknown lets in a column that the schema lacks, for something later to drop or use.
	keepUnknown bool
}

const globMarks = `*?[`

// New is the [protocol.GatewayKind] "file".
func New(env protocol.Env, spec protocol.GatewaySpec) (protocol.Gateway, error) {
	g := &gateway{env: env, schema: spec.Schema}
	g.keepUnknown = spec.Validation == protocol.Relaxed || len(spec.Steps) > 0 || spec.Envelope != protocol.NoEnvelope
	g.Poll, g.Linger = protocol.Duration(200*time.Millisecond), protocol.Duration(5*time.Second)
	if err := spec.Options.Decode(&g.options); err != nil {
		return nil, err
	}
	if g.schema == "" {
		g.schema = spec.Stream + "-value"
	}
	errs := []error{g.Check()}
	if g.glob = strings.ContainsAny(g.Path, globMarks); g.glob {
		// The config's directory is no part of the pattern, whatever its name holds.
		env.Dir = strings.NewReplacer("*", "[*]", "?", "[?]", "[", "[[]").Replace(env.Dir)
		if _, err := filepath.Match(g.Path, ""); err != nil {
			errs = append(errs, protocol.OptionError("path", "%q is not a valid pattern", g.Path))
		} else if strings.Contains(g.Path, "**") {
			errs = append(errs, protocol.OptionError("path", "** is not supported: write */ for each level of directories"))
		}
	}
	g.pattern = filepath.Clean(env.Path(g.Path))
	if g.Path == "" {
		errs = append(errs, protocol.OptionError("path", "name the file to read, or a pattern such as logs/*.jsonl"))
	}
	if g.Poll <= 0 {
		errs = append(errs, protocol.OptionError("poll", "must be more than 0"))
	}
	if g.Linger < 0 {
		errs = append(errs, protocol.OptionError("linger", "must not be negative"))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return g, nil
}

func (g *gateway) Shared() bool { return false }

// Probe opens every file that the path matches.
func (g *gateway) Probe(context.Context, []string) []error {
	matches, err := g.matches()
	if err == nil && len(matches) == 0 {
		err = g.nothingToRead()
	}
	errs := []error{err}
	for _, match := range matches {
		handle, err := os.Open(match.path)
		if err == nil {
			err = handle.Close()
		}
		errs = append(errs, err)
	}
	return protocol.Causes(errors.Join(errs...))
}

// nothingToRead returns an error unless it is normal for the path to match nothing: it is a
// pattern that is followed, in a directory that exists.
func (g *gateway) nothingToRead() error {
	if !g.glob {
		return fmt.Errorf("there is no file %s", g.pattern)
	}
	if dirs, _ := filepath.Glob(filepath.Dir(g.pattern)); g.Follow && len(dirs) > 0 {
		return nil
	}
	return fmt.Errorf("no file matches %s", g.pattern)
}

// errSchema marks a failure to type a table's cells, which is no fault of the file.
var errSchema = errors.New("a table's cells take their types from the stream's schema, unless untyped is true")

func (g *gateway) loadSchema(ctx context.Context) (*avro.Schema, error) {
	ref, err := g.env.Schemas.Resolve(ctx, g.schema)
	if err != nil {
		return nil, err
	}
	text, err := g.env.Schemas.Text(ctx, ref.ID)
	if err != nil {
		return nil, err
	}
	return avro.ParseLenient(text)
}

func (g *gateway) Run(ctx context.Context, saved []byte, emit func(protocol.Pull) error) error {
	r, err := g.resume(saved, emit)
	if err != nil {
		return err
	}
	defer r.close()
	for {
		settled, err := r.round(ctx)
		if err != nil || settled && !g.Follow {
			return err
		}
		if err := pause.For(ctx, time.Duration(g.Poll)); err != nil {
			return err
		}
	}
}
