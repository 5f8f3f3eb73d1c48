// Package client calls a Headgate server over HTTP.
//
// [Client.Send] retries a batch under one idempotency key, so that it is written once however
// often it is sent. A [Batcher] gathers single records into such batches.
package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"headgate/protocol"
)

// Options configures a [Client]. The zero value suits a server without tokens.
type Options struct {
	Token string
	// TLS is for an https address. Nil trusts the system's authorities.
	TLS *tls.Config
	// HTTPClient replaces the default, which uses TLS and follows no redirects.
	HTTPClient *http.Client
	// RetryFor bounds the time in which Send starts new attempts. Zero means one minute, and a
	// negative value no retries.
	RetryFor time.Duration
	// OnRetry, if set, is told why an attempt failed, and how long the next one waits.
	OnRetry func(err error, wait time.Duration)
	// OnUnanswered, if set, is given the nodes of a cluster that a reply does not cover. During a
	// watch it is called at each change, with none once all are back.
	OnUnanswered func(nodes []string)
}

// Client is safe for use by many goroutines.
type Client struct {
	base    string
	options Options
}

// New returns a client of the server at an address such as "http://127.0.0.1:8080".
func New(address string, options Options) (*Client, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.RawQuery != "" {
		return nil, fmt.Errorf("the server's address must be a URL such as http://127.0.0.1:8080, with no query")
	}
	options.RetryFor = cmp.Or(options.RetryFor, time.Minute)
	if options.OnUnanswered == nil {
		options.OnUnanswered = func([]string) {}
	}
	if options.HTTPClient == nil {
		options.HTTPClient = &http.Client{
			Transport: &http.Transport{
				Proxy:               http.ProxyFromEnvironment,
				DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
				TLSClientConfig:     options.TLS,
				MaxIdleConnsPerHost: 64,
				IdleConnTimeout:     time.Minute,
				TLSHandshakeTimeout: 10 * time.Second,
			},
			// A redirect would turn a POST into a GET, whose 200 would pass for an ack.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		}
	}
	return &Client{strings.TrimRight(address, "/"), options}, nil
}

// Error is a reply whose status is not 2xx.
type Error struct {
	Status     int
	Problems   []protocol.Problem
	RetryAfter time.Duration
}

func (e *Error) Error() string {
	if len(e.Problems) == 0 {
		return fmt.Sprintf("the server answered %d %s", e.Status, http.StatusText(e.Status))
	}
	text := e.Problems[0].Error()
	if record := e.Problems[0].Record; record != nil {
		text = fmt.Sprintf("record %d: %s", *record, text)
	}
	if more := len(e.Problems) - 1; more > 0 {
		text += fmt.Sprintf(" (and %d more)", more)
	}
	return text
}

// Unwrap returns the problems, so that [protocol.AsProblem] finds the first.
func (e *Error) Unwrap() []error {
	errs := make([]error, len(e.Problems))
	for i := range e.Problems {
		errs[i] = &e.Problems[i]
	}
	return errs
}

// errorOf reads the error shape of /v1, or that of /registry.
func errorOf(response *http.Response, text []byte) *Error {
	var body struct {
		Errors  []protocol.Problem `json:"errors"`
		Code    int                `json:"error_code"`
		Message string             `json:"message"`
	}
	if json.Unmarshal(text, &body) == nil && body.Errors == nil && body.Message != "" {
		body.Errors = []protocol.Problem{{Code: strconv.Itoa(body.Code), Message: body.Message}}
	}
	e := &Error{Status: response.StatusCode, Problems: body.Errors}
	if seconds, err := strconv.Atoi(response.Header.Get("Retry-After")); err == nil {
		e.RetryAfter = time.Duration(seconds) * time.Second
	}
	return e
}

// Do makes any call, once. The path may have a query. A body that is not nil is sent as JSON, or
// as it is if it is a []byte. A 2xx reply is decoded into a non-nil into; another is an [*Error].
func (c *Client) Do(ctx context.Context, method, path string, body, into any) error {
	text, ok := body.([]byte)
	if !ok && body != nil {
		var err error
		if text, err = json.Marshal(body); err != nil {
			return err
		}
	}
	reply, err := c.open(ctx, method, path, text)
	if err != nil {
		return err
	}
	defer reply.Close()
	if text, err = io.ReadAll(reply); err != nil || into == nil {
		return err
	}
	if err := json.Unmarshal(text, into); err != nil {
		return fmt.Errorf("the reply to %s %s is not Headgate's: %w", method, path, err)
	}
	return nil
}

// open returns the body of a 2xx reply.
func (c *Client) open(ctx context.Context, method, path string, body []byte) (io.ReadCloser, error) {
	response, err := c.roundTrip(ctx, method, path, http.Header{"Content-Type": {"application/json"}}, body)
	if err != nil {
		return nil, err
	}
	if response.StatusCode/100 == 2 {
		return response.Body, nil
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, 1<<20)) // the status alone is an answer
	return nil, errorOf(response, text)
}

func (c *Client) roundTrip(ctx context.Context, method, path string, header http.Header, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = header
	if c.options.Token != "" {
		header.Set("Authorization", "Bearer "+c.options.Token)
	}
	response, err := c.options.HTTPClient.Do(request)
	// A watch names them in its events as well.
	if err == nil && response.Header.Get("Content-Type") != "text/event-stream" {
		if nodes := response.Header.Get("Headgate-Unanswered"); nodes != "" {
			c.options.OnUnanswered(strings.Split(nodes, ", "))
		}
	}
	return response, err
}

func call[T any](ctx context.Context, c *Client, method, path string, body any) (T, error) {
	var reply T
	err := c.Do(ctx, method, path, body, &reply)
	return reply, err
}

// query builds a query string from what is not a zero value.
type query url.Values

func (q query) text(name, value string) query {
	if value != "" {
		q[name] = []string{value}
	}
	return q
}

func (q query) flag(name string, on bool) query {
	if on {
		q.text(name, "true")
	}
	return q
}

func (q query) number(name string, n int64) query {
	if n != 0 {
		q.text(name, strconv.FormatInt(n, 10))
	}
	return q
}

func (q query) duration(name string, d time.Duration) query {
	if d != 0 {
		q.text(name, d.String())
	}
	return q
}

func (q query) String() string {
	if len(q) == 0 {
		return ""
	}
	return "?" + url.Values(q).Encode()
}
