package protocol

import "context"

// Describer is a transport whose destinations are divided among brokers.
type Describer interface {
	// Describe returns the brokers, and the partitions of those of the destinations that exist.
	Describe(ctx context.Context, destinations []string) (*Topology, error)
}

// Topology is how a store is spread over its brokers at one moment.
type Topology struct {
	ClusterID  string
	Controller int32
	Brokers    []Broker               // in the order of their ids
	Partitions map[string][]Partition // by destination, in order
}

// Broker is one server of a store.
type Broker struct {
	ID   int32
	Host string
	Port int
	Rack string
}

// Partition says which brokers hold a part of a destination. Leader is -1 while there is none.
type Partition struct {
	ID, Leader       int32
	Replicas, InSync []int32
}
