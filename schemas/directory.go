package schemas

import (
	"context"
	"strings"

	"headgate/protocol"
)

// Stand-ins for a version number.
const (
	Latest      = -1
	AllVersions = 0
)

// Reference names a type that a schema uses, and the version of another subject that defines it.
type Reference struct {
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Version int    `json:"version"`
}

// Definition is a schema as it was registered.
type Definition struct {
	Text string `json:"schema"`
	// Type is empty or "AVRO", unless an outside registry holds a schema of another kind.
	Type       string      `json:"schemaType,omitempty"`
	References []Reference `json:"references,omitempty"`
}

// Entry is one version of a subject.
type Entry struct {
	protocol.SchemaRef
	Definition
}

// Setting is something that is set for all subjects, and may be set anew for one.
type Setting string

// The settings.
const (
	Compatibility Setting = "compatibility" // what a new version must be able to read or be read by
	Mode          Setting = "mode"          // whether versions may be added and deleted
)

// Directory is a store of schemas with the model of the Confluent Schema Registry: ids are
// global, versions count within a subject, and deletion is soft until it is made permanent. A
// deleted parameter includes what is softly deleted. Every error is an [*Error].
type Directory interface {
	// Subjects returns the subjects in order.
	Subjects(ctx context.Context, deleted bool) ([]string, error)
	// Entries returns the versions of every subject, or only the latest of each.
	Entries(ctx context.Context, deleted, latestOnly bool) ([]Entry, error)
	// Versions returns a subject's version numbers in order.
	Versions(ctx context.Context, subject string, deleted bool) ([]int, error)
	// Version returns one version, which may be [Latest].
	Version(ctx context.Context, subject string, version int, deleted bool) (Entry, error)
	// ByID returns the schema that an id stands for.
	ByID(ctx context.Context, id int) (Definition, error)
	// Uses returns the versions that hold the schema with an id.
	Uses(ctx context.Context, id int, deleted bool) ([]protocol.SchemaRef, error)
	// ReferencedBy returns the ids of the schemas that refer to a version.
	ReferencedBy(ctx context.Context, subject string, version int) ([]int, error)
	// Lookup returns the version of a subject that holds a schema.
	Lookup(ctx context.Context, subject string, d Definition, deleted bool) (Entry, error)
	// Check returns why d may not follow a version, which may be [Latest]. With [AllVersions] it
	// returns why d could not be registered.
	Check(ctx context.Context, subject string, version int, d Definition) ([]string, error)
	// Register adds a version to e.Subject, or returns the one that already holds the schema.
	// The ID and Version of e are zero, unless it is being imported.
	Register(ctx context.Context, e Entry) (Entry, error)
	// Delete deletes a version, [Latest] or [AllVersions], and returns the numbers deleted.
	Delete(ctx context.Context, subject string, version int, permanent bool) ([]int, error)
	// Get returns a subject's setting, or with an empty subject the global one. With inherit, a
	// subject that has none of its own gives the global one.
	Get(ctx context.Context, setting Setting, subject string, inherit bool) (string, error)
	// Set changes a setting. An empty value removes it.
	Set(ctx context.Context, setting Setting, subject, value string) error
}

// StreamOf returns the stream that a subject belongs to: its name without "-value" or "-key".
func StreamOf(subject string) string {
	if stream, ok := strings.CutSuffix(subject, "-value"); ok {
		return stream
	}
	return strings.TrimSuffix(subject, "-key")
}
