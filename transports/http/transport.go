// Package http is the transport that posts records to a user's own service, as batches of NDJSON.
// With it an ingestor can be written in any language.
package http

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"golang.org/x/net/http/httpguts"

	"headgate/internal/tlsconf"
	"headgate/protocol"
)

type options struct {
	URL         string            `json:"url"`
	ValidateURL string            `json:"validate_url"`
	Headers     map[string]string `json:"headers"`
	TLS         *tlsconf.Client   `json:"tls"`
	Timeout     protocol.Duration `json:"timeout"`
	MaxRecords  int               `json:"max_records"`
	MaxBytes    protocol.Size     `json:"max_bytes"`
}

type transport struct {
	options
	client  *http.Client
	schemas protocol.Schemas
}

// New is the [protocol.TransportKind] called "http".
func New(env protocol.Env, raw protocol.Options) (protocol.Transport, error) {
	o := options{Timeout: protocol.Duration(10 * time.Second), MaxRecords: 1000, MaxBytes: 1 << 20}
	if err := raw.Decode(&o); err != nil {
		return nil, err
	}
	tls, err := o.TLS.Load(env)
	if err := errors.Join(err, o.check()); err != nil {
		return nil, err
	}
	return &transport{options: o, schemas: env.Schemas, client: &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: tls, ForceAttemptHTTP2: true,
			MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute,
			// Without pings, requests would go on joining a connection that has died.
			HTTP2: &http.HTTP2Config{SendPingTimeout: time.Duration(o.Timeout)},
		},
		// A redirect would take records and credentials to an address that nobody configured.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

func (o *options) check() error {
	errs := []error{o.checkURL("url", o.URL)}
	if o.ValidateURL != "" {
		errs = append(errs, o.checkURL("validate_url", o.ValidateURL))
	}
	for _, name := range slices.Sorted(maps.Keys(o.Headers)) {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(o.Headers[name]) {
			errs = append(errs, protocol.OptionError("headers."+name, "the name or the value has a character that HTTP forbids"))
		}
	}
	if o.Timeout <= 0 {
		errs = append(errs, protocol.OptionError("timeout", "must be more than zero"))
	}
	if o.MaxRecords <= 0 {
		errs = append(errs, protocol.OptionError("max_records", "must be at least 1"))
	}
	if o.MaxBytes <= 0 {
		errs = append(errs, protocol.OptionError("max_bytes", "must be at least 1"))
	}
	return errors.Join(errs...)
}

// checkURL does not quote the URL, which often holds a secret.
func (o *options) checkURL(path, text string) error {
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https":
		return protocol.OptionError(path, "must be a URL that starts with http:// or https://")
	case path == "url" && u.Scheme == "http" && o.TLS != nil:
		return protocol.OptionError(path, "must start with https://, since tls is set")
	}
	return nil
}

func (t *transport) Open(destination string) protocol.Sink {
	return &sink{transport: t, destination: destination, limit: t.MaxRecords}
}

// Probe asks whether each URL answers, and takes the credentials.
func (t *transport) Probe(ctx context.Context, _ []string) []error {
	var errs []error
	for _, address := range slices.Compact([]string{t.URL, t.ValidateURL}) {
		if address == "" {
			continue
		}
		reply, err := t.reach(ctx, address)
		if err == nil && (reply.status == http.StatusUnauthorized || reply.status == http.StatusForbidden || reply.status/100 == 3) {
			err = reply.err()
		}
		if err != nil {
			errs = append(errs, err)
		}
	}
	return errs
}

func (t *transport) Close() error {
	t.client.CloseIdleConnections()
	return nil
}
