package kafka

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/IBM/sarama"

	"headgate/protocol"
)

// Describe asks a broker for the cluster's topology. Reserved topics are left out.
func (t *transport) Describe(ctx context.Context, topics []string) (*protocol.Topology, error) {
	if err := t.cluster.down(); err != nil {
		return nil, err
	}
	topics = slices.DeleteFunc(slices.Clone(topics), func(topic string) bool { return t.checkName(topic) != nil })
	var metadata *sarama.MetadataResponse
	err := t.cluster.query(ctx, func(b *sarama.Broker) (err error) {
		metadata, err = b.GetMetadata(t.cluster.metadataRequest(topics))
		return err
	})
	if err != nil {
		return nil, err
	}
	topology := &protocol.Topology{
		ClusterID: *cmp.Or(metadata.ClusterID, new("")), Controller: metadata.ControllerID, Partitions: map[string][]protocol.Partition{},
	}
	for _, b := range metadata.Brokers {
		host, port, _ := net.SplitHostPort(b.Addr()) // sarama has just joined them
		number, _ := strconv.Atoi(port)
		topology.Brokers = append(topology.Brokers, protocol.Broker{ID: b.ID(), Host: host, Port: number, Rack: b.Rack()})
	}
	slices.SortFunc(topology.Brokers, func(a, b protocol.Broker) int { return cmp.Compare(a.ID, b.ID) })
	for _, topic := range metadata.Topics {
		if topic.Err == sarama.ErrUnknownTopicOrPartition {
			continue
		} else if topic.Err != sarama.ErrNoError {
			return nil, fmt.Errorf("topic %s: %w", topic.Name, topic.Err)
		}
		partitions := make([]protocol.Partition, len(topic.Partitions))
		for i, p := range topic.Partitions {
			partitions[i] = protocol.Partition{ID: p.ID, Leader: p.Leader, Replicas: p.Replicas, InSync: p.Isr}
		}
		slices.SortFunc(partitions, func(a, b protocol.Partition) int { return cmp.Compare(a.ID, b.ID) })
		topology.Partitions[topic.Name] = partitions
	}
	return topology, nil
}
