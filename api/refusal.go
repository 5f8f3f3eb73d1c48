package api

import (
	"errors"
	"net/http"
	"slices"

	"github.com/gin-gonic/gin"

	"headgate/protocol"
)

// The codes of what a door turns away by itself.
const (
	codeBadMetadata         = "bad_metadata"
	codeUnknownMetadata     = "unknown_metadata"
	codeMetadataTooLarge    = "metadata_too_large"
	codeBadParameter        = "bad_parameter"
	codeBadStream           = "bad_stream"
	codeBadBody             = "bad_body"
	codeMalformedJSON       = "malformed_json"
	codeEmptyBody           = "empty_body"
	codeNoKey               = "no_key"
	codeUnauthorized        = "unauthorized"
	codeBadSignature        = "bad_signature"
	codeForbidden           = "forbidden"
	codeForeignHost         = "foreign_host"
	codeForeignOrigin       = "foreign_origin"
	codeMethodNotAllowed    = "method_not_allowed"
	codeSlowSender          = "slow_sender"
	codeBodyTooLarge        = "body_too_large"
	codeTooManyRecords      = "too_many_records"
	codeUnsupportedEncoding = "unsupported_encoding"
	codeRateLimited         = "rate_limited"
	codeUnanswered          = "unanswered"
)

// statusOfCode returns the status of a call that failed for one cause.
func statusOfCode(code string) int {
	switch code {
	case codeUnauthorized, codeBadSignature:
		return http.StatusUnauthorized
	case codeForbidden, codeForeignHost, codeForeignOrigin:
		return http.StatusForbidden
	case protocol.CodeNotFound, protocol.CodeNoSchema, protocol.CodeNoIngestor:
		return http.StatusNotFound
	case codeMethodNotAllowed:
		return http.StatusMethodNotAllowed
	case codeSlowSender:
		return http.StatusRequestTimeout
	case protocol.CodeIdempotencyConflict, protocol.CodeConflict:
		return http.StatusConflict
	case codeBodyTooLarge, codeTooManyRecords:
		return http.StatusRequestEntityTooLarge
	case codeUnsupportedEncoding:
		return http.StatusUnsupportedMediaType
	case codeRateLimited, protocol.CodeOverloaded:
		return http.StatusTooManyRequests
	case protocol.CodeInternal:
		return http.StatusInternalServerError
	case protocol.CodeRefusedByStore:
		return http.StatusBadGateway
	case protocol.CodeUnavailable, protocol.CodeJournalFull, protocol.CodeDraining:
		return http.StatusServiceUnavailable
	case protocol.CodeTimeout:
		return http.StatusGatewayTimeout
	}
	return http.StatusBadRequest
}

// Status returns the HTTP status that tells a sender what its report says.
func Status(r *protocol.Report) int {
	switch r.Outcome {
	case protocol.Produced, protocol.Valid:
		return http.StatusOK
	case protocol.Accepted:
		return http.StatusAccepted
	case protocol.Ignored:
		return http.StatusNotFound
	case protocol.Invalid:
		return http.StatusUnprocessableEntity
	case protocol.Unknown:
		return http.StatusGatewayTimeout
	case protocol.Refused:
		if len(r.Errors) == 0 {
			return http.StatusBadRequest
		}
		return statusOfCode(r.Errors[0].Code)
	}
	switch {
	case slices.ContainsFunc(r.Errors, func(p protocol.Problem) bool { return p.Code == protocol.CodeRefusedByStore }):
		return http.StatusBadGateway
	case r.Outcome == protocol.Partial:
		return http.StatusMultiStatus
	}
	return http.StatusServiceUnavailable
}

// SetStatus sets a reply's status with the headers that belong to it: Retry-After when the
// sender should come again, and a challenge when it needs a token.
func SetStatus(c *gin.Context, status int) {
	c.Status(status)
	switch h := c.Writer.Header(); status {
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		if h.Get("Retry-After") == "" {
			h.Set("Retry-After", "1")
		}
	case http.StatusUnauthorized:
		h.Set("WWW-Authenticate", `Bearer realm="headgate"`)
	}
}

// Refusal is why a door turned a call away. Each dialect writes it in its own shape; the headers
// that go with it are already set.
type Refusal struct {
	Status int
	protocol.Problem
}

func refuse(code, format string, args ...any) *Refusal {
	return &Refusal{statusOfCode(code), *protocol.Problemf(code, format, args...)}
}

// refusalOf explains an error of the engine. One that is not a problem is the server's own.
func refusalOf(err error) *Refusal {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal
	}
	p := protocol.AsProblem(err, protocol.CodeInternal)
	return &Refusal{statusOfCode(p.Code), p}
}

// errorBody is the body of a failed call that is not a report.
type errorBody struct {
	Outcome protocol.Outcome   `json:"outcome,omitempty"`
	Errors  []protocol.Problem `json:"errors"`
}

// Write sends the refusal in the shape of /v1.
func (r *Refusal) Write(c *gin.Context) { writeErrors(c, r.Status, []protocol.Problem{r.Problem}) }

// fail answers with every problem that err joins. The first decides the status.
func fail(c *gin.Context, err error) {
	var problems []protocol.Problem
	for _, cause := range protocol.Causes(err) {
		problems = append(problems, refusalOf(cause).Problem)
	}
	writeErrors(c, statusOfCode(problems[0].Code), problems)
}

func writeErrors(c *gin.Context, status int, problems []protocol.Problem) {
	body := errorBody{Errors: problems}
	if status < http.StatusInternalServerError && status != http.StatusNotFound {
		body.Outcome = protocol.Refused
	}
	writeJSON(c, status, body)
}
