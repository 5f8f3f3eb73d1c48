package file

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"headgate/actors/gateways/internal/stamp"
	"headgate/actors/gateways/internal/stored"
	"headgate/internal/recordfile"
	"headgate/protocol"
	"headgate/schemas/avro"
)

// maxHandles is how many followed files stay open between polls: the latest ones met.
const maxHandles = 128

// errMoved says that a file changed under its reader, and needs another scan.
var errMoved = errors.New("the file changed while it was read")

// reading is one run of the gateway. A batch may hold events of several files.
type reading struct {
	*gateway
	emit   func(protocol.Pull) error
	at     position
	dirty  bool // at has changed since it was emitted
	events []protocol.Event
	bytes  []byte
}

func (g *gateway) resume(saved []byte, emit func(protocol.Pull) error) (*reading, error) {
	r := &reading{gateway: g, emit: emit}
	if saved != nil {
		if err := json.Unmarshal(saved, &r.at); err != nil {
			return nil, fmt.Errorf("read the saved position: %w", err)
		}
	}
	if pattern := filepath.Clean(g.Path); r.at.Pattern != pattern {
		// Files that only the old path named are not rotated ones, to be read to their end.
		r.at.Files = slices.DeleteFunc(r.at.Files, func(f *tracked) bool {
			matches, _ := filepath.Match(g.pattern, r.pathOf(f))
			return !matches && r.pathOf(f) != g.pattern
		})
		if saved != nil {
			g.env.Logger.Warn("the gateway's path has changed; files that are new to it are read from the start", "was", r.at.Pattern)
		}
		r.at.Pattern, r.dirty = pattern, true
	}
	return r, nil
}

func (r *reading) close() {
	for _, f := range r.at.Files {
		f.close()
	}
}

func (r *reading) pathOf(f *tracked) string { return r.env.Path(f.name()) }

func (r *reading) nameOf(path string) string {
	if name, err := filepath.Rel(r.env.Dir, path); err == nil && !filepath.IsAbs(r.Path) {
		return name
	}
	return path
}

// forget marks a file for removal from the list.
func (r *reading) forget(f *tracked) {
	f.close()
	f.info, r.dirty = nil, true
	r.at.Turnover++
}

// round reads all that is new. It returns false if a file changed under it.
func (r *reading) round(ctx context.Context) (settled bool, err error) {
	if err := r.scan(); errors.Is(err, errMoved) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if r.dirty { // committing a new file fixes its IDs, whatever it is renamed to
		if err := r.flush(); err != nil {
			return false, err
		}
	}
	if len(r.at.Files) == 0 {
		if err := r.nothingToRead(); err != nil {
			return false, err
		}
	}
	for i, f := range r.at.Files {
		if err = r.visit(ctx, f); err != nil {
			break
		}
		if !r.Follow || i < len(r.at.Files)-maxHandles {
			f.close()
		}
	}
	if err != nil && !errors.Is(err, errMoved) {
		return false, err
	}
	r.at.Files = slices.DeleteFunc(r.at.Files, func(f *tracked) bool { return f.info == nil })
	return err == nil, r.flush()
}

// visit reads what is new in one file.
func (r *reading) visit(ctx context.Context, f *tracked) error {
	quiet := !r.Follow || time.Since(f.changed) >= time.Duration(r.Linger)
	complete := !r.Follow || f.leaving && quiet
	switch {
	case f.Whole == f.info.Size():
		f.read, f.consumed = f.info, f.Whole
	case complete || !unchanged(f.read, f.info):
		if err := r.read(ctx, f, complete); err != nil {
			return err
		}
	}
	if r.Follow && f.handle == nil && unchanged(f.read, f.info) && len(r.at.Files) <= maxHandles {
		if err := r.open(f); err != nil {
			return err
		}
	}
	if f.broken != nil && quiet {
		stamper := r.stamper(f)
		e := protocol.Event{Version: stamper.Version(f.At.Line + 1), ID: stamper.ID(f.At.Offset, f.Mark)}
		e.Fail(r.env.Name, *protocol.Problemf("unreadable_file", "%v; the rest of the file was not read", f.broken))
		r.events, f.broken, f.consumed = append(r.events, e), nil, f.info.Size()
	}
	if quiet && !complete && f.Whole != f.info.Size() && f.consumed < f.info.Size() && !f.warned {
		r.env.Logger.Warn("the file's last record has no end, and waits for one", "file", f.name(), "after_line", f.At.Line)
		f.warned = true
	}
	if f.leaving && complete {
		r.forget(f)
	}
	return nil
}

// open gives f a handle on the file that the scan saw.
func (r *reading) open(f *tracked) (err error) {
	f.handle, err = openSame(r.pathOf(f), f.info)
	return err
}

func (r *reading) stamper(f *tracked) *stamp.Stamper {
	prefix := ""
	if r.glob {
		prefix = f.Name + ":"
	}
	return stamp.New(prefix, "file", r.env.Name, f.Name, strconv.FormatInt(f.Turnover, 10))
}

// read takes a file's records up to its end. Unless it is complete, a last line with no end waits.
func (r *reading) read(ctx context.Context, f *tracked, complete bool) error {
	if f.handle == nil {
		if err := r.open(f); err != nil {
			return err
		}
	}
	if _, err := f.handle.Seek(0, io.SeekStart); err != nil {
		return err
	}
	options := recordfile.Options{Dialect: r.Dialect, KeepUnknown: r.keepUnknown, From: f.At, Follow: !complete}
	var schemaErr error
	if !r.Untyped {
		options.Schema = func() (schema *avro.Schema, _ error) {
			schema, schemaErr = r.loadSchema(ctx)
			return schema, schemaErr
		}
	}
	reader, stamper := recordfile.NewReader(f.handle, f.Name, options), r.stamper(f)
	defer reader.Close()
	for {
		before := len(r.events)
		readErr := r.fill(reader, stamper)
		if schemaErr != nil {
			return fmt.Errorf("%s: %w: %w", f.Name, errSchema, schemaErr)
		}
		if _, ok := errors.AsType[*fs.PathError](readErr); ok {
			return readErr
		}
		if ok, err := f.advance(reader.Position()); err != nil {
			return err
		} else if !ok {
			r.events = r.events[:before]
			return errMoved
		}
		if len(r.events) > before {
			f.Whole, r.dirty = 0, true
		}
		if readErr != nil {
			r.reachedEnd(f, reader, readErr)
			return nil
		}
		if err := r.flush(); err != nil {
			return err
		}
	}
}

// reachedEnd notes why a reader stopped, and whether it holds back a half-written record.
func (r *reading) reachedEnd(f *tracked, reader *recordfile.Reader, err error) {
	f.read, f.broken = f.info, nil
	if !errors.Is(err, io.EOF) {
		f.broken = err
		return
	}
	reader.Finish()
	if _, err := reader.Next(); errors.Is(err, io.EOF) {
		f.Whole, f.consumed, r.dirty = f.info.Size(), f.info.Size(), true
	}
}

// fill adds records to the batch. It returns nil once that is full.
func (r *reading) fill(reader *recordfile.Reader, stamper *stamp.Stamper) error {
	for len(r.events) < stored.BatchEvents && len(r.bytes) < stored.BatchBytes {
		record, err := reader.Next()
		if err != nil {
			return err
		}
		data := record.JSON
		if record.Fault != nil {
			data = record.Raw
		}
		r.bytes = append(r.bytes, data...)
		r.events = append(r.events, protocol.Event{
			Data:    r.bytes[len(r.bytes)-len(data):],
			Version: stamper.Version(record.Line),
			ID:      stamper.ID(record.Offset, xxhash.Sum64(record.Raw)),
		})
		if record.Fault != nil {
			r.events[len(r.events)-1].Fail(r.env.Name, *record.Fault)
		}
	}
	return nil
}

// flush emits the batch, with the lag in bytes.
func (r *reading) flush() error {
	pull := protocol.Pull{Events: r.events}
	if n := len(r.events); n > 0 {
		pull.Version = r.events[n-1].Version
	}
	at := r.at
	at.Files = nil
	for _, f := range r.at.Files {
		if f.info != nil {
			at.Files = append(at.Files, f)
			pull.Lag += max(0, f.info.Size()-max(f.consumed, f.Marked))
		}
	}
	if r.dirty {
		var err error
		if pull.Position, err = json.Marshal(at); err != nil {
			return err
		}
	}
	r.events, r.bytes, r.dirty = r.events[:0], r.bytes[:0], false
	return r.emit(pull)
}
