//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"headgate/tests/rig"
)

// kafka is the one broker that both sides write to.
type kafka struct {
	cluster    *rig.Cluster
	addr       string
	config     *sarama.Config
	broker     *sarama.Broker
	partitions map[string]int32 // of each topic made so far
}

func startKafka(ctx context.Context, dir string) (*kafka, error) {
	cluster, err := rig.StartKafka(ctx, dir, rig.KafkaForLoad(),
		rig.KafkaProperties("log.segment.delete.delay.ms=100", "broker.session.timeout.ms=60000"))
	if err != nil {
		return nil, err
	}
	k := &kafka{cluster: cluster, addr: cluster.Brokers()[0], config: sarama.NewConfig(), partitions: map[string]int32{}}
	k.config.Version = sarama.V2_8_0_0
	k.config.Net.ReadTimeout = 2 * time.Minute
	k.broker = sarama.NewBroker(k.addr)
	if err := k.broker.Open(k.config); err != nil {
		cluster.Close()
		return nil, err
	}
	return k, nil
}

func (k *kafka) close() {
	_ = k.broker.Close()
	k.cluster.Close()
}

// create makes those of the topics that are missing, and waits until all have leaders.
func (k *kafka) create(ctx context.Context, partitions int32, topics ...string) error {
	details := map[string]*sarama.TopicDetail{}
	for _, topic := range topics {
		if k.partitions[topic] == 0 {
			k.partitions[topic] = partitions
			details[topic] = &sarama.TopicDetail{NumPartitions: partitions, ReplicationFactor: 1}
		}
	}
	response, err := k.broker.CreateTopics(sarama.NewCreateTopicsRequest(k.config.Version, details, time.Minute, false))
	if err != nil {
		return err
	}
	for topic, fault := range response.TopicErrors {
		if !errors.Is(fault.Err, sarama.ErrNoError) {
			return fmt.Errorf("creating %s: %w", topic, fault)
		}
	}
	return poll(ctx, func() (bool, error) {
		_, err := k.count(topics...)
		if errors.As(err, new(sarama.KError)) {
			return false, nil
		}
		return true, err
	})
}

// remove frees a topic's disk. A failure costs only that.
func (k *kafka) remove(topic string) {
	delete(k.partitions, topic)
	_, _ = k.broker.DeleteTopics(sarama.NewDeleteTopicsRequest(k.config.Version, []string{topic}, time.Minute))
}

// count returns how many records the topics hold.
func (k *kafka) count(topics ...string) (total int64, err error) {
	request := sarama.NewOffsetRequest(k.config.Version)
	for _, topic := range topics {
		for partition := range k.partitions[topic] {
			request.AddBlock(topic, partition, sarama.OffsetNewest, 1)
		}
	}
	response, err := k.broker.GetAvailableOffsets(request)
	if err != nil {
		return 0, err
	}
	for _, blocks := range response.Blocks {
		for _, block := range blocks {
			if !errors.Is(block.Err, sarama.ErrNoError) {
				return 0, block.Err
			}
			total += block.Offset
		}
	}
	return total, nil
}

// poll calls done until it returns true or an error, or ctx ends.
func poll(ctx context.Context, done func() (bool, error)) error {
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
}
