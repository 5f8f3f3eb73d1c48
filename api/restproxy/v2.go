package restproxy

import (
	"net/http"
	"strconv"
	"strings"

	"headgate/api"
	"headgate/internal/jsonscan"
	"headgate/protocol"
)

// v2Formats maps request types to formats. Version 1 has the same bodies.
var v2Formats = map[string]protocol.Format{
	"application/vnd.kafka.avro.v2+json":   protocol.Avro,
	"application/vnd.kafka.json.v2+json":   protocol.JSON,
	"application/vnd.kafka.binary.v2+json": protocol.Binary,
	"application/vnd.kafka.avro.v1+json":   protocol.Avro,
	"application/vnd.kafka.json.v1+json":   protocol.JSON,
	"application/vnd.kafka.binary.v1+json": protocol.Binary,
	"application/vnd.kafka.v1+json":        protocol.Binary,
}

var (
	v2BodyMembers   = []string{"records", "key_schema", "key_schema_id", "value_schema", "value_schema_id"}
	v2RecordMembers = []string{"value", "key", "partition"}
)

// v2Request is the body of a version 2 call. Once scanned, its events hold JSON text as their
// keys and values: a schema may come after the records.
type v2Request struct {
	events  []protocol.Event
	choices [2]schemaChoice
	forms   [2]form
}

// produceV2 sends a body's records as one request, so one invalid record keeps all from being written.
func (c *call) produceV2() *failure {
	body, f := c.readBody()
	if f != nil {
		return f
	}
	defer body.Release()
	var request v2Request
	if f := c.translateV2(body, &request); f != nil {
		return c.record(f)
	}
	sent := c.send(body, request.events, request.forms[valueSide])
	status := http.StatusOK
	c.beginReply()
	c.reply = append(c.reply, '{')
	if f := sent.whole; f != nil {
		if f.Status < http.StatusInternalServerError {
			return f
		}
		// The REST Proxy says 200 here, which many clients take for success without reading on.
		status, c.reply = f.Status, append(f.appendFields(c.reply), ',')
	}
	c.reply = append(request.appendOffsets(c.reply, &sent), '}')
	c.answer(status)
	return nil
}

func (c *call) translateV2(body *api.Body, request *v2Request) *failure {
	mediaType, _, _ := strings.Cut(c.http.GetHeader("Content-Type"), ";")
	format, ok := v2Formats[strings.ToLower(strings.TrimSpace(mediaType))]
	if !ok {
		return failf(unsupportedType, "unsupported_type",
			"the Content-Type must be application/vnd.kafka.FORMAT.v2+json, where FORMAT is avro, json or binary, and not %.80q", mediaType)
	}
	partition, chosen, f := c.pathPartition()
	if f != nil {
		return f
	}
	if f := request.scan(body); f != nil {
		return f
	}
	for s := range request.forms {
		request.forms[s].format = format
	}
	if format == protocol.Avro {
		if f := c.findV2Schemas(request); f != nil {
			return f
		}
	}
	tombstones := 0
	for i := range request.events {
		e := &request.events[i]
		if f = c.setKey(e, request.forms[keySide], e.Key); f == nil {
			f = c.setValue(e, request.forms[valueSide], request.choices[valueSide].exact(), e.Data)
		}
		if f != nil {
			return f.at(i)
		}
		if !e.HasPartition {
			e.Partition, e.HasPartition = partition, chosen
		}
		if e.Op == protocol.Delete {
			tombstones++
		}
	}
	if tombstones == len(request.events) {
		request.forms[valueSide] = c.tombstoneForm()
	}
	return nil
}

func (c *call) pathPartition() (partition int32, chosen bool, _ *failure) {
	text, chosen := c.http.Params.Get("partition")
	if !chosen {
		return 0, false, nil
	}
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, false, failf(partitionNotFound, "invalid_partition", "%.40q is not a partition's number", text)
	}
	return int32(n), true, nil
}

func (r *v2Request) scan(body *api.Body) *failure {
	s := newScanner(body.Bytes, unprocessable)
	if !s.next() {
		return failf(invalidPayload, "empty_body", `the body is empty: send {"records":[{"value":...}]}`)
	}
	s.object("the body", v2BodyMembers, func(member string) {
		switch member {
		case "records":
			s.array(member, func() { r.scanRecord(&s, body) })
		case "key_schema":
			r.choices[keySide].text = s.quoted(member)
		case "value_schema":
			r.choices[valueSide].text = s.quoted(member)
		case "key_schema_id":
			r.choices[keySide].id, _ = s.integer(member, 1)
		case "value_schema_id":
			r.choices[valueSide].id, _ = s.integer(member, 1)
		}
	})
	if len(r.events) == 0 {
		s.complain("records must hold at least one record")
	}
	return s.finish()
}

func (r *v2Request) scanRecord(s *scanner, body *api.Body) {
	if s.fault != nil {
		s.data()
		return
	}
	events, refusal := body.AppendEvent()
	if refusal != nil {
		s.fail(refused(refusal))
		s.data()
		return
	}
	r.events = events
	e := &events[len(events)-1]
	present := s.object("a record", v2RecordMembers, func(member string) {
		switch member {
		case "value":
			e.Data = s.data()
		case "key":
			e.Key = s.data()
		case "partition":
			e.Partition, e.HasPartition = s.integer(member, 0)
		}
	})
	if !present {
		s.complain("a record must be an object")
	}
	if s.fault != nil {
		s.fault = s.fault.at(len(events) - 1)
	}
}

// findV2Schemas checks both sides before it looks for either, since looking may register.
func (c *call) findV2Schemas(r *v2Request) (f *failure) {
	for s, missing := range [...]errorCode{keySide: keySchemaMissing, valueSide: valueSchemaMissing} {
		s, choice := side(s), &r.choices[s]
		if choice.id != 0 && choice.text != nil {
			return malformedf(badRequest, "give %[1]s_schema or %[1]s_schema_id, not both", s)
		}
		for i := 0; !choice.exact() && i < len(r.events); i++ {
			if e := &r.events[i]; s == keySide && e.Key != nil || s == valueSide && e.Data != nil {
				return malformedf(missing, "a %[1]s in the avro format needs %[1]s_schema or %[1]s_schema_id", s).at(i)
			}
		}
	}
	for s := range r.choices {
		if f == nil && r.choices[s].exact() {
			r.forms[s].schema, f = c.schemaFor(side(s), &r.choices[s])
		}
	}
	return f
}

func (r *v2Request) appendOffsets(dst []byte, sent *receipt) []byte {
	dst = append(dst, `"offsets":[`...)
	for i := range r.events {
		position, f := sent.fate(i)
		if f == nil {
			dst = appendInt(dst, `{"partition":`, position.Partition)
			dst = appendInt(dst, `,"offset":`, position.Offset)
			dst = append(dst, `,"error_code":null,"error":null},`...)
			continue
		}
		message := "see the reply's message" // which would be long, a quarter of a million times over
		if f != sent.whole || i < protocol.MaxProblems {
			message = f.text()
		}
		dst = appendInt(dst, `{"partition":null,"offset":null,"error_code":`, f.number)
		dst = append(jsonscan.AppendString(append(dst, `,"error":`...), message), "},"...)
	}
	dst[len(dst)-1] = ']'
	for s, name := range [...]string{keySide: `,"key_schema_id":`, valueSide: `,"value_schema_id":`} {
		if schema := r.forms[s].schema; schema != nil {
			dst = appendInt(dst, name, schema.ID)
		} else {
			dst = append(append(dst, name...), "null"...)
		}
	}
	return dst
}
