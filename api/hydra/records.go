package hydra

import (
	"bytes"
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"headgate/api"
	"headgate/internal/jsonscan"
	"headgate/protocol"
	"headgate/schemas"
)

// publish serves POST /v2/topics/{topic}/records.
func (c *call) publish() error {
	from := c.gin.Request
	r := c.caller.NewRequest(c.gin.Param("name"))
	r.Ack, r.OnInvalid, r.Envelope = protocol.Replicated, protocol.Reject, protocol.NoEnvelope
	r.Validation, r.Encoding = protocol.Strict, protocol.PlainJSON
	api.PassTrace(from.Header, r)
	if ids := from.Header["Ps-Correlation-Id"]; len(ids) > 0 {
		r.Meta = append(slices.Clip(r.Meta), protocol.Header{Name: "ps-correlation-id", Value: strings.ToValidUTF8(ids[0], "\ufffd")})
	}
	if !strings.EqualFold(c.gin.ContentType(), "application/json") {
		problem := protocol.Problemf("unsupported_media_type", "The request's Content-Type is not supported. Expected: application/json")
		return c.turnAway(r, &api.Refusal{Status: http.StatusUnsupportedMediaType, Problem: *problem})
	}
	need := api.CanIngest
	if c.caller.Can(api.CanDelete) { // Submit checks the one that the record turns out to need
		need = api.CanDelete
	}
	body, refusal := c.receive(r, need)
	if refusal != nil {
		return refusal
	}
	defer body.Release()
	event, refusal := c.openPair(from.Context(), r, protocol.Event{Data: body.Bytes})
	if refusal != nil {
		return c.turnAway(r, refusal)
	}
	r.Events = []protocol.Event{event}
	report := c.door.Submit(from.Context(), c.caller, body, r)
	c.gin.Writer.Header()[requestHeader] = []string{report.ID.String()}
	if report.Outcome == protocol.Produced {
		write(c.gin, http.StatusOK, jsonType, c.appendPosition(make([]byte, 0, 64), report))
		return nil
	}
	status := judge(report, "", report.Outcome, 0).code
	return &api.Refusal{Status: status, Problem: protocol.Problem{Message: describe(report.Errors)}}
}

// appendPosition says where the record went: in Kafka, if it went to several places.
func (d *dialect) appendPosition(dst []byte, report *protocol.Report) []byte {
	var at *protocol.Range
	for i := range report.Ingestors {
		if share := &report.Ingestors[i]; share.Required && len(share.Offsets) > 0 && !strings.Contains(share.Name, "/") {
			if at == nil || slices.Contains(d.Kafka, share.Transport) {
				at = &share.Offsets[0]
			}
		}
	}
	if at == nil {
		return append(dst, `{"partition":-1}`...)
	}
	dst = strconv.AppendInt(append(dst, `{"offset":`...), at.First, 10)
	dst = strconv.AppendInt(append(dst, `,"partition":`...), int64(at.Partition), 10)
	return append(dst, '}')
}

// openPair turns the payload {"key":...,"value":...} into an event with an Avro key. It sets in r
// the options that the payload gives.
func (c *call) openPair(ctx context.Context, r *protocol.Request, from protocol.Event) (e protocol.Event, _ *api.Refusal) {
	if err := protocol.CheckStream(r.Stream); err != nil {
		return e, badRequest("the topic: %v", err)
	}
	if !c.caller.Sees(r.Stream) { // or errors would describe its key schema
		return e, c.caller.May(api.CanIngest, r.Stream)
	}
	key, value, refusal := readPair(from.Data, r)
	if refusal != nil {
		return e, refusal
	}
	keys, err := c.Registry.Converter(ctx, schemas.Conversion{Schema: r.Stream + "-key", Validation: r.Validation, Encoding: r.Encoding})
	if err != nil {
		return e, schemaRefusal(err)
	}
	defer keys.Release()
	if e.Key, refusal = convertKey(ctx, keys, key); refusal != nil {
		return e, refusal
	}
	r.Key, r.KeyPaths = nil, nil
	if value == nil || from.Op == protocol.Delete {
		e.Op, e.Data = protocol.Delete, key // an ingestor that sets its own key finds it there
		return e, nil
	}
	e.Data = value
	// Two spellings are of one value if they make the same key.
	if other, fields := keyFromValue(key, value); fields != nil {
		if converted, _ := convertKey(ctx, keys, other); !bytes.Equal(converted, e.Key) {
			return e, badRequest("a field that is in both the key and the value must be the same in each: check %.300s", strings.Join(fields, ", "))
		}
	}
	return e, nil
}

// readPair returns a nil value for a tombstone.
func readPair(payload []byte, r *protocol.Request) (key, value []byte, refusal *api.Refusal) {
	err := jsonscan.Members(payload, func(name, member []byte) bool {
		switch null := member[0] == 'n'; {
		case string(name) == "key" && key != nil, string(name) == "value" && value != nil:
			refusal = badRequest("the body has %q twice", name)
		case string(name) == "key":
			key = member
		case string(name) == "value":
			value = member
		case string(name) == "validationStrategy" && !null:
			if text, _ := jsonscan.AppendText(nil, member); r.Validation.UnmarshalText(text) != nil {
				refusal = badRequest("validationStrategy must be strict or relaxed, not %.64s", member)
			}
		case string(name) == "useSimpleFormat" && string(member) == "false":
			r.Encoding = protocol.AvroJSON
		case string(name) == "useSimpleFormat" && !null && string(member) != "true":
			refusal = badRequest("useSimpleFormat must be true or false, not %.64s", member)
		}
		return refusal == nil
	})
	switch {
	case refusal != nil:
	case err != nil:
		refusal = badRequest(`the body is not a JSON object such as {"key":{...},"value":{...}}: %v`, err)
	case key == nil || key[0] != '{':
		refusal = badRequest(`the body needs a "key" that is a JSON object`)
	case string(value) == "null":
		value = nil
	}
	return key, value, refusal
}

func convertKey(ctx context.Context, keys *schemas.Converter, key []byte) ([]byte, *api.Refusal) {
	record := protocol.Record{Key: []byte{}} // a key has no key of its own
	_, problems, err := keys.Convert(ctx, make([]byte, 0, len(key)+80), &protocol.Event{Data: key}, &record)
	if err != nil {
		return nil, refusalOf(err)
	}
	if problems != nil {
		return nil, badRequest("the key: %s", describe(problems))
	}
	return record.Value, nil
}

// keyFromValue returns the key as the value has it, and the fields that are written otherwise
// there. If there are none it returns nil.
func keyFromValue(key, value []byte) (other []byte, fields []string) {
	members := make(map[string][]byte, 4)
	_ = jsonscan.Members(key, func(name, member []byte) bool { // readPair has checked both
		members[string(name)] = member
		return true
	})
	left := len(members)
	_ = jsonscan.Members(value, func(name, member []byte) bool {
		if inKey, shared := members[string(name)]; shared {
			if left--; !bytes.Equal(inKey, member) {
				members[string(name)], fields = member, append(fields, string(name))
			}
		}
		return left > 0
	})
	if fields == nil {
		return nil, nil
	}
	for name, member := range members {
		other = append(append(jsonscan.AppendString(append(other, ','), name), ':'), member...)
	}
	other[0] = '{'
	return append(other, '}'), fields
}

// schemaRefusal is [refusalOf] where Hydra blames the request for a missing or unfit schema.
func schemaRefusal(err error) *api.Refusal {
	refusal := refusalOf(err)
	if refusal.Code == protocol.CodeNoSchema || refusal.Code == schemas.CodeIncompatibleSchema {
		refusal.Status = http.StatusBadRequest
	}
	return refusal
}
