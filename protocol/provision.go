package protocol

import "context"

// Provisioner is a transport that can create a destination ahead of its first record.
type Provisioner interface {
	// Provision leaves a destination that exists as it is. An error is a [Problem] if the layout
	// or the name is at fault.
	Provision(ctx context.Context, destination string, layout Layout) error
}

// Layout says how a new destination differs from those that its transport creates unasked.
type Layout struct {
	Partitions int32 // 0 for the transport's usual number
	Compacted  bool  // keep the last record of each key, however old
}
