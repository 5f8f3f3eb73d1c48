// Package avro implements Avro 1.12 for JSON senders: it parses schemas, turns JSON text into Avro
// binary in one pass and back again, judges compatibility, and infers schemas from samples.
package avro

import (
	"encoding/json"
	"strings"
)

// Kind is one of Avro's primitive or complex types.
type Kind uint8

// The kinds. Those up to String are primitive.
const (
	Null Kind = iota
	Boolean
	Int
	Long
	Float
	Double
	Bytes
	String
	Record
	Enum
	Array
	Map
	Union
	Fixed
)

var kindNames = []string{
	"null", "boolean", "int", "long", "float", "double", "bytes", "string",
	"record", "enum", "array", "map", "union", "fixed",
}

func (k Kind) String() string { return kindNames[k] }

// Logical is a logical type's name.
type Logical string

// The logical types.
const (
	Decimal              Logical = "decimal"
	BigDecimal           Logical = "big-decimal"
	UUID                 Logical = "uuid"
	Date                 Logical = "date"
	TimeMillis           Logical = "time-millis"
	TimeMicros           Logical = "time-micros"
	TimestampMillis      Logical = "timestamp-millis"
	TimestampMicros      Logical = "timestamp-micros"
	TimestampNanos       Logical = "timestamp-nanos"
	LocalTimestampMillis Logical = "local-timestamp-millis"
	LocalTimestampMicros Logical = "local-timestamp-micros"
	LocalTimestampNanos  Logical = "local-timestamp-nanos"
	Duration             Logical = "duration"
)

// Type is a node of a parsed schema. It must not be changed. A recursive schema has cycles.
type Type struct {
	Kind Kind
	// Logical is empty if the schema names none, or one that is unknown or wrongly declared.
	Logical Logical

	Fields   []Field // of a record
	Items    *Type   // an array's items or a map's values
	Branches []*Type // of a union

	names nameTable  // a record's fields and their aliases, an enum's symbols, a union's tags
	union *unionPlan // of a union
	unit  int64      // nanoseconds in one unit of a date or time, else 0
	habit uint16     // where a record's slots in an encoder's habits start
	empty bool       // a record whose Avro body is always empty

	Name             string   // the full name of a record, enum or fixed
	Aliases          []string // full names
	Symbols          []string // of an enum
	Size             int      // of a fixed
	Precision, Scale int      // of a decimal

	attributes map[string]any // all that the fields above do not stand for, and the logical type
}

// Field is a field of a record.
type Field struct {
	Type *Type

	label label
	// absent is the Avro body that a record without the field gets; nil if the field is required.
	absent []byte

	Name    string
	Aliases []string
	// Default is the declared default as plain JSON, or nil.
	Default json.RawMessage

	attributes map[string]any
}

// Schema is a parsed schema. It is safe for concurrent use.
type Schema struct {
	text       string
	root       *Type
	named      map[string]*Type // those of its references too
	fieldNames map[string]bool  // every field's name and aliases
	references bool
	keyPaths   []string
}

// Text returns the schema as it was given.
func (s *Schema) Text() string { return s.text }

// Root returns the schema's top type.
func (s *Schema) Root() *Type { return s.root }

// KeyPaths returns the paths in the schema's "hydra.key" property. The list must not be changed.
func (s *Schema) KeyPaths() []string { return s.keyPaths }

// Property returns a string attribute of the type, such as "doc", or "".
func (t *Type) Property(name string) string {
	text, _ := t.attributes[name].(string)
	return text
}

// ShortName returns the type's name without its namespace.
func (t *Type) ShortName() string { return t.Name[strings.LastIndexByte(t.Name, '.')+1:] }

// Field returns the record's field with that name or alias, or nil.
func (t *Type) Field(name string) *Field {
	if t.Kind != Record {
		return nil
	}
	if n := t.names.find([]byte(name)); n >= 0 {
		return &t.Fields[n]
	}
	return nil
}

// NonNull returns the other branch of a union of null and one other type, and else t itself.
func (t *Type) NonNull() *Type {
	if len(t.Branches) == 2 && t.union.null >= 0 {
		return t.Branches[1-t.union.null]
	}
	return t
}

// tag is what the type is called as a union's branch.
func (t *Type) tag() string {
	if t.Name != "" {
		return t.Name
	}
	return t.Kind.String()
}

// String names the type for people.
func (t *Type) String() string {
	switch {
	case t.Logical != "":
		return string(t.Logical)
	case t.Name != "":
		return t.Kind.String() + " " + t.Name
	case t.Kind == Union:
		return "[" + list(len(t.Branches), func(n int) string { return t.Branches[n].String() }) + "]"
	}
	return t.Kind.String()
}

// list joins the first few of count names.
func list(count int, name func(int) string) string {
	const most = 12
	names := make([]string, 0, most+1)
	for n := range min(count, most) {
		names = append(names, name(n))
	}
	if count > most {
		names = append(names, "...")
	}
	return strings.Join(names, ", ")
}
