package schemas

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"

	"headgate/protocol"
)

const (
	commandFormat = 1
	// maxEntryBytes keeps an entry within Kafka's default limit on a message.
	maxEntryBytes = 1_000_000
)

// The operations. The last two appear only in a node's own copy.
const (
	opRegister       = "register" // defines an id, and adds a version unless Version is 0
	opDelete         = "delete"
	opSet            = "set"
	opPutIngestor    = "put_ingestor"
	opDeleteIngestor = "delete_ingestor"
	opDraft          = "draft"   // a registration that waits for the shared log
	opSettled        = "settled" // the drafts before it have reached the shared log
)

// command is one entry of the log, as JSON. Its writer has made every decision, against the
// revision that After names. It takes effect if that is still the newest when the log reaches
// it, and is otherwise ignored by every node alike.
type command struct {
	Format int `json:"headgate_catalog"`
	// After is the hash of the entry that made the revision, and is empty in the first entry. The
	// hash of the first entry is the catalog's identity.
	After    string `json:"after,omitempty"`
	Revision int    `json:"revision,omitempty"` // the revision that this command makes
	Nonce    string `json:"nonce,omitempty"`    // tells a writer its own entry from an equal one
	Op       string `json:"op"`

	Subject   string                 `json:"subject,omitempty"`
	Version   int                    `json:"version,omitempty"`
	ID        int                    `json:"id,omitempty"`
	Schema    *source                `json:"schema,omitempty"` // unless ID is defined already
	Versions  []int                  `json:"versions,omitempty"`
	Permanent bool                   `json:"permanent,omitempty"`
	Setting   Setting                `json:"setting,omitempty"`
	Value     string                 `json:"value,omitempty"`
	Ingestor  *protocol.IngestorSpec `json:"ingestor,omitempty"`
}

// source is all that an id stands for.
type source struct {
	Definition
	// ReferenceIDs pins each reference, whose subject may one day be deleted and used again.
	ReferenceIDs []int `json:"reference_ids,omitempty"`
	// Digest is the same for schemas that differ only in layout.
	Digest string `json:"digest"`
}

// encodeAfter returns the entry that applies the command to s.
func (c command) encodeAfter(s *state) ([]byte, error) {
	c.After, c.Revision, c.Nonce = s.head, len(s.entries)+1, rand.Text()
	return c.encode()
}

func (c command) encode() ([]byte, error) {
	c.Format = commandFormat
	entry, err := json.Marshal(c)
	if err != nil {
		return nil, Errorf(InvalidSchema, "the change cannot be stored: %v", err)
	}
	if len(entry) > maxEntryBytes {
		return nil, Errorf(SchemaTooLarge, "the change takes %d bytes in the catalog, and the limit is %d", len(entry), maxEntryBytes)
	}
	return entry, nil
}

// decodeCommand returns nil for bytes that are not a command, and an error for a command that
// this program must not skip but cannot apply.
func decodeCommand(entry []byte) (*command, error) {
	var c command
	err := json.Unmarshal(entry, &c)
	switch {
	case c.Format > commandFormat:
		return nil, fmt.Errorf("the catalog has an entry in format %d, from a newer Headgate: upgrade this node", c.Format)
	case c.Format != commandFormat:
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("revision %d of the catalog cannot be read (%w): run the same version of Headgate as the node that wrote it", c.Revision, err)
	}
	return &c, nil
}

func hash(b []byte) string {
	sum := sha256.Sum256(b)
	return hex.EncodeToString(sum[:16])
}
