// Package amqp is the gateway that takes messages from a JMS queue, or from a durable
// subscription to a topic, over AMQP 1.0. It accepts a message only once it is committed, so it
// is at-least-once.
package amqp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/Azure/go-amqp"

	"headgate/actors/gateways/internal/stored"
	"headgate/internal/amqpconn"
	"headgate/protocol"
)

type options struct {
	amqpconn.Options
	Queue string `json:"queue"`
	Topic string `json:"topic"`
	// Subscription and ClientID together name a topic's durable subscription.
	Subscription string `json:"subscription"`
	ClientID     string `json:"client_id"`
	// Selector is a JMS message selector, which the broker applies.
	Selector string `json:"selector"`
	// Prefetch is the most messages in memory, and so the most that a crash repeats.
	Prefetch int32 `json:"prefetch"`
}

type gateway struct {
	options
	env       protocol.Env
	keepsKeys bool
}

// New is the [protocol.GatewayKind] "amqp".
func New(env protocol.Env, spec protocol.GatewaySpec) (protocol.Gateway, error) {
	g := &gateway{options{Prefetch: 256}, env, stored.KeepsKeys(spec)}
	if err := spec.Options.Decode(&g.options); err != nil {
		return nil, err
	}
	errs := []error{g.Check(env)}
	if (g.Queue == "") == (g.Topic == "") {
		errs = append(errs, protocol.OptionError("queue", "set either queue or topic"))
	}
	if g.Topic != "" {
		g.Subscription, g.ClientID = cmp.Or(g.Subscription, spec.Name), cmp.Or(g.ClientID, "headgate-"+spec.Name)
	} else if g.Subscription != "" {
		errs = append(errs, protocol.OptionError("subscription", "only a topic has subscriptions"))
	}
	if g.Prefetch < 1 || g.Prefetch > 10000 {
		errs = append(errs, protocol.OptionError("prefetch", "%d is not from 1 to 10000", g.Prefetch))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return g, nil
}

func (g *gateway) Shared() bool { return true }

func (g *gateway) Probe(ctx context.Context, _ []string) []error { return g.Options.Probe(ctx, g.env) }

// Run takes as position the number of messages that this node has taken. The broker keeps the
// real one.
func (g *gateway) Run(ctx context.Context, position []byte, emit func(protocol.Pull) error) error {
	var taken int64
	if position != nil {
		var err error
		if taken, err = strconv.ParseInt(string(position), 10, 64); err != nil {
			return fmt.Errorf("read the saved position: %w", err)
		}
	}
	conn, err := g.Dial(ctx, g.env, g.ClientID)
	if err != nil {
		return err
	}
	defer conn.Drop()
	receiver, err := g.attach(ctx, conn)
	if err != nil {
		return err
	}
	pull := protocol.Pull{Lag: -1}
	if err := emit(pull); err != nil {
		return err
	}
	values := stored.Values{Env: g.env}
	for {
		messages, err := g.receive(ctx, receiver)
		if err != nil {
			return err
		}
		values.Reset()
		pull.Events = make([]protocol.Event, len(messages))
		for i, message := range messages {
			taken++
			pull.Version = strconv.FormatInt(taken, 10)
			pull.Events[i].Version = pull.Version
			if err := g.read(ctx, &values, &pull.Events[i], message); err != nil {
				return err
			}
		}
		pull.Position = []byte(pull.Version)
		if err := emit(pull); err != nil {
			return err
		}
		if err := accept(ctx, receiver, messages); err != nil {
			return err
		}
	}
}

func (g *gateway) attach(ctx context.Context, conn *amqpconn.Conn) (*amqp.Receiver, error) {
	kind, name := amqpconn.Queue, g.Queue
	link := &amqp.ReceiverOptions{Credit: g.Prefetch, RequestedSenderSettleMode: amqp.SenderSettleModeUnsettled.Ptr()}
	if g.Topic != "" {
		kind, name = amqpconn.Topic, g.Topic
		link.Name = g.Subscription
		link.SourceDurability, link.SourceExpiryPolicy = amqp.DurabilityUnsettledState, amqp.ExpiryPolicyNever
	}
	link.SourceCapabilities = []string{kind}
	if g.Selector != "" {
		link.Filters = []amqp.LinkFilter{amqp.NewSelectorFilter(g.Selector)}
	}
	ctx, cancel := context.WithTimeout(ctx, amqpconn.Timeout)
	defer cancel()
	receiver, err := conn.Session.NewReceiver(ctx, conn.Address(kind, name), link)
	if err != nil {
		return nil, fmt.Errorf("open the %s %q: %w", kind, name, err)
	}
	return receiver, nil
}

// receive waits for a message, and returns it with the others that have already come.
func (g *gateway) receive(ctx context.Context, receiver *amqp.Receiver) ([]*amqp.Message, error) {
	message, err := receiver.Receive(ctx, nil)
	if err != nil {
		return nil, fmt.Errorf("receive from the AMQP broker: %w", err)
	}
	var messages []*amqp.Message
	for size := 0; message != nil; message = receiver.Prefetched() {
		messages = append(messages, message)
		body, _ := bodyOf(message)
		if size += len(body); size >= stored.BatchBytes {
			break
		}
	}
	return messages, nil
}

// accept goes on during a shutdown, since these messages are committed and would come again.
func accept(ctx context.Context, receiver *amqp.Receiver, messages []*amqp.Message) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), amqpconn.Timeout)
	defer cancel()
	for _, message := range messages {
		if err := receiver.AcceptMessage(ctx, message); err != nil {
			return fmt.Errorf("accept a message: %w", err)
		}
	}
	return nil
}
