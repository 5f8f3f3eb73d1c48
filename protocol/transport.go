package protocol

import (
	"context"
	"time"
)

// TransportKind makes a transport from its entry in the config. It checks the options and does
// no I/O: a server starts while its stores are down.
type TransportKind func(env Env, options Options) (Transport, error)

// Transport writes records to one store, which has many destinations: topics, tables, addresses.
// Its methods are called from many goroutines. It may also be a [Reader], a [Monitor] or a
// [Prober].
type Transport interface {
	// Check runs during Validate, and refuses what the store is known not to take: an oversized
	// record, an operation that it lacks, a bad destination name. Each problem's Record is the
	// Index of the record at fault; one with no Record makes the whole request invalid. An error
	// means that the check could not be made, and fails the request as unavailable.
	Check(ctx context.Context, destination string, records []Record) ([]Problem, error)
	// Open returns the sink for a destination, without I/O.
	Open(destination string) Sink
	// Close is called once, after every sink is closed.
	Close() error
}

// Sink writes to one destination, a round at a time. One goroutine calls it.
//
// The journal calls Plan, syncs the round's note if the records are durable, then calls Send
// until no result is [Undecided]. After a crash it calls Send with the same records and note and
// fresh results, without Plan. A sink that can tell from a note what it has already written
// makes no duplicates.
type Sink interface {
	// Plan chooses the next round: the first n of records, where n is at least 1. It writes no
	// records, so an error means that certainly none was written. With no records it is a probe,
	// which returns an error if the destination is still out of reach. A plan may be dropped
	// unsent, and Plan called again.
	Plan(ctx context.Context, records []Record) (n int, note []byte, err error)
	// Send writes the records whose result is Undecided, and sets the results it learns. An error
	// pauses the destination, and says why; the results set still count. The sink keeps none of
	// the round's bytes after it returns.
	Send(ctx context.Context, round *Round) error
	// Close releases connections. The sink is not used again.
	Close() error
}

// Round is a group of records that are sent together.
type Round struct {
	Records []Record
	Results []Result // one for each record
	Note    []byte   // from Plan
}

// SetAll gives every record that is still undecided the same result.
func (r *Round) SetAll(result Result) {
	for i := range r.Results {
		if r.Results[i].Fate == Undecided {
			r.Results[i] = result
		}
	}
}

// Result is what is known of one record of a round.
type Result struct {
	Fate      Fate
	Partition int32
	Offset    int64 // -1 if the store has no offsets
	Err       error // the cause, for Suspect and Poison
}

// Fate keeps apart what was written, what certainly was not, and what may have been. To keep
// order, a sink writes no record after one with the same key that is Unwritten or Suspect.
type Fate uint8

// The fates.
const (
	// Undecided may have been written. The same round is sent again.
	Undecided Fate = iota
	// Written is confirmed by the store.
	Written
	// Unwritten certainly was not written, through no fault of its own. It joins a new round.
	Unwritten
	// Suspect was not written, because the store refused a group that held it. The group is
	// split until the record is written, or is suspect alone and becomes a dead letter.
	Suspect
	// Poison was refused for a fault of its own, and becomes a dead letter.
	Poison
)

// RetryAfterError asks for a pause of at least Wait before the next attempt.
type RetryAfterError struct {
	Err  error
	Wait time.Duration
}

func (e *RetryAfterError) Error() string { return e.Err.Error() }
func (e *RetryAfterError) Unwrap() error { return e.Err }

// Monitor is a transport that watches its store. Its methods answer at once, without I/O.
type Monitor interface {
	// Down returns the cause while the whole store is known to be out of reach.
	Down() error
	// Warnings returns what an operator should know of a destination, such as a single copy.
	Warnings(destination string) []string
}

// Prober is a transport or gateway that can test its connection and permissions.
type Prober interface {
	// Probe writes nothing, and returns one error for each thing that is wrong. A transport is
	// given the destinations that the config names.
	Probe(ctx context.Context, destinations []string) []error
}

// Reader is a transport whose records can be read back.
type Reader interface {
	// Destinations lists what can be read.
	Destinations(ctx context.Context) ([]string, error)
	// Read calls visit with batches of records, in order within each partition, until those
	// stored when it began are read, visit fails or ctx ends. The records are valid only during
	// the visit. A destination that does not exist is a [CodeNotFound] problem, unless following.
	Read(ctx context.Context, destination string, options ReadOptions, visit func([]Stored) error) error
}

// ReadOptions says where a read starts and whether it ends.
type ReadOptions struct {
	From    int64           // the first offset, in partitions that Offsets does not name
	Offsets map[int32]int64 // the first offset, by partition
	Follow  bool            // wait for more, until ctx ends
	Lag     func(int64)     // if set, is told before each visit how many records remain after it
}
