package restproxy

import (
	"bytes"
	"slices"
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

// A part is a value that may differ between records that are written alike. The first two are the
// data of the sides.
type part uint8

const (
	partitionPart part = iota + 2
	headersPart
	timestampPart
	idPart
	parts
)

// v3Scanner reads version 3's records. Most senders write each like the one before, so it keeps
// the last as a mould: its text with the parts cut out. Of a record that fits, only those are read.
type v3Scanner struct {
	scanner

	call     *call
	members  []string
	operands [2]operand

	mould
}

type mould struct {
	holes  [parts]hole
	count  int
	ending []byte  // nil unless the last record was sound
	layout *layout // nil until it has been found
}

type hole struct {
	before []byte
	part   part
}

func (c *call) newV3Scanner(body []byte, members []string) v3Scanner {
	return v3Scanner{scanner: newScanner(body, badRequest), call: c, members: members}
}

// appendRecord reads the next record into a new event and entry. A fault of the record is left in
// the entry. A failure is returned if there is no room for it.
func (s *v3Scanner) appendRecord(body *api.Body) ([]protocol.Event, *failure) {
	events, refusal := body.AppendEvent()
	if refusal != nil {
		return nil, refused(refusal)
	}
	c := s.call
	if len(c.entries) == cap(c.entries) {
		c.entries = slices.Grow(c.entries, 1)
	}
	c.entries = c.entries[:len(c.entries)+1] // all beyond the length is zero
	s.record(&events[len(events)-1], &c.entries[len(events)-1])
	return events, nil
}

func (s *v3Scanner) record(e *protocol.Event, n *entry) {
	if start, decoded := s.at, len(s.call.decoded); s.ending != nil {
		if s.fit(e, n) {
			return
		}
		s.at, s.call.decoded, *e, *n, s.mould = start, s.call.decoded[:decoded], protocol.Event{}, entry{}, mould{}
	}
	s.operands, s.count, s.layout, s.fault = [2]operand{}, 0, nil, nil
	from := s.at
	cut := func(p part) {
		s.holes[s.count] = hole{s.text[from:s.at], p}
		s.read(p, e, n)
		from, s.count = s.at, s.count+1
	}
	present := s.object("a record", s.members, func(member string) {
		switch member {
		case "value":
			s.operands[valueSide].scan(&s.scanner, member, func() { cut(part(valueSide)) })
		case "key":
			s.operands[keySide].scan(&s.scanner, member, func() { cut(part(keySide)) })
		case "partition_id":
			cut(partitionPart)
		case "headers":
			cut(headersPart)
		case "timestamp":
			cut(timestampPart)
		case "id":
			cut(idPart)
		}
	})
	if !present {
		s.complain("a record must be an object")
	}
	if n.failure, s.fault = s.failure(), nil; n.failure == nil {
		s.ending = s.text[from:s.at]
	}
}

// fit reads a record, and reports whether it is sound and fits the mould.
func (s *v3Scanner) fit(e *protocol.Event, n *entry) bool {
	for i := range s.count {
		if !s.pass(s.holes[i].before) {
			return false
		}
		if s.read(s.holes[i].part, e, n); s.broken() || s.fault != nil {
			return false
		}
	}
	return s.pass(s.ending)
}

// pass moves past text, if that comes next.
func (s *v3Scanner) pass(text []byte) bool {
	if !bytes.HasPrefix(s.text[s.at:], text) {
		return false
	}
	s.at += len(text)
	return true
}

func (s *v3Scanner) read(p part, e *protocol.Event, n *entry) {
	switch c := s.call; p {
	case partitionPart:
		e.Partition, e.HasPartition = s.integer("partition_id", 0)
	case headersPart:
		s.array("headers", func() { e.Headers = append(e.Headers, c.scanHeader(&s.scanner)) })
	case timestampPart:
		e.Time, e.HasTime = scanTime(&s.scanner)
	case idPart:
		// Ids are kept together, since the body has left the processor's cache by the time of the reply.
		if id, start := s.value(), len(c.decoded); id != nil {
			c.decoded = append(c.decoded, id...)
			n.id = c.since(start)
		}
	default:
		s.operands[p].data = s.data()
	}
}

func (o *operand) scan(s *scanner, what string, readData func()) {
	o.given = s.object(what, v3DataMembers, func(member string) {
		switch member {
		case "data":
			readData()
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
