// Package kafka is the gateway that reads a topic's committed records, JSON or Avro in Confluent
// framing, with their keys, headers, times and tombstones. As a member of a consumer group it is
// at-least-once; as the single owner of partitions it takes each record exactly once.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/IBM/sarama"

	"headgate/actors/gateways/internal/stored"
	"headgate/internal/kafkaconn"
	"headgate/protocol"
)

// refresh is how often the topic is looked at for new partitions.
const refresh = 10 * time.Second

type options struct {
	kafkaconn.Options
	Topic string `json:"topic"`
	Group string `json:"group"`
	// Partitions are those that a single owner reads: all of them, unless set.
	Partitions []int32 `json:"partitions"`
	// SessionTimeout is how long a group waits for a silent member before it moves its partitions.
	SessionTimeout protocol.Duration `json:"session_timeout"`
}

type gateway struct {
	options
	env    protocol.Env
	batch  *stored.Batch
	config *sarama.Config
}

// New is the [protocol.GatewayKind] "kafka".
func New(env protocol.Env, spec protocol.GatewaySpec) (protocol.Gateway, error) {
	g := &gateway{env: env}
	g.SessionTimeout = protocol.Duration(10 * time.Second)
	if err := spec.Options.Decode(&g.options); err != nil {
		return nil, err
	}
	config, err := g.Config(env)
	errs := []error{err}
	if g.Topic == "" {
		errs = append(errs, protocol.OptionError("topic", "name the topic to read"))
	}
	session := time.Duration(g.SessionTimeout)
	if session < time.Second {
		errs = append(errs, protocol.OptionError("session_timeout", "must be at least 1s"))
	}
	sorted := slices.Sorted(slices.Values(g.Partitions))
	switch {
	case g.Partitions == nil:
	case g.Group != "":
		errs = append(errs, protocol.OptionError("partitions", "set either group or partitions: a group assigns its own"))
	case len(sorted) == 0 || sorted[0] < 0 || len(slices.Compact(sorted)) < len(g.Partitions):
		errs = append(errs, protocol.OptionError("partitions", "list each partition once, counting from 0, or leave this out to read them all"))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	config.Metadata.RefreshFrequency = refresh
	config.Consumer.Group.Session.Timeout, config.Consumer.Group.Heartbeat.Interval = session, session/4
	// A broker holds a join until the other members have joined too, or the rebalance times out.
	config.Consumer.Group.Rebalance.Timeout = session
	if g.Shared() {
		config.Net.ReadTimeout += session
	}
	config.Consumer.Fetch.MaxBytes = 16 << 20
	// A fetch holds its connection, so a long wait also delays heartbeats and a shutdown.
	config.Consumer.MaxWaitTime = 100 * time.Millisecond
	config.Net.MaxOpenRequests, config.Producer.Idempotent = 5, false
	g.config, g.batch = config, stored.NewBatch(env, spec, g.Topic)
	return g, nil
}

func (g *gateway) Shared() bool { return g.Group != "" }

func (g *gateway) Run(ctx context.Context, position []byte, emit func(protocol.Pull) error) error {
	client, err := g.connect()
	if err != nil {
		return err
	}
	defer client.Close()
	if g.Shared() {
		return g.runInGroup(ctx, client, emit)
	}
	return g.runAsOwner(ctx, client, position, emit)
}

// Probe reads the end of each partition, and checks the rights to read the topic and join the group.
func (g *gateway) Probe(ctx context.Context, _ []string) []error {
	errs, err := kafkaconn.Await(ctx, func() ([]error, error) { return g.probe(), nil })
	if err != nil {
		return []error{fmt.Errorf("connect to Kafka at %s: %w", strings.Join(g.Brokers, ", "), err)}
	}
	return errs
}

func (g *gateway) probe() []error {
	client, err := g.connect()
	if err != nil {
		return []error{err}
	}
	defer client.Close()
	partitions, err := g.partitions(client)
	if err != nil {
		return []error{err}
	}
	errs := []error{kafkaconn.CheckTopic(client, g.Topic, sarama.AclOperationRead)}
	if g.Shared() {
		errs = append(errs, kafkaconn.CheckGroup(client, g.Group))
	}
	for _, partition := range partitions {
		_, _, err := g.bounds(client, partition)
		errs = append(errs, err)
	}
	return protocol.Causes(errors.Join(errs...))
}

func (g *gateway) connect() (sarama.Client, error) {
	client, err := sarama.NewClient(g.Brokers, g.config)
	if err != nil {
		return nil, fmt.Errorf("connect to Kafka: %w", err)
	}
	return client, nil
}

// partitions returns the partitions to read.
func (g *gateway) partitions(client sarama.Client) ([]int32, error) {
	all, err := client.Partitions(g.Topic)
	if err != nil {
		return nil, fmt.Errorf("look up the topic %q: %w", g.Topic, err)
	}
	if g.Partitions == nil {
		return all, nil
	}
	if highest := slices.Max(g.Partitions); !slices.Contains(all, highest) {
		return nil, fmt.Errorf("the topic %q has no partition %d: it has %d, counting from 0", g.Topic, highest, len(all))
	}
	return g.Partitions, nil
}

// bounds returns a partition's oldest offset, and the one after its newest.
func (g *gateway) bounds(client sarama.Client, partition int32) (oldest, end int64, err error) {
	if oldest, err = client.GetOffset(g.Topic, partition, sarama.OffsetOldest); err == nil {
		end, err = client.GetOffset(g.Topic, partition, sarama.OffsetNewest)
	}
	if err != nil {
		err = fmt.Errorf("look up the offsets of %s/%d: %w", g.Topic, partition, err)
	}
	return oldest, end, err
}
