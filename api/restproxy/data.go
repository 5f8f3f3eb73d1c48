package restproxy

import (
	"encoding/base64"
	"slices"
	"strings"

	"headgate/internal/jsonscan"
	"headgate/protocol"
	"headgate/schemas"
)

// form is how a key or a value is stored. With Avro and no schema, the engine chooses one.
type form struct {
	format protocol.Format
	schema *version
}

func (f form) schemaName() string {
	if f.schema == nil {
		return ""
	}
	return f.schema.name
}

// setValue gives an event a value from its JSON text. Nil makes it a tombstone, unless the sender
// asked for a schema, which the null is then checked against.
func (c *call) setValue(e *protocol.Event, f form, described bool, text []byte) (fault *failure) {
	switch e.Data = text; {
	case text == nil && described && f.format == protocol.Avro:
		e.Data = []byte("null")
	case text == nil:
		e.Op = protocol.Delete
	case f.format == protocol.Binary:
		e.Data, fault = c.decodeBase64("the value", text)
	case f.format == protocol.Text:
		fault = checkScalar(valueSide, text)
	}
	return fault
}

// setKey gives an event a key from its JSON text, or none for nil. The engine takes keys as bytes.
func (c *call) setKey(e *protocol.Event, f form, text []byte) (fault *failure) {
	switch {
	case text == nil:
		e.Key = nil
	case f.format == protocol.Binary:
		e.Key, fault = c.decodeBase64("the key", text)
	case f.format == protocol.Avro:
		e.Key, fault = c.encodeAvroKey(f.schema, text)
	default:
		e.Key, fault = c.encodeTextKey(f.format, text)
	}
	return fault
}

func checkScalar(s side, text []byte) *failure {
	if text[0] == '{' || text[0] == '[' {
		return malformedf(badRequest, "the data of a STRING %s must be a string", s)
	}
	return nil
}

// since returns what has been added to c.decoded, which is never nil: empty is not absent.
func (c *call) since(start int) []byte {
	if start == len(c.decoded) {
		return []byte{}
	}
	return slices.Clip(c.decoded[start:])
}

func (c *call) decodeBase64(what string, text []byte) ([]byte, *failure) {
	if text[0] != '"' {
		return nil, malformedf(badRequest, "%s must be a string of base64", what)
	}
	content, encoding := unquote(text), base64.RawStdEncoding
	if len(content) > 0 && slices.Contains(content[max(0, len(content)-3):], '=') {
		encoding = base64.StdEncoding
	}
	decoded, err := encoding.AppendDecode(c.decoded, content)
	if err != nil {
		return nil, malformedf(badRequest, "%s is not base64: %v", what, err)
	}
	start := len(c.decoded)
	c.decoded = decoded
	return c.since(start), nil
}

func (c *call) encodeTextKey(format protocol.Format, text []byte) ([]byte, *failure) {
	if err := jsonscan.Check(text); err != nil {
		return nil, malformedf(badRequest, "the key: %v", err)
	}
	start, exact := len(c.decoded), false
	if format == protocol.JSON {
		c.decoded, exact = appendCompact(c.decoded, text)
	} else if f := checkScalar(keySide, text); f != nil {
		return nil, f
	} else {
		c.decoded, exact = jsonscan.AppendText(c.decoded, text)
	}
	if !exact {
		return nil, malformedf(badRequest, "the key: %s", jsonscan.HalfPair)
	}
	return c.since(start), nil
}

// appendCompact appends checked JSON without its spaces and needless escapes, as the REST Proxy
// writes it. A key's bytes choose its partition, so they must not depend on the client's style.
func appendCompact(dst, text []byte) (out []byte, exact bool) {
	for i := jsonscan.Space(text, 0); i < len(text); i = jsonscan.Space(text, i) {
		end, escaped := i+1, false
		if text[i] == '"' {
			end, escaped = jsonscan.String(text, i)
		}
		if !escaped {
			dst = append(dst, text[i:end]...)
		} else if content, exact := jsonscan.Unescape(nil, text[i+1:end-1]); exact {
			dst = jsonscan.AppendString(dst, content)
		} else {
			return dst, false
		}
		i = end
	}
	return dst, true
}

// keyEncoder holds the converter for the key schema last used.
type keyEncoder struct {
	schema    *version
	converter *schemas.Converter
	event     protocol.Event
	record    protocol.Record
}

func (k *keyEncoder) release() {
	if k.converter != nil {
		k.converter.Release()
		*k = keyEncoder{}
	}
}

func (c *call) encodeAvroKey(schema *version, text []byte) ([]byte, *failure) {
	ctx, k := c.http.Request.Context(), &c.keys
	if k.schema != schema {
		k.release()
		converter, err := c.Registry.Converter(ctx, schemas.Conversion{Schema: schema.name, Encoding: protocol.AvroJSON})
		if err != nil {
			return nil, registryFailure(err)
		}
		k.schema, k.converter = schema, converter
	}
	k.event.Data, k.record.Key = text, []byte{} // with a key of its own, the converter derives none
	decoded, problems, err := k.converter.Convert(ctx, c.decoded, &k.event, &k.record)
	if c.decoded = decoded; err != nil {
		return nil, unavailable(err)
	}
	if problems != nil {
		p := problems[0]
		p.Path = strings.TrimSuffix("key."+p.Path, ".")
		return nil, invalid(p)
	}
	// Defaults can make a key far longer than its text, and the body's permit does not cover that.
	if limit := 4 * c.door.Limits().MaxBody; len(c.decoded) > int(limit) {
		c.decoded = c.decoded[:len(c.decoded)-len(k.record.Value)]
		return nil, failf(tooLarge, "body_too_large", "with their defaults filled in, the keys are larger than %s: send fewer at a time", limit)
	}
	return k.record.Value, nil
}

// tombstoneForm returns a form that the topic takes, for a request that has no value to need one.
func (c *call) tombstoneForm() form {
	if has, err := c.Registry.Has(c.http.Request.Context(), c.topic+"-value"); has || err != nil {
		return form{format: protocol.Avro}
	}
	m := &c.caller.NewRequest(c.topic).Metadata
	if slices.ContainsFunc(c.door.Engine().Ingestors(), func(in protocol.IngestorInfo) bool {
		return in.Schema != "" && in.Format == nil && !in.AllowUnchecked && in.IsRequired() && in.Match.Matches(m)
	}) {
		return form{format: protocol.Avro}
	}
	return form{format: protocol.Binary}
}
