package restproxy

import (
	"slices"

	"headgate/protocol"
)

var listingsV2 = map[string]listing{
	"/brokers":                             brokersV2,
	"/topics":                              func(c *call) (any, *failure) { return c.topicNames() },
	"/topics/:topic":                       topicV2,
	"/topics/:topic/partitions":            partitionsV2,
	"/topics/:topic/partitions/:partition": partitionV2,
}

func brokersV2(c *call) (any, *failure) {
	topology, f := c.cluster()
	if f != nil {
		return nil, f
	}
	return object{"brokers": each(topology.Brokers, func(b protocol.Broker) int32 { return b.ID })}, nil
}

func topicV2(c *call) (any, *failure) {
	t, f := c.pathTopic(topicNotFound)
	return object{"name": t.name, "configs": object{}, "partitions": each(t.partitions, showPartitionV2)}, f
}

func partitionsV2(c *call) (any, *failure) {
	t, f := c.pathTopic(topicNotFound)
	return each(t.partitions, showPartitionV2), f
}

func partitionV2(c *call) (any, *failure) {
	t, f := c.pathTopic(topicNotFound)
	if f != nil {
		return nil, f
	}
	p, f := c.pathPartitionOf(t, partitionNotFound)
	return showPartitionV2(p), f
}

func showPartitionV2(p protocol.Partition) object {
	return object{"partition": p.ID, "leader": p.Leader, "replicas": each(p.Replicas, func(broker int32) object {
		return object{"broker": broker, "leader": broker == p.Leader, "in_sync": slices.Contains(p.InSync, broker)}
	})}
}
