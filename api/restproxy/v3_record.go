package restproxy

import (
	"bytes"
	"time"

	"headgate/api"
	"headgate/protocol"
)

var (
	v3EntryMembers  = []string{"value", "key", "partition_id", "headers", "timestamp", "id"}
	v3RecordMembers = v3EntryMembers[:len(v3EntryMembers)-1]
	v3DataMembers   = []string{"data", "type", "schema_id", "schema_version", "schema", "subject", "subject_name_strategy"}
	v3HeaderMembers = []string{"name", "value"}
)

// typeNames are version 3's names of the formats.
var typeNames = [...]string{protocol.Avro: "AVRO", protocol.JSON: "JSON", protocol.Text: "STRING", protocol.Binary: "BINARY"}

// entry is what version 3 keeps beside each event, to report on it.
type entry struct {
	id       []byte // in a batch, as it was written
	forms    [2]form
	given    [2]bool
	position protocol.Position
	failure  *failure
}

// operand is a record's key or value as the sender describes it.
type operand struct {
	schemaChoice

	given bool
	kind  []byte
	data  []byte
}

// scanV3Record reads the next record into a new event and entry. A fault of the record is left in
// the entry. A failure is returned if there is no room for it.
func (c *call) scanV3Record(s *scanner, body *api.Body, members []string, operands *[2]operand) ([]protocol.Event, *failure) {
	events, refusal := body.AppendEvent()
	if refusal != nil {
		return nil, refused(refusal)
	}
	c.entries = append(c.entries, entry{})
	e, n := &events[len(events)-1], &c.entries[len(events)-1]
	*operands, s.fault = [2]operand{}, nil
	present := s.object("a record", members, func(member string) {
		switch member {
		case "value":
			operands[valueSide].scan(s, member)
		case "key":
			operands[keySide].scan(s, member)
		case "partition_id":
			e.Partition, e.HasPartition = s.integer(member, 0)
		case "headers":
			s.array(member, func() { e.Headers = append(e.Headers, c.scanHeader(s)) })
		case "timestamp":
			e.Time, e.HasTime = scanTime(s)
		case "id":
			// Ids are kept together, since the body has left the processor's cache by the time of the reply.
			if id, start := s.value(), len(c.decoded); id != nil {
				c.decoded = append(c.decoded, id...)
				n.id = c.since(start)
			}
		}
	})
	if !present {
		s.complain("a record must be an object")
	}
	n.failure, s.fault = s.failure(), nil
	return events, nil
}

func (o *operand) scan(s *scanner, what string) {
	o.given = s.object(what, v3DataMembers, func(member string) {
		switch member {
		case "data":
			o.data = s.data()
		case "type":
			o.kind = s.str(member)
		case "schema_id":
			o.id, _ = s.integer(member, 1)
		case "schema_version":
			o.version, _ = s.integer(member, 1)
		case "schema":
			o.text = s.quoted(member)
		case "subject":
			o.subject = s.str(member)
		case "subject_name_strategy":
			o.strategy = s.str(member)
		}
	})
}

func (c *call) scanHeader(s *scanner) protocol.Header {
	var name, value []byte
	s.object("a header", v3HeaderMembers, func(member string) {
		if member == "name" {
			name = s.str("a header's name")
		} else if text := s.value(); text != nil {
			var f *failure
			value, f = c.decodeBase64("a header's value", text)
			s.fail(f)
		}
	})
	if name == nil {
		s.complain("a header needs a name")
	} else if string(name) == protocol.IDHeader {
		s.complain("the header %s is Headgate's own, and is added to every record", protocol.IDHeader)
	}
	if s.fault != nil {
		return protocol.Header{}
	}
	return protocol.Header{Name: string(name), Value: string(value)}
}

func scanTime(s *scanner) (millis int64, given bool) {
	text := s.str("timestamp")
	if text == nil {
		return 0, false
	}
	var t time.Time
	if t.UnmarshalText(text) != nil || t.UnixMilli() < 0 {
		s.complain(`timestamp must be a time such as "2024-05-17T13:45:30Z", not before 1970`)
	}
	return t.UnixMilli(), true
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

// translateV3 fills in the key and value of an event that has been scanned without fault.
func (c *call) translateV3(e *protocol.Event, n *entry, operands *[2]operand) (f *failure) {
	for s := range operands {
		if n.given[s] = operands[s].given; n.given[s] {
			if n.forms[s].format, f = operands[s].format(side(s)); f != nil {
				return f
			}
		}
	}
	for s := range operands {
		if o := &operands[s]; o.given && n.forms[s].format == protocol.Avro {
			if n.forms[s].schema, f = c.schemaFor(side(s), &o.schemaChoice); f != nil {
				return f
			}
		}
	}
	if f := c.setKey(e, n.forms[keySide], operands[keySide].data); f != nil {
		return f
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
