package http

import (
	"context"
	"encoding/base64"
	"slices"
	"strconv"
	"unicode/utf8"

	"headgate/internal/jsonscan"
	"headgate/protocol"
)

// batchSize returns how many of the records fit in one request: at least one.
func (t *transport) batchSize(records []protocol.Record, limit int) int {
	records = records[:min(len(records), limit)]
	size := 0
	for i := range records {
		if size += len(records[i].Key) + len(records[i].Value); i > 0 && size > int(t.MaxBytes) {
			return i
		}
	}
	return len(records)
}

// appendLine appends a record as one line of a batch.
func (t *transport) appendLine(ctx context.Context, dst []byte, r *protocol.Record) ([]byte, error) {
	dst = r.ID.Append(append(dst, `{"id":"`...))
	dst = jsonscan.AppendString(append(dst, `","stream":`...), r.Stream)
	dst = append(append(dst, `,"op":"`...), r.Op.String()...)
	dst = strconv.AppendInt(append(dst, `","timestamp":`...), r.Time, 10)
	dst = appendBytes(dst, "key", r.Key, utf8.Valid(r.Key))
	dst = appendHeaders(append(dst, `,"headers":`...), r)

	switch {
	case r.Value == nil:
		dst = append(dst, `,"value":null`...)
	case r.Op == protocol.Update || r.Format == protocol.JSON:
		dst = appendOnOneLine(append(dst, `,"value":`...), r.Value)
	case r.Format == protocol.Avro:
		var err error
		if dst, err = t.schemas.AppendJSON(ctx, append(dst, `,"value":`...), r.Value); err != nil {
			return nil, err
		}
	default:
		dst = appendBytes(dst, "value", r.Value, r.Format == protocol.Text && utf8.Valid(r.Value))
	}
	return append(dst, "}\n"...), nil
}

// appendBytes appends a member that is text or null, or else one in base64 under another name.
func appendBytes(dst []byte, name string, value []byte, isText bool) []byte {
	dst = append(append(dst, `,"`...), name...)
	switch {
	case value == nil:
		return append(dst, `":null`...)
	case isText:
		return jsonscan.AppendString(append(dst, `":`...), value)
	}
	return append(base64.StdEncoding.AppendEncode(append(dst, `_base64":"`...), value), '"')
}

// appendHeaders writes an object, in which the last of the headers that share a name wins.
func appendHeaders(dst []byte, r *protocol.Record) []byte {
	headers := slices.Concat(r.Meta, r.Headers)
	last := make(map[string]int)
	for i, h := range headers {
		last[h.Name] = i
	}
	dst = append(dst, '{')
	for i, h := range headers {
		if last[h.Name] != i {
			continue
		}
		if dst[len(dst)-1] != '{' {
			dst = append(dst, ',')
		}
		dst = jsonscan.AppendString(append(jsonscan.AppendString(dst, h.Name), ':'), h.Value)
	}
	return append(dst, '}')
}

// appendOnOneLine relies on valid JSON having line breaks only between its tokens.
func appendOnOneLine(dst, value []byte) []byte {
	start := len(dst)
	dst = append(dst, value...)
	for i, c := range value {
		if c == '\n' || c == '\r' {
			dst[start+i] = ' '
		}
	}
	return dst
}
