package protocol

import (
	"errors"
	"fmt"
)

// MaxProblems is the most problems that one report lists.
const MaxProblems = 100

// Problem is one cause of a failure, as its sender is told it. It is also an error.
type Problem struct {
	Record   *int   `json:"record,omitempty"` // counts from 0; nil if no one record is at fault
	Ingestor string `json:"ingestor,omitempty"`
	Path     string `json:"path,omitempty"` // starts at the record
	Code     string `json:"code"`           // stable, in snake_case
	Message  string `json:"message"`
}

// Codes that decide a reply's status or a gateway's next move. Conversion, steps and transports
// have more of their own.
const (
	CodeNoIngestor          = "no_ingestor"          // ignored
	CodeNoSchema            = "no_schema"            // ignored
	CodeOverloaded          = "overloaded"           // refused, for now: too much in flight
	CodeIdempotencyConflict = "idempotency_conflict" // refused: the key came before with another body
	CodeUnavailable         = "unavailable"          // not produced: a destination or registry is down
	CodeJournalFull         = "journal_full"         // not produced: no room, for now
	CodeDraining            = "draining"             // not produced: the server is stopping
	CodeTimeout             = "timeout"              // not produced, or unknown
	CodeInternal            = "internal"             // not produced, or unknown: a panic
	CodeRefusedByStore      = "refused_by_store"     // the destination refused a record for good
	CodeNotFound            = "not_found"            // no such ingestor, transport, gateway or stream
	CodeInvalidSpec         = "invalid_spec"         // an ingestor's spec is wrong
	CodeConflict            = "conflict"             // the thing is not this caller's to change
)

// Problemf returns a problem with a formatted message.
func Problemf(code, format string, args ...any) *Problem {
	return &Problem{Code: code, Message: fmt.Sprintf(format, args...)}
}

// AsProblem returns the problem inside err, or else one with the given code and err's text.
func AsProblem(err error, code string) Problem {
	if p, ok := errors.AsType[*Problem](err); ok {
		return *p
	}
	return Problem{Code: code, Message: err.Error()}
}

func (p *Problem) Error() string {
	if p.Path != "" {
		return p.Path + ": " + p.Message
	}
	return p.Message
}
