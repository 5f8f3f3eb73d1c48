package api

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"headgate/api/peers"
	"headgate/protocol"
)

// Config is what a [Door] is made from.
type Config struct {
	Engine   Engine
	Gateways Gateways // nil for none
	Schemas  protocol.Schemas
	// Peers, if set, makes the door answer for the other nodes too. It needs Keys.
	Peers    *peers.Set
	Keys     Keys
	Tokens   []Token
	Defaults Defaults
	Limits   Limits
	// NoAuth lets a door without tokens answer under any host name, and not only a loopback one.
	NoAuth        bool
	Node, Version string
	Logger        *slog.Logger
	// TurnedAway, if set, is given the code of each call refused for its token, rate, host or
	// origin. The engine hears of none of these. It must not block.
	TurnedAway func(code string)
}

// Defaults is the metadata of a request whose sender does not give it. A token's defaults lie
// over the server's.
type Defaults struct {
	Stream        string               `json:"stream,omitempty"`
	Ack           *protocol.Ack        `json:"ack,omitempty"`
	Validation    *protocol.Validation `json:"validation,omitempty"`
	Encoding      *protocol.Encoding   `json:"encoding,omitempty"`
	OnInvalid     *protocol.OnInvalid  `json:"on_invalid,omitempty"`
	Envelope      *protocol.Envelope   `json:"envelope,omitempty"`
	KeyPath       protocol.Paths       `json:"key_path,omitempty"`
	TimestampPath string               `json:"timestamp_path,omitempty"`
	Schema        string               `json:"schema,omitempty"`
	Timeout       protocol.Duration    `json:"timeout,omitempty"`
	Meta          map[string]string    `json:"meta,omitempty"`
}

// Check returns every fault, each as a [protocol.Problem] whose Path is the field.
func (d Defaults) Check() error { return d.check("") }

func (d Defaults) check(prefix string) error {
	var errs []error
	if err := protocol.CheckStream(d.Stream); err != nil && d.Stream != "" {
		errs = append(errs, protocol.OptionError(prefix+"stream", "%v", err))
	}
	if d.Timeout < 0 {
		errs = append(errs, protocol.OptionError(prefix+"timeout", "must not be negative"))
	}
	if slices.Contains(d.KeyPath, "") {
		errs = append(errs, protocol.OptionError(prefix+"key_path", "a path is empty"))
	}
	for _, name := range slices.Sorted(maps.Keys(d.Meta)) {
		if err := checkMeta(strings.ToLower(name), d.Meta[name]); err != nil {
			errs = append(errs, protocol.OptionError(prefix+"meta."+name, "%v", err))
		}
	}
	return errors.Join(errs...)
}

// apply sets in r what d sets.
func (d Defaults) apply(r *protocol.Request) {
	override(&r.Ack, d.Ack)
	override(&r.Validation, d.Validation)
	override(&r.Encoding, d.Encoding)
	override(&r.OnInvalid, d.OnInvalid)
	override(&r.Envelope, d.Envelope)
	r.Stream = cmp.Or(d.Stream, r.Stream)
	r.TimestampPath = cmp.Or(d.TimestampPath, r.TimestampPath)
	r.Schema = cmp.Or(d.Schema, r.Schema)
	r.Timeout = cmp.Or(time.Duration(d.Timeout), r.Timeout)
	if len(d.KeyPath) > 0 {
		r.KeyPaths = slices.Clip(d.KeyPath)
	}
	var meta []protocol.Header
	for name, value := range d.Meta {
		meta = append(meta, protocol.Header{Name: strings.ToLower(name), Value: value})
	}
	r.Meta = mergeMeta(meta, r.Meta)
}

func override[T any](into, value *T) {
	if value != nil {
		*into = *value
	}
}

// Limits bounds what one sender or reader can ask of the server. A zero field takes its default.
type Limits struct {
	// MaxBody bounds a body, as sent and after decompression. The default is 16 MiB.
	MaxBody protocol.Size `json:"max_body_bytes,omitempty"`
	// MaxRecords bounds the records of one request. The default is 250,000.
	MaxRecords int `json:"max_records,omitempty"`
	// MaxHeader bounds a request's first line and headers. The default is 64 KiB.
	MaxHeader protocol.Size `json:"max_header_bytes,omitempty"`
	// MaxMeta bounds a request's literal key and free metadata together, since they are stored
	// with every record. The default is 8 KiB.
	MaxMeta protocol.Size `json:"max_meta_bytes,omitempty"`
	// MaxTimeout bounds the timeout or wait that a sender asks for. The default is 5 minutes.
	MaxTimeout protocol.Duration `json:"max_timeout,omitempty"`
	// ReadTimeout is how long a sender may take over its headers, and over each 4 KiB of a body.
	// A whole body may take 30 times as long. The default is 10 seconds.
	ReadTimeout protocol.Duration `json:"read_timeout,omitempty"`
	// WriteTimeout is how long a reader may leave a reply unread. The default is 30 seconds.
	WriteTimeout protocol.Duration `json:"write_timeout,omitempty"`
	// MaxReaders bounds the watches, waits and reads that are open at once. The default is 256.
	MaxReaders int `json:"max_readers,omitempty"`
}

// Check returns every fault, each as a [protocol.Problem] whose Path is the field.
func (l Limits) Check() error {
	var errs []error
	check := func(path string, value int64) {
		if value < 0 {
			errs = append(errs, protocol.OptionError(path, "must not be negative"))
		}
	}
	check("max_body_bytes", int64(l.MaxBody))
	check("max_records", int64(l.MaxRecords))
	check("max_header_bytes", int64(l.MaxHeader))
	check("max_meta_bytes", int64(l.MaxMeta))
	check("max_timeout", int64(l.MaxTimeout))
	check("read_timeout", int64(l.ReadTimeout))
	check("write_timeout", int64(l.WriteTimeout))
	check("max_readers", int64(l.MaxReaders))
	if l.MaxBody > 1<<30 {
		errs = append(errs, protocol.OptionError("max_body_bytes", "must be at most 1GiB, since a body is held in memory"))
	}
	return errors.Join(errs...)
}

func (l Limits) withDefaults() Limits {
	return Limits{
		MaxBody:      cmp.Or(l.MaxBody, 16<<20),
		MaxRecords:   cmp.Or(l.MaxRecords, 250_000),
		MaxHeader:    cmp.Or(l.MaxHeader, 64<<10),
		MaxMeta:      cmp.Or(l.MaxMeta, 8<<10),
		MaxTimeout:   cmp.Or(l.MaxTimeout, protocol.Duration(5*time.Minute)),
		ReadTimeout:  cmp.Or(l.ReadTimeout, protocol.Duration(10*time.Second)),
		WriteTimeout: cmp.Or(l.WriteTimeout, protocol.Duration(30*time.Second)),
		MaxReaders:   cmp.Or(l.MaxReaders, 256),
	}
}
