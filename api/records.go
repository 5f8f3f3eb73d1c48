package api

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"math"
	"time"
	"unicode/utf8"

	"headgate/internal/jsonscan"
	"headgate/protocol"
)

// followGrace is how long a read that follows may still fail with a status, before its headers
// are sent to tell the reader that it is waiting.
const followGrace = 100 * time.Millisecond

func (d *Door) listStreams(c *call) error {
	if err := c.check(CanRead, ""); err != nil {
		return err
	}
	streams, err := d.engine.Streams(c.gin.Request.Context())
	if err != nil {
		return err
	}
	return c.reply(only(streams, func(s protocol.StreamInfo) bool { return c.caller.Sees(s.Name) }))
}

func (d *Door) readRecords(c *call) error {
	stream, transport, left := c.gin.Param("stream"), c.text("transport"), c.number("limit", math.MaxInt64)
	options := protocol.ReadOptions{From: c.number("from", 0), Follow: c.flag("follow")}
	partition, last := int32(min(c.number("partition", -1), math.MaxInt32)), c.number("last", -1)
	if partition >= 0 { // the others start past their ends
		options.Offsets, options.From = map[int32]int64{partition: options.From}, math.MaxInt64
	}
	lines := recordWriter{schemas: d.config.Schemas, raw: c.flag("raw"), last: map[string]int{}}
	if refusal := checkStream(stream); refusal != nil {
		return refusal
	}
	if err := c.check(CanRead, stream); err != nil {
		return err
	}
	if last >= 0 && partition < 0 {
		return refuse(codeBadParameter, "last counts back from the end of one partition: add partition, which is 0 for a local stream")
	}
	options.Follow = options.Follow && left > 0
	return d.serveFeed(c.gin, ndjsonType, func(ctx context.Context, f *feed) error {
		if last >= 0 {
			end, err := d.findEnd(ctx, stream, transport, options)
			if err != nil {
				return err
			}
			options.Offsets[partition] = max(options.Offsets[partition], end-last)
		}
		if options.Follow {
			defer f.beat(followGrace, nil)()
		}
		err := d.engine.Read(ctx, stream, transport, options, func(records []protocol.Stored) (err error) {
			for i := 0; i < len(records) && left > 0; i, left = i+1, left-1 {
				if f.pending, err = lines.append(ctx, f.pending, &records[i]); err != nil {
					return err
				}
				if err := f.spill(); err != nil {
					return err
				}
			}
			if left == 0 {
				return errEnough
			}
			if options.Follow {
				return f.flush()
			}
			return nil
		})
		if err == nil {
			return ctx.Err()
		}
		return err
	})
}

// findEnd returns the offset at which a read of one partition would end, or 0 if it finds nothing.
// It reads one batch, whose lag tells how far the end is.
func (d *Door) findEnd(ctx context.Context, stream, transport string, options protocol.ReadOptions) (end int64, err error) {
	var lag int64
	options.Follow, options.Lag = false, func(n int64) { lag = n }
	err = d.engine.Read(ctx, stream, transport, options, func(records []protocol.Stored) error {
		if len(records) == 0 {
			return nil
		}
		end = records[len(records)-1].Offset + 1 + lag
		return errEnough
	})
	if errors.Is(err, errEnough) {
		return end, nil
	}
	return 0, err
}

// recordWriter writes stored records as lines of JSON. What is not text is written as base64,
// and named in the line's "base64" list, so that no byte is lost or mistaken for text.
type recordWriter struct {
	schemas protocol.Schemas
	raw     bool

	last   map[string]int // the place of each header's last value, which is the one shown
	binary []string
}

func (w *recordWriter) append(ctx context.Context, dst []byte, r *protocol.Stored) ([]byte, error) {
	w.binary = w.binary[:0]
	dst = appendInt(dst, `{"partition":`, r.Partition)
	dst = appendInt(dst, `,"offset":`, r.Offset)
	dst = appendInt(dst, `,"timestamp":`, r.Time)
	dst = w.appendBytes(append(dst, `,"key":`...), r.Key, "key")
	dst = w.appendHeaders(append(dst, `,"headers":{`...), r.Headers)
	dst, err := w.appendValue(ctx, append(dst, `},"value":`...), r.Value, r.Text)
	if err != nil {
		return nil, err
	}
	if len(w.binary) > 0 {
		names, _ := json.Marshal(w.binary) // holds only strings
		dst = append(append(dst, `,"base64":`...), names...)
	}
	return append(dst, "}\n"...), nil
}

func (w *recordWriter) appendHeaders(dst []byte, headers []protocol.Header) []byte {
	clear(w.last)
	for i, h := range headers {
		w.last[h.Name] = i
	}
	for i, h := range headers {
		if w.last[h.Name] != i {
			continue
		}
		dst = append(jsonscan.AppendString(dst, h.Name), ':')
		if utf8.ValidString(h.Value) {
			dst = jsonscan.AppendString(dst, h.Value)
		} else {
			dst = w.appendBytes(dst, []byte(h.Value), "headers."+h.Name)
		}
		dst = append(dst, ',')
	}
	return bytes.TrimSuffix(dst, []byte(","))
}

func (w *recordWriter) appendValue(ctx context.Context, dst, value []byte, text bool) ([]byte, error) {
	const frame = 5 // a zero byte and a schema id
	switch {
	case value == nil:
		return append(dst, "null"...), nil
	case w.raw:
		return appendBase64(dst, value), nil
	case len(value) >= frame && value[0] == 0:
		decoded, err := w.schemas.AppendJSON(ctx, dst, value)
		if err == nil {
			return decoded, nil
		}
		if ctx.Err() != nil || protocol.AsProblem(err, "").Code == protocol.CodeUnavailable {
			return nil, err
		}
		// One foreign or damaged value must not make the rest of a topic unreadable.
		w.binary = append(w.binary, "value")
		return jsonscan.AppendString(append(appendBase64(dst, value), `,"error":`...), err.Error()), nil
	case !text && jsonscan.Check(value) == nil:
		line := bytes.NewBuffer(dst)
		err := json.Compact(line, value)
		return line.Bytes(), err
	}
	return w.appendBytes(dst, value, "value"), nil
}

func (w *recordWriter) appendBytes(dst, b []byte, name string) []byte {
	switch {
	case b == nil:
		return append(dst, "null"...)
	case utf8.Valid(b):
		return jsonscan.AppendString(dst, string(b))
	}
	w.binary = append(w.binary, name)
	return appendBase64(dst, b)
}

func appendBase64(dst, b []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), b), '"')
}
