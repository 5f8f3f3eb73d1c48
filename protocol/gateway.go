package protocol

import "context"

// GatewaySpec declares a gateway in the config file. The entry's other fields are its Options.
type GatewaySpec struct {
	Name       string            `json:"name"`
	Kind       string            `json:"kind"`
	Node       string            `json:"node,omitempty"` // the one node that runs it
	Stream     string            `json:"stream"`
	Envelope   Envelope          `json:"envelope,omitempty"`
	Validation Validation        `json:"validation,omitempty"`
	Schema     string            `json:"schema,omitempty"`
	Key        Paths             `json:"key,omitempty"`
	Timestamp  string            `json:"timestamp_path,omitempty"`
	Meta       map[string]string `json:"meta,omitempty"`
	Steps      []StepSpec        `json:"steps,omitempty"`
	Options    Options           `json:"-"`
}

// GatewayKind makes a gateway from its spec. It checks the options and does no I/O.
type GatewayKind func(env Env, spec GatewaySpec) (Gateway, error)

// Gateway is a door that pulls events from a source. It may also be a [Prober].
type Gateway interface {
	// Run connects and passes the events after position to emit, in order; position is nil at the
	// first start. It returns nil when a finite source has ended, which is the last event, and
	// ctx's error when ctx ends. After any other error it is run again, with backoff, from the
	// position last committed.
	//
	// When emit returns nil, the events and the position are durable, and the events' bytes may
	// be reused. When it fails, Run returns its error. It blocks while the gateway is paused.
	Run(ctx context.Context, position []byte, emit func(Pull) error) error
	// Shared reports whether the source keeps the position and divides its events among nodes.
	// Such a gateway is at-least-once, and has no stateful steps. Any other has a single owner,
	// and takes each event exactly once.
	Shared() bool
}

// Pull is a batch of events from a source. It may be empty, to move the position or the lag.
type Pull struct {
	// Events should each have a Version, and an ID derived from their place in the source. One
	// that could not be read is marked with [Event.Fail], and becomes a dead letter.
	Events []Event
	// Lasting promises that the bytes of the events' Data and Key will never be changed or reused,
	// which spares copying them.
	Lasting bool
	// Position is where to resume after these events, in the gateway's own encoding and order.
	// Nil leaves it as it was.
	Position []byte
	// Version is Position as people read it.
	Version string
	// Lag is how much of the source remains, in its own unit; -1 if it cannot tell.
	Lag int64
}
