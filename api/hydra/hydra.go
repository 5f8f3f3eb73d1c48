// Package hydra serves the API of Pluralsight's Hydra, so that its clients change only their URL.
//
// It translates headers and commands into requests, and reports back into Hydra's. Tokens,
// limits, validation and delivery are those of the door that it is mounted on.
package hydra

import (
	"errors"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"headgate/api"
	"headgate/protocol"
	"headgate/schemas"
)

// Config is what the dialect needs besides a door.
type Config struct {
	Registry *schemas.Registry
	// Catalog keeps what clients say about the streams that they create. It is nil if it is off.
	Catalog *schemas.Catalog
	// Topics creates the topics of new streams. It is nil without Kafka.
	Topics protocol.Provisioner
	// Kafka names the transports that write to Kafka.
	Kafka   []string
	Version string
}

type dialect struct {
	Config
	door    *api.Door
	started time.Time
}

// Mount adds Hydra's routes to a door.
func Mount(door *api.Door, config Config) {
	d := &dialect{config, door, time.Now()}
	for _, shape := range []struct {
		prefix string
		write  errorWriter
	}{
		{"/ingest", writeErrorMessage}, {"/ws-ingest", writeMessage}, {"/schemas", writeMessage},
		{"/v2/schemas", writeMessage}, {"/v2/", writeText}, {"/streams", writeReasons},
	} {
		door.ShapeErrors(shape.prefix, shape.write)
	}
	route := func(method, path string, handler gin.HandlerFunc) {
		door.Router().Handle(method, path, handler)
		door.Router().Handle(method, path+"/", handler)
	}
	serve := func(method, path string, write errorWriter, handler func(*call) error) {
		route(method, path, func(c *gin.Context) {
			caller, refusal := door.Authenticate(c)
			if refusal != nil {
				write(c, refusal)
			} else if err := handler(&call{d, c, caller}); err != nil {
				write(c, refusalOf(err))
			}
		})
	}

	serve(http.MethodPost, "/ingest", writeErrorMessage, (*call).ingest)
	serve(http.MethodDelete, "/ingest", writeErrorMessage, (*call).ingest)
	serve(http.MethodGet, "/ws-ingest", writeMessage, (*call).openSocket)
	serve(http.MethodPost, "/v2/topics/:name/records", writeText, (*call).publish)
	serve(http.MethodGet, "/ingestors", writeErrorMessage, (*call).listIngestors)
	route(http.MethodGet, "/health", d.health)

	serve(http.MethodGet, "/schemas", writeMessage, (*call).listSubjects)
	serve(http.MethodPost, "/schemas", writeMessage, (*call).registerSchema)
	serve(http.MethodGet, "/schemas/:name", writeMessage, (*call).getSchema)
	serve(http.MethodGet, "/schemas/:name/versions", writeMessage, (*call).listVersions)
	serve(http.MethodGet, "/schemas/:name/versions/:version", writeMessage, (*call).getSchema)
	serve(http.MethodGet, "/v2/schemas", writeMessage, (*call).listValueSchemas)
	serve(http.MethodGet, "/v2/schemas/:name", writeMessage, (*call).getSchemaPair)

	serve(http.MethodPost, "/streams", writeReasons, (*call).createStream)
	serve(http.MethodGet, "/streams", writeReasons, (*call).listStreams)
	serve(http.MethodGet, "/streams/:name", writeReasons, (*call).listStreams)
	serve(http.MethodPut, "/v2/topics/:name", writeText, (*call).createTopic)
	for _, path := range []string{"/v2/topics", "/v2/streams"} {
		serve(http.MethodGet, path, writeText, (*call).listTopics)
		serve(http.MethodGet, path+"/:name", writeText, (*call).getTopic)
	}
}

// call is one authenticated HTTP request.
type call struct {
	*dialect
	gin    *gin.Context
	caller *api.Caller
}

// may is [api.Caller.May], except that a token that can ingest may also read what describes its
// streams.
func (c *call) may(need api.Scope, stream string) error {
	if need == api.CanRead && c.caller.Can(api.CanIngest) {
		need = api.CanIngest
	}
	if refusal := c.caller.May(need, stream); refusal != nil {
		return refusal
	}
	return nil
}

func (c *call) reply(status int, value any) error {
	writeJSON(c.gin, status, value)
	return nil
}

const codeBadRequest = "bad_request"

func badRequest(format string, args ...any) *api.Refusal {
	return &api.Refusal{Status: http.StatusBadRequest, Problem: *protocol.Problemf(codeBadRequest, format, args...)}
}

// refusalOf explains an error of the registry or of a transport. One that does not blame the
// caller is an outage.
func refusalOf(err error) *api.Refusal {
	if refusal, ok := errors.AsType[*api.Refusal](err); ok {
		return refusal
	}
	refusal := &api.Refusal{Status: http.StatusBadRequest, Problem: protocol.AsProblem(err, protocol.CodeUnavailable)}
	switch refusal.Code {
	case protocol.CodeUnavailable:
		refusal.Status = http.StatusServiceUnavailable
	case protocol.CodeNoSchema, protocol.CodeNotFound:
		refusal.Status = http.StatusNotFound
	case protocol.CodeConflict, schemas.CodeIncompatibleSchema:
		refusal.Status = http.StatusConflict
	}
	return refusal
}

// errorWriter answers in one of the four shapes that Hydra's errors have.
type errorWriter = func(*gin.Context, *api.Refusal)

func writeErrorMessage(c *gin.Context, r *api.Refusal) {
	writeJSON(c, r.Status, gin.H{"status": r.Status, "errorMessage": r.Error()})
}

func writeMessage(c *gin.Context, r *api.Refusal) {
	writeJSON(c, r.Status, notice{r.Status, r.Error()})
}

func writeReasons(c *gin.Context, r *api.Refusal) { writeJSON(c, r.Status, []string{r.Error()}) }

func writeText(c *gin.Context, r *api.Refusal) {
	write(c, r.Status, textType, []byte(r.Error()))
}

// notice is an error of the schema routes, or the answer to a WebSocket's command.
type notice struct {
	Status  int    `json:"status"`
	Message string `json:"message"`
}

// These are shared by every reply; net/http only reads them.
var (
	jsonType = []string{"application/json"}
	textType = []string{"text/plain; charset=UTF-8"}
	noSniff  = []string{"nosniff"}
)

func writeJSON(c *gin.Context, status int, value any) {
	h := c.Writer.Header()
	h["Content-Type"], h["X-Content-Type-Options"] = jsonType, noSniff
	api.SetStatus(c, status)
	c.JSON(status, value)
}

func write(c *gin.Context, status int, contentType []string, body []byte) {
	h := c.Writer.Header()
	if h["Content-Type"] = contentType; status != http.StatusOK {
		h["X-Content-Type-Options"] = noSniff
	}
	api.SetStatus(c, status)
	_, _ = c.Writer.Write(body) // a caller that has left cannot be told
}
