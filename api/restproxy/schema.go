package restproxy

import (
	"bytes"
	"context"
	"slices"
	"strconv"
	"sync"

	"headgate/api"
	"headgate/internal/jsonscan"
	"headgate/protocol"
	"headgate/schemas"
	"headgate/schemas/avro"
)

// side tells a record's key from its value.
type side uint8

const (
	keySide side = iota
	valueSide
)

func (s side) String() string { return [...]string{"key", "value"}[s] }

// The ways to name a subject after a schema.
const (
	topicName       = "TOPIC_NAME"
	recordName      = "RECORD_NAME"
	topicRecordName = "TOPIC_RECORD_NAME"
)

// schemaChoice is how a sender names a schema. The zero value is the latest of the topic's.
type schemaChoice struct {
	subject, strategy []byte
	id, version       int32
	text              []byte // as it was written: a JSON string
}

func (a *schemaChoice) equal(b *schemaChoice) bool {
	return a.id == b.id && a.version == b.version &&
		bytes.Equal(a.subject, b.subject) && bytes.Equal(a.strategy, b.strategy) && bytes.Equal(a.text, b.text)
}

// exact reports whether the choice names a schema, and not just a place in a subject.
func (a *schemaChoice) exact() bool { return a.id != 0 || a.text != nil }

func (a *schemaChoice) byRecordName() bool {
	return a.strategy != nil && string(a.strategy) != topicName
}

// version is one version of a subject.
type version struct {
	protocol.SchemaRef

	name    string // "subject@version"
	members string // that describe it in a version 3 report
}

func versionOf(ref protocol.SchemaRef) *version {
	members := jsonscan.AppendString(append(make([]byte, 0, 128), `,"subject":`...), ref.Subject)
	members = appendInt(appendInt(members, `,"schema_id":`, ref.ID), `,"schema_version":`, ref.Version)
	return &version{ref, ref.Subject + "@" + strconv.Itoa(ref.Version), string(members)}
}

type recentSchema struct {
	choice  schemaChoice
	version *version
	failure *failure
	set     bool
}

// schemaFor finds the version that a choice names. It returns neither that nor a failure for a
// value that names nothing, when the topic's subject has no schema: an ingestor may have its own.
func (c *call) schemaFor(s side, choice *schemaChoice) (*version, *failure) {
	recent := &c.recent[s]
	if !recent.set || !recent.choice.equal(choice) {
		ctx := c.http.Request.Context()
		if choice.exact() {
			recent.version, recent.failure = c.exactSchema(ctx, s, choice)
		} else {
			recent.version, recent.failure = c.schemaInSubject(ctx, s, choice)
		}
		recent.choice, recent.set = *choice, true
	}
	return recent.version, recent.failure
}

func (c *call) maySee(subject string) *failure {
	if c.caller.Sees(schemas.StreamOf(subject)) {
		return nil
	}
	return failf(unauthorized, "forbidden", "the token %q may not use the subject %.300q", c.caller.Name(), subject)
}

// subjectOf returns the subject that a choice names. The type is needed only by some strategies.
func (c *call) subjectOf(s side, choice *schemaChoice, root *avro.Type) (string, *failure) {
	var subject string
	switch {
	case choice.subject != nil:
		subject = string(choice.subject)
	case !choice.byRecordName():
		return c.topic + "-" + s.String(), nil
	case root == nil || root.Kind != avro.Record:
		return "", malformedf(badRequest, "the %s's subject_name_strategy %s needs the schema or schema_id of an Avro record", s, choice.strategy)
	case string(choice.strategy) == recordName:
		subject = root.Name
	default:
		subject = c.topic + "-" + root.Name
	}
	return subject, c.maySee(subject)
}

func (c *call) schemaInSubject(ctx context.Context, s side, choice *schemaChoice) (*version, *failure) {
	name, f := c.subjectOf(s, choice, nil)
	if f != nil {
		return nil, f
	}
	switch {
	case choice.version != 0:
		name += "@" + strconv.Itoa(int(choice.version))
	case choice.subject != nil:
		name += "@latest" // or an @ of the sender's would name a subject other than the one checked
	case s == valueSide:
		if has, _ := c.Registry.Has(ctx, name); !has { // the engine reports an outage
			return nil, nil
		}
	}
	ref, err := c.Registry.Resolve(ctx, name)
	if err != nil {
		return nil, registryFailure(err)
	}
	return versionOf(ref), nil
}

// exactSchema finds the version that has an id or a text. A cached answer is checked against the
// registry's memory, in case the version has been deleted.
func (c *call) exactSchema(ctx context.Context, s side, choice *schemaChoice) (*version, *failure) {
	if v := c.known.get(c.topic, s, choice); v != nil {
		if now, err := c.Registry.Resolve(ctx, v.name); err == nil && now.ID == v.ID {
			if choice.subject == nil && !choice.byRecordName() {
				return v, nil
			}
			return v, c.maySee(v.Subject) // another caller may have looked it up
		}
	}
	ctx, cancel := context.WithTimeout(ctx, protocol.DefaultTimeout)
	defer cancel()
	find := c.findByID
	if choice.text != nil {
		find = c.findByText
	}
	ref, f := find(ctx, s, *choice)
	if f != nil {
		return nil, f
	}
	v := versionOf(ref)
	c.known.put(c.topic, s, choice, v)
	return v, nil
}

func (c *call) findByID(ctx context.Context, s side, choice schemaChoice) (none protocol.SchemaRef, _ *failure) {
	found, err := c.Registry.Candidates(ctx, "", int(choice.id))
	if err != nil {
		return none, registryFailure(err)
	}
	uses, err := c.Registry.Directory().Uses(ctx, int(choice.id), false)
	if err != nil {
		return none, registryFailure(err)
	}
	// A subject that is named after the record would tell that name.
	if choice.byRecordName() && !slices.ContainsFunc(uses, func(use protocol.SchemaRef) bool { return c.maySee(use.Subject) == nil }) {
		return none, failf(registryRefused, protocol.CodeNoSchema, "the schema with the id %d is not a version of any subject that the token may use", choice.id)
	}
	subject, f := c.subjectOf(s, &choice, found[0].Schema.Root())
	if f != nil {
		return none, f
	}
	if i := slices.IndexFunc(uses, func(use protocol.SchemaRef) bool { return use.Subject == subject }); i >= 0 {
		return uses[i], nil
	}
	return none, failf(registryRefused, protocol.CodeNoSchema, "the schema with the id %d is not a version of the subject %.300q", choice.id, subject)
}

func (c *call) findByText(ctx context.Context, s side, choice schemaChoice) (none protocol.SchemaRef, _ *failure) {
	text := string(unquote(choice.text))
	parsed, err := avro.ParseLenient(text)
	if err != nil {
		return none, failf(invalidSchema, schemas.CodeInvalidSchema, "the %s's schema is not valid: %v", s, err)
	}
	subject, f := c.subjectOf(s, &choice, parsed.Root())
	if f != nil {
		return none, f
	}
	entry, err := c.Registry.Directory().Lookup(ctx, subject, schemas.Definition{Text: text}, false)
	ref := entry.SchemaRef
	if schemas.IsNotFound(err) {
		if refusal := c.caller.May(api.CanAdmin, schemas.StreamOf(subject)); refusal != nil {
			return none, failf(unauthorized, refusal.Code, "the %s's schema is not yet a version of the subject %.300q, and to register it %s", s, subject, refusal.Message)
		}
		ref, err = c.Registry.Register(ctx, subject, text)
	}
	if err != nil {
		return none, registryFailure(err)
	}
	return ref, nil
}

// schemaCache remembers which version an id or a text stands for, since clients repeat one with
// every request, and asking the registry may take a round trip.
type schemaCache struct {
	mu       sync.RWMutex
	versions map[cacheKey]*version
	bytes    int
}

type cacheKey struct {
	topic, subject, strategy, text string
	id                             int32
	side                           side
}

func (k *schemaCache) get(topic string, s side, a *schemaChoice) *version {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.versions[cacheKey{topic, string(a.subject), string(a.strategy), string(a.text), a.id, s}] // copies nothing
}

// put starts afresh when the cache is full. Only a sender that varies its texts gets it there.
func (k *schemaCache) put(topic string, s side, a *schemaChoice, v *version) {
	const capacity, overhead = 16 << 20, 1 << 10
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.versions == nil || k.bytes > capacity {
		k.versions, k.bytes = map[cacheKey]*version{}, 0
	}
	k.versions[cacheKey{topic, string(a.subject), string(a.strategy), string(a.text), a.id, s}] = v
	k.bytes += len(a.text) + overhead
}
