package schemas

import (
	"errors"
	"net/http"

	"headgate/protocol"
)

// Problem codes for a registration that is refused.
const (
	CodeInvalidSchema      = "invalid_schema"
	CodeIncompatibleSchema = "incompatible_schema"
)

// Number is an error code of the Confluent Schema Registry API.
type Number int

// The error codes.
const (
	SubjectNotFound       Number = 40401
	VersionNotFound       Number = 40402
	SchemaNotFound        Number = 40403
	SubjectSoftDeleted    Number = 40404
	SubjectNotSoftDeleted Number = 40405
	VersionSoftDeleted    Number = 40406
	VersionNotSoftDeleted Number = 40407
	NoSubjectLevel        Number = 40408
	NoSubjectMode         Number = 40409
	Incompatible          Number = 409
	InvalidSchema         Number = 42201
	InvalidVersion        Number = 42202
	InvalidLevel          Number = 42203
	InvalidMode           Number = 42204
	NotPermitted          Number = 42205
	StillReferenced       Number = 42206
	InvalidSubject        Number = 42208
	SchemaTooLarge        Number = 42209
	Unavailable           Number = 50301
)

// Status returns the HTTP status that goes with the code: its first three digits.
func (n Number) Status() int {
	for n > 999 {
		n /= 10
	}
	return int(n)
}

// Error is a failure of the catalog or of an outside registry. It wraps a [protocol.Problem].
type Error struct {
	Number  Number
	problem *protocol.Problem
}

// Errorf returns an error with a formatted message.
func Errorf(n Number, format string, args ...any) *Error {
	code := CodeInvalidSchema
	switch status := n.Status(); {
	case status == http.StatusNotFound:
		code = protocol.CodeNoSchema
	case status == http.StatusConflict:
		code = CodeIncompatibleSchema
	case status >= http.StatusInternalServerError:
		code = protocol.CodeUnavailable
	case n == NotPermitted || n == StillReferenced:
		code = protocol.CodeConflict
	}
	return &Error{n, protocol.Problemf(code, format, args...)}
}

func (e *Error) Error() string { return e.problem.Message }
func (e *Error) Unwrap() error { return e.problem }

// IsNotFound reports whether err says that a subject, version, schema or setting does not exist.
func IsNotFound(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Number.Status() == http.StatusNotFound
}

func isUnavailable(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Number == Unavailable
}

// NoSubject returns the error for a subject that has no versions, with the command that adds one.
func NoSubject(subject string) *Error {
	if stream := StreamOf(subject); subject == stream+"-value" && protocol.CheckStream(stream) == nil {
		return Errorf(SubjectNotFound, "subject %q has no schema; register one with: headgate schema add %s FILE.avsc", subject, stream)
	}
	return Errorf(SubjectNotFound, "subject %.300q has no schema; `headgate schema list` shows the subjects that do", subject)
}

// NoID returns the error for an id that stands for no schema.
func NoID(id int) *Error { return Errorf(SchemaNotFound, "no schema has the id %d", id) }

func noVersion(subject string, version int) *Error {
	return Errorf(VersionNotFound, "subject %.300q has no version %d", subject, version)
}
