package client

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"headgate/protocol"
)

// Status is the state of the node that was called, with the destinations and gateways of all.
type Status struct {
	Node         string                       `json:"node"`
	Version      string                       `json:"version"`
	Started      time.Time                    `json:"started_at"`
	Ready        bool                         `json:"ready"`
	Cause        *protocol.Problem            `json:"cause,omitempty"` // why it is not ready
	Destinations []protocol.DestinationStatus `json:"destinations"`
	Gateways     []protocol.GatewayStatus     `json:"gateways"`
	Nodes        []protocol.NodeStatus        `json:"nodes,omitempty"` // only with peers
	Unanswered   []string                     `json:"unanswered,omitempty"`
}

// Status returns the node's readiness, destinations and gateways.
func (c *Client) Status(ctx context.Context) (*Status, error) {
	return call[*Status](ctx, c, http.MethodGet, "/v1/status", nil)
}

// LocalStatus is [Client.Status] without the other nodes.
func (c *Client) LocalStatus(ctx context.Context) (*Status, error) {
	return call[*Status](ctx, c, http.MethodGet, "/v1/status?local=true", nil)
}

// Drain makes the server take nothing new, and exit when its journal is empty. It does not wait.
func (c *Client) Drain(ctx context.Context) error {
	return c.Do(ctx, http.MethodPost, "/v1/drain", nil, nil)
}

// Streams lists the streams that have a schema or stored records.
func (c *Client) Streams(ctx context.Context) ([]protocol.StreamInfo, error) {
	return call[[]protocol.StreamInfo](ctx, c, http.MethodGet, "/v1/streams", nil)
}

// PauseGateway stops a gateway from pulling.
func (c *Client) PauseGateway(ctx context.Context, name string) error {
	return c.Do(ctx, http.MethodPost, "/v1/gateways/"+url.PathEscape(name)+"/pause", nil, nil)
}

// ResumeGateway lets a paused gateway go on.
func (c *Client) ResumeGateway(ctx context.Context, name string) error {
	return c.Do(ctx, http.MethodPost, "/v1/gateways/"+url.PathEscape(name)+"/resume", nil, nil)
}

// Ingestors lists the running ingestors.
func (c *Client) Ingestors(ctx context.Context) ([]protocol.IngestorInfo, error) {
	return call[[]protocol.IngestorInfo](ctx, c, http.MethodGet, "/v1/ingestors", nil)
}

// Registered is the reply to [Client.PutIngestor].
type Registered struct {
	protocol.IngestorSpec
	Created   bool     `json:"created"`
	TakenOver []string `json:"taken_over"` // the streams that the default ingestor no longer takes
}

// PutIngestor registers an ingestor, or replaces the one with its name.
func (c *Client) PutIngestor(ctx context.Context, spec protocol.IngestorSpec) (*Registered, error) {
	return call[*Registered](ctx, c, http.MethodPut, "/v1/ingestors/"+url.PathEscape(spec.Name), spec)
}

// DeleteIngestor removes an ingestor that was registered through the API.
func (c *Client) DeleteIngestor(ctx context.Context, name string) error {
	return c.Do(ctx, http.MethodDelete, "/v1/ingestors/"+url.PathEscape(name), nil, nil)
}

// DeadLetterFilter picks dead letters.
type DeadLetterFilter struct {
	Stream, Code, Ingestor string
	ID                     string // a request's, or an event's
	Since                  string // an RFC 3339 time, or a duration before now such as "1h"
	All                    bool   // lets a replay or a drop go ahead with no other filter
	Local                  bool   // only those of the node that is called
}

func (f DeadLetterFilter) query() query {
	return query{}.text("stream", f.Stream).text("code", f.Code).text("ingestor", f.Ingestor).
		text("id", f.ID).text("since", f.Since).flag("all", f.All).flag("local", f.Local)
}

// DeadLetters calls visit with each dumped event, oldest first. It is valid during the call.
func (c *Client) DeadLetters(ctx context.Context, filter DeadLetterFilter, visit func(dump []byte) error) error {
	return c.lines(ctx, "/v1/dead-letters"+filter.query().String(), visit)
}

// ReplayDeadLetters sends dead letters again. Those that fail again are kept, and counted as Failed.
func (c *Client) ReplayDeadLetters(ctx context.Context, filter DeadLetterFilter, dryRun bool) (protocol.DeadLetterResult, error) {
	return call[protocol.DeadLetterResult](ctx, c, http.MethodPost, "/v1/dead-letters/replay"+filter.query().flag("dry_run", dryRun).String(), nil)
}

// DropDeadLetters deletes dead letters for good.
func (c *Client) DropDeadLetters(ctx context.Context, filter DeadLetterFilter, dryRun bool) (protocol.DeadLetterResult, error) {
	return call[protocol.DeadLetterResult](ctx, c, http.MethodDelete, "/v1/dead-letters"+filter.query().flag("dry_run", dryRun).String(), nil)
}
