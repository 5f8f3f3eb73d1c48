package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"time"

	"headgate/protocol"
)

// ReadOptions says which of a stream's records to read.
type ReadOptions struct {
	From      int64 // the first offset, in each partition
	Limit     int64 // zero for all
	Follow    bool  // wait for more
	Raw       bool  // give values as base64 of the stored bytes
	Transport string
}

// Record is the form of the lines that [Client.Read] gives.
type Record struct {
	Partition int32             `json:"partition"`
	Offset    int64             `json:"offset"`
	Timestamp int64             `json:"timestamp"` // Unix milliseconds
	Key       *string           `json:"key"`
	Headers   map[string]string `json:"headers"`
	Value     json.RawMessage   `json:"value"` // null for a tombstone
	// Base64 lists the parts that are not text: "key", "value", "headers.NAME".
	Base64 []string `json:"base64,omitempty"`
	// Error says why a value that is framed as Avro could not be decoded.
	Error string `json:"error,omitempty"`
}

// Read calls visit with each stored record, as the JSON of a [Record] that is valid during the
// call. A reply that the server cut short is an error.
func (c *Client) Read(ctx context.Context, stream string, o ReadOptions, visit func(line []byte) error) error {
	q := query{}.number("from", o.From).number("limit", o.Limit).flag("follow", o.Follow).flag("raw", o.Raw).text("transport", o.Transport)
	return c.lines(ctx, "/v1/streams/"+url.PathEscape(stream)+"/records"+q.String(), visit)
}

// RequestFilter picks requests. Its zero value picks them all.
type RequestFilter struct {
	Stream  string // a pattern
	Outcome string // one, or several joined by commas
}

func (f RequestFilter) query() query {
	return query{}.text("stream", f.Stream).text("outcome", f.Outcome)
}

// Requests returns up to limit recent requests, newest first. Zero leaves the limit to the server.
func (c *Client) Requests(ctx context.Context, filter RequestFilter, limit int) ([]*protocol.Report, error) {
	return call[[]*protocol.Report](ctx, c, http.MethodGet, "/v1/requests"+filter.query().number("limit", int64(limit)).String(), nil)
}

// Request returns a request's state and timeline, after waiting up to wait for its deliveries.
func (c *Client) Request(ctx context.Context, id protocol.ID, wait time.Duration) (*protocol.Report, error) {
	return call[*protocol.Report](ctx, c, http.MethodGet, "/v1/requests/"+id.String()+query{}.duration("wait", wait).String(), nil)
}

// Watch calls visit as each request is answered or delivered, until ctx ends or visit fails. If
// it falls behind, visit gets a nil report and the number missed. It returns nil when the server
// stops.
func (c *Client) Watch(ctx context.Context, filter RequestFilter, visit func(report *protocol.Report, missed int) error) error {
	name := ""
	return c.lines(ctx, "/v1/watch"+filter.query().String(), func(line []byte) error {
		data, ok := bytes.CutPrefix(line, []byte("data: "))
		if !ok {
			name = string(line)
			return nil
		}
		var event struct {
			protocol.Report
			Missed int `json:"missed"`
		}
		if err := json.Unmarshal(data, &event); err != nil {
			return fmt.Errorf("reading an event: %w", err)
		}
		switch name {
		case "event: missed":
			return visit(nil, event.Missed)
		case "event: unanswered":
			c.options.OnUnanswered(event.Unanswered)
			return nil
		}
		return visit(&event.Report, 0)
	})
}

// lines calls visit with each whole line of a reply.
func (c *Client) lines(ctx context.Context, path string, visit func(line []byte) error) error {
	reply, err := c.open(ctx, http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	defer reply.Close()
	scanner := bufio.NewScanner(reply)
	scanner.Buffer(make([]byte, 64<<10), math.MaxInt32)
	scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if atEOF && len(data) > 0 && bytes.IndexByte(data, '\n') < 0 {
			return 0, nil, io.ErrUnexpectedEOF
		}
		return bufio.ScanLines(data, false)
	})
	for scanner.Scan() {
		if err := visit(scanner.Bytes()); err != nil {
			return err
		}
	}
	if errors.Is(scanner.Err(), io.ErrUnexpectedEOF) {
		return fmt.Errorf("the server cut its reply short, and its log says why: %w", scanner.Err())
	}
	return scanner.Err()
}
