package protocol

import "time"

// NodeStatus is the state of one node of a cluster.
type NodeStatus struct {
	Node    string    `json:"node"`
	Version string    `json:"version,omitempty"`
	Started time.Time `json:"started_at,omitzero"`
	Ready   bool      `json:"ready"`
	Cause   *Problem  `json:"cause,omitempty"` // why it is not ready, or did not answer
}

// DestinationStatus is the state of one destination's queue.
type DestinationStatus struct {
	Transport      string   `json:"transport"`
	Destination    string   `json:"destination"`
	Node           string   `json:"node,omitempty"`
	State          string   `json:"state"`   // "ok", or "paused" while it is being retried
	Backlog        int64    `json:"backlog"` // records
	BacklogBytes   int64    `json:"backlog_bytes"`
	BacklogSeconds float64  `json:"backlog_age_seconds"`
	Delivered      int64    `json:"delivered"` // records, since the server started
	DeadLettered   int64    `json:"dead_lettered"`
	LastError      string   `json:"last_error,omitempty"`
	Warnings       []string `json:"warnings,omitempty"`
}

// GatewayStatus is the state of one gateway.
type GatewayStatus struct {
	Name        string `json:"name"`
	Kind        string `json:"kind"`
	Stream      string `json:"stream"`
	Node        string `json:"node,omitempty"`
	State       string `json:"state"` // "running", "paused" or "finished"
	Version     string `json:"version"`
	Lag         int64  `json:"lag"` // in the source's own unit; -1 if it cannot tell
	Events      int64  `json:"events"`
	DeadLetters int64  `json:"dead_letters"`
	LastError   string `json:"last_error,omitempty"`
}

// StreamInfo describes a stream that has a schema or stored records.
type StreamInfo struct {
	Name      string     `json:"name"`
	Transport string     `json:"transport,omitempty"`
	Schema    *SchemaRef `json:"schema,omitempty"`
}

// DeadLetterFilter picks dead letters. Its zero value picks them all.
type DeadLetterFilter struct {
	Stream, Code, Ingestor string
	ID                     ID // a request's, or an event's
	Since                  time.Time
	// Allow, if set, hides the streams for which it returns false.
	Allow func(stream string) bool
}

// DeadLetterResult counts what a replay or a drop did.
type DeadLetterResult struct {
	Matched  int       `json:"matched"`
	Replayed int       `json:"replayed"`
	Dropped  int       `json:"dropped"`
	Failed   int       `json:"failed"` // replayed in vain, and kept
	DryRun   bool      `json:"dry_run,omitempty"`
	Errors   []Problem `json:"errors,omitempty"`
	// Unanswered names the nodes that are not counted. Each may have done all, some or nothing.
	Unanswered []string `json:"unanswered,omitempty"`
}
