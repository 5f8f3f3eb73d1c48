package restproxy

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"

	"headgate/api"
	"headgate/protocol"
)

// listing returns the body of a call that only reads.
type listing func(*call) (any, *failure)

// object is a JSON object in a listing.
type object = map[string]any

// serve lets senders list too, since clients do so before they produce.
func (list listing) serve(c *call) *failure {
	need := api.CanRead
	if c.caller.Can(api.CanIngest) {
		need = api.CanIngest
	}
	if refusal := c.caller.May(need, c.topic); refusal != nil {
		return refused(refusal)
	}
	reply, f := list(c)
	if f != nil {
		return f
	}
	c.reply, _ = json.Marshal(reply) // holds only strings, numbers and booleans
	c.answer(http.StatusOK)
	return nil
}

// topic is a stream with the partitions of its destination. One that has a schema has none until
// its first record creates it.
type topic struct {
	name       string
	partitions []protocol.Partition
}

// onePartition stands for a destination that is not divided among brokers.
var onePartition = []protocol.Partition{{Leader: 0, Replicas: []int32{0}, InSync: []int32{0}}}

// cluster returns the brokers. Without Kafka there are none.
func (c *call) cluster() (*protocol.Topology, *failure) {
	describer, ok := c.Transports[c.Cluster].(protocol.Describer)
	if !ok {
		return &protocol.Topology{ClusterID: "headgate", Controller: -1}, nil
	}
	topology, err := describer.Describe(c.http.Request.Context(), nil)
	if err != nil {
		return nil, unavailable(err)
	}
	return topology, nil
}

// topicNames returns the streams that the caller sees. An outage fails it, so that no client
// takes a short list for the whole.
func (c *call) topicNames() ([]string, *failure) {
	if _, f := c.cluster(); f != nil {
		return nil, f
	}
	streams, err := c.door.Engine().Streams(c.http.Request.Context())
	if err != nil {
		return nil, unavailable(err)
	}
	names := []string{}
	for _, stream := range streams {
		if c.caller.Sees(stream.Name) {
			names = append(names, stream.Name)
		}
	}
	return names, nil
}

// describe asks each transport once about the destinations of streams.
func (c *call) describe(ctx context.Context, streams []string) ([]topic, *failure) {
	ingestors := c.door.Engine().Ingestors()
	topics, places, destinations := make([]topic, len(streams)), map[string][]int{}, map[string][]string{}
	for i, stream := range streams {
		topics[i] = topic{stream, onePartition}
		transport, destination := c.Cluster, stream
		if n := slices.IndexFunc(ingestors, func(in protocol.IngestorInfo) bool {
			return in.Name != protocol.DefaultIngestor && in.IsRequired() && in.Match.Matches(&protocol.Metadata{Stream: stream})
		}); n >= 0 {
			transport, destination = ingestors[n].Transport, cmp.Or(ingestors[n].Destination, stream)
		}
		places[transport], destinations[transport] = append(places[transport], i), append(destinations[transport], destination)
	}
	for transport, names := range destinations {
		describer, ok := c.Transports[transport].(protocol.Describer)
		if !ok {
			continue
		}
		topology, err := describer.Describe(ctx, slices.Compact(slices.Sorted(slices.Values(names))))
		if err != nil {
			return nil, unavailable(err)
		}
		for n, i := range places[transport] {
			topics[i].partitions = topology.Partitions[names[n]]
		}
	}
	return topics, nil
}

// pathTopic returns the topic that the path names, or fails with the given code.
func (c *call) pathTopic(missing errorCode) (topic, *failure) {
	names, f := c.topicNames()
	if f != nil {
		return topic{}, f
	}
	if !slices.Contains(names, c.topic) {
		return topic{}, failf(missing, protocol.CodeNotFound, "the topic %.249q does not exist and has no schema", c.topic)
	}
	topics, f := c.describe(c.http.Request.Context(), []string{c.topic})
	if f != nil {
		return topic{}, f
	}
	return topics[0], nil
}

// pathPartitionOf returns the partition of a topic that the path names, or fails with the given code.
func (c *call) pathPartitionOf(t topic, missing errorCode) (protocol.Partition, *failure) {
	number := c.http.Param("partition")
	for _, p := range t.partitions {
		if strconv.Itoa(int(p.ID)) == number {
			return p, nil
		}
	}
	return protocol.Partition{}, failf(missing, protocol.CodeNotFound, "the topic %s has no partition %.40q", t.name, number)
}

// each returns what show makes of each item. It is never nil, which JSON would write as null.
func each[T, U any](items []T, show func(T) U) []U {
	shown := make([]U, len(items))
	for i, item := range items {
		shown[i] = show(item)
	}
	return shown
}
