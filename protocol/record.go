package protocol

// Origin is what all the records that one ingestor made of one request have in common.
type Origin struct {
	Request   ID
	Stream    string
	Ingestor  string
	Principal string
	Ack       Ack
	Format    Format
	// SchemaID is the newest schema that the records were checked against; 0 unless Format is
	// Avro. Each value's own id is in its framing.
	SchemaID int
	// KeyPaths are the paths that keys were taken from. A key of several is joined by "|".
	KeyPaths []string
	// Meta is stored as headers on every record.
	Meta []Header
	// Create allows a destination that does not exist to be created.
	Create bool
}

// Record is an event after conversion, ready for its destination.
type Record struct {
	*Origin

	ID  ID
	Key []byte // nil for none, which is not the same as empty
	// Value is in the origin's Format. It is nil for a Delete. For an Update it is a plain JSON
	// object of the checked fields, whatever the format.
	Value     []byte
	Headers   []Header // this record's own, after the origin's Meta
	Time      int64    // Unix milliseconds
	Partition int32    // -1 leaves the choice to the transport
	Index     int32    // the record's place in its request
	Op        Op
}

// Stored is a record read back from a destination.
type Stored struct {
	Partition int32
	Offset    int64
	Time      int64 // Unix milliseconds
	Key       []byte
	Value     []byte // nil for a tombstone
	Headers   []Header
	// Text is set, by the engine, if the stream's format is text: the value 12 is then a string.
	Text bool
}

// IDHeader is the record header that holds an event's ID.
const IDHeader = "headgate-id"
