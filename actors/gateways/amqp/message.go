package amqp

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/Azure/go-amqp"

	"headgate/actors/gateways/internal/stored"
	"headgate/internal/amqpconn"
	"headgate/protocol"
)

// read fills an event from a message.
func (g *gateway) read(ctx context.Context, values *stored.Values, e *protocol.Event, m *amqp.Message) error {
	body, ok := bodyOf(m)
	if p := m.Properties; p != nil {
		if p.MessageID != nil {
			// Some producers give every message the same id, so the body counts too.
			e.ID = protocol.DeriveID("amqp", g.env.Name, fmt.Sprint(p.MessageID), string(body))
		}
		if p.CreationTime != nil && p.CreationTime.UnixMilli() > 0 {
			e.Time, e.HasTime = p.CreationTime.UnixMilli(), true
		}
		if p.GroupID != nil {
			e.Key = []byte(*p.GroupID)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.ApplicationProperties)) {
		switch value := m.ApplicationProperties[name]; {
		case value == nil, name == protocol.IDHeader:
		case name == amqpconn.KeyProperty:
			e.Key = []byte(textOf(value))
		default:
			e.Headers = append(e.Headers, protocol.Header{Name: name, Value: textOf(value)})
		}
	}
	if !g.keepsKeys {
		e.Key = nil
	}
	if ok {
		return values.Set(ctx, e, body)
	}
	// The message is about to be accepted, so its dead letter keeps all of it.
	var err error
	if e.Data, err = m.MarshalBinary(); err != nil {
		e.Data = fmt.Append(nil, m.Value, m.Sequence)
	}
	e.Fail(g.env.Name, *protocol.Problemf("unsupported_message",
		"only text and bytes messages can be read; the dead letter's data is this one in AMQP's encoding"))
	return nil
}

// bodyOf returns the content of a text or bytes message.
func bodyOf(m *amqp.Message) ([]byte, bool) {
	switch value := m.Value.(type) {
	case string:
		return []byte(value), true
	case []byte:
		return value, true
	}
	if len(m.Data) == 1 {
		return m.Data[0], true
	}
	return slices.Concat(m.Data...), len(m.Data) > 0
}

func textOf(value any) string {
	if bytes, ok := value.([]byte); ok {
		return string(bytes)
	}
	return fmt.Sprint(value)
}
