// Package amqp is the transport that sends durable messages to a queue or topic of an AMQP 1.0
// broker, such as ActiveMQ or Artemis. It is at-least-once: a message that is sent again has the
// same message id.
package amqp

import (
	"context"
	"errors"
	"unicode/utf8"

	"headgate/internal/amqpconn"
	"headgate/protocol"
)

type options struct {
	amqpconn.Options
	// Type says whether destinations are queues or topics.
	Type string `json:"type"`
	// AvroAs says whether an Avro value is sent as JSON text, or as its framed bytes.
	AvroAs string `json:"avro_as"`
}

type transport struct {
	options
	env protocol.Env
}

// New is the [protocol.TransportKind] "amqp".
func New(env protocol.Env, raw protocol.Options) (protocol.Transport, error) {
	t := &transport{options{Type: amqpconn.Queue, AvroAs: "json"}, env}
	if err := raw.Decode(&t.options); err != nil {
		return nil, err
	}
	errs := []error{t.Options.Check(env)}
	if t.Type != amqpconn.Queue && t.Type != amqpconn.Topic {
		errs = append(errs, protocol.OptionError("type", "%.64q is not one of queue, topic", t.Type))
	}
	if t.AvroAs != "json" && t.AvroAs != "bytes" {
		errs = append(errs, protocol.OptionError("avro_as", "%.64q is not one of json, bytes", t.AvroAs))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return t, nil
}

func (t *transport) Check(_ context.Context, _ string, records []protocol.Record) ([]protocol.Problem, error) {
	var problems []protocol.Problem
	for i := range records {
		var p *protocol.Problem
		switch r := &records[i]; {
		case r.Op != protocol.Add:
			p = protocol.Problemf("unsupported_operation", "an AMQP destination holds messages and not keys, so it cannot %s one", r.Op)
		case !isText(r):
			p = protocol.Problemf("invalid_utf8", "the key and the headers of an AMQP message must be UTF-8 text")
		default:
			continue
		}
		p.Record = new(int(records[i].Index))
		problems = append(problems, *p)
	}
	return problems, nil
}

func isText(r *protocol.Record) bool {
	for _, headers := range [][]protocol.Header{r.Meta, r.Headers} {
		for _, h := range headers {
			if !utf8.ValidString(h.Name) || !utf8.ValidString(h.Value) {
				return false
			}
		}
	}
	return utf8.Valid(r.Key)
}

func (t *transport) Open(destination string) protocol.Sink {
	return &sink{transport: t, destination: destination}
}

func (t *transport) Probe(ctx context.Context, _ []string) []error {
	return t.Options.Probe(ctx, t.env)
}

func (t *transport) Close() error { return nil }
