// Package stored turns what a log or a broker holds back into events, for the gateways that read
// one.
package stored

import (
	"context"
	"fmt"
	"slices"

	"headgate/protocol"
)

// Values reads values that are JSON, or Avro in Confluent framing. No JSON text starts with the
// zero byte that the framing does.
type Values struct {
	Env protocol.Env
	buf []byte
}

func isAvro(value []byte) bool { return len(value) > 0 && value[0] == 0 }

// Reset lets the bytes of earlier values be reused.
func (v *Values) Reset() { v.buf = v.buf[:0] }

// Set makes value the event's data, or marks the event as failed. An error is not the value's
// fault, and it should be tried again.
func (v *Values) Set(ctx context.Context, e *protocol.Event, value []byte) error {
	e.Data = value
	if !isAvro(value) {
		return nil
	}
	buf, err := v.Env.Schemas.AppendJSON(ctx, v.buf, value)
	if err == nil {
		e.Data, v.buf = slices.Clip(buf[len(v.buf):]), buf
		return nil
	}
	p := protocol.AsProblem(err, "invalid_avro")
	if ctx.Err() != nil || p.Code == protocol.CodeUnavailable || p.Code == protocol.CodeTimeout {
		return fmt.Errorf("look up the schema of %s: %w", e.Version, err)
	}
	e.Fail(v.Env.Name, p)
	return nil
}
