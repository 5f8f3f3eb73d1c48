package restproxy

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"

	"headgate/api"
	"headgate/internal/jsonscan"
	"headgate/protocol"
	"headgate/schemas"
)

// errorCode is the proxy's name for a failure. Its first three digits are an HTTP status.
type errorCode int

const (
	badRequest         errorCode = 400
	unauthenticated    errorCode = 40101
	unauthorized       errorCode = 40301
	notFound           errorCode = 404
	topicNotFound      errorCode = 40401
	partitionNotFound  errorCode = 40402
	unknownDestination errorCode = 40403 // version 3 has this one code for topics and partitions
	tooLarge           errorCode = 413
	unsupportedType    errorCode = 415
	unprocessable      errorCode = 422
	keySchemaMissing   errorCode = 42201
	valueSchemaMissing errorCode = 42202
	invalidSchema      errorCode = 42205
	invalidPayload     errorCode = 42206
	registryRefused    errorCode = 42207
	invalidBatch       errorCode = 42208
	notRetriable       errorCode = 50002
	retriable          errorCode = 50003
)

// failure is why a call or a record failed, in the proxy's terms and in those of the outcome log.
type failure struct {
	api.Refusal

	number errorCode
}

func failf(number errorCode, code, format string, args ...any) *failure {
	return &failure{api.Refusal{Status: schemas.Number(number).Status(), Problem: *protocol.Problemf(code, format, args...)}, number}
}

// malformedf is the failure of a body that is not what the proxy's API describes.
func malformedf(number errorCode, format string, args ...any) *failure {
	return failf(number, "bad_body", format, args...)
}

func unavailable(cause error) *failure {
	return refused(&api.Refusal{Status: http.StatusServiceUnavailable, Problem: protocol.AsProblem(cause, protocol.CodeUnavailable)})
}

// refused translates what /v1 would answer.
func refused(r *api.Refusal) *failure {
	f := &failure{*r, errorCode(r.Status)}
	switch r.Status {
	case http.StatusUnauthorized:
		f.number = unauthenticated
	case http.StatusForbidden:
		f.number = unauthorized
	case http.StatusBadGateway:
		f.number = notRetriable
	case http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		f.number = retriable
	}
	return f
}

// invalid translates a problem that the engine found before it wrote anything.
func invalid(p protocol.Problem) *failure {
	number := badRequest
	switch p.Code {
	case protocol.CodeNoIngestor, protocol.CodeNoSchema, "unknown_topic", "invalid_destination":
		number = topicNotFound
	case "invalid_partition", "unknown_partition":
		number = partitionNotFound
	case "record_too_large":
		number = tooLarge
	case "unchecked_format":
		number = valueSchemaMissing
	}
	return &failure{api.Refusal{Status: schemas.Number(number).Status(), Problem: p}, number}
}

// registryFailure translates an error of the schema registry.
func registryFailure(err error) *failure {
	e, ok := errors.AsType[*schemas.Error](err)
	if !ok || e.Number.Status() >= http.StatusInternalServerError {
		return unavailable(err)
	}
	number := registryRefused
	if e.Number == schemas.InvalidSchema {
		number = invalidSchema
	}
	return failf(number, protocol.AsProblem(err, "").Code, "%v", err)
}

// at names the record that a failure is about.
func (f *failure) at(record int) *failure {
	f.Record = &record
	return f
}

// inV3 returns the failure of one record as version 3 reports it.
func (f failure) inV3() *failure {
	f.Record = nil
	switch {
	case f.number == topicNotFound || f.number == partitionNotFound:
		f.number = unknownDestination
	case f.Status == http.StatusUnprocessableEntity && f.number != unprocessable:
		f.Message, f.number = fmt.Sprintf("Error: %d : %s", f.number, f.Message), unprocessable
	}
	return &f
}

func (f *failure) text() string {
	var text strings.Builder
	if f.number == badRequest {
		text.WriteString("Bad Request: ")
	}
	if f.Record != nil {
		fmt.Fprintf(&text, "record %d: ", *f.Record)
	}
	text.WriteString(f.Error())
	return text.String()
}

// appendFields appends the members of an error's object.
func (f *failure) appendFields(dst []byte) []byte {
	dst = appendInt(dst, `"error_code":`, f.number)
	return jsonscan.AppendString(append(dst, `,"message":`...), f.text())
}

func (f *failure) write(g *gin.Context, mediaType []string) {
	g.Header("X-Content-Type-Options", "nosniff")
	write(g, mediaType, f.Status, append(f.appendFields([]byte("{")), '}'))
}

// shape writes the failures that come before any handler.
func shape(mediaType []string) func(*gin.Context, *api.Refusal) {
	return func(g *gin.Context, refusal *api.Refusal) {
		f := refused(refusal)
		if f.number == notFound {
			f.Message = fmt.Sprintf("nothing is served at %.200q: of the REST Proxy's API, Headgate has producing "+
				"and the listings of clusters, brokers, topics and partitions", g.Request.URL.Path)
		}
		f.write(g, mediaType)
	}
}
