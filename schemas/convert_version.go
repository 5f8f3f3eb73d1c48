package schemas

import (
	"context"
	"encoding/binary"
	"slices"
	"strings"

	"headgate/protocol"
	"headgate/schemas/avro"
)

// frameSize is the length of Confluent's framing: a zero byte and a schema id.
const frameSize = 5

func appendFrame(buf []byte, v *Version) []byte {
	return binary.BigEndian.AppendUint32(append(buf, 0), uint32(v.ID))
}

// isBare reports whether a framed value has no Avro length. Confluent's serializers leave it out
// when the whole schema is bytes, whatever its logical type.
func isBare(s *avro.Schema) bool { return s.Root().Kind == avro.Bytes }

// dropLength takes the length out of the framed bytes that start at out[start].
func dropLength(out []byte, start int) []byte {
	body := start + frameSize
	_, size := binary.Varint(out[body:])
	return slices.Delete(out, body, body+size)
}

// appendAvro looks for a newer version, once a request, before it refuses or drops anything.
func (c *Converter) appendAvro(ctx context.Context, buf []byte, e *protocol.Event) (out []byte, v *Version, problems []protocol.Problem) {
	for {
		switch v = c.versions[0]; {
		case e.Op == protocol.Delete:
			return buf, v, nil
		case e.Op == protocol.Update:
			out, problems = c.encoder.Patch(buf, v.Schema, e.Data)
		case len(c.versions) == 1:
			out, problems = c.encoder.Encode(appendFrame(buf, v), v.Schema, e.Data)
		default:
			out, v, problems = c.appendBestFit(buf, e.Data)
		}
		whole := problems == nil && len(c.encoder.Drops()) == 0
		if whole || problems != nil && problems[0].Code == avro.CodeInvalidJSON || !c.refresh(ctx) {
			if problems == nil && e.Op == protocol.Add && isBare(v.Schema) {
				out = dropLength(out, len(buf))
			}
			return out, v, problems
		}
	}
}

// refresh reports whether the subject turns out to have another latest version.
func (c *Converter) refresh(ctx context.Context) bool {
	latest := c.versions[0]
	pinned := c.spec.SchemaID != 0 || strings.TrimSuffix(c.spec.Schema, "@latest") != latest.Subject
	if pinned || c.refreshed {
		return false
	}
	c.refreshed = true
	c.registry.Refresh(ctx, latest.Subject)
	versions, err := c.registry.Candidates(ctx, c.spec.Schema, 0)
	if err != nil { // what was cached still serves
		return false
	}
	c.versions = versions
	return versions[0].ID != latest.ID
}

// appendBestFit writes a value with the newest version that drops the least of it. An older
// version may drop only what the latest would: a bad value in a new field is refused, not lost.
// The problems are those against the latest.
func (c *Converter) appendBestFit(buf, data []byte) ([]byte, *Version, []protocol.Problem) {
	var best *Version
	for n, v := range c.versions {
		if best != nil && !c.encoder.CouldKeep(v.Schema, c.drops) {
			continue
		}
		out, fits := c.encoder.Try(appendFrame(buf, v), v.Schema, data)
		drops := c.encoder.Drops()
		buf = out[:len(buf)]
		if fits && len(drops) == 0 {
			return out, v, nil
		}
		better := fits && (n == 0 || covers(c.drops, drops) && (best == nil || !covers(drops, c.drops)))
		if better {
			best = v
		}
		if better || n == 0 {
			c.drops = append(c.drops[:0], drops...)
		}
		if n == 0 && fits && !c.olderCouldKeep() {
			return out, v, nil
		}
	}
	if best == nil {
		best = c.versions[0]
	}
	out, problems := c.encoder.Encode(appendFrame(buf, best), best.Schema, data)
	return out, best, problems
}

func (c *Converter) olderCouldKeep() bool {
	for _, v := range c.versions[1:] {
		if c.encoder.CouldKeep(v.Schema, c.drops) {
			return true
		}
	}
	return false
}

// covers reports whether each of inner lies within one of outer. Both are in order.
func covers(outer, inner []avro.Drop) bool {
	for _, drop := range inner {
		for len(outer) > 0 && outer[0].End < drop.End {
			outer = outer[1:]
		}
		if len(outer) == 0 || outer[0].Start > drop.Start {
			return false
		}
	}
	return true
}
