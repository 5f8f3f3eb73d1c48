package hydra

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"headgate/api"
	"headgate/protocol"
	"headgate/schemas"
)

// The kinds of the catalog's notes, which hold what clients have said of their streams.
const (
	streamNote = "hydra-stream"
	topicNote  = "hydra-topic"
)

const (
	maxNoteBytes  = 64 << 10
	maxPartitions = 1000
)

// description is what both of Hydra's APIs say of a stream. Apart from its type, it is only kept.
type description struct {
	Subject            string    `json:"subject"`
	StreamType         string    `json:"streamType"`
	Deprecated         bool      `json:"deprecated"`
	DataClassification string    `json:"dataClassification"`
	Notes              string    `json:"notes,omitempty"`
	NotificationURL    string    `json:"notificationUrl,omitempty"`
	CreatedDate        time.Time `json:"createdDate"`
}

// decode reads the body of a call that creates a stream.
func (c *call) decode(into any) error {
	text, err := c.readAsAdmin()
	if err != nil {
		return err
	}
	err = json.Unmarshal([]byte(text), into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return badRequest("Field `%s` cannot be a JSON %.40s", wrong.Field[strings.LastIndexByte(wrong.Field, '.')+1:], wrong.Value)
	} else if ok {
		return badRequest("the body must be a JSON object, not a JSON %.40s", wrong.Value)
	} else if err != nil {
		return badRequest("the body is not JSON: %v", err)
	}
	return nil
}

// requireFields names all the fields that are not given.
func requireFields(given map[string]bool) error {
	maps.DeleteFunc(given, func(_ string, present bool) bool { return present })
	if len(given) == 0 {
		return nil
	}
	return badRequest("the body needs `%s`", strings.Join(slices.Sorted(maps.Keys(given)), "`, `"))
}

// layoutOf takes the types of stream, each with whether its topic is compacted.
func layoutOf(streamType string, types map[string]bool) (protocol.Layout, error) {
	compacted, known := types[streamType]
	if !known {
		return protocol.Layout{}, badRequest("Field `streamType` must be one of %s, not %.64q", strings.Join(slices.Sorted(maps.Keys(types)), ", "), streamType)
	}
	return protocol.Layout{Compacted: compacted}, nil
}

// creation is a stream to be made, or changed.
type creation struct {
	*description
	key, value string // schemas; there may be no key
	layout     protocol.Layout
	kind       string // of the note
	note       any    // holds the description
}

// create checks all that it can before it changes anything. Each change is safe to repeat, so a
// call that an outage cuts short is mended by the next. It returns the value schema's id.
func (c *call) create(s creation) (int, error) {
	ctx := c.gin.Request.Context()
	if err := protocol.CheckStream(s.Subject); err != nil {
		return 0, badRequest("the topic: %v", err)
	}
	if err := c.may(api.CanAdmin, s.Subject); err != nil {
		return 0, err
	}
	if c.Catalog == nil {
		return 0, protocol.Problemf(protocol.CodeConflict, "the catalog is off, so there is nowhere to keep a stream's description: register its schemas instead")
	}
	var earlier description
	if json.Unmarshal([]byte(c.Catalog.Notes(s.kind)[s.Subject]), &earlier) != nil {
		earlier.CreatedDate = time.Now().UTC().Truncate(time.Second)
	}
	s.CreatedDate = earlier.CreatedDate
	note, err := json.Marshal(s.note)
	if err != nil || len(note) > maxNoteBytes {
		return 0, badRequest("apart from its schemas, a stream's description may take %s", protocol.Size(maxNoteBytes))
	}
	if err := c.checkSchemas(s); err != nil {
		return 0, err
	}

	// The topic comes first: once there is a schema, a record would create it uncompacted.
	if c.Topics != nil {
		if err := c.Topics.Provision(ctx, s.Subject, s.layout); err != nil {
			return 0, err
		}
	}
	if s.key != "" {
		if _, err := c.Registry.Register(ctx, s.Subject+"-key", s.key); err != nil {
			return 0, schemaRefusal(err)
		}
	}
	ref, err := c.Registry.Register(ctx, s.Subject+"-value", s.value)
	if err != nil {
		return 0, schemaRefusal(err)
	}
	return ref.ID, c.Catalog.SetNote(ctx, s.kind, s.Subject, string(note))
}

func (c *call) checkSchemas(s creation) error {
	ctx, directory := c.gin.Request.Context(), c.Registry.Directory()
	value := schemas.Definition{Text: s.value}
	_, err := directory.Lookup(ctx, s.Subject+"-value", value, false)
	if schemas.IsNotFound(err) {
		var breaks []string
		if breaks, err = directory.Check(ctx, s.Subject+"-value", schemas.AllVersions, value); len(breaks) > 0 {
			return badRequest("the value schema is not compatible with the earlier ones: %s", strings.Join(breaks, "; "))
		}
	}
	if err != nil && !schemas.IsNotFound(err) {
		return err
	}
	if s.key == "" {
		return nil
	}
	if _, err := directory.Versions(ctx, s.Subject+"-key", false); schemas.IsNotFound(err) {
		return nil
	}
	if _, err = directory.Lookup(ctx, s.Subject+"-key", schemas.Definition{Text: s.key}, false); schemas.IsNotFound(err) {
		return badRequest("the key schema cannot change: a key holds its schema's id, so every key would become another")
	}
	return err
}

// described returns a kind of description for each stream that the caller sees, in order of name:
// or for the one in the path, if it has one. It also returns the latest schemas, by subject.
func described[T any](c *call, kind string) (list []T, latest map[string]*schemaVersion, _ error) {
	name := c.gin.Param("name")
	if err := c.may(api.CanRead, name); err != nil {
		return nil, nil, err
	}
	list, latest = []T{}, map[string]*schemaVersion{}
	if c.Catalog == nil {
		return list, latest, nil
	}
	if err := c.latest(func(subject string, v *schemaVersion) { latest[subject] = v }); err != nil {
		return nil, nil, err
	}
	notes := c.Catalog.Notes(kind)
	for _, stream := range slices.Sorted(maps.Keys(notes)) {
		if latest[stream+"-value"] == nil || name != "" && name != stream {
			continue
		}
		var item T
		if err := json.Unmarshal([]byte(notes[stream]), &item); err != nil {
			return nil, nil, err
		}
		list = append(list, item)
	}
	return list, latest, nil
}
