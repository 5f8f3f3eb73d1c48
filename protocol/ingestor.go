package protocol

import (
	"context"
	"encoding/json"
)

// DefaultIngestor names the ingestor that takes what no required one joins.
const DefaultIngestor = "default"

// IngestorSpec declares an ingestor, in the config file or through the API.
type IngestorSpec struct {
	Name    string  `json:"name"`
	Kind    string  `json:"kind,omitempty"`    // an [IngestorKind], for logic written in Go
	Options Options `json:"options,omitempty"` // for Kind
	Match   Match   `json:"match,omitzero"`
	// Required is true unless set. An ingestor that is not required is a tap: it can fail no
	// request, and its failures become dead letters.
	Required *bool   `json:"required,omitempty"`
	Format   *Format `json:"format,omitempty"` // Avro unless set
	// AllowUnchecked lets a sender choose a format other than Avro for a stream with a schema.
	AllowUnchecked bool       `json:"allow_unchecked,omitempty"`
	Schema         string     `json:"schema,omitempty"`
	Key            Paths      `json:"key,omitempty"`
	Transport      string     `json:"transport,omitempty"`   // "kafka" if there is one, else "local"
	Destination    string     `json:"destination,omitempty"` // the stream's name unless set
	Steps          []StepSpec `json:"steps,omitempty"`
}

// IsRequired reports whether the ingestor can fail a request.
func (s *IngestorSpec) IsRequired() bool { return s.Required == nil || *s.Required }

// IngestorInfo is a running ingestor's spec, and where that came from.
type IngestorInfo struct {
	IngestorSpec
	Source string `json:"source"` // "built-in", "config" or "catalog"
}

// Match picks requests by their metadata. Its values are patterns in which "*" stands for any
// run of characters and "?" for one. The zero Match picks every request.
type Match struct {
	Stream string            `json:"stream,omitempty"`
	Meta   map[string]string `json:"meta,omitempty"`
}

// Matches reports whether the rule picks m.
func (r *Match) Matches(m *Metadata) bool {
	if r.Stream != "" && !Glob(r.Stream, m.Stream) {
		return false
	}
	for name, pattern := range r.Meta {
		if value, ok := m.Get(name); !ok || !Glob(pattern, value) {
			return false
		}
	}
	return true
}

// Glob reports whether text fits pattern, in which "*" is any run of bytes and "?" is one.
// Unlike path.Match it gives "/", "[" and "\" no meaning, since metadata values may hold them.
func Glob(pattern, text string) bool {
	p, t, star, resume := 0, 0, -1, 0
	for t < len(text) {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			star, resume = p, t
			p++
		case p < len(pattern) && (pattern[p] == '?' || pattern[p] == text[t]):
			p++
			t++
		case star >= 0:
			resume++
			p, t = star+1, resume
		default:
			return false
		}
	}
	for p < len(pattern) && pattern[p] == '*' {
		p++
	}
	return p == len(pattern)
}

// Paths is a list of dotted paths. In JSON, a list of one may be written as a string.
type Paths []string

// UnmarshalJSON reads a string or a list of strings.
func (p *Paths) UnmarshalJSON(text []byte) error {
	if len(text) > 0 && text[0] == '"' {
		*p = Paths{""}
		return json.Unmarshal(text, &(*p)[0])
	}
	return json.Unmarshal(text, (*[]string)(p))
}

// IngestorKind makes an ingestor's own logic from its options.
type IngestorKind func(env Env, options Options) (Ingestor, error)

// Ingestor is logic added to what a spec declares. It runs under a supervised actor, for many
// requests at once. A panic fails the request in hand and no other.
type Ingestor interface {
	// Join says whether to take a request that the spec's match rule has picked.
	Join(m *Metadata) bool
	// Validate runs before the spec's steps and schema. It marks invalid events with
	// [Event.Fail], and may replace their fields: the slice is its own, though the bytes are not.
	// An error means that it could not decide, and fails the request as unavailable.
	Validate(ctx context.Context, m *Metadata, events []Event) error
}
