package amqp

import (
	"context"
	"fmt"
	"time"

	"github.com/Azure/go-amqp"

	"headgate/internal/amqpconn"
	"headgate/protocol"
)

// message makes what a JMS consumer sees as a TextMessage or a BytesMessage.
func (t *transport) message(ctx context.Context, r *protocol.Record) (*amqp.Message, error) {
	id := r.ID.String()
	m := &amqp.Message{
		Header:                &amqp.MessageHeader{Durable: true, Priority: 4},
		Properties:            &amqp.MessageProperties{MessageID: id, CreationTime: new(time.UnixMilli(r.Time))},
		ApplicationProperties: map[string]any{},
	}
	for _, headers := range [][]protocol.Header{r.Meta, r.Headers} {
		for _, h := range headers {
			m.ApplicationProperties[h.Name] = h.Value
		}
	}
	m.ApplicationProperties[protocol.IDHeader] = id
	delete(m.ApplicationProperties, amqpconn.KeyProperty)
	if r.Key != nil {
		m.ApplicationProperties[amqpconn.KeyProperty] = string(r.Key)
	}

	switch {
	case r.Format == protocol.Avro && t.AvroAs == "json":
		text, err := t.env.Schemas.AppendJSON(ctx, nil, r.Value)
		if err != nil {
			return nil, fmt.Errorf("read a record back as JSON: %w", err)
		}
		m.Value = string(text)
	case r.Format == protocol.JSON || r.Format == protocol.Text:
		m.Value = string(r.Value)
	default:
		m.Data, m.Properties.ContentType = [][]byte{r.Value}, new("application/octet-stream")
	}
	return m, nil
}
