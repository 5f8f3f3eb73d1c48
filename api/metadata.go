package api

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"headgate/internal/nearmiss"
	"headgate/protocol"
)

const (
	headerPrefix     = "Headgate-"
	metaHeaderPrefix = "Headgate-Meta-"
	metaParamPrefix  = "meta."

	maxMetaItems  = 64
	maxMetaName   = 128
	maxFieldBytes = 1024 // of a path, a schema's name or an idempotency key
)

// field is one piece of metadata, as a header and as a query parameter.
type field struct {
	header, param string
	set           func(r *protocol.Request, value string) error
}

var fields = [...]field{
	{"Headgate-Ack", "ack", func(r *protocol.Request, v string) error { return r.Ack.UnmarshalText([]byte(v)) }},
	{"Headgate-Key-Path", "key_path", setKeyPaths},
	{"Headgate-Key", "key", setKey},
	{"Headgate-Stream", "stream", func(r *protocol.Request, v string) error { return setText(&r.Stream, v) }},
	{"Idempotency-Key", "idempotency_key", func(r *protocol.Request, v string) error { return setText(&r.IdempotencyKey, v) }},
	{"Headgate-Timestamp-Path", "timestamp_path", func(r *protocol.Request, v string) error { return setText(&r.TimestampPath, v) }},
	{"Headgate-Schema", "schema", func(r *protocol.Request, v string) error { return setText(&r.Schema, v) }},
	{"Headgate-Validation", "validation", func(r *protocol.Request, v string) error { return r.Validation.UnmarshalText([]byte(v)) }},
	{"Headgate-Encoding", "encoding", func(r *protocol.Request, v string) error { return r.Encoding.UnmarshalText([]byte(v)) }},
	{"Headgate-On-Invalid", "on_invalid", func(r *protocol.Request, v string) error { return r.OnInvalid.UnmarshalText([]byte(v)) }},
	{"Headgate-Envelope", "envelope", func(r *protocol.Request, v string) error { return r.Envelope.UnmarshalText([]byte(v)) }},
	{"Headgate-Timeout", "timeout", setTimeout},
	{"Headgate-Preview", "preview", setPreview},
}

func setText(into *string, value string) error {
	if len(value) > maxFieldBytes {
		return fmt.Errorf("it is longer than %d bytes", maxFieldBytes)
	}
	*into = value
	return nil
}

func setKey(r *protocol.Request, value string) error {
	r.Key = []byte(value)
	return nil
}

func setKeyPaths(r *protocol.Request, value string) error {
	if err := setText(&value, value); err != nil {
		return err
	}
	r.KeyPaths = strings.Split(value, ",")
	for i, path := range r.KeyPaths {
		if r.KeyPaths[i] = strings.TrimSpace(path); r.KeyPaths[i] == "" {
			return errors.New("one of its paths is empty")
		}
	}
	return nil
}

func setTimeout(r *protocol.Request, value string) (err error) {
	if r.Timeout, err = time.ParseDuration(value); err != nil || r.Timeout <= 0 {
		return fmt.Errorf("%.64q is not a positive duration such as 500ms or 10s", value)
	}
	return nil
}

func setPreview(r *protocol.Request, value string) (err error) {
	if !r.DryRun {
		return errors.New("only /v1/validate gives a preview")
	}
	if r.Preview, err = strconv.ParseBool(value); err != nil {
		return fmt.Errorf("%.64q is not true or false", value)
	}
	return nil
}

// metadataReader fills a request from headers and parameters.
type metadataReader struct {
	request *protocol.Request
	given   [len(fields)]string
	meta    []protocol.Header
}

// readMetadata lays what the sender says over the request's defaults.
func (d *Door) readMetadata(from *http.Request, r *protocol.Request) *Refusal {
	defaultPaths, defaultTimeout := r.KeyPaths, r.Timeout
	r.KeyPaths = nil
	m := metadataReader{request: r}
	if refusal := m.readHeaders(from.Header); refusal != nil {
		return refusal
	}
	if from.URL.RawQuery != "" {
		if refusal := m.readQuery(from.URL.RawQuery); refusal != nil {
			return refusal
		}
	}
	if r.Key == nil && r.KeyPaths == nil {
		r.KeyPaths = defaultPaths
	} else if r.Key != nil && r.KeyPaths != nil {
		return refuse(codeBadMetadata, "give a literal key or a key path, not both")
	}
	if most := time.Duration(d.limits.MaxTimeout); r.Timeout > most && r.Timeout != defaultTimeout {
		return refuse(codeBadMetadata, "the timeout is longer than %s (limits.max_timeout)", most)
	}
	r.Meta = mergeMeta(m.meta, r.Meta)
	PassTrace(from.Header, r)
	return nil
}

func (m *metadataReader) readHeaders(h http.Header) *Refusal {
	for name, values := range h {
		if !strings.HasPrefix(name, headerPrefix) && name != "Idempotency-Key" {
			continue
		}
		for _, value := range values {
			if refusal := m.read("header", name, value, metaHeaderPrefix); refusal != nil {
				return refusal
			}
		}
	}
	return nil
}

// readQuery does without url.Values, whose map would cost more than all the rest.
func (m *metadataReader) readQuery(query string) *Refusal {
	for pair := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(pair, "=")
		name, nameErr := url.QueryUnescape(name)
		value, valueErr := url.QueryUnescape(value)
		if err := cmp.Or(nameErr, valueErr); err != nil {
			return refuse(codeBadMetadata, "the query cannot be read: %v", err)
		}
		if pair == "" || name == "token" {
			continue
		}
		if refusal := m.read("parameter", name, value, metaParamPrefix); refusal != nil {
			return refusal
		}
	}
	return nil
}

func (m *metadataReader) read(kind, name, value, metaPrefix string) *Refusal {
	var err error
	if meta, ok := strings.CutPrefix(name, metaPrefix); ok {
		err = m.addMeta(strings.ToLower(meta), value)
	} else if i := slices.IndexFunc(fields[:], func(f field) bool { return f.name(kind) == name }); i >= 0 {
		err = m.set(i, value)
	} else {
		var known []string
		for _, f := range fields {
			known = append(known, f.name(kind))
		}
		return refuse(codeUnknownMetadata, "unknown %s %.64q; %s; free metadata goes in %sNAME", kind, name, nearmiss.Hint(name, known), metaPrefix)
	}
	if err != nil {
		return refuse(codeBadMetadata, "the %s %.150s: %v", kind, name, err)
	}
	return nil
}

func (f *field) name(kind string) string {
	if kind == "header" {
		return f.header
	}
	return f.param
}

var errTwice = errors.New("it is given twice, with different values")

func (m *metadataReader) set(i int, value string) error {
	if value == "" {
		return errors.New("it is empty")
	}
	if m.given[i] != "" && m.given[i] != value {
		return errTwice
	}
	m.given[i] = value
	return fields[i].set(m.request, value)
}

func (m *metadataReader) addMeta(name, value string) error {
	if i := indexMeta(m.meta, name); i >= 0 {
		if m.meta[i].Value != value {
			return errTwice
		}
		return nil
	}
	if len(m.meta) == maxMetaItems {
		return fmt.Errorf("a request may have %d items of free metadata", maxMetaItems)
	}
	m.meta = append(m.meta, protocol.Header{Name: name, Value: value})
	return checkMeta(name, value)
}

func checkMeta(name, value string) error {
	switch {
	case name == "" || len(name) > maxMetaName || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' }):
		return fmt.Errorf("a name must be 1 to %d printable ASCII characters without spaces", maxMetaName)
	case strings.HasPrefix(name, "headgate-"):
		return errors.New("names that start with headgate- are the server's own")
	case !utf8.ValidString(value):
		return errors.New("the value is not UTF-8")
	}
	return nil
}

func indexMeta(meta []protocol.Header, name string) int {
	return slices.IndexFunc(meta, func(h protocol.Header) bool { return h.Name == name })
}

// mergeMeta adds to own the defaults that it does not name, and sorts by name. The result has no
// spare capacity, so that requests can share it and still append.
func mergeMeta(own, defaults []protocol.Header) []protocol.Header {
	if len(own) == 0 {
		return defaults
	}
	for _, h := range defaults {
		if indexMeta(own, h.Name) < 0 {
			own = append(own, h)
		}
	}
	slices.SortFunc(own, func(a, b protocol.Header) int { return strings.Compare(a.Name, b.Name) })
	return slices.Clip(own)
}

var traceparent = regexp.MustCompile(`^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}(-[!-~]{0,64})?$`)

// PassTrace adds a call's W3C trace context to a request's free metadata. A malformed one is
// ignored, as that standard asks: a proxy may have added it.
func PassTrace(h http.Header, r *protocol.Request) {
	parent := first(h, "Traceparent")
	if parent == "" || !traceparent.MatchString(parent) {
		return
	}
	trace := []protocol.Header{{Name: "traceparent", Value: parent}}
	if state := strings.Join(h["Tracestate"], ","); state != "" && len(state) <= 512 && utf8.ValidString(state) {
		trace = append(trace, protocol.Header{Name: "tracestate", Value: state})
	}
	r.Meta = mergeMeta(trace, r.Meta)
}
