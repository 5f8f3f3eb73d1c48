package sql

import (
	"context"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"

	"headgate/internal/jsonscan"
	"headgate/protocol"
	"headgate/schemas/avro"
)

// kind is what a new column must hold.
type kind uint8

const (
	kindText kind = iota
	kindJSON
	kindBytes
	kindBoolean
	kindInteger
	kindFloat
	kindNumber // any JSON number
	kindDecimal
	kindUUID
	kindDate
	kindTime
	kindInstant
	kindLocalTime
)

type field struct {
	name             string
	kind             kind
	precision, scale int  // of a decimal; no precision means any
	temporal         bool // a date or time, which a key spells as its Avro number
}

// An int and a float get the wide types, so that a schema can promote them. Nanoseconds stay
// text, since PostgreSQL would round them.
var (
	plainKinds = map[avro.Kind]kind{
		avro.String: kindText, avro.Enum: kindText, avro.Boolean: kindBoolean, avro.Int: kindInteger, avro.Long: kindInteger,
		avro.Float: kindFloat, avro.Double: kindFloat, avro.Bytes: kindBytes, avro.Fixed: kindBytes,
		avro.Null: kindJSON, avro.Record: kindJSON, avro.Array: kindJSON, avro.Map: kindJSON, avro.Union: kindJSON,
	}
	logicalFields = map[avro.Logical]field{
		avro.Decimal:              {kind: kindDecimal},
		avro.BigDecimal:           {kind: kindDecimal},
		avro.UUID:                 {kind: kindUUID},
		avro.Duration:             {kind: kindText},
		avro.Date:                 {kind: kindDate, temporal: true},
		avro.TimeMillis:           {kind: kindTime, temporal: true},
		avro.TimeMicros:           {kind: kindTime, temporal: true},
		avro.TimestampMillis:      {kind: kindInstant, temporal: true},
		avro.TimestampMicros:      {kind: kindInstant, temporal: true},
		avro.TimestampNanos:       {kind: kindText, temporal: true},
		avro.LocalTimestampMillis: {kind: kindLocalTime, temporal: true},
		avro.LocalTimestampMicros: {kind: kindLocalTime, temporal: true},
		avro.LocalTimestampNanos:  {kind: kindText, temporal: true},
	}
)

// layout is a schema's top-level fields. The zero layout is that of records without a schema.
type layout struct {
	schema  *avro.Schema
	fields  map[string]field  // by name in lower case
	problem *protocol.Problem // why no table can hold the schema
}

var schemaless = &layout{}

func (t *transport) layoutOf(ctx context.Context, r *protocol.Record) (*layout, error) {
	id := r.SchemaID
	if r.Format == protocol.Avro && r.Op == protocol.Add && len(r.Value) >= 5 {
		id = int(binary.BigEndian.Uint32(r.Value[1:]))
	}
	if id == 0 {
		return schemaless, nil
	}
	if known, ok := t.layouts.Load(id); ok {
		return known.(*layout), nil
	}
	text, err := t.schemas.Text(ctx, id)
	if err != nil {
		return nil, err
	}
	schema, err := avro.ParseLenient(text)
	if err != nil {
		return nil, fmt.Errorf("schema %d: %w", id, err)
	}
	l := newLayout(schema)
	t.layouts.Store(id, l)
	return l, nil
}

func newLayout(schema *avro.Schema) *layout {
	l, seen := &layout{schema: schema, fields: map[string]field{}}, fieldNames{}
	if root := schema.Root().NonNull(); root.Kind != avro.Record {
		l.problem = protocol.Problemf(codeNotARow, "a table needs a schema of the type record, not %s", root.Kind)
	}
	for _, declared := range schema.Root().NonNull().Fields {
		if l.problem = seen.add(declared.Name); l.problem != nil {
			break
		}
		typ := declared.Type.NonNull()
		f, logical := logicalFields[typ.Logical]
		if !logical {
			f.kind = plainKinds[typ.Kind]
		}
		f.name, f.precision, f.scale = declared.Name, typ.Precision, typ.Scale
		l.fields[strings.ToLower(f.name)] = f
	}
	return l
}

// field returns what the schema says of a field, or else what its value shows.
func (l *layout) field(name string, value []byte) field {
	if f, ok := l.fields[strings.ToLower(name)]; ok {
		return f
	}
	switch value[0] {
	case '"':
		return field{kind: kindText}
	case 't', 'f':
		return field{kind: kindBoolean}
	case '{', '[', 'n':
		return field{kind: kindJSON}
	}
	return field{kind: kindNumber}
}

// keyValue turns one part of a key into the JSON that its field has in a record.
func (l *layout) keyValue(column string, part []byte) []byte {
	if f := l.fields[strings.ToLower(column)]; f.temporal {
		if n, err := strconv.ParseInt(string(part), 10, 64); err == nil {
			member := append(jsonscan.AppendString([]byte("{"), f.name), ':')
			object, problems := new(avro.Encoder).Patch(nil, l.schema, fmt.Appendf(member, "%d}", n))
			if value, ok := jsonscan.Lookup(object, f.name); ok && len(problems) == 0 {
				return value
			}
		}
	}
	return jsonscan.AppendString(nil, part)
}
