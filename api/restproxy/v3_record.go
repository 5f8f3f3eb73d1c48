package restproxy

import (
	"bytes"

	"headgate/api"
	"headgate/protocol"
)

// typeNames are version 3's names of the formats.
var typeNames = [...]string{protocol.Avro: "AVRO", protocol.JSON: "JSON", protocol.Text: "STRING", protocol.Binary: "BINARY"}

// entry is what version 3 keeps beside each event, to report on it.
type entry struct {
	id []byte // in a batch, as it was written
	*layout
	keySize  int32
	time     int64
	position protocol.Position
	failure  *failure
}

// layout is how a record's key and value are stored, if they are given. Records share it.
type layout struct {
	forms [2]form
	given [2]bool
}

// operand is a record's key or value as the sender describes it.
type operand struct {
	schemaChoice

	given bool
	kind  []byte
	data  []byte
}

// format applies the API's rules on which fields go together.
func (o *operand) format(s side) (protocol.Format, *failure) {
	format := protocol.Avro
	for o.kind != nil && !bytes.EqualFold(o.kind, []byte(typeNames[format])) {
		if format++; int(format) == len(typeNames) {
			return 0, malformedf(badRequest, "the %s's type must be AVRO, JSON, STRING or BINARY, not %.40q", s, o.kind)
		}
	}
	var rule string
	switch {
	case format != protocol.Avro && (o.exact() || o.version != 0 || o.subject != nil || o.strategy != nil):
		rule = "has the type " + typeNames[format] + ", which takes no schema or subject"
	case format != protocol.Avro:
	case o.id != 0 && o.version != 0 || o.text != nil && (o.id != 0 || o.version != 0):
		rule = "may have only one of schema_id, schema_version and schema"
	case o.subject != nil && o.strategy != nil:
		rule = "may have only one of subject and subject_name_strategy"
	case o.kind != nil && o.text == nil:
		rule = "has the type AVRO, which needs schema; leave the type out to use a registered one"
	case o.kind == nil && o.text != nil:
		rule = "has a schema, so it needs the type AVRO"
	case o.subject != nil && len(o.subject) == 0:
		rule = "has an empty subject"
	case o.byRecordName() && string(o.strategy) != recordName && string(o.strategy) != topicRecordName:
		rule = "has a subject_name_strategy that is not " + topicName + ", " + recordName + " or " + topicRecordName
	}
	if rule != "" {
		return 0, malformedf(badRequest, "the %s %s", s, rule)
	}
	return format, nil
}

func (c *call) findLayout(operands *[2]operand) (_ *layout, f *failure) {
	var found layout
	for s := range operands {
		if found.given[s] = operands[s].given; found.given[s] {
			if found.forms[s].format, f = operands[s].format(side(s)); f != nil {
				return nil, f
			}
		}
	}
	for s := range operands {
		if o := &operands[s]; o.given && found.forms[s].format == protocol.Avro {
			if found.forms[s].schema, f = c.schemaFor(side(s), &o.schemaChoice); f != nil {
				return nil, f
			}
		}
	}
	return c.share(found), nil
}

// share returns the last layout again if it is the same.
func (c *call) share(s layout) *layout {
	if c.layout == nil || *c.layout != s {
		c.layout = new(s)
	}
	return c.layout
}

// translateV3 fills in the key and value of an event that has been scanned without fault.
func (c *call) translateV3(e *protocol.Event, n *entry, s *v3Scanner) (f *failure) {
	operands := &s.operands
	if s.layout == nil {
		if s.layout, f = c.findLayout(operands); f != nil {
			return f
		}
	}
	n.layout = s.layout
	if key := operands[keySide].data; key != nil {
		if f := c.setKey(e, n.forms[keySide], key); f != nil {
			return f
		}
	}
	value := &operands[valueSide]
	if f := c.setValue(e, n.forms[valueSide], value.given, value.data); f != nil {
		return f
	}
	// The door would refuse the whole request, and with it the records that share it.
	if e.Op != protocol.Delete && c.mayIngest {
		return nil
	}
	need := api.CanIngest
	if e.Op == protocol.Delete {
		need = api.CanDelete
	}
	if refusal := c.caller.May(need, ""); refusal != nil {
		return refused(refusal)
	}
	return nil
}
